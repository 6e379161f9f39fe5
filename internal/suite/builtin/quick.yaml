version: 1
description: A first look at a path, in about ten seconds
repeats: 3
defaults:
  duration: 400ms
tests:
  - test: write bw
  - test: read bw
  - test: send bw
  - name: write rate
    test: write bw
    size: 8
  - test: write lat
  - test: read lat
  - test: send lat
