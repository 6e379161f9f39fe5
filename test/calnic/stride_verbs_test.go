//go:build cgo

package calnic_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"stride/test/calnic"
)

type verbCase struct {
	args, settings string
	own            func(calnic.Stats) uint64
	// closing is how many requests of another kind the client may add.
	closing uint64
}

func (c verbCase) name() string { return caseName(c.args, c.settings) }

func sends(s calnic.Stats) uint64  { return s.Sends }
func writes(s calnic.Stats) uint64 { return s.Writes }
func reads(s calnic.Stats) uint64  { return s.Reads }

func TestEachTestIssuesItsOwnVerb(t *testing.T) {
	const n = 100
	each(t, []verbCase{
		{"send bw", "", sends, 0},
		{"write bw", "", writes, 0},
		{"read bw", "", reads, 0},
		{"send lat", "", sends, 0},
		{"write lat", "", writes, 0},
		{"read lat", "", reads, 0},
		{"atomic bw", "", func(s calnic.Stats) uint64 { return s.FetchAdds }, 0},
		{"atomic lat --atomic-op compare-swap", "", func(s calnic.Stats) uint64 { return s.CompareSwaps }, 0},
		{"send bw --immediate --srq", "", func(s calnic.Stats) uint64 { return s.SendsImmediate }, 0},
		{
			"write bw --immediate --post-api ibv_wr",
			"",
			func(s calnic.Stats) uint64 { return min(s.WritesImmediate, s.Extended) },
			0,
		},
		{"write bw -R", "", writes, 0},
		// Without data in order, polling a long message's last byte would be unsound.
		{"write lat -s 4K", "IN_ORDER=0", func(s calnic.Stats) uint64 { return s.WritesImmediate }, 0},
		// iWARP's dialler must send first, and only a Read proves that Writes have arrived.
		{"write bw", "POSE=chelsio", writes, 2},
	}, func(t *testing.T, c verbCase) {
		h := newHosts(t, c.settings)
		point := h.succeed(fmt.Sprint(c.args, " -n ", n)).Points[0]
		if stats := h.stats(h.client); c.own(stats) != n || stats.Requests > n+c.closing || point.Messages != n {
			t.Errorf("want %d messages of that verb alone; %d were reported, and calnic saw %+v",
				n, point.Messages, stats)
		}
	})
}

func TestCountsAndBytesAgreeWithTheDevice(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "PAYLOAD=0")
	point := h.succeed("write bw -s 65535 -n 100000 -q 2").Points[0]
	stats := h.stats(h.client)
	if point.Messages != 200000 || stats.Writes != 200000 || stats.Bytes != 200000*65535 || stats.RC != 2 {
		t.Errorf("%d messages were reported, and calnic saw %+v", point.Messages, stats)
	}
}

func TestThePSNsShownAreTheConnectionManagers(t *testing.T) {
	t.Parallel()
	// calnic's connection manager starts both ends of a QP at one PSN, and stride's own are random.
	qps := newHosts(t, "").succeed("write bw -R -q 2 -n 10").Tests[0].Rails[0].QPs
	if len(qps) != 2 || qps[0].ClientPSN != qps[0].ServerPSN || qps[1].ClientPSN != qps[1].ServerPSN {
		t.Errorf("got %+v", qps)
	}
}

func TestSmallMessagesAreChainedUnasked(t *testing.T) {
	t.Parallel()
	const n = 10000
	h := newHosts(t, "PAYLOAD=0")
	h.succeed(fmt.Sprint("write bw -s 8 -n ", n))
	if stats := h.stats(h.client); stats.Writes != n || stats.Doorbells > n/8 || stats.Signalled > n/8 {
		t.Errorf("want chained posts and selective signalling, got %+v", stats)
	}
}

type plainCase struct{ args, settings string }

func (c plainCase) name() string { return caseName(c.args, c.settings) }

// Each pose runs every verb, as bandwidth and as latency by turns.
func TestEveryVendorNeedsNoFlags(t *testing.T) {
	var cases []plainCase
	for i, pose := range calnic.Poses() {
		for j, verb := range []string{"send", "write", "read"} {
			cases = append(cases, plainCase{verb + []string{" bw -s 8,4K", " lat"}[(i+j)%2], "POSE=" + pose})
		}
	}
	cases = append(cases,
		plainCase{"read bw", "server:POSE=e810 client:POSE=connectx6"},
		plainCase{"send bw", "server:POSE=broadcom client:POSE=unknown"},
		plainCase{"write lat", "server:POSE=x722 client:POSE=chelsio"})
	each(t, cases, func(t *testing.T, c plainCase) {
		for _, point := range newHosts(t, c.settings).succeed(c.args + " -n 40").Points {
			if point.Messages != 40 {
				t.Errorf("%d messages of %d bytes, want 40", point.Messages, point.SizeBytes)
			}
		}
	})
}

