// Package prober_test holds the scan's prober to real agents: on soft0, on a routed fabric and on calnic.
package prober_test

import (
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"stride/internal/cli"
	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/launch"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// TestMain makes the test binary act as stride when its first argument is a command.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-") {
		os.Exit(cli.Process())
	}
	m.Run()
}

// start gathers hosts, with options such as "device=soft0 qps=2".
func start(t *testing.T, method string, hosts []string, options string, duration time.Duration) *fabric.Prober {
	t.Helper()
	c := gather(t, method, hosts, options)
	return fabric.NewProber(t.Context(), c, spectest.Of(t, options).Without(plan.Ports...), 64<<10, duration)
}

func gather(t *testing.T, method string, hosts []string, options string) *cluster.Cluster {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	notice := func(line string) { t.Log(line) }
	launcher, err := launch.New(method, launch.Options{Program: self, Wait: time.Minute, Notice: notice})
	if err != nil {
		t.Fatal(err)
	}
	asked := spectest.Of(t, options)
	config := cluster.Config{
		Launcher: launcher,
		Hosts:    hosts,
		Local:    method == launch.Local,
		Spec:     asked,
		Notice:   notice,
	}
	c, err := cluster.Gather(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	if len(c.Ranks) != len(hosts) {
		t.Fatalf("%d of %d hosts have a port: %v", len(c.Ranks), len(hosts), c.Absent())
	}
	return c
}

func startLocal(t *testing.T, ranks int, options string) *fabric.Prober {
	t.Helper()
	return start(t, launch.Local, launch.LocalHosts(ranks), options, 10*time.Millisecond)
}

func probe(t *testing.T, p *fabric.Prober, kind flow.Kind, keys ...flow.Key) []flow.Sample {
	t.Helper()
	samples, err := p.Probe(t.Context(), kind, keys)
	if err != nil {
		t.Fatal(err)
	}
	return samples
}

// measure is probe for keys that must not fail.
func measure(t *testing.T, p *fabric.Prober, kind flow.Kind, keys ...flow.Key) []flow.Sample {
	t.Helper()
	samples := probe(t, p, kind, keys...)
	for i, sample := range samples {
		if sample.Err != nil || sample.Key != keys[i] || sample.IdleRTT <= 0 ||
			(sample.Bytes > 0) != (kind == flow.Stream) {
			t.Fatalf("%+v gave %+v (%v)", keys[i], sample, sample.Err)
		}
	}
	return samples
}

// variants gives the first keys between two ports.
func variants(from, to, count int) []flow.Key {
	keys := make([]flow.Key, count)
	for i := range keys {
		keys[i] = flow.Key{From: from, To: to, Variant: i}
	}
	return keys
}

func TestSoft0RepeatsBothPortsAtOnce(t *testing.T) {
	p := startLocal(t, 3, "device=soft0 dscp=26 timeout=20s")
	keys := slices.Concat(variants(0, 2, 3), variants(1, 2, 3), variants(2, 0, 1))
	planned := map[flow.Key]flow.Header{}
	distinct := map[flow.Header]bool{}
	for _, key := range keys {
		planned[key] = p.Header(key)
		distinct[p.Header(key)] = true
	}
	if len(distinct) != len(keys) || p.Steering(0, 2) != flow.BySourcePort {
		t.Fatalf("the keys have the headers %+v", planned)
	}
	for _, kind := range []flow.Kind{flow.Quick, flow.Stream, flow.Stream} {
		for _, sample := range measure(t, p, kind, keys...) {
			// The sample's source port is the kernel's word.
			if sample.Header != planned[sample.Key] || sample.Loss.Packets == 0 {
				t.Errorf("%+v was planned as %+v", sample, planned[sample.Key])
			}
		}
	}
	flows := p.Stats.Kept()
	if len(flows) != 2*len(keys) {
		t.Fatalf("two rounds of streams left %d flows", len(flows))
	}
	second := flows[1]
	identified := second.Transport == "tcp" && second.SourcePort == 61102 && *second.TrafficClass == 106
	if !identified || second.Round != 2 || second.Status != result.OK || second.RateGbps <= 0 || second.Resends == nil {
		t.Errorf("the second flow is %+v", second)
	}
}

func TestATakenSourcePortSpoilsOnlyItsKey(t *testing.T) {
	p := startLocal(t, 2, "device=soft0 timeout=20s")
	taken := flow.Key{From: 0, To: 1, Variant: 4000}
	stranger, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(p.Header(taken).Source))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stranger.Close() }()
	samples := probe(t, p, flow.Stream, taken, flow.Key{From: 0, To: 1})
	if samples[0].Err == nil || samples[0].Err.Cause != flow.PortTaken || samples[1].Err != nil || p.Stats.Failed != 0 {
		t.Errorf("got %+v, and %d failed flows", samples, p.Stats.Failed)
	}
}

func TestSeveralConnectionsAreKeptAsOneKey(t *testing.T) {
	p := startLocal(t, 2, "device=soft0 qps=2 timeout=20s")
	key := flow.Key{From: 0, To: 1}
	first := measure(t, p, flow.Stream, key)[0]
	again := measure(t, p, flow.Stream, key)[0]
	if p.Steering(0, 1) != flow.ByQP || !first.NewQP || again.NewQP || again.Header.Source.Port() != 0 {
		t.Errorf("got %+v and then %+v", first, again)
	}
}

func TestAPacedStreamKeepsBelowItsRate(t *testing.T) {
	p := start(t, launch.Local, launch.LocalHosts(2), "device=soft0 timeout=20s", 100*time.Millisecond)
	samples, err := p.Paced(t.Context(), variants(0, 1, 1), []float64{0.05})
	// 50 Mb/s for 0.1 s is 9.5 messages, and the first goes at once.
	if err != nil || samples[0].Bytes == 0 || samples[0].Bytes > 11*64<<10 || samples[0].PacedGbps != 0.05 {
		t.Errorf("got %+v, %v", samples, err)
	}
}

func TestALostHostIsNoDeadPath(t *testing.T) {
	p := startLocal(t, 3, "device=soft0 timeout=20s")
	p.Ranks[2].Node.Close()
	samples := probe(t, p, flow.Quick, flow.Key{From: 0, To: 2}, flow.Key{From: 0, To: 1})
	if samples[0].Err == nil || samples[0].Err.Cause != flow.HostLost || samples[1].Err != nil || p.Mistake() != nil {
		t.Errorf("got %+v, %v", samples, p.Mistake())
	}
}
