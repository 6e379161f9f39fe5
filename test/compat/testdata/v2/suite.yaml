version: 1
description: A sweep, percentiles and limits
repeats: 2
defaults: {device: soft0, iterations: 100, warm_up: 0, events: true}
tests:
  - name: writes
    test: write bw
    size: 4K
    qps: [1, 2]
    limits: {min_bw: 0.001Mb/s}
  - {test: read lat, repeats: 1, percentiles: 90}
  - name: saved
    test: send bw
    size: 1K
    iterations: 50
