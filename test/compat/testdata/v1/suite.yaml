# Uses every key of a suite.
version: 1
name: first
description: Uses every key
repeats: 3
defaults:
  iterations: 200
  warm_up: 0
  events: true
matrix:
  device: [soft0]
side_by_side: qps
limits:
  max_p99: 10s
tests:
  - name: writes
    test: write bw
    size: 4K
    matrix:
      qps: [default, 2]
    limits:
      min_bw: 0.001Mb/s
  - verb: send
    measure: lat
    repeats: 1
  - read lat
  - name: saved
    test: send bw
    size: 1K:4K
    iterations: 50
    qps: 2
