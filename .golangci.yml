version: "2"

run:
  build-tags: [lab, labhost]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, golines]
  settings:
    golines: {max-len: 120, tab-len: 4, reformat-tags: false}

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
    - lll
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

  exclusions:
    rules:
      # A test's expected output is easier to read and to search for on one line.
      - {linters: [lll], path: _test\.go$}

  settings:
    errcheck:
      # Text for a person: there is nobody to tell if it cannot be shown.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    gocognit:
      min-complexity: 40
    gocritic:
      # These two misread the code that cgo generates.
      disabled-checks: [dupSubExpr, underef]
    # The formatter cannot split a string, so this catches the long lines that it leaves.
    lll: {line-length: 120, tab-width: 4}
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

    # The layers of docs/architecture.md, lowest first. Each lists the packages of ours that it may
    # import, which lie in it or before it. A package that no layer names fails as unplaced.
    depguard:
      rules:
        data:
          <<: &layer
            list-mode: lax
            deny:
              - {pkg: stride/, desc: imports run one way; see docs/architecture.md}
              - {pkg: github.com/spf13/cobra, desc: only the command line has commands}
          files: ["**/internal/{spec,result,latency,textfile,textfile/tree,version,rdma/transport,inet}/*.go", "!$test"]
          allow: [&spec stride/internal/spec$, &result stride/internal/result$, &textfile stride/internal/textfile$,
                  &transport stride/internal/rdma/transport$]
        device-interface:
          <<: *layer
          files: ["**/internal/rdma/*.go", "!$test"]
          allow: [&latency stride/internal/latency$, *transport]
        conformance:
          <<: *layer
          files: ["**/internal/rdma/conformance/*.go", "!$test"]
          allow: [stride/internal/rdma$]
        providers:
          <<: *layer
          files: ["**/internal/{rdma/verbs,rdma/iwarp,rdma/iwarp/wire}/*.go", "!$test"]
          allow: [*latency, &rdma stride/internal/rdma$, &wire stride/internal/rdma/iwarp/wire$, *transport,
                  &inet stride/internal/inet$]
        mechanisms:
          <<: *layer
          files: ["**/internal/{engine,host,control,ttl,pinger}/*.go", "!$test"]
          allow: [*spec, *result, *latency, *textfile, &version stride/internal/version$, *rdma,
                  stride/internal/host$, *inet]
        devices:
          <<: *layer
          files: ["**/internal/devices/*.go", "!$test"]
          allow: [*spec, *rdma, &verbs stride/internal/rdma/verbs$, &iwarp stride/internal/rdma/iwarp$,
                  &host stride/internal/host$]
        judgement:
          <<: *layer
          files: ["**/internal/{inventory,route,diagnose,libenv}/*.go", "!$test"]
          allow: [*spec, *result, *rdma, *host, &diagnose stride/internal/diagnose$,
                  &inventory stride/internal/inventory$, *textfile, &tree stride/internal/textfile/tree$]
        preparation:
          <<: *layer
          files: ["**/internal/{tuning,gpu}/*.go", "!$test"]
          allow: [*spec, *result, *textfile, *rdma, &engine stride/internal/engine$, *host, *inventory,
                  &devices stride/internal/devices$, *transport]
        plans:
          <<: *layer
          files: ["**/internal/{fabric/hostlist,fabric/pattern,fabric/flowlist,fabric/plan,launch,launch/kube}/*.go", "!$test"]
          allow: [*spec, *textfile, *tree, &control stride/internal/control$,
                  &hostlist stride/internal/fabric/hostlist$, &pattern stride/internal/fabric/pattern$,
                  stride/internal/launch/kube$, &flowlist stride/internal/fabric/flowlist$, *result]
        host-side:
          <<: *layer
          files: ["**/internal/{agent/protocol,agent,gds}/*.go", "!$test"]
          allow: [*spec, *result, *latency, *textfile, *rdma, *engine, *host, *control, *devices, *inventory,
                  &route stride/internal/route$, *diagnose, &tuning stride/internal/tuning$, &gpu stride/internal/gpu$,
                  *pattern, &plan stride/internal/fabric/plan$, &protocol stride/internal/agent/protocol$,
                  &gds stride/internal/gds$, &ttl stride/internal/ttl$, stride/internal/rdma/conformance$, &pinger stride/internal/pinger$]
        hosts:
          <<: *layer
          files: ["**/internal/{cluster,serve,flow}/*.go", "!$test"]
          allow: [*spec, *result, *rdma, *engine, *host, *control, *inventory, *route, *diagnose, *hostlist, *plan,
                  &launch stride/internal/launch$, *protocol, &agent stride/internal/agent$,
                  &cluster stride/internal/cluster$]
        topology:
          <<: *layer
          files: ["**/internal/{topology,topology/*}/*.go", "!$test"]
          allow: [*result, *textfile, *tree, *rdma, *host, *ttl, *route, *hostlist, *protocol, *cluster,
                  &flow stride/internal/flow$, &topology stride/internal/topology$, *spec,
                  stride/internal/topology/]
        locate:
          <<: *layer
          files: ["**/internal/locate/*.go", "!$test"]
          allow: [*diagnose, *flow, *topology]
        pair:
          <<: *layer
          files: ["**/internal/pair/*.go", "!$test"]
          allow: [*spec, *result, *latency, *rdma, *engine, *host, *control, *devices, *inventory, *route, *diagnose,
                  *tuning, *gpu, *protocol, *cluster]
        over-pair:
          <<: *layer
          files: ["**/internal/{perftest,storage,pairing,doctor,tuner}/*.go", "!$test"]
          allow: [*spec, *result, *textfile, *tree, *inventory, *rdma, *engine, *host, *control,
                  *devices, *route, *diagnose, *tuning, *gpu, *agent, *cluster, &pair stride/internal/pair$,
                  *protocol, &pairing stride/internal/pairing$, *gds, *hostlist, *latency]
        fabric-runs:
          <<: *layer
          files: ["**/internal/{fabric,fabric/precheck,fabric/scan,fabric/planrun}/*.go", "!$test"]
          allow: [*spec, *result, *latency, *rdma, *engine, *host, *route, *diagnose, *tuning, *hostlist, *pattern,
                  *control, *plan, stride/internal/locate$, *protocol, *cluster,
                  *flow, *topology, stride/internal/topology/, &fabric stride/internal/fabric$, *inventory,
                  stride/internal/fabric/precheck$, *pinger, *flowlist, *pair]
        suites:
          <<: *layer
          files: ["**/internal/suite/*.go", "!$test"]
          allow: [*spec, *result, *textfile, *tree, *engine, *host, *devices, *diagnose, *tuning, *pair,
                  *gds, *hostlist, *flowlist, *plan, *pairing, stride/internal/storage$]
        outputs:
          <<: *layer
          files: ["**/internal/{perftest/logs,store,compare,report,report/chart}/*.go", "!$test"]
          allow: [*spec, *result, *textfile, *tree, *rdma, &logs stride/internal/perftest/logs$,
                  &chart stride/internal/report/chart$]
        self-test:
          <<: *layer
          files: ["**/internal/selftest/*.go", "!$test"]
          allow: [*spec, *result, *rdma, *host, *inventory, *diagnose, *protocol, *cluster, *pair, *pairing, *logs,
                  *control, stride/internal/doctor$]
        views:
          <<: *layer
          files: ["**/internal/report/view/*.go", "!$test"]
          allow: [*spec, *result, *rdma, *host, *diagnose, &libenv stride/internal/libenv$, *tuning, *inventory,
                  *gds, &suite stride/internal/suite$, *pattern, *plan, stride/internal/doctor$,
                  &store stride/internal/store$, &compare stride/internal/compare$, &report stride/internal/report$,
                  *chart, *control, *version, stride/internal/selftest$]
        watching:
          <<: *layer
          files: ["**/internal/monitor/*.go", "!$test"]
          allow: [*result, *control, *ttl, *diagnose, *protocol, *cluster, *flow, *topology, stride/internal/topology/,
                  stride/internal/locate$, stride/internal/fabric/scan$, *report]
        command-line:
          list-mode: lax
          files: ["**/internal/cli/*.go", "**/cmd/*/*.go", "!$test"]
          deny:
            - {pkg: stride/test, desc: &instrument the product knows nothing of its test instruments}
            - {pkg: stride/internal/spec/spectest, desc: *instrument}
            - {pkg: stride/internal/rdma/rdmatest, desc: *instrument}
            - {pkg: stride/internal/host/hosttest, desc: *instrument}
            - {pkg: stride/internal/cluster/clustertest, desc: *instrument}
        unplaced:
          list-mode: strict
          allow: [nothing]
          files:
            - "**/internal/**"
            - "!$test"
            - "!**/{spectest,rdmatest,hosttest,clustertest}/*.go"
            - "!**/internal/{spec,result,latency,textfile,version,rdma,engine,host,control,devices,route,diagnose}/*.go"
            - "!**/internal/{inventory,libenv,tuning,gpu,pair,gds,serve,suite,perftest,fabric,store,compare,report,cli}/*.go"
            - "!**/internal/{textfile/tree,rdma/transport,rdma/verbs,rdma/iwarp,rdma/iwarp/wire,perftest/logs,report/chart,report/view}/*.go"
            - "!**/internal/fabric/{hostlist,pattern,flowlist,plan,precheck,scan,planrun}/*.go"
            - "!**/internal/{storage,pairing,doctor,tuner}/*.go"
            - "!**/internal/{selftest,rdma/conformance}/*.go"
            - "!**/internal/{inet,ttl,pinger,topology,topology/*,locate,monitor}/*.go"
            - "!**/internal/{agent,agent/protocol,launch,launch/kube,cluster,flow}/*.go"
