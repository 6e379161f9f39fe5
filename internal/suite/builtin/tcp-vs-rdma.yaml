version: 1
description: The same tests over TCP (soft0) and over the NIC, side by side
matrix:
  device: [soft0, default] # -d names the NIC
side_by_side: device
tests:
  - test: write bw
    size: [4K, 64K, 1M]
  - test: read bw
    size: 1M
  - test: send lat
    size: [2, 4K]
