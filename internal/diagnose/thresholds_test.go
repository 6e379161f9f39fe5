package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// observed is 1 s of 64K messages between two 100G RoCE ports, whose ceiling is
// 100 x 65536 / (65536 + 16 x 82 + 16) = 98.014 Gb/s for Writes.
func observed(t *testing.T, test string, gbps float64, changes ...func(*Observation)) Observation {
	o := Observation{
		Spec: spectest.Of(t, test), Rails: twins(nic("x", rdma.RoCE, 100)),
		Point: &result.Point{SizeBytes: 64 << 10, Traffic: result.Traffic{BandwidthGbps: gbps, Seconds: 1}},
	}
	for _, change := range changes {
		change(&o)
	}
	return o
}

func sized(bytes uint64) func(*Observation) {
	return func(o *Observation) { o.Point.SizeBytes = bytes }
}

func using(use result.CPUUse) func(*Observation) {
	return func(o *Observation) { o.Point.CPU = []result.CPUUse{use} }
}

func counting(source string, counts map[string]uint64) func(*Observation) {
	return func(o *Observation) { o.ClientChanges = host.Counters{source: counts} }
}

func inSoftware(family host.Family) func(*Observation) {
	device := nic("x", rdma.RoCE, 0)
	device.Kind = rdma.KernelSoftware
	device.Family = family
	return func(o *Observation) { o.Rails = twins(device) }
}

func findingOf(o Observation, id string) result.Finding {
	findings := Findings(o)
	if i := slices.IndexFunc(findings, func(f result.Finding) bool { return f.ID == id }); i >= 0 {
		return findings[i]
	}
	return result.Finding{}
}

