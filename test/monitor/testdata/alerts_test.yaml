rule_files: [../../../packaging/stride-alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a fault of the fabric fires at once, and ends with its series
    interval: 1m
    input_series:
      - {series: 'stride_fault{scope="link",kind="broken",blames="leaf2 - spine1"}', values: _ _ 1 1 stale}
      - {series: 'stride_fault{scope="port",kind="lossy",blames="node3/mlx5_0",host="node3"}', values: _ _ 1x20}
    alert_rule_test:
      - {eval_time: 1m, alertname: StrideFabricBroken}
      - eval_time: 2m
        alertname: StrideFabricBroken
        exp_alerts:
          - exp_labels: {severity: critical, scope: link, kind: broken, blames: leaf2 - spine1}
            exp_annotations: {summary: No probe gets through link leaf2 - spine1.}
      - {eval_time: 4m, alertname: StrideFabricBroken}
      - eval_time: 2m
        alertname: StrideFabricLossy
        exp_alerts:
          - exp_labels: {severity: warning, scope: port, kind: lossy, blames: node3/mlx5_0, host: node3}
            exp_annotations: {summary: Probes are being lost at port node3/mlx5_0.}
      - {eval_time: 20m, alertname: StrideHostFault}

  - name: a host may reboot, and one that is down is not also unwatched
    interval: 1m
    input_series:
      - {series: 'stride_fault{scope="host",kind="unreachable",blames="node1",host="node1"}', values: 1x20}
      - {series: 'stride_host_up{host="node1"}', values: 0x20}
      - {series: 'stride_port_watched{host="node1",device="mlx5_0"}', values: 0x20}
      - {series: 'stride_host_up{host="node2"}', values: 1x20}
      - {series: 'stride_port_watched{host="node2",device="mlx5_0"}', values: 0x20}
      - {series: 'stride_port_watched{host="node2",device="mlx5_1"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StrideHostFault}
      - eval_time: 10m
        alertname: StrideHostFault
        exp_alerts:
          - exp_labels: {severity: warning, scope: host, kind: unreachable, blames: node1, host: node1}
            exp_annotations: {summary: node1 has been unreachable for 10 minutes.}
      - {eval_time: 10m, alertname: StrideFabricBroken}
      - {eval_time: 4m, alertname: StridePortNotWatched}
      - eval_time: 5m
        alertname: StridePortNotWatched
        exp_alerts:
          - exp_labels: {severity: warning, host: node2, device: mlx5_0}
            exp_annotations: {summary: "No probe of node2/mlx5_0 is being judged; look at the host's load."}

  - name: only the NIC's times show a slow network
    interval: 1m
    input_series:
      - {series: 'stride_probe_round_trip_seconds_bucket{host="slow",device="a",timing="nic",le="0.001"}', values: 0+49x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="slow",device="a",timing="nic",le="0.005"}', values: 0+100x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="slow",device="a",timing="nic",le="+Inf"}', values: 0+100x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="fast",device="a",timing="nic",le="0.001"}', values: 0+51x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="fast",device="a",timing="nic",le="0.005"}', values: 0+100x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="fast",device="a",timing="nic",le="+Inf"}', values: 0+100x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="busy",device="a",timing="cpu",le="0.001"}', values: 0x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="busy",device="a",timing="cpu",le="0.005"}', values: 0+100x20}
      - {series: 'stride_probe_round_trip_seconds_bucket{host="busy",device="a",timing="cpu",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: StrideRoundTripsLong}
      - eval_time: 12m
        alertname: StrideRoundTripsLong
        exp_alerts:
          - exp_labels: {severity: info, host: slow, device: a}
            exp_annotations: {summary: Most round trips from slow/a take over 1 ms; look for full queues or pauses.}

  - name: the monitor itself
    interval: 1m
    input_series:
      - {series: 'up{job="stride"}', values: 1 1 0 0 0 1x15}
      - {series: 'stride_monitor_rounds_total{instance="starved"}', values: 0+11x20}
      - {series: 'stride_monitor_rounds_total{instance="busy"}', values: 0+13x20}
    alert_rule_test:
      - {eval_time: 3m, alertname: StrideMonitorDown}
      - eval_time: 4m
        alertname: StrideMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: stride}
            exp_annotations: {summary: "The fabric is not being watched: stride fabric monitor does not answer."}
      - eval_time: 10m
        alertname: StrideMonitorStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: starved}
            exp_annotations: {summary: The monitor judges less than once in 5 s; give it more CPU.}

  - name: a monitor that is not scraped at all
    alert_rule_test:
      - eval_time: 2m
        alertname: StrideMonitorDown
        exp_alerts:
          - exp_labels: {severity: critical, job: stride}
            exp_annotations: {summary: "The fabric is not being watched: stride fabric monitor does not answer."}
