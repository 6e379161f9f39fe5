package compare

import (
	"math"
	"strings"
	"testing"

	"stride/internal/result"
)

// singles makes a run of one repeat for each value.
func singles(t *testing.T, values ...float64) (all []*result.Run) {
	t.Helper()
	for _, value := range values {
		all = append(all, runOf(t, "write bw", value))
	}
	return all
}

// steady makes so many runs whose repeats lie around 100.
func steady(t *testing.T, count int, spread float64) (all []*result.Run) {
	t.Helper()
	for range count {
		all = append(all, runOf(t, "write bw", around(100, spread)...))
	}
	return all
}

func TestTheNewestRunStandsOnItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		older   int
		spread  float64
		newest  []float64
		verdict Verdict
		reason  Reason
	}{
		"half speed after one run":   {1, 0.01, around(50, 0.01), Worse, NewestRun},
		"half speed after many":      {100, 0.01, around(50, 0.01), Worse, NewestRun},
		"one repeat at half speed":   {100, 0.01, []float64{50}, Worse, NewestRun},
		"one repeat past the limit":  {100, 0.001, []float64{94.9}, Worse, NewestRun},
		"one repeat at the limit":    {100, 0.001, []float64{95}, Same, ""},
		"with one very bad repeat":   {1000, 0.01, []float64{50, 50, 50, 50, 2}, Inconclusive, NewestRun},
		"twice as fast":              {100, 0.01, around(200, 0.01), Same, ""},
		"noisy, past the limit":      {100, 0.01, around(94.9, 0.1), Inconclusive, NewestRun},
		"noisy, at the limit":        {100, 0.01, around(95, 0.1), Same, ""},
		"a noisy repeat at 3 limits": {100, 0.15, []float64{85}, Same, ""},
		"a noisy repeat past them":   {100, 0.15, []float64{84.9}, Inconclusive, NewestRun},
		"two noisy repeats":          {100, 0.15, []float64{90, 90}, Same, ""},
	} {
		t.Run(name, func(t *testing.T) {
			newest := runOf(t, "write bw", c.newest...)
			base := runOf(t, "write bw")
			for _, run := range steady(t, 30, c.spread) {
				for _, point := range run.Points {
					point.Repeat = len(base.Points) + 1
					base.Points = append(base.Points, point)
				}
			}
			got := gate(runs(base), append(steady(t, c.older, c.spread), newest))
			point := wantPoint(t, got, c.verdict, c.reason, c.verdict == Same)
			if c.reason != "" && !strings.Contains(point.Note, newest.ID[:8]) {
				t.Errorf("%q does not name the run", point.Note)
			}
			if c.verdict == Inconclusive && point.RepeatsNeeded <= len(c.newest) {
				t.Errorf("%d repeats would settle it", point.RepeatsNeeded)
			}
		})
	}
}

func TestARunWithinTheDriftOfItsLabelIsNotWorse(t *testing.T) {
	var drifting []*result.Run
	for _, level := range []float64{110, 91, 107, 93, 100, 92} {
		drifting = append(drifting, runOf(t, "write bw", around(level, 0.001)...))
	}
	wantPoint(t, gate(steady(t, 1, 0.001), drifting), Inconclusive, NewestRun, false)
}

func TestStaleRunsInTheBaselineHideNoLoss(t *testing.T) {
	base := singles(t, 50, 50, 50, 50, 50, 50, 50, 50, 100)
	wantPoint(t, gate(base, singles(t, 85, 85, 85)), Better, "", true)
	wantPoint(t, gate(base, singles(t, 84.9, 84.9, 84.9)), Inconclusive, NewestRun, false)
}

// withTails makes a latency run whose median is always 1000.
func withTails(t *testing.T, p99, p999 []float64) *result.Run {
	t.Helper()
	run := runOf(t, "write lat", around(1000, 0)...)
	for i := range p99 {
		run.Points[i].Latency.P99 = p99[i]
	}
	for i := range p999 {
		run.Points[i].Latency.P999 = p999[i]
	}
	return run
}

