version: 1
description: A test of each kind
repeats: 1
tests:
  - {test: write bw, device: soft0, size: 4K, iterations: 10, warm_up: 0, events: true}
  - {test: gds bench, dir: ., file_size: 1M, size: 64K, iterations: 4, warm_up: 0}
  - {name: listed, flows: flows.csv, device: soft0, events: true}
  - name: inline
    device: soft0
    events: true
    flows:
      - {id: a, from: 0, to: 1, bytes: 4K}
      - {from: 2, to: 3, bytes: 4K, after: [a]}
  - name: incast
    pattern: incast
    iterations: 1
    events: true
    device: soft0
    size: 4K
