version: "2"

run:
  build-tags: [lab, labhost]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - godox
    - intrange
    - makezero
    - misspell
    - nilerr
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    errcheck:
      # Text for a person: there is nobody to tell if it cannot be shown.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gocognit:
      min-complexity: 40
    gocritic:
      # These two misread the code that cgo generates.
      disabled-checks: [dupSubExpr, underef]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: errorf
        - name: file-length-limit
          arguments: [{max: 500}]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration

    # Data flows one way: see docs/architecture.md.
    depguard:
      rules:
        product:
          files: ["**/internal/**", "**/cmd/stride/**", "!$test", "!**/rdmatest/**"]
          deny:
            - {pkg: stride/test, desc: the product knows nothing of its test instruments}
            - {pkg: stride/internal/rdma/rdmatest, desc: the product knows nothing of its test instruments}
        command-line:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: stride/internal/cli, desc: the command line is the top layer}
            - {pkg: github.com/spf13/cobra, desc: only the command line has commands}
        foundations:
          files:
            - "**/internal/spec/**"
            - "**/internal/result/**"
            - "**/internal/rdma/**"
            - "**/internal/engine/**"
            - "**/internal/control/**"
            - "**/internal/host/**"
            - "**/internal/diagnose/**"
            - "!$test"
          deny:
            - {pkg: stride/internal/pair, desc: &upward this layer lies below the ones that run tests and show results}
            - {pkg: stride/internal/fabric, desc: *upward}
            - {pkg: stride/internal/suite, desc: *upward}
            - {pkg: stride/internal/perftest, desc: *upward}
            - {pkg: stride/internal/report, desc: *upward}
            - {pkg: stride/internal/store, desc: *upward}
            - {pkg: stride/internal/compare, desc: *upward}
        seam:
          files: ["**/internal/engine/**", "!$test"]
          deny:
            - {pkg: stride/internal/rdma/, desc: &seam the engine knows only the device seam}
            - {pkg: stride/internal/devices, desc: *seam}
            - {pkg: stride/internal/control, desc: *seam}
        outputs:
          files: ["**/internal/report/**", "**/internal/store/**", "**/internal/compare/**", "**/internal/diagnose/**", "!$test"]
          deny:
            - {pkg: stride/internal/engine, desc: &results outputs read results and run nothing}
            - {pkg: stride/internal/pair, desc: *results}
            - {pkg: stride/internal/control, desc: *results}
            - {pkg: stride/internal/devices, desc: *results}
