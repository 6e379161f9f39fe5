version: 1
description: TCP against RDMA between two hosts, in an incast, in applications and beside another job
# After Kenny et al., "An Evaluation of Ethernet Performance for Scientific Workloads", INDIS 2020.
# The message sizes are the study's. Its runs were far longer, and its grids fitted its own 48 and 3,072 ranks.
first: [fit]
repeats: 1
matrix:
  device: [soft0, default] # -d names the NIC
side_by_side: device
tests:
  - name: bandwidth
    test: send bw
    size: [8, 512, 8K, 64K, 1M, 4M]
    window: 64 # as osu_bw
    repeats: 3
    duration: 300ms
  - name: latency
    test: send lat
    size: [8, 512, 8K, 64K, 1M]
    repeats: 3
    duration: 300ms
  - name: incast
    pattern: incast
    senders: 1-4
    qps: 10
    size: 819200
    duration: 2s
  - name: incast by size
    pattern: incast
    qps: 10
    size: [8, 8192, 81920, 819200, 8388608]
    duration: 1s
  - {name: halo3d, pattern: halo3d, cells: 100x100x100, vars: 8, compute: 216us}
  - {name: fft3d, pattern: fft3d, size: 10000}
  - {name: hpl, pattern: hpl, block: 256}
  # Both jobs run on every rank. To see whether ETS protects the halo, give each a dscp or hosts of its own.
  - name: interference
    duration: 2s
    jobs:
      - {name: halo, pattern: halo3d, cells: 100x100x100, vars: 8, compute: 216us}
      - {name: fft, pattern: fft3d, size: 10000}
