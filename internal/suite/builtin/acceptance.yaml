version: 1
description: Is the link sound, and does it reach its ceiling with intact data?
# Fit sizes and verbs to the devices, take doctor's view of the link, and check every byte once.
first: [fit, link, verify]
defaults:
  device: all # every fabric port at once, each judged by itself
  size: 1M
  qps: 4
limits:
  min_bw: 90%
tests:
  - test: write bw
  - name: write bw reverse
    test: write bw
    reverse: true
  - name: write bw both ways
    test: write bw
    bidirectional: true
    limits:
      min_bw: 80% # data shares each direction of the link and of PCIe with acknowledgements
  - test: read bw
  - test: send bw
  # Latency has no ceiling. It is recorded for later comparison.
  - test: write lat
    size: 2
    qps: 1
  - test: read lat
    size: 2
    qps: 1
