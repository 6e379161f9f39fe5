package isolate

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// exact is a fabric without noise. A rate of 0 fails. retest counts the rounds since the sweep, from 1.
type exact struct {
	rate           func(e *exact, from, to int) float64
	retest, atOnce int
	swept          bool
}

func (*exact) Alive(int) bool { return true }

func (e *exact) Round(_ context.Context, pairs []Pair) (outcomes []Outcome, _ error) {
	e.atOnce = len(pairs)
	if e.swept {
		e.retest++
	}
	for _, pair := range pairs {
		for _, flow := range []Outcome{{From: pair.A, To: pair.B}, {From: pair.B, To: pair.A}} {
			flow.Gbps = e.rate(e, flow.From, flow.To)
			if flow.Gbps == 0 {
				flow.Err = "timed out"
			}
			outcomes = append(outcomes, flow)
		}
	}
	return outcomes, nil
}

func scanExactly(t *testing.T, ports int, config Config, rate func(e *exact, from, to int) float64) Verdict {
	t.Helper()
	e := &exact{rate: rate}
	scan := New(e, railsOf(1, ports), config)
	if err := scan.Sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	e.swept = true
	verdict, err := scan.Retest(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

func named(verdict Verdict) (faults []string) {
	for _, fault := range verdict.Faults {
		faults = append(faults, fmt.Sprintf("%s %g/%g", brief(fault.Location), fault.Gbps, fault.Wanted))
	}
	return faults
}

var usual = Config{Rounds: FewRounds, Tolerance: 0.2}

func TestOnePortAgainstToleranceAndRetests(t *testing.T) {
	// Port 3 sends at these rates: in the sweep, and then in each retest. The last one stays.
	for _, c := range []struct {
		rates []float64
		want  []string
	}{
		{[]float64{80}, nil},
		{[]float64{79.9}, []string{"3>* 79.9/80"}},
		{[]float64{50, 50, 50, 100}, nil},
		{[]float64{50, 50, 60, 55, 100}, []string{"3>* 60/80"}},
		{[]float64{0, 0, 100}, nil},
		{[]float64{0, 0, 0, 100}, []string{"3>* 0/80"}},
	} {
		verdict := scanExactly(t, 8, usual, func(e *exact, from, _ int) float64 {
			if from != 3 {
				return 100
			}
			return c.rates[min(e.retest, len(c.rates)-1)]
		})
		if got := named(verdict); !slices.Equal(got, c.want) {
			t.Errorf("%v: got %q, want %q", c.rates, got, c.want)
		}
		if recovered := c.rates[0] == 0 && c.want == nil; recovered != (len(verdict.Recovered) == FewRounds) {
			t.Errorf("%v: recovered %v", c.rates, verdict.Recovered)
		}
	}
}

func TestTheTypicalFlow(t *testing.T) {
	// Flows of 1, 2, 3 and so on: the upper quartile of up to 23, and the median from 24.
	for flows, want := range map[int]float64{4: 4, 23: 18, 24: 13} {
		g := new(group)
		for _, gbps := range rand.New(rand.NewPCG(1, 1)).Perm(flows) {
			g.pending = append(g.pending, Outcome{From: 0, To: 1, Gbps: float64(gbps + 1)})
		}
		New(nil, railsOf(1, 2), usual).judgePending(g)
		if g.typicalGbps != want {
			t.Errorf("of %d flows: got %v, want %v", flows, g.typicalGbps, want)
		}
	}
}

func TestARailAgainstItsFloor(t *testing.T) {
	all := func(gbps float64) func(*exact, int, int) float64 {
		return func(*exact, int, int) float64 { return gbps }
	}
	contended := func(together, alone float64) func(*exact, int, int) float64 {
		return func(e *exact, _, _ int) float64 {
			if e.atOnce == 1 {
				return alone
			}
			return together
		}
	}
	mostAreSlow := func(_ *exact, from, _ int) float64 {
		if from < 5 {
			return 5
		}
		return 100
	}
	fiveSlowPorts := []string{"0>* 5/50", "1>* 5/50", "2>* 5/50", "3>* 5/50", "4>* 5/50"}
	for name, c := range map[string]struct {
		rate     func(*exact, int, int) float64
		together bool
		want     []string
		warnings int
	}{
		"at the floor":                  {all(50), false, nil, 0},
		"below it":                      {all(49.9), false, []string{"[0 0] 49.9/50"}, 0},
		"oversubscribed":                {contended(25, 100), false, nil, 1},
		"oversubscribed, with a limit":  {contended(25, 100), true, []string{"[0 0] 25/50"}, 0},
		"clearly faster alone":          {contended(48, 60), false, nil, 1},
		"hardly faster alone":           {contended(48, 59.9), false, []string{"[0 0] 48/50"}, 0},
		"faster alone, but too slow":    {contended(10, 49), false, []string{"[0 0] 10/50"}, 0},
		"most ports slow":               {mostAreSlow, false, fiveSlowPorts, 0},
		"most ports slow, with a limit": {mostAreSlow, true, fiveSlowPorts, 0},
	} {
		config := usual
		config.Floor = floorOf(50)
		config.FloorsHoldTogether = c.together
		verdict := scanExactly(t, 8, config, c.rate)
		got := named(verdict)
		if !slices.Equal(got, c.want) || len(verdict.Oversubscribed) != c.warnings || verdict.Unsettled > 0 {
			t.Errorf("%s: got %q, %+v", name, got, verdict)
		}
	}
}

func TestSmallThresholds(t *testing.T) {
	for counts, want := range map[flowCounts]bool{{0, 0}: false, {1, 1}: true, {1, 2}: false} {
		if counts.knownGood() != want {
			t.Errorf("%+v: knownGood is %v", counts, !want)
		}
	}
	if (&group{failures: 2}).broken() || !(&group{failures: 3}).broken() {
		t.Error("a rail is broken from its second pair")
	}
	// 32 ports retest three pairs at once.
	if s := New(nil, railsOf(1, 32), usual); s.roundIsFull(make([]Pair, 2)) || !s.roundIsFull(make([]Pair, 3)) {
		t.Error("another number of retests runs at once")
	}
}
