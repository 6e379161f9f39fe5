package fabric

import (
	"errors"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/flow"
	"stride/internal/spec"
)

func simulatedProber(t *testing.T, hosts int) *Prober {
	t.Helper()
	c := clustertest.New(t, hosts, func(int, int) float64 { return 400 })
	return NewProber(t.Context(), c, spec.Spec{}, 64<<10, time.Second)
}

func plannedRun(t *testing.T, p *Prober, from, to int) *probeRun {
	t.Helper()
	key := flow.Key{From: from, To: to}
	j, err := p.plan(key)
	if err != nil {
		t.Fatal(err)
	}
	return &probeRun{Sample: flow.Sample{Key: key}, job: j}
}

func TestSourcePorts(t *testing.T) {
	for _, c := range []struct {
		key    flow.Key
		shared bool
		port   int
	}{
		{flow.Key{From: 2}, false, 61101},
		{flow.Key{From: 2, Variant: 4434}, false, 65535},
		{flow.Key{From: 2, Variant: 4435}, false, 61101},
		{flow.Key{From: 2, Variant: 1}, true, 61656},
	} {
		if got := sourcePort(c.key, c.shared); got != c.port {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestSuspectsAreTheLastToLoseTheirQPs(t *testing.T) {
	p := simulatedProber(t, 2)
	keep := func(variant int, sample flow.Sample) {
		kept := &keptJob{worstGbps: 1000}
		kept.note(sample)
		p.kept[flow.Key{To: 1, Variant: variant}] = kept
	}
	at := func(gbps uint64) flow.Sample { return flow.Sample{Kind: flow.Stream, Bytes: gbps, Elapsed: 8} }
	lossy := at(400)
	lossy.Loss.Resends = 1
	keep(0, lossy)
	keep(1, at(399))
	keep(2, flow.Sample{Kind: flow.Quick})
	for variant := 3; variant < 34; variant++ {
		keep(variant, at(100))
	}
	spent := p.trim()
	has := func(variant int) bool { return p.kept[flow.Key{To: 1, Variant: variant}] != nil }
	if len(spent) != 2 || len(p.kept) != 32 || !has(0) || has(1) || has(2) {
		t.Errorf("%d were let go, and these kept: %v", len(spent), p.kept)
	}
}

func TestAPortsCountIsSharedByTheStreamsThatLeaveIt(t *testing.T) {
	p := simulatedProber(t, 3)
	runs := []*probeRun{plannedRun(t, p, 0, 1), plannedRun(t, p, 0, 2), plannedRun(t, p, 1, 2)}
	for _, r := range runs {
		r.IdleRTT = 1
		r.byPort = true
	}
	markShared(runs)
	if !runs[0].Loss.Shared || !runs[1].Loss.Shared || runs[2].Loss.Shared {
		t.Errorf("got %+v, %+v and %+v", runs[0].Loss, runs[1].Loss, runs[2].Loss)
	}
}

func TestARefusalIsAMistakeOnlyWhereNoHostAccepts(t *testing.T) {
	for name, c := range map[string]struct {
		refuses func(port, role int) bool
		mistake bool
	}{
		"nobody":         {func(int, int) bool { return false }, false},
		"one host":       {func(port, _ int) bool { return port == 0 }, false},
		"one sender":     {func(port, role int) bool { return port == 0 && role == 0 }, false},
		"every sender":   {func(_, role int) bool { return role == 0 }, true},
		"every receiver": {func(_, role int) bool { return role == 1 }, true},
	} {
		p := simulatedProber(t, 2)
		for from := range 2 {
			r := plannedRun(t, p, from, 1-from)
			for role, port := range []int{from, 1 - from} {
				if c.refuses(port, role) {
					r.job.members[role].refused = true
					r.fail(flow.SenderRefused, errors.New("too deep"))
				}
			}
			p.noteOpening(r)
		}
		if (p.Mistake() != nil) != c.mistake {
			t.Errorf("%s: got %v", name, p.Mistake())
		}
	}
}
