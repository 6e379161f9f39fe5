version: 1
defaults:
  duration: 2s
  dscp: 26
tests:
  - pattern: all-to-all
    size: [1M, 8G]
    matrix:
      qps: [1, 4]
  - pattern: incast
    senders: [1, 3]
    streams: 2
  - name: protected
    jobs:
      - pattern: halo3d
        hosts: n[1-2]
        grid: 2x2x1
        cells: 10
      - pattern: fft3d
        on_ranks: 4-7
        dscp: 8
        delay: 100ms
