package diagnose

import (
	"maps"
	"testing"

	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestPacketLossIsJudgedAgainstTheTraffic(t *testing.T) {
	for _, c := range []struct {
		options         string
		severity        result.Severity
		events, packets uint64
		fails           bool
	}{
		{"min-bw=1%", result.Warning, 1, 100, false},
		{"min-bw=1%", result.Warning, 9, 100, false},
		{"min-bw=1%", result.Warning, 10, 100, true},
		{"min-bw=1%", result.Warning, 1000, 1_000_000, false},
		{"min-bw=1%", result.Warning, 1001, 1_000_000, true},
		{"min-rate=1msg/s", result.Warning, 1001, 1_000_000, true},
		{"measure=lat max-p99=1s", result.Warning, 1001, 1_000_000, true},
		{"", result.Warning, 1001, 1_000_000, false},
		{"min-bw=1%", result.Info, 1001, 1_000_000, false},
		{"min-bw=1%", result.Warning, 1001, 0, false},
	} {
		findings := []result.Finding{
			{ID: "packet-loss", Severity: c.severity, Host: "a", Device: "d", Events: c.events},
		}
		checks := PacketLossChecks(spectest.Of(t, c.options), &result.Point{}, findings, Carried{{"a", "d"}: c.packets})
		if fails := len(checks) == 1 && checks[0].Verdict == result.Fail; fails != c.fails {
			t.Errorf("%+v: got %+v", c, checks)
		}
	}
}

func TestOneLostPacketCountsOnce(t *testing.T) {
	facts := &host.Facts{Devices: []host.Device{{Name: "d", Ports: make([]host.Port, 1)}}}
	counts := map[string]uint64{"out_of_sequence": 20, "packet_seq_err": 10, "local_ack_timeout_err": 25}
	findings := CounterFindings(facts, host.Counters{host.PortSource("d", 0): counts}, false)
	if len(findings) != 1 || findings[0].Events != 30 {
		t.Errorf("got %+v", findings)
	}
}

// 1,000 messages of 8 KiB are 8,000 packets of 1 KiB, and the load's 1,024,000 bytes 1,000 more.
func TestRailsShareAPointsPackets(t *testing.T) {
	a := &host.Facts{}
	b := &host.Facts{}
	a.Name = "a"
	b.Name = "b"
	load := &result.Traffic{Messages: 10, Seconds: 1.024, BandwidthGbps: 0.008}
	o := Observation{
		Point: &result.Point{SizeBytes: 8192, Traffic: result.Traffic{Messages: 1000}, Load: load},
		Rails: []Rail{
			{Client: End{Facts: a, Device: "d0"}, Server: End{Facts: b, Device: "d0"}, MTU: 1024},
			{Client: End{Facts: a, Device: "d1"}, Server: End{Facts: b, Device: "d0"}, MTU: 1024},
		},
	}
	if got := o.Carried(); !maps.Equal(got, Carried{{"a", "d0"}: 4500, {"a", "d1"}: 4500, {"b", "d0"}: 9000}) {
		t.Errorf("got %v", got)
	}
	if got := Packets(2000, 1000, 0); got != 1000 {
		t.Errorf("1,000 small messages are %d packets", got)
	}
}
