package compare

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"stride/internal/result"
)

// world is how the suites of a simulation are run: 20 points, gated at 5%.
type world struct {
	runs, repeats int
	// baseRepeats, if set, takes the place of repeats in the baseline.
	baseRepeats int
	// noise is a repeat's standard deviation, and drift a whole run's.
	noise, drift float64
	// tailNoise makes the suite one of latency, whose p99 scatters by so much.
	tailNoise float64
	// drop lowers the first point of the candidate's newest run.
	drop float64
}

func (w world) side(name string, template *result.Run, random *rand.Rand) Side {
	side := Side{Name: name}
	test := &template.Tests[0]
	for n := range w.runs {
		run := &result.Run{ID: fmt.Sprint(name, n), Status: result.OK, Tests: template.Tests}
		for i, size := range test.Spec.Sizes() {
			level := 100 * math.Exp(w.drift*random.NormFloat64())
			if i == 0 && n == w.runs-1 {
				level *= 1 - w.drop
			}
			for repeat := range w.repeats {
				point := result.Point{Test: test.Name, Repeat: repeat + 1, SizeBytes: size}
				value := level * (1 + w.noise*random.NormFloat64())
				if w.tailNoise == 0 {
					point.BandwidthGbps = value
				} else {
					tail := 300 * math.Exp(w.tailNoise*random.NormFloat64())
					point.Latency = &result.Latency{Kind: "half-round-trip", Samples: 1000, P50: value, P99: tail}
				}
				run.Points = append(run.Points, point)
			}
		}
		side.Runs = append(side.Runs, run)
	}
	return side
}

// simulate gives the percentages of comparisons that pass, and that call some point worse.
func (w world) simulate(t *testing.T, trials int) (passed, worse float64) {
	template := runOf(t, "write bw size=2:1M")
	if w.tailNoise > 0 {
		template = runOf(t, "write lat size=2:1M")
	}
	random := rand.New(rand.NewPCG(1, 2))
	base := w
	base.repeats = cmp.Or(w.baseRepeats, w.repeats)
	base.drop = 0
	for range trials {
		sides := []Side{base.side("a", template, random), w.side("b", template, random)}
		c := Sides(sides, Options{ThresholdPercent: 5, Gate: true})
		if len(c.Points) != 20 {
			t.Fatalf("%d points", len(c.Points))
		}
		if c.Passes {
			passed += 100 / float64(trials)
		}
		if slices.Contains(verdicts(c), Worse) {
			worse += 100 / float64(trials)
		}
	}
	return passed, worse
}

// TestSimulation holds the gate to its rates of error. -v prints them.
func TestSimulation(t *testing.T) {
	if testing.Short() {
		t.Skip("thousands of comparisons take a while")
	}
	for _, c := range []struct {
		world
		leastPassed, mostPassed float64
		leastWorse, mostWorse   float64
	}{
		{world{runs: 1, repeats: 5, noise: 0.02}, 95, 100, 0, 5},
		{world{runs: 1, repeats: 3, noise: 0.02}, 95, 100, 0, 5},
		{world{runs: 5, repeats: 1, noise: 0.02}, 95, 100, 0, 5},
		{world{runs: 3, repeats: 3, noise: 0.02}, 95, 100, 0, 5},
		{world{runs: 1, repeats: 5, noise: 0.02, tailNoise: 0.2}, 95, 100, 0, 5},
		{world{runs: 1, repeats: 5, noise: 0.05}, 0, 100, 0, 5},
		{world{runs: 1, repeats: 5, noise: 0.15}, 0, 1, 0, 5},
		{world{runs: 1, repeats: 20, noise: 0.15}, 0, 100, 0, 5},
		{world{runs: 1, repeats: 3, baseRepeats: 30, noise: 0.1}, 0, 100, 0, 5},
		{world{runs: 5, repeats: 1, noise: 0.15}, 0, 1, 0, 5},
		{world{runs: 3, repeats: 3, noise: 0.15, tailNoise: 0.5}, 0, 1, 0, 5},
		{world{runs: 3, repeats: 3, noise: 0.005, drift: 0.05}, 0, 100, 0, 5},
		{world{runs: 1, repeats: 5, noise: 0.02, drop: 0.1}, 0, 0.5, 90, 100},
		{world{runs: 10, repeats: 1, noise: 0.02, drop: 0.5}, 0, 0, 95, 100},
	} {
		t.Run(fmt.Sprintf("%+v", c.world), func(t *testing.T) {
			t.Parallel()
			passed, worse := c.simulate(t, 400)
			t.Logf("%.1f%% pass, %.1f%% have a worse point", passed, worse)
			if math.Round(passed*10) < 10*c.leastPassed || math.Round(passed*10) > 10*c.mostPassed {
				t.Errorf("%.1f%% pass, want %v to %v", passed, c.leastPassed, c.mostPassed)
			}
			if math.Round(worse*10) < 10*c.leastWorse || math.Round(worse*10) > 10*c.mostWorse {
				t.Errorf("%.1f%% have a worse point, want %v to %v", worse, c.leastWorse, c.mostWorse)
			}
		})
	}
}
