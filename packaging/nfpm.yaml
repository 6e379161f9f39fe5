# scripts/dist runs nfpm beside the tree that scripts/stage laid out.
name: stride
arch: amd64
version: ${RELEASE}
release: "1"
section: net
maintainer: ${MAINTAINER}
description: |-
  RDMA benchmark for InfiniBand, RoCE and iWARP
  It tells how fast a path is, how fast it should be, and why they differ.
  It measures Send, Write, Read and atomics, keeps suites and history,
  compares runs and tests whole fabrics.

# Folders that the system shares are not listed, so that the rpm does not own them.
contents:
  - {src: usr/bin/*, dst: /usr/bin/}
  - {src: usr/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: usr/share/doc/stride, dst: /usr/share/doc/stride, type: tree}
  - {src: usr/share/bash-completion/completions/*, dst: /usr/share/bash-completion/completions/}
  - {src: usr/share/fish/vendor_completions.d/*, dst: /usr/share/fish/vendor_completions.d/}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/vendor-completions/, packager: deb}
  - {src: usr/share/zsh/site-functions/*, dst: /usr/share/zsh/site-functions/, packager: rpm}
  - {src: usr/lib/systemd/system/*, dst: /lib/systemd/system/, packager: deb}
  - {src: usr/lib/systemd/system/*, dst: /usr/lib/systemd/system/, packager: rpm}

scripts:
  postinstall: packaging/after-install
  preremove: packaging/before-removal

# MLNX_OFED and DOCA number rdma-core their own way, so no version of it is asked for.
overrides:
  deb:
    depends: [libc6 (>= 2.28), libibverbs1]
    recommends: [librdmacm1, ibverbs-providers]
    scripts:
      postremove: packaging/after-purge
  rpm:
    depends: ["libc.so.6(GLIBC_2.28)(64bit)", "libibverbs.so.1()(64bit)"]
    recommends: ["librdmacm.so.1()(64bit)"]
rpm:
  buildhost: localhost
