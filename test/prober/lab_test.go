//go:build lab

package prober_test

import (
	"fmt"
	"testing"

	"stride/internal/flow"
)

func TestRXECountsResendsAtItsPort(t *testing.T) {
	for options, steering := range map[string]flow.Steering{"": flow.BySourcePort, "rdma-cm=true": flow.ByQP} {
		p := startLocal(t, 2, "device=rxe0 timeout=20s "+options)
		first := measure(t, p, flow.Stream, flow.Key{From: 0, To: 1})[0]
		both := measure(t, p, flow.Stream, variants(0, 1, 2)...)
		if p.Steering(0, 1) != steering || both[0].NewQP || both[0].Header != first.Header ||
			first.Header.Source.Port() == 0 {
			t.Errorf("%q gave %+v and then %+v", options, first, both[0])
		}
		if first.Loss.Packets == 0 || first.Loss.Shared || !both[0].Loss.Shared {
			t.Errorf("%q counts %+v alone, and %+v beside another flow", options, first.Loss, both[0].Loss)
		}
	}
}

func TestSIWKeepsTheConnectionWhosePortsItTells(t *testing.T) {
	p := startLocal(t, 2, "device=siw0 timeout=20s")
	sample := measure(t, p, flow.Stream, flow.Key{From: 0, To: 1})[0]
	h := sample.Header
	filter := fmt.Sprintf("sport = :%d and dport = :%d", h.Source.Port(), h.Destination.Port())
	if run(t, "ss", "-Htn", "state", "established", filter) == "" || sample.Loss.Packets == 0 {
		t.Errorf("the kernel has no connection for %+v:\n%s", sample, run(t, "ss", "-tn"))
	}
}
