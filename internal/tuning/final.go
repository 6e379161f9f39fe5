package tuning

import (
	"context"
	"math"
	"slices"
	"time"

	"golang.org/x/perf/benchmath"
)

// final measures the best settings and the profile in turn, and judges the difference.
func (r *searcher) final(ctx context.Context) (Outcome, error) {
	sides := []*candidate{r.profile, r.best}
	if r.best == r.profile {
		sides = sides[:1]
	}
	spent := time.Since(r.started)
	overhead := max(spent/time.Duration(r.trials)-r.trialTime(), 0)
	length := min(max((r.Budget-spent)/(3*finalRounds)-overhead, shortestTrial), 2*r.trialTime())
	contenders := make([]Contender, len(sides))
	for round := 0; round < finalRounds && (round == 0 || time.Since(r.started)+2*(length+overhead) < r.Budget); round++ {
		for turn := range sides {
			// The order swaps, so that a drift favours neither.
			i := (turn + round) % len(sides)
			score, _, err := r.measure(ctx, sides[i].settings, length)
			if err != nil {
				return Outcome{}, err
			}
			c := &contenders[i]
			c.Figures = append(c.Figures, r.flip(score))
			c.Settings, c.Median = sides[i].settings, median(c.Figures)
		}
	}
	profile, winner := contenders[0], contenders[len(sides)-1]
	gain, noise := r.flip(winner.Median)/r.flip(profile.Median)-1, max(profile.noise(), winner.noise())
	sample := func(c Contender) *benchmath.Sample {
		return benchmath.NewSample(slices.Clone(c.Figures), &benchmath.DefaultThresholds)
	}
	comparison := benchmath.AssumeNothing.Compare(sample(profile), sample(winner))
	return Outcome{
		Profile: profile, Winner: winner, GainPercent: 100 * gain, NoisePercent: 100 * noise,
		Better: gain > max(noise, leastGain) && comparison.P < comparison.Alpha,
	}, nil
}

// noise is the median absolute deviation, scaled to match a standard deviation, over the median.
func (c Contender) noise() float64 {
	const toStdev = 1.4826
	deviations := make([]float64, len(c.Figures))
	for i, figure := range c.Figures {
		deviations[i] = math.Abs(figure - c.Median)
	}
	return toStdev * median(deviations) / c.Median
}
