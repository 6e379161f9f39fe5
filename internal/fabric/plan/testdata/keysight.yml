prechecks:
  ping_mesh: true
  license_check: true
  apply_rocev2_traffic: true
chassis: {primary_chassis_ip: 192.0.2.200}
hosts:
  - name: A
    address: 192.0.2.1
    prefix: 24
    rocev2:
      - remoteEndpoint: B
        queuePairValues: [11, 12]
        udpSourcePort: [1000, 50152]
        dscp: [26, 10]
      - remoteEndpoint: C
        queuePairValues: [13, 14]
        udpSourcePort: 17384
  - name: B
    address: 192.0.2.2
    prefix: 24
    rocev2:
      - remoteEndpoint: A
        dscp: 46
      - remoteEndpoint: C
  - name: C
    address: 192.0.2.3
    prefix: 24
    rocev2:
      - remoteEndpoint: A
layer1_profiles:
  - name: ports
    link_speed: SPEED_100G
test_profiles:
  - name: sweep
    start: 3145728
    end: 50000000
    step: 4
    ethernet_mtu: 1500
    skip_flows:
      - [B, C]
  - name: striped
    start: 3221225472
    end: 3221225472
    tos: 106
    ethernet_mtu: 9000
    queue_pairs_per_flow: 4
    bufferSize: 4096
    restrict_flows:
      - [A, B]
    startDelay:
      - {host: B, delayUnit: milliseconds, delayValue: 20}
    portTransmit:
      - {host: A, txCtrlParam: interBatchPeriod, interBatchPeriodValue: 5, interBatchPeriodUnits: microseconds}
tests:
  - profile_name: sweep
