package selftest

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/rdma"
)

func TestCountersAreHeldToTheStream(t *testing.T) {
	// 1,000 messages of 64 KiB are 16,384,000 words and 16,000 packets. With an acknowledgement for each
	// message and 130 bytes for each packet they are 16,936,500 words, and 10% more is 18,630,150.
	sent := stream{messages: 1000, size: 65536, mtu: 4096}
	for _, c := range []struct {
		sent, received string
		out, in        uint64
		want           diagnose.Outcome
	}{
		{"port_xmit_data", "port_rcv_data", 16_384_000, 18_630_000, diagnose.Pass},
		{"port_xmit_data", "port_rcv_data", 16_383_999, 16_500_000, diagnose.Fail},
		{"port_xmit_data", "port_rcv_data", 16_500_000, 0, diagnose.Fail},
		{"port_xmit_data", "port_rcv_data", 16_500_000, 18_631_000, diagnose.Fail},
		{"port_xmit_data", "port_rcv_data", 819_000, 72, diagnose.Unknown},
		{"port_xmit_data", "port_rcv_data", 820_000, 72, diagnose.Fail},
		{"tx_bytes", "rx_bytes", 66_000_000, 66_000_000, diagnose.Pass},
		{"tx_bytes", "rx_bytes", 16_500_000, 16_500_000, diagnose.Fail},
		{"sent_pkts", "rcvd_pkts", 16_000, 18_700, diagnose.Pass},
		{"sent_pkts", "rcvd_pkts", 16_000, 18_701, diagnose.Fail},
		{"sent_pkts", "rcvd_pkts", 15_999, 16_000, diagnose.Fail},
		{"symbol_error", "link_downed", 16_500_000, 16_500_000, diagnose.Unknown},
	} {
		got, evidence := judgeCounts(sent, map[string]uint64{c.sent: c.out}, map[string]uint64{c.received: c.in})
		if got != c.want {
			t.Errorf("%+v: %s: %s", c, got, evidence)
		}
	}
}

func TestFiguresAgreeWhereTheirRangesComeClose(t *testing.T) {
	bandwidth := comparison{factor: bandwidthFactor}
	latency := comparison{factor: latencyFactor, slack: latencySlack}
	for _, c := range []struct {
		comparison
		ours, theirs []float64
		want         bool
	}{
		{bandwidth, []float64{114}, []float64{100}, true},
		{bandwidth, []float64{116}, []float64{100}, false},
		{bandwidth, []float64{100}, []float64{116}, false},
		{bandwidth, []float64{50, 100}, []float64{114, 200}, true},
		{latency, []float64{2.89}, []float64{2}, true},
		{latency, []float64{2.91}, []float64{2}, false},
		{latency, []float64{1}, []float64{2}, false},
	} {
		if c.agree(c.ours, c.theirs) != c.want {
			t.Errorf("%v against %v: want %t", c.ours, c.theirs, c.want)
		}
	}
}

func TestTheReportNamesNoHostOrAddress(t *testing.T) {
	port := host.Port{Netdevs: []host.Netdev{{Name: "enxb8cef6a1b2c3"}}}
	port.LID = 4711
	for _, gid := range []string{"::ffff:10.20.30.40", "fe80::bace:f6ff:fea1:b2c3", "2a02:1:2::77"} {
		port.GIDs = append(port.GIDs, rdma.GID{Addr: netip.MustParseAddr(gid)})
	}
	test := &Test{hostNames: []string{"gpu-1", "alice@gpu-1.corp.example", "gpu-1-b", "Zeus", "10.9.8.7", "", "fail"}}
	test.Facts = []host.Facts{{
		Name: "gpu-1", BootID: "6f1c2a9e-5d1b-4c59-9d0e-0a1b2c3d4e5f",
		Devices: []host.Device{{
			Name: "mlx5_0", GUID: "b8ce:f603:00a1:b2c3", Firmware: "226.0.145.1", Ports: []host.Port{port},
			Limits: rdma.Limits{RegionBytes: 1<<64 - 1},
		}},
	}}
	test.Checks = []diagnose.Check{{
		ID: "data", Outcome: diagnose.Fail, Pair: "gpu-1 to gpu-1-b",
		Evidence: "alice@gpu-1.corp.example:\nzeus (10.20.30.40:4791, [2a02:1:2::77]:18515, LID 4711) lost 10.9.8.7. " +
			"See 0000:81:00.0 at 12:30:45, b8:ce:f6:a1:b2:c3, after 123456789012 bytes",
	}}
	disguised, err := test.Disguised()
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(disguised)
	if err != nil {
		t.Fatal(err)
	}
	for _, secret := range strings.Fields("gpu-1 alice corp eus 10.20.30 10.9.8 bace 2a02 b2c3 b2:c3 4711 6f1c2a9e") {
		if strings.Contains(string(text), secret) {
			t.Errorf("%s is in %s", secret, text)
		}
	}
	for _, kept := range []string{
		`"fail"`, "host-1 to host-2", "mlx5_0", "226.0.145.1", "0000:81:00.0 at 12:30:45", "123456789012 bytes",
		"18446744073709551615", "(240.0.0.1:4791", "::ffff:240.0.0.1",
	} {
		if !strings.Contains(string(text), kept) {
			t.Errorf("%s is not in %s", kept, text)
		}
	}
	if test.Facts[0].Name != "gpu-1" {
		t.Error("the report itself was changed")
	}
}
