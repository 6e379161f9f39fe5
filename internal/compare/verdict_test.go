package compare

import (
	"math"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
)

// around gives three repeats whose logarithms have the standard deviation spread. Two such sides have
// a standard error of spread × √(2/3) on 4 degrees of freedom, where t is 2.7764 at 95%. So the
// interval reaches 2.2670 × spread to either side.
func around(centre, spread float64) []float64 {
	return []float64{centre * math.Exp(-spread), centre, centre * math.Exp(spread)}
}

// gate compares two sides at a limit of 5%.
func gate(base, other []*result.Run) *Comparison {
	return Sides([]Side{{"a", base}, {"b", other}}, Options{ThresholdPercent: 5, Gate: true})
}

func runs(all ...*result.Run) []*result.Run { return all }

func wantPoint(t *testing.T, c *Comparison, verdict Verdict, reason Reason, passes bool) Point {
	t.Helper()
	point := c.Points[0]
	if point.Verdict != verdict || point.Reason != reason || point.Passes != passes || c.Passes != passes {
		t.Errorf("got %+v and %+v, want %s (%s) and passes %t", point, c.Problems, verdict, reason, passes)
	}
	if (reason != "") && point.Note == "" {
		t.Errorf("%+v gives no reason in words", point)
	}
	return point
}

func TestEachThresholdFromBothSides(t *testing.T) {
	for name, c := range map[string]struct {
		test           string
		centre, spread float64
		verdict        Verdict
		passes         bool
	}{
		// ln 1.05 / 2.2670 = 0.02152
		"the interval is within 5%": {"write bw", 100, 0.0215, Same, true},
		"it reaches past 5%":        {"write bw", 100, 0.0216, Unclear, true},
		"only its low end does":     {"write bw", 96, 0.01, Unclear, true},
		"only its high end does":    {"write bw", 104, 0.01, Unclear, true},
		// -ln 0.85 / 2.2670 = 0.07169, and ln 1.15 / 2.2670 = 0.06165
		"it rules out a drop of 15%": {"write bw", 100, 0.0716, Unclear, true},
		"it does not":                {"write bw", 100, 0.0718, Inconclusive, false},
		"it rules out a rise of 15%": {"write lat", 100, 0.0616, Unclear, true},
		"not for latency":            {"write lat", 100, 0.0617, Inconclusive, false},

		"at the limit":             {"write bw", 95, 0.001, Unclear, true},
		"past the limit":           {"write bw", 94.99, 0.001, Worse, false},
		"latency at the limit":     {"write lat", 105, 0.001, Unclear, true},
		"latency past the limit":   {"write lat", 105.01, 0.001, Worse, false},
		"a gain past the limit":    {"write bw", 105.01, 0.001, Better, true},
		"past the limit, in noise": {"write bw", 94.9, 0.03, Inconclusive, false},
		"a gain, in noise":         {"write bw", 105.1, 0.03, Unclear, true},
		// -ln 0.9 / 2.2670 = 0.04648
		"significant":     {"write bw", 90, 0.0464, Worse, false},
		"not significant": {"write bw", 90, 0.0466, Inconclusive, false},
	} {
		t.Run(name, func(t *testing.T) {
			got := gate(
				runs(runOf(t, c.test, around(100, c.spread)...)),
				runs(runOf(t, c.test, around(c.centre, c.spread)...)),
			)
			var reason Reason
			if c.verdict == Unclear || c.verdict == Inconclusive {
				reason = Noise
			}
			wantPoint(t, got, c.verdict, reason, c.passes)
		})
	}
}

func TestOneVeryBadRepeatHidesNothing(t *testing.T) {
	for _, c := range [][2][]float64{
		{{100, 100, 100, 100, 100}, {50, 50, 50, 50, 2}},
		{{196, 196, 196}, {196, 80, 90}},
	} {
		base := runOf(t, "write bw", c[0]...)
		other := runOf(t, "write bw", c[1]...)
		point := wantPoint(t, gate(runs(base), runs(other)), Inconclusive, Noise, false)
		if point.RepeatsNeeded <= len(c[1]) {
			t.Errorf("%d repeats would settle %v", point.RepeatsNeeded, c[1])
		}
		wantPoint(t, two(base, other), Unclear, Noise, false)
	}
}

func TestFewerThanThreeRepeatsNeverPass(t *testing.T) {
	for _, counts := range [][2]int{{1, 1}, {2, 3}, {3, 2}} {
		equal := []float64{9, 9, 9}
		got := gate(runs(runOf(t, "write bw", equal[:counts[0]]...)), runs(runOf(t, "write bw", equal[:counts[1]]...)))
		point := wantPoint(t, got, Inconclusive, FewRepeats, false)
		if point.RepeatsNeeded != 3 || point.Interval != nil {
			t.Errorf("%v: got %+v", counts, point)
		}
	}
}

// With n repeats, distance / (spread × √(2/n)) - 0.8416 must pass t on 2n - 2 degrees of freedom.
func TestRepeatsNeeded(t *testing.T) {
	for _, c := range []struct {
		test           string
		centre, spread float64
		want           int
	}{
		{"write bw", 100, 0.1, 7},    // to -15%: 1.973 < 2.228 at 6, and 2.199 > 2.179
		{"write lat", 100, 0.1, 9},   // to +15%: 1.954 < 2.145 at 8, and 2.123 > 2.120
		{"write bw", 90, 0.1, 16},    // to 0: 2.044 < 2.048 at 15, and 2.138 > 2.042
		{"write bw", 110, 0.1, 19},   // to 0: 2.018 < 2.032 at 18, and 2.096 > 2.028
		{"write bw", 101, 0.05, 27},  // to +5%: 1.959 < 2.009 at 26, and 2.013 > 2.007
		{"write bw", 95, 0.01, 1000}, // on the threshold itself
	} {
		got := gate(
			runs(runOf(t, c.test, around(100, c.spread)...)),
			runs(runOf(t, c.test, around(c.centre, c.spread)...)),
		)
		if got.Points[0].RepeatsNeeded != c.want {
			t.Errorf("%+v: got %+v", c, got.Points[0])
		}
	}
}