func TestEFAUsesSRD(t *testing.T) {
	each(
		t,
		[]plainCase{
			{"send bw -s 4K --verify", ""},
			{"write bw --verify", ""},
			{"read bw --verify", ""},
			{"write lat", ""},
		},
		func(t *testing.T, c plainCase) {
			h := newHosts(t, "POSE=efa")
			point := h.succeed(c.args + " -n 300").Points[0]
			stats := h.stats(h.client)
			if point.Messages != 300 || stats.SRD == 0 || stats.UD != 0 || stats.Signalled != stats.Requests {
				t.Errorf("%d messages were reported, and calnic saw %+v", point.Messages, stats)
			}
		},
	)
}

// succeed fails on any RNR event. TestPerftestOverrunsASlowReceiver shows that such a receiver provokes them.
func TestSlowReceiverCausesNoRNR(t *testing.T) {
	each(t, []plainCase{
		{"send bw", ""}, {"send bw -b", ""}, {"send bw --srq -q 2", ""}, {"write bw --immediate", ""},
		{"send bw -e", ""}, {"send bw", "POSE=chelsio"}, {"send bw", "POSE=efa"},
	}, func(t *testing.T, c plainCase) {
		h := newHosts(t, "server:RECEIVE_US=200 "+c.settings)
		h.succeed(c.args + " -s 64 -r 64 -n 400")
		if stats := h.stats(h.client); stats.Requests < 400 {
			t.Errorf("calnic saw %+v", stats)
		}
	})
}

func TestLossIsCounted(t *testing.T) {
	const n = 200
	each(
		t,
		[]plainCase{
			{"send bw -c UD", ""},
			{"send bw -c UC", ""},
			{"write bw -c UC", ""},
			{"send bw -c UD --multicast", ""},
		},
		func(t *testing.T, c plainCase) {
			h := newHosts(t, "client:LOSS_EVERY=7")
			point := h.succeed(fmt.Sprint(c.args, " -s 512 -n ", n)).Points[0]
			lost := h.stats(h.client).Lost
			if point.Lost == nil || *point.Lost != n/7 || lost != n/7 || point.Messages != n-lost {
				t.Errorf("calnic lost %d of %d, and stride reports %s", lost, n, describe(point.Traffic))
			}
		},
	)
}

func TestLostProbesAreCounted(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "client:LOSS_EVERY=9")
	point := h.succeed("send lat -c UD -n 20").Points[0]
	// A busy machine can make an answer so late that its probe counts as lost too.
	if point.Lost == nil || *point.Lost < 2 || point.Latency.Samples+*point.Lost != 20 {
		t.Errorf("calnic lost 2 probes of 20, and stride reports %s", describe(point.Traffic))
	}
}

// The slow path takes 2 s where the others take no time, so that no busy machine can turn the order round.
func TestPathsExposeASlowSourcePort(t *testing.T) {
	t.Parallel()
	const slow = 49154
	h := newHosts(t, fmt.Sprint("PAYLOAD=0 SLOW_RATE=0.033 SLOW_UDP_PORT=", slow))
	run := h.notPassed("write bw -s 1M -n 8 --paths 4")
	parts := run.Points[0].Parts
	if len(parts) != 4 {
		t.Fatalf("want 4 paths, got %s", describe(parts))
	}
	slowest := parts[0]
	for _, part := range parts {
		if part.BandwidthGbps < slowest.BandwidthGbps {
			slowest = part
		}
	}
	if slowest.UDPPort != slow {
		t.Errorf("port %d is slow, and stride reports %s", slow, describe(parts))
	}
	if replay := fmt.Sprint("--udp-port ", slow); !strings.Contains(describe(run.Findings), replay) {
		t.Errorf("no finding offers %s: %s", replay, describe(run.Findings))
	}
}

func describe(value any) string {
	text, _ := json.Marshal(value) // it came from JSON
	return string(text)
}