func TestTheTailIsChecked(t *testing.T) {
	for name, c := range map[string]struct {
		is999         bool
		ratio, spread float64
		verdict       Verdict
	}{
		"a hundred times higher": {false, 100, 0.1, Worse},
		"a hundred times lower":  {false, 0.01, 0.1, Same},
		"25% higher":             {false, 1.25, 0.001, Same},
		"more":                   {false, 1.251, 0.001, Worse},
		// t is 3.2976 at a one-sided 1.5%, and ln 1.5 / 3.2976 / √(2/3) = 0.1506.
		"significant":          {false, 1.5, 0.150, Worse},
		"not significant":      {false, 1.5, 0.151, Same},
		"doubled in noise":     {false, 2, 1, Same},
		"more in noise":        {false, 2.01, 1, Inconclusive},
		"p99.9 doubled":        {true, 2, 0.001, Same},
		"p99.9 more":           {true, 2.01, 0.001, Worse},
		"p99.9 tenfold, noisy": {true, 10, 2, Same},
		"p99.9 more, noisy":    {true, 10.1, 2, Inconclusive},
	} {
		t.Run(name, func(t *testing.T) {
			side := func(centre float64) []*result.Run {
				if c.is999 {
					return runs(withTails(t, nil, around(centre, c.spread)))
				}
				return runs(withTails(t, around(centre, c.spread), nil))
			}
			reason := Tail
			if c.verdict == Same {
				reason = ""
			}
			wantPoint(t, gate(side(2000), side(2000*c.ratio)), c.verdict, reason, c.verdict == Same)
		})
	}
}

func TestTheTailFollowsTheOptions(t *testing.T) {
	sides := []Side{{"a", runs(withTails(t, around(2000, 0), nil))}, {"b", runs(withTails(t, around(3200, 0), nil))}}
	wantPoint(t, Sides(sides, Options{ThresholdPercent: 19.9}), Worse, Tail, false)
	wantPoint(t, Sides(sides, Options{ThresholdPercent: 20}), Same, "", true)
	wantPoint(t, Sides(sides, Options{ThresholdPercent: 5, Latency: "p50"}), Same, "", true)
}

func TestTwoChecksNeedMoreEvidenceThanOne(t *testing.T) {
	side := func(p99 float64) []*result.Run { return runs(withTails(t, around(p99, 0.15), around(9000, 0))) }
	wantPoint(t, gate(side(2000), side(3000)), Same, "", true)
}

func TestTheNewestRunsTailIsChecked(t *testing.T) {
	var label []*result.Run
	for range 50 {
		label = append(label, withTails(t, around(2000, 0.05), nil))
	}
	label = append(label, withTails(t, around(200000, 0.05), nil))
	point := wantPoint(t, gate(runs(withTails(t, around(2000, 0.05), nil)), label), Worse, Tail, false)
	if !strings.HasPrefix(point.Note, "p99 in the newest run") || !strings.HasSuffix(point.Note, "+9900.0%") {
		t.Errorf("got %q", point.Note)
	}
}

func TestEachPartStandsOnItsOwn(t *testing.T) {
	side := func(slow float64) []*result.Run {
		run := runOf(t, "write bw", around(700+slow, 0.001)...)
		for i, value := range around(slow, 0.001) {
			run.Points[i].Parts = []result.Part{
				{Name: "mlx5_0", Traffic: result.Traffic{BandwidthGbps: 700}},
				{Name: "mlx5_1", Traffic: result.Traffic{BandwidthGbps: value}},
			}
		}
		return runs(run)
	}
	wantPoint(t, gate(side(10), side(9.5)), Same, "", true)
	if point := wantPoint(t, gate(side(10), side(9.49)), Worse, Part, false); point.Note != "mlx5_1 changed by -5.1%" {
		t.Errorf("got %q", point.Note)
	}
	wantPoint(t, gate(side(10), side(0)), Failed, "", false)
}

// samplesOf makes a run of each list.
func samplesOf(lists ...[]float64) *samples {
	all := new(samples)
	for _, values := range lists {
		run := result.New("")
		for _, value := range values {
			all.add(value, run)
		}
	}
	return all
}

