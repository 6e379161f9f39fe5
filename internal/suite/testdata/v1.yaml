# A suite in the first format. Every later release must read it as it stands.
version: 1
name: first
description: Uses every key
repeats: 3
defaults:
  iterations: 200
  warm_up: 0
matrix:
  device: [soft0]
side_by_side: qps
limits:
  max_p99: 1s
tests:
  - name: writes
    test: write bw
    size: 4K
    matrix:
      qps: [1, 2]
    limits:
      min_bw: 1Mb/s
  - verb: send
    measure: lat
    repeats: 1
  - read lat