func TestEachFindingBeginsAtItsThreshold(t *testing.T) {
	const write = "write bw"
	busy := func(percent float64) func(*Observation) {
		return using(result.CPUUse{Role: "client", Threads: 1, Percent: 100, BusyPercent: &percent})
	}
	core := func(role string, percent float64) func(*Observation) {
		return using(result.CPUUse{Role: role, Threads: 2, Percent: percent})
	}
	lasting := func(seconds float64) func(*Observation) { return func(o *Observation) { o.Point.Seconds = seconds } }
	slot := func(portGbps float64) func(*Observation) {
		return func(o *Observation) { o.Rails = twins(nic("x", rdma.RoCE, portGbps, host.Hop{Link: gen3})) }
	}
	waits := func(ticks uint64) func(*Observation) {
		return counting("x:1", map[string]uint64{"port_xmit_wait": ticks})
	}
	gaps := func(events, packets uint64) func(*Observation) {
		return counting("x:1", map[string]uint64{"rcvd_seq_err": events, "rcvd_pkts": packets})
	}
	resent := func(again, sent uint64) func(*Observation) {
		return counting(host.TCPSource, map[string]uint64{"RetransSegs": again, "OutSegs": sent})
	}
	bond := func(o *Observation) {
		member := host.Member{Up: true, SpeedGbps: 50}
		o.Rails = twins(lagOf(100, member, member))
		o.Rails[0].QPs = spec.QPs.Of(o.Spec)
	}
	achieving := func(percent float64) func(*Observation) {
		return func(o *Observation) { o.Point.Pace = NewPace(100, percent, 1) }
	}
	// Four messages in 100 µs allow 20.97 Gb/s, and with their own time on the wire 19.91.
	far := func(o *Observation) { o.RoundTrip = 100 * time.Microsecond }
	twoRails := func(o *Observation) { o.Rails = twins(nic("x", rdma.RoCE, 100), nic("y", rdma.RoCE, 100)) }
	const shallow = "write bw tx-depth=4"
	rxe := inSoftware(host.SoftRoCE)
	siw := inSoftware(host.SoftIWARP)
	for i, c := range []struct {
		id           string
		raised, none Observation
	}{
		{"below-ceiling", observed(t, write, 78.4), observed(t, write, 78.42)},
		{"below-ceiling", observed(t, write, 50, sized(16384)), observed(t, write, 50, sized(16383))},
		{"below-ceiling", observed(t, write, 50), observed(t, write, 50, func(o *Observation) { o.Loopback = true })},
		{"below-ceiling", observed(t, write, 50), observed(t, write, 50, func(o *Observation) { o.Point.Verified = true })},
		{"below-ceiling", observed(t, write, 50), observed(t, "write bw window=64", 50)},
		{"above-ceiling", observed(t, write, 99), observed(t, write, 98.99)},
		// The slot carries 112.81 Gb/s, which is 90% of the payload of a port of 127.9.
		{"pcie-bound", observed(t, write, 112, slot(128)), observed(t, write, 112, slot(127.8))},
		{"cpu-bound", observed(t, write, 88.2, busy(90)), observed(t, write, 88.22, busy(90))},
		{"cpu-bound", observed(t, write, 50, busy(90)), observed(t, write, 50, busy(89.9))},
		{"cpu-bound", observed(t, "write bw rate=90%", 50, busy(99), achieving(60)),
			observed(t, "write bw rate=50%", 49, busy(99), achieving(100))},
		{"cpu-shared", observed(t, write, 50, core("client", 149.9)), observed(t, write, 50, core("client", 150))},
		{"cpu-shared", observed(t, write, 50, core("client", 10), lasting(0.05)),
			observed(t, write, 50, core("client", 10), lasting(0.049))},
		{"cpu-shared", observed(t, "write bw reverse=on", 50, core("server", 10)), observed(t, write, 50, core("server", 10))},
		{"cpu-shared", observed(t, "write bw bidirectional=on", 50, core("client", 74.9)),
			observed(t, "write bw bidirectional=on", 50, core("client", 75))},
		{"cpu-shared", observed(t, "write lat", 0, core("client", 10)), observed(t, "write lat events=on", 0, core("client", 10))},
		{"too-little-in-flight", observed(t, shallow, 13.94, far), observed(t, shallow, 13.93, far)},
		{"too-little-in-flight", observed(t, shallow, 29.95, far), observed(t, shallow, 29.97, far)},
		{"too-little-in-flight", observed(t, "write bw tx-depth=2 qps=2", 29, far), observed(t, "write bw tx-depth=2", 29, far)},
		{"too-little-in-flight", observed(t, "write bw tx-depth=2 bidirectional=on", 29, far), observed(t, write, 29, far)},
		{"too-little-in-flight", observed(t, "send bw rx-depth=4", 20, far), observed(t, "write bw rx-depth=4", 20, far)},
		{"too-little-in-flight", observed(t, "write bw tx-depth=2", 29, far, twoRails), observed(t, shallow, 14, far, twoRails)},
		{"packet-loss", observed(t, write, 1, rxe, gaps(4, 0)),
			observed(t, write, 1, rxe, counting("x:1", map[string]uint64{"rcvd_seq_err": 3, "completer_retry_err": 3}))},
		{"packet-loss", observed(t, write, 1, rxe, gaps(49, 0)),
			observed(t, write, 1, rxe, counting("x:1", map[string]uint64{"rcvd_seq_err": 49, "sent_pkts": 100_000}))},
		{"bond-underused", observed(t, write, 10, bond), observed(t, "write bw qps=2", 10, bond)},
		{"back-pressure", observed(t, write, 50, waits(10_000)), observed(t, write, 50, waits(9999))},
		{"packet-loss", observed(t, write, 1, rxe, gaps(4, 100)), observed(t, write, 1, rxe, gaps(3, 100))},
		{"packet-loss", observed(t, write, 1, rxe, gaps(50, 100_000)), observed(t, write, 1, rxe, gaps(49, 100_000))},
		{"packet-loss", observed(t, write, 1, siw, resent(10, 100)), observed(t, write, 1, siw, resent(9, 100))},
		{"packet-loss", observed(t, write, 1, siw, resent(100, 100_000)), observed(t, write, 1, siw, resent(99, 100_000))},
	} {
		if raised, none := findingOf(c.raised, c.id), findingOf(c.none, c.id); raised.ID == "" || none.ID != "" {
			t.Errorf("case %d, %s: got %q past the threshold and %q short of it", i, c.id, raised.Message, none.Message)
		}
	}

	for size, want := range map[uint64]result.Severity{4096: result.Warning, 4095: result.Info} {
		if got := findingOf(observed(t, write, 10, busy(99), sized(size)), "cpu-bound"); got.Severity != want {
			t.Errorf("at size %d: %+v", size, got)
		}
	}
	quota := map[string]uint64{"nr_throttled": 3, "nr_periods": 10, "throttled_usec": 120_000}
	for want, finding := range map[string]result.Finding{
		"4 in flight over a round trip of 100.0 µs allow only about 19.91 Gb/s": findingOf(observed(t, shallow, 20, far), "too-little-in-flight"),
		"the result is 50% of the ceiling":                                      findingOf(observed(t, write, 49), "below-ceiling"),
		"3 of 10 periods, for 120 ms":                                           findingOf(observed(t, write, 49, counting(host.CgroupSource, quota)), "cpu-throttled"),
		"use --qps 4 or more":                                                   findingOf(observed(t, write, 10, bond), "bond-underused"),
	} {
		if !strings.Contains(finding.Message+finding.Fix, want) {
			t.Errorf("%+v lacks %q", finding, want)
		}
	}
}

