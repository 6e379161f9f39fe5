package diagnose

import (
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestFindings(t *testing.T) {
	counted := func(name string) host.Counters {
		return host.Counters{"x:1": {name: 5, "port_xmit_data": 9, "symbol_error": 0}}
	}
	waited := host.Counters{"x:1": {"port_xmit_wait": 5e7}}
	busy := []result.CPUUse{{Host: "a", Role: "client", Threads: 1, Percent: 99, BusyPercent: new(99.0)}}
	software := func(family host.Family) []Rail {
		device := nic("x", rdma.RoCE, 0)
		device.Kind = rdma.KernelSoftware
		device.Family = family
		return twins(device)
	}
	resent := func(segments uint64) host.Counters {
		return host.Counters{host.TCPSource: {"OutSegs": 100000, "RetransSegs": segments}}
	}
	member := host.Member{Up: true, SpeedGbps: 100}
	bond := twins(lagOf(200, member, member))
	bond[0].QPs = 1
	lossless := nic("x", rdma.RoCE, 200)
	lossless.Ports[0].QoS.DCB = &host.DCB{PFC: []int{3}, Trust: host.TrustDSCP, PriorityOfDSCP: map[int]int{26: 3}}
	lossWithPFC := Observation{
		Rails:         railsOf([]host.Device{lossless}, []host.Device{nic("x", rdma.RoCE, 200)}),
		ClientChanges: counted("packet_seq_err"),
	}
	for name, c := range map[string]struct {
		gbps    float64
		options []string
		cpu     []result.CPUUse
		o       Observation
		want    string
	}{
		"full speed":           {gbps: 195, cpu: busy, o: Observation{ClientChanges: waited, RoundTrip: 2 * time.Microsecond}},
		"paced":                {gbps: 10, options: []string{"rate=10Gb/s"}},
		"slow for no reason":   {gbps: 100, want: "warning below-ceiling"},
		"too fast":             {gbps: 199, want: "warning above-ceiling"},
		"loss at the server":   {gbps: 100, o: Observation{ServerChanges: counted("out_of_sequence")}, want: "warning packet-loss b"},
		"loss on Broadcom":     {gbps: 195, o: Observation{ClientChanges: counted("to_retransmits")}, want: "warning packet-loss a"},
		"loss beside PFC":      {gbps: 100, o: lossWithPFC, want: "warning lossy-priority a, warning packet-loss a"},
		"loss despite PFC":     {gbps: 100, options: []string{"dscp=26"}, o: lossWithPFC, want: "warning packet-loss a"},
		"congestion":           {gbps: 100, o: Observation{ClientChanges: counted("rp_cnp_handled")}, want: "warning congestion-control a"},
		"harmless marks":       {gbps: 195, o: Observation{ServerChanges: counted("RxECNMrkd")}, want: "info congestion-control b"},
		"ignored notices":      {gbps: 195, o: Observation{ClientChanges: counted("cnpIgnored")}, want: "warning congestion-ignored a"},
		"paused":               {gbps: 100, o: Observation{ClientChanges: counted("rx_prio3_pause")}, want: "warning back-pressure a"},
		"no credits":           {gbps: 100, o: Observation{ClientChanges: waited}, want: "warning back-pressure a"},
		"a moment's wait":      {gbps: 100, o: Observation{ClientChanges: counted("port_xmit_wait")}, want: "warning below-ceiling"},
		"loss on Pensando":     {gbps: 100, o: Observation{ServerChanges: counted("resp_rx_outouf_seq")}, want: "warning packet-loss b"},
		"pausing":              {gbps: 100, o: Observation{ServerChanges: counted("tx_priority_3_xoff.nic")}, want: "warning slow-drain b"},
		"cable":                {gbps: 195, o: Observation{ServerChanges: counted("link_error_recovery")}, want: "warning link-errors b"},
		"RNR":                  {gbps: 100, o: Observation{ServerChanges: counted("out_of_buffer")}, want: "warning receiver-not-ready b"},
		"throttled":            {gbps: 100, o: Observation{ClientChanges: host.Counters{host.CgroupSource: {"nr_throttled": 3}}}, want: "warning cpu-throttled a"},
		"CPU":                  {gbps: 100, cpu: busy, want: "warning cpu-bound a"},
		"half a core":          {gbps: 100, cpu: []result.CPUUse{{Host: "a", Role: "client", Threads: 2, Percent: 100}, {Role: "server", Threads: 2}}, want: "warning cpu-shared a"},
		"half a core each way": {gbps: 100, options: []string{"send bidirectional=on"}, cpu: []result.CPUUse{{Host: "a", Role: "client", Threads: 2, Percent: 100}}, want: "warning cpu-shared a"},
		"long path":            {gbps: 20, options: []string{"tx-depth=4"}, o: Observation{RoundTrip: 100 * time.Microsecond}, want: "warning too-little-in-flight"},
		"deep enough":          {gbps: 20, o: Observation{RoundTrip: 100 * time.Microsecond}, want: "warning below-ceiling"},
		"old slot":             {gbps: 118, o: Observation{Rails: twins(nic("x", rdma.RoCE, 200, host.Hop{Link: gen3}))}, want: "warning pcie-bound"},
		"bond":                 {gbps: 98, o: Observation{Rails: bond}, want: "info bond-underused a, info bond-underused b"},
		"clean rxe":            {gbps: 1, cpu: busy, o: Observation{Rails: software(host.SoftRoCE)}},
		"stray gap on rxe":     {gbps: 1, o: Observation{Rails: software(host.SoftRoCE), ClientChanges: host.Counters{"x:1": {"rcvd_seq_err": 1, "completer_retry_err": 1}}}},
		"lossy rxe":            {gbps: 1, o: Observation{Rails: software(host.SoftRoCE), ClientChanges: counted("rcvd_seq_err")}, want: "warning packet-loss a"},
		"late rxe":             {gbps: 1, o: Observation{Rails: software(host.SoftRoCE), ClientChanges: counted("completer_retry_err")}, want: "info packet-loss a"},
		"lossy TCP":            {gbps: 1, o: Observation{Rails: software(host.SoftIWARP), ClientChanges: resent(900), ServerChanges: resent(20)}, want: "warning packet-loss a"},
		"others' TCP":          {gbps: 1, o: Observation{Rails: software(host.BuiltinTCP), ClientChanges: resent(900), Loopback: true}},
	} {
		o := c.o
		o.Spec = spectest.Of(t, "write bw", strings.Join(c.options, " "))
		o.Point = &result.Point{
			SizeBytes: 64 << 10,
			Traffic:   result.Traffic{BandwidthGbps: c.gbps, Seconds: 1},
			CPU:       c.cpu,
		}
		if o.Rails == nil {
			o.Rails = twins(nic("x", rdma.RoCE, 200))
		}
		var got []string
		for _, f := range Findings(o) {
			got = append(got, strings.TrimSpace(string(f.Severity)+" "+f.ID+" "+f.Host))
			if f.Fix == "" || strings.Contains(f.Message, "%!") {
				t.Errorf("%s: %+v", name, f)
			}
		}
		slices.Sort(got)
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

// The names are those of the drivers' ethtool string tables.
func TestEthtoolPausesCountOnce(t *testing.T) {
	for driver, statistics := range map[string]map[string]uint64{
		"mlx5":  {"rx_prio3_pause": 4, "rx_prio4_pause": 1, "rx_prio3_pause_duration": 900, "rx_pause_ctrl_phy": 5, "tx_pause_ctrl_phy": 2},
		"mlx4":  {"rx_pause_prio_3": 5, "rx_pause_duration_prio_3": 900, "rx_pause_transition_prio_3": 7, "tx_pause": 2},
		"ice":   {"rx_priority_3_xoff.nic": 5, "rx_priority_3_xon.nic": 7, "link_xoff_rx.nic": 0, "link_xoff_tx.nic": 2},
		"i40e":  {"port.rx_priority_3_xoff_rx": 5, "port.rx_priority_3_xon_2_xoff": 7, "port.link_xoff_tx": 2},
		"bnxt":  {"rx_pfc_ena_frames_pri3": 5, "rx_pfc_frames": 5, "rx_pause_frames": 0, "pfc_pri3_rx_transitions": 7, "tx_pause_frames": 2},
		"cxgb4": {"rx_ppp3_frames         ": 5, "rx_pause_frames        ": 0, "tx_pause_frames        ": 2},
		"qede":  {"rx_pfc_frames": 5, "rx_pause_frames": 0, "tx_pfc_frames": 2},
		"hns3":  {"mac_rx_pfc_pri3_pkt_num": 5, "mac_rx_pfc_pkt_num": 5, "mac_tx_pfc_pri3_pkt_num": 2},
		"ionic": {"frames_rx_pripause": 5, "frames_tx_pripause": 2, "tx_pripause_3_1us_count": 900},
	} {
		counts := map[string]uint64{}
		statistics["rx0_packets"] = 1e6
		host.AddLinkCounts(counts, statistics)
		received, known := Count(counts, PausesReceived)
		if sent, _ := Count(counts, PausesSent); received != 5 || sent != 2 || !known || counts["rx0_packets"] != 0 {
			t.Errorf("%s: received %d and sent %d, from %v", driver, received, sent, counts)
		}
	}
	if _, known := Count(map[string]uint64{"rx_prio3_pause": 4}, PausesSent); known {
		t.Error("pauses sent are known without a counter")
	}
}

func TestNoAdviceToPassTheLimitOnReads(t *testing.T) {
	for limit, want := range map[int]string{16: "raise --qps", 128: "raise --outstanding-reads"} {
		device := nic("x", rdma.RoCE, 200)
		device.Limits = rdma.Limits{ReadsIssued: limit, ReadsAccepted: limit}
		findings := Findings(Observation{
			Spec: spectest.Of(
				t,
				"read bw",
				"tx-depth=512",
				"outstanding-reads=16",
			),
			Rails:     twins(device),
			RoundTrip: 2 * time.Microsecond,
			Point:     &result.Point{SizeBytes: 64, Traffic: result.Traffic{BandwidthGbps: 4}},
		})
		if len(findings) != 1 || !strings.HasPrefix(findings[0].Fix, want) {
			t.Errorf("with a limit of %d: %+v", limit, findings)
		}
	}
}
