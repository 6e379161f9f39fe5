# What a good host has. Check a host against it with: stride doctor --baseline FILE
# Delete a line to leave it unchecked, or give a list of the values that will do.
version: 1
ports:
  - role: fabric
    model: ConnectX-7
    protocol: RoCE
    rate: 400 Gb/s
    pcie: 5.0 x16
    pcie-uplink: 5.0 x16
    firmware: 28.39.1002
    mtu: 4096
    netdev-mtu: 9000
    devices:
      - mlx5_4 at 0000:1c:00.0
      - mlx5_5 at 0000:2c:00.0
      - mlx5_6 at 0000:3c:00.0
      - mlx5_7 at 0000:4c:00.0
      - mlx5_8 at 0000:5c:00.0
      - mlx5_9 at 0000:6c:00.0
      - mlx5_10 at 0000:7c:00.0
      - mlx5_11 at 0000:8c:00.0
  - role: management
    model: ConnectX-7
    protocol: InfiniBand
    rate: 100 Gb/s
    firmware: 28.39.1002
    devices:
      - mlx5_0 at 0000:05:00.0
      - mlx5_1 at 0000:05:00.1
      - mlx5_2 at 0000:05:00.2
      - mlx5_3 at 0000:05:00.3
gpus:
  - model: 10de:2901
    pcie: 5.0 x16
    pcie-uplink: 5.0 x16
    devices:
      - 0000:1b:00.0
      - 0000:2b:00.0
      - 0000:3b:00.0
      - 0000:4b:00.0
      - 0000:5b:00.0
      - 0000:6b:00.0
      - 0000:7b:00.0
      - 0000:8b:00.0