func TestOnlyCountersThatRoseAndMeanSomethingAreRecorded(t *testing.T) {
	got := Notable("a", host.Counters{"x:1": {"symbol_error": 0, "port_xmit_data": 9, "out_of_sequence": 2}})
	if want := (result.Counter{Host: "a", Source: "x:1", Name: "out_of_sequence", Change: 2}); len(got) != 1 ||
		got[0] != want {
		t.Errorf("got %+v", got)
	}
}

func TestEndsAreOnOneHostByBootIDOrElseGUID(t *testing.T) {
	end := func(boot, guid string) End {
		device := host.Device{Name: "x"}
		device.GUID = guid
		return End{Facts: &host.Facts{BootID: boot, Devices: []host.Device{device}}, Device: "x"}
	}
	var got []bool
	for _, ends := range [][2]End{
		{end("1", "a"), end("1", "b")}, {end("1", "a"), end("2", "a")}, {end("", "a"), end("", "a")}, {end("", ""), end("", "")},
	} {
		got = append(got, Rail{Client: ends[0], Server: ends[1]}.onOneHost())
	}
	if want := "[true false true false]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestAFirewallIsNamedOnlyWherePacketsWentUnanswered(t *testing.T) {
	for _, unanswered := range []bool{true, false} {
		check := CheckPassage(Passage{Problem: "the message never arrived", Unanswered: unanswered})
		if check.Outcome != Fail || strings.Contains(check.Fix, "firewall") != unanswered {
			t.Errorf("unanswered %t: %+v", unanswered, check)
		}
	}
}

func TestALinkIsJudgedByThePortsInUseOnBothHosts(t *testing.T) {
	port := func(name string, gbps float64) host.Device {
		device := nic(name, rdma.RoCE, gbps)
		device.Board = name
		device.Ports[0].Netdevs = []host.Netdev{{Name: "eth0", MTU: 9000, MaxSpeedGbps: 200}}
		return device
	}
	rails := railsOf([]host.Device{port("x", 200), port("y", 200)}, []host.Device{port("x", 200), port("y", 25)})
	surveys := [2]host.Facts{*rails[0].Client.Facts, *rails[0].Server.Facts}
	traffic := spectest.Of(t, "write bw")
	if verdict, message := LinkVerdict(LinkChecks(surveys, rails[:1], traffic)); verdict != result.Pass {
		t.Errorf("the sound rail: %s, %s", verdict, message)
	}
	verdict, message := LinkVerdict(LinkChecks(surveys, rails[1:], traffic))
	if verdict != result.Fail || !strings.HasPrefix(message, "b y: the link runs at 25") {
		t.Errorf("the slow rail: %s, %s", verdict, message)
	}
}

func TestAFullCeilingStillNamesTheLesserEnd(t *testing.T) {
	smallMTU := nic("y", rdma.RoCE, 100)
	smallMTU.Ports[0].MTU = 1024
	for id, c := range map[string]struct {
		server host.Device
		says   string
	}{
		"speed-match": {nic("y", rdma.RoCE, 25), "a x port 1 runs at 100 Gb/s, but b y port 1 runs at 25 Gb/s"},
		"mtu-match":   {smallMTU, "b y port 1 has an MTU of 1024"},
	} {
		o := observed(t, "write bw", 24)
		if finding := findingOf(o, id); finding.ID != "" {
			t.Errorf("equal ends gave %+v", finding)
		}
		o.Rails = railsOf([]host.Device{nic("x", rdma.RoCE, 100)}, []host.Device{c.server})
		if finding := findingOf(o, id); finding.Severity != result.Info || !strings.Contains(finding.Message, c.says) {
			t.Errorf("got %+v, want %s to say %q", finding, id, c.says)
		}
	}
}
