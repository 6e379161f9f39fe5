package traced

import (
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/flow"
)

func TestARecheckTellsAMovedFlowFromADeadOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newModel(twoTiers, 1)
		var samples []flow.Sample
		for from := range m.ports {
			to := (from + 2) % len(m.ports)
			samples = append(samples, flow.Sample{Key: flow.Key{From: from, To: to}, Header: flow.Header{
				Transport:   flow.UDP,
				Source:      netip.AddrPortFrom(m.ports[from].Addresses[0].Addr(), 61101),
				Destination: netip.AddrPortFrom(m.ports[to].Addresses[0].Addr(), flow.RoCEPort),
			}})
		}
		tracer := traceAll(t, m, samples, time.Minute)
		known := tracer.Map()
		recheck := func() []Check {
			time.Sleep(time.Minute) // for the rate limit
			return tracer.Recheck(t.Context(), samples)
		}
		if checks := recheck(); slices.Max(checks) != Same {
			t.Errorf("with no change: %v", checks)
		}
		m.dead = "leaf0.0-spine0.0 leaf0.0-spine0.1"
		if checks := recheck(); checks[0] != Unanswered || checks[2] != Same || tracer.Map() != known {
			t.Errorf("with a leaf cut off: %v", checks)
		}
		m.dead = ""
		m.seed++
		if checks := recheck(); slices.Max(checks) != Moved {
			t.Errorf("with other routes: %v", checks)
		}
		if err := tracer.Trace(t.Context(), samples, time.Minute); err != nil {
			t.Fatal(err)
		}
		if _, wrong := m.score(tracer.Map(), samples); wrong != nil {
			t.Errorf("traced again: %v", wrong)
		}
		tracer.Forget(samples)
		if len(tracer.ordered)+len(tracer.traces)+len(tracer.pairs) > 0 {
			t.Error("forgotten flows are kept")
		}
	})
}