func TestWhereTheNewestRunsNoiseComesFrom(t *testing.T) {
	level := around(1, 0)
	low := around(math.Exp(-0.02), 0)
	high := around(math.Exp(0.02), 0)
	for name, c := range map[string]struct {
		other             *samples
		variance, freedom float64
		testable          bool
	}{
		"its own repeats":      {samplesOf(level, around(1, 0.03)), 0.0009 / 3, 2, true},
		"two earlier repeats":  {samplesOf([]float64{low[0], high[0]}, []float64{1}), 0.0008, 1, true},
		"one is too few":       {samplesOf([]float64{2}, []float64{1}), 0, 0, false},
		"two runs are too few": {samplesOf(high, level), 0, 2, true},
		// Three runs scatter by 0.02², and both the newest run and the baseline's one have all of that.
		"the drift of three runs": {samplesOf(low, high, level), 2 * 0.0004, 2, true},
	} {
		got := newestRunCheck(Bandwidth, samplesOf(level), c.other)
		newest := got.test.other
		if math.Abs(newest.variance()-c.variance) > 1e-12 || newest.freedom != c.freedom || got.testable != c.testable {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAChecksRepeats(t *testing.T) {
	checkOf := func(values []float64) check {
		return figureChecks(Part, "p", Bandwidth, samplesOf(around(100, 0.1)), samplesOf(values))[0]
	}
	for _, c := range []struct {
		values []float64
		want   int
	}{
		{around(90, 0.1), 18}, // at a one-sided 1.5%: 2.230 < 2.271 at 17, and 2.319 > 2.265
		{around(1, 0.1), 4},   // never as few as there are
		{[]float64{1, 1}, 3},
	} {
		if got := checkOf(c.values); got.repeatsNeeded(1) != c.want || got.testable != (len(c.values) == 3) {
			t.Errorf("%v: %d repeats for %+v", c.values, got.repeatsNeeded(1), got)
		}
	}
}

func TestAWideThresholdWidensTheTailsBounds(t *testing.T) {
	sides := []Side{{"a", runs(withTails(t, around(2000, 1), nil))}, {"b", runs(withTails(t, around(5000, 1), nil))}}
	wantPoint(t, Sides(sides, Options{ThresholdPercent: 49.9}), Unclear, Tail, false)
	wantPoint(t, Sides(sides, Options{ThresholdPercent: 50}), Same, "", true)
}

func TestTheGreatestLossIsNamed(t *testing.T) {
	side := func(p99, p999 float64) []*result.Run { return runs(withTails(t, around(p99, 0), around(p999, 0))) }
	if note := gate(side(2000, 3000), side(6000, 12000)).Points[0].Note; note != "p99.9 changed by +300.0%" {
		t.Errorf("got %q", note)
	}
}

// A baseline of two runs adds a check that can never say worse.
func TestOnlyChecksThatCanErrShareTheChanceOfAFalseAlarm(t *testing.T) {
	first := withTails(t, around(2000, 0.15), nil)
	second := withTails(t, around(2000, 0.15), nil)
	first.Points = first.Points[:2]
	second.Points = second.Points[2:]
	wantPoint(t, gate(runs(first, second), runs(withTails(t, around(3000, 0.15), nil))), Worse, Tail, false)
}

func TestABaselinePulledDownIsHeldToItsNewestRun(t *testing.T) {
	for name, c := range map[string]struct {
		// The baseline has two runs at stale and then one at 100, so 92.6 pulls it down to 95.004.
		stale, candidate float64
		passes           bool
	}{
		"far down, past the limit": {90, 94.9, false},
		"far down, at the limit":   {90, 95, true},
		"just past the limit down": {92.5, 94, false},
		"not so far down":          {92.6, 94, true},
	} {
		at := func(gbps float64) *result.Run { return runOf(t, "write bw", around(gbps, 0.001)...) }
		got := gate(runs(at(c.stale), at(c.stale), at(100)), runs(at(c.candidate)))
		if point := got.Points[0]; got.Passes != c.passes || (point.Reason == NewestRun) == c.passes {
			t.Errorf("%s: got %+v", name, point)
		}
	}
}