func TestMorePointsNeedMoreEvidence(t *testing.T) {
	side := func(centre, spread float64) []*result.Run {
		return runs(runOf(t, "write bw", around(centre, spread)...), runOf(t, "read bw", 9, 9, 9))
	}
	// Alone, this is worse with p just under 0.05.
	point := wantPoint(t, gate(side(100, 0.0464), side(90, 0.0464)), Inconclusive, Noise, false)
	if math.Abs(*point.PValue-0.0995) > 0.0005 {
		t.Errorf("p is %v", *point.PValue)
	}
	// At a level of 0.025: 2.319 < 2.345 at 18, and 2.406 > 2.339.
	if point := gate(side(100, 0.1), side(90, 0.1)).Points[0]; point.RepeatsNeeded != 19 {
		t.Errorf("got %+v", point)
	}
}

func TestHolm(t *testing.T) {
	p := []float64{0.04, 0.01, 0.03, 0.7, 0.6}
	holm([]*float64{&p[0], &p[1], &p[2], &p[3], &p[4]})
	want := []float64{0.12, 0.05, 0.12, 1, 1}
	if !slices.EqualFunc(p, want, func(a, b float64) bool { return math.Abs(a-b) < 1e-12 }) {
		t.Errorf("got %v, want %v", p, want)
	}
}

// The pooled variance is 4 × 0.00025 / 6, so the standard error is 0.0094281, and t is 2.446912 on 6 degrees
// of freedom. Welch's test alone gives 0.031.
func TestRepeatsThatAgreeByLuckProveLittle(t *testing.T) {
	many := []float64{math.Exp(-0.02), math.Exp(-0.01), 1, math.Exp(0.01), math.Exp(0.02)}
	few := around(math.Exp(0.0230697), 0)
	if p := (welch{logMeanOf(many), logMeanOf(few)}).probability(); math.Abs(p-0.05) > 1e-5 {
		t.Errorf("got p = %v", p)
	}
}

// Three runs of equal repeats count as three samples, so the interval reaches 2.2670 × 0.02.
func TestRunsThatDriftAreTheSamples(t *testing.T) {
	side := func() (all []*result.Run) {
		for _, level := range around(100, 0.02) {
			all = append(all, runOf(t, "write bw", level, level, level, level))
		}
		return all
	}
	point := gate(side(), side()).Points[0]
	if math.Abs(point.Interval.High-4.6383) > 1e-3 || math.Abs(point.Interval.Low+4.4327) > 1e-3 ||
		point.Candidate.Repeats != 12 {
		t.Errorf("got %+v, %+v", point, point.Interval)
	}
}

func TestASidesValueIsItsGeometricMean(t *testing.T) {
	point := two(runOf(t, "write bw", 1, 1, 1000), runOf(t, "write bw", 2, 32)).Points[0]
	if math.Abs(point.Baseline.Value-10)+math.Abs(point.Candidate.Value-8)+math.Abs(*point.ChangePercent+20) > 1e-9 {
		t.Errorf("got %+v to %+v, %v%%", point.Baseline, point.Candidate, *point.ChangePercent)
	}
}

func TestEachLatencyStatisticIsRead(t *testing.T) {
	run := runOf(t, "write lat", 1)
	*run.Points[0].Latency = result.Latency{
		Kind:    "half-round-trip",
		Samples: 9,
		Min:     1,
		P50:     2,
		Mean:    3,
		P99:     4,
		P999:    5,
		Max:     6,
	}
	valueOf := func(statistic string) float64 {
		return Sides([]Side{{"a", runs(run)}, {"b", runs(run)}}, Options{Latency: statistic}).Points[0].Baseline.Value
	}
	for statistic, want := range map[string]float64{"min": 1, "": 2, "p50": 2, "mean": 3, "p99": 4, "p999": 5, "max": 6} {
		if got := valueOf(statistic); got != want {
			t.Errorf("%q: got %v, want %v", statistic, got, want)
		}
	}
	run.Points[0].Latency.P50 = 0
	if got := valueOf(""); got != 3 {
		t.Errorf("without a median: got %v", got)
	}
}

func TestPointsOfOneNameShowWhatSetsThemApart(t *testing.T) {
	side := func(tests ...string) (all []*result.Run) {
		for _, test := range tests {
			run := runOf(t, test, 9)
			run.Tests[0].Name = "write bw"
			run.Points[0].Test = "write bw"
			all = append(all, run)
		}
		return all
	}
	for want, tests := range map[string][]string{
		"":                       {"write bw"},
		"host memory|GPU memory": {"write bw", "write bw gpu=0"},
		"default options|qps=4":  {"write bw mtu=1024", "write bw mtu=1024 qps=4"},
		"not verified|verified":  {"write bw", "write bw verify=on"},
	} {
		var got []string
		for _, point := range gate(side(tests...), side(tests...)).Points {
			got = append(got, point.Variant)
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%q: got %q", tests, got)
		}
	}
}
