//go:build cgo

package prober_test

import (
	"strings"
	"testing"

	"stride/internal/fabric"
	"stride/internal/flow"
	"stride/test/calnic"
)

// startOnCalnic has two ranks share one NIC with these settings.
func startOnCalnic(t *testing.T, settings, options string) *fabric.Prober {
	t.Helper()
	host := calnic.New(t).Host(strings.Fields("PAYLOAD=64 " + settings)...)
	for _, variable := range host.Command(t.Context(), "true").Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return startLocal(t, 2, "device=calnic0 "+options)
}

func TestRoCETakesEachVariantsPort(t *testing.T) {
	p := startOnCalnic(t, "RATE=100 SLOW_UDP_PORT=61102 SLOW_RATE=0.5", "timeout=20s")
	if p.Steering(0, 1) != flow.BySourcePort {
		t.Fatalf("the steering is %v", p.Steering(0, 1))
	}
	keys := variants(0, 1, 2)
	first := measure(t, p, flow.Stream, keys[1])[0]
	again := measure(t, p, flow.Stream, keys[1])[0]
	// The model's rate is an upper bound however busy the machine is.
	if first.Gbps() > 0.51 || again.Gbps() > 0.51 || again.NewQP || again.Header != first.Header {
		t.Errorf("the slow port gave %+v and then %+v", first, again)
	}
	h := first.Header
	if h.Transport != flow.UDP || h.Source.Port() != 61102 || h.Destination.Port() != 4791 || h.DestinationQP == 0 {
		t.Errorf("the header is %+v", h)
	}
	const replay = "stride write bw --hosts rank0,rank1 --timeout 20s --udp-port 61102 --device calnic0"
	if got := p.Replay(keys[1]); got != replay {
		t.Errorf("the replay is %s", got)
	}
}

func TestWhatPicksThePath(t *testing.T) {
	for name, c := range map[string]struct {
		settings, options string
		steering          flow.Steering
		transport         flow.Transport
		kept, hasPort     bool
	}{
		"InfiniBand": {settings: "LINK=ib", steering: flow.ByLID},
		"EFA":        {settings: "POSE=efa", steering: flow.Sprayed},
		"iWARP":      {settings: "POSE=chelsio", steering: flow.ByQP, transport: flow.TCP, kept: true},
		"rdma_cm":    {options: "rdma-cm=true", steering: flow.ByQP, transport: flow.UDP, kept: true},
		"Broadcom": {
			settings: "POSE=broadcom", options: "qps=1", steering: flow.ByQP, transport: flow.UDP, kept: true, hasPort: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := startOnCalnic(t, c.settings, "timeout=20s "+c.options)
			key := flow.Key{From: 0, To: 1}
			first := measure(t, p, flow.Quick, key)[0]
			again := measure(t, p, flow.Stream, key)[0]
			h := again.Header
			if p.Steering(0, 1) != c.steering || again.NewQP == c.kept || h.Transport != c.transport {
				t.Errorf("the steering is %v, and the second sample %+v", p.Steering(0, 1), again)
			}
			if c.kept && h != first.Header || (h.Source.Port() != 0) != c.hasPort ||
				(h.SourceLID != 0) != (c.steering == flow.ByLID) {
				t.Errorf("the headers are %+v and %+v", first.Header, h)
			}
		})
	}
}

func TestKeptQPsGiveWayToNewOnes(t *testing.T) {
	p := startOnCalnic(t, "MAX_QPS=4", "qps=1 timeout=20s")
	for _, key := range variants(0, 1, 10) {
		measure(t, p, flow.Quick, key)
	}
}

func TestASmallMTUBreaksAPathAndDropsMakeItUnreachable(t *testing.T) {
	for settings, cause := range map[string]flow.Cause{"MAX_PACKET=1024": flow.Broken, "DROP=both": flow.Unreachable} {
		t.Run(settings, func(t *testing.T) {
			p := startOnCalnic(t, settings, "qp-timeout=8")
			sample := probe(t, p, flow.Quick, flow.Key{From: 0, To: 1})[0]
			if sample.Err == nil || sample.Err.Cause != cause || !strings.Contains(sample.Err.Error(), "RETRY_EXC") {
				t.Errorf("got %+v (%v)", sample, sample.Err)
			}
		})
	}
}
