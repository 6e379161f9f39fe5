# Prometheus alert rules for stride fabric monitor. docs/monitor.md explains them.
# They take the monitor's scrape job to be called stride.
groups:
  - name: stride
    rules:
      # The monitor has held each fault for long enough already, so these two do not wait.
      - alert: StrideFabricBroken
        expr: stride_fault{kind="broken"} == 1
        labels: {severity: critical}
        annotations:
          summary: "No probe gets through {{ $labels.scope }} {{ $labels.blames }}."

      - alert: StrideFabricLossy
        expr: stride_fault{kind="lossy"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Probes are being lost at {{ $labels.scope }} {{ $labels.blames }}."

      # A reboot takes less than this.
      - alert: StrideHostFault
        expr: stride_fault{kind!~"broken|lossy"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.blames }} has been {{ $labels.kind }} for 10 minutes."

      - alert: StridePortNotWatched
        expr: stride_port_watched == 0 and on (job, instance, host) stride_host_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No probe of {{ $labels.host }}/{{ $labels.device }} is being judged; look at the host's load."

      # Times taken by a CPU include the hosts' own delays, so they are left out.
      - alert: StrideRoundTripsLong
        expr: |
          histogram_quantile(0.5, sum by (job, instance, host, device, le) (
            rate(stride_probe_round_trip_seconds_bucket{timing="nic"}[5m]))) > 0.001
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "Most round trips from {{ $labels.host }}/{{ $labels.device }} take over 1 ms; look for full queues or pauses."

      - alert: StrideMonitorDown
        expr: up{job="stride"} == 0 or absent(up{job="stride"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The fabric is not being watched: stride fabric monitor does not answer."

      - alert: StrideMonitorStalled
        expr: rate(stride_monitor_rounds_total[2m]) < 0.2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The monitor judges less than once in 5 s; give it more CPU."
