version: 1
description: The methods of osu_bw and osu_latency, without MPI
# OSU changes its counts above 8K. Its latency is the mean half round trip.
tests:
  - name: osu_bw small
    test: send bw
    size: 1:8K
    window: 64
    iterations: 6400 # 100 windows
  - name: osu_bw large
    test: send bw
    size: 16K:4M
    window: 64
    iterations: 1280 # 20 windows
  - name: osu_latency small
    test: send lat
    size: 1:8K
    iterations: 10000
  - name: osu_latency large
    test: send lat
    size: 16K:4M
    iterations: 1000
