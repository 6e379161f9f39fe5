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
	// A round takes two measurements. The time of a third is kept in hand.
	affordable := (r.Budget-spent)/(3*finalRounds) - overhead
	length := min(max(affordable, shortestTrial), 2*r.trialTime())
	contenders := make([]Contender, len(sides))
	for round := range finalRounds {
		fits := time.Since(r.started)+2*(length+overhead) < r.Budget
		if round > 0 && !fits {
			break
		}
		for turn := range sides {
			// The order swaps, so that a drift favours neither.
			i := (turn + round) % len(sides)
			score, _, err := r.measure(ctx, sides[i].settings, length)
			if err != nil {
				return Outcome{}, err
			}
			c := &contenders[i]
			c.Figures = append(c.Figures, r.flip(score))
			c.Settings = sides[i].settings
			c.Median = median(c.Figures)
		}
	}
	profile := contenders[0]
	winner := contenders[len(sides)-1]
	gain := r.flip(winner.Median)/r.flip(profile.Median) - 1
	noise := max(profile.noise(), winner.noise())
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
