package tuning

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// Search measures its way to the best settings for one test at one size.
type Search struct {
	// Test has one size. The options that it sets stay as they are.
	Test   spec.Spec
	Budget time.Duration
	// Measure runs a test. Its figure is Gb/s, or for a latency test nanoseconds.
	Measure func(ctx context.Context, test spec.Spec) (figure float64, settings []result.Setting, err error)
	// Family, if set, tells after the first trial what kind of device posts.
	Family func() host.Family
	// Improved, if set, is called with each new best.
	Improved func(settings spec.Spec, figure float64)
}

// Contender is some settings and the median of their final measurements.
type Contender struct {
	Settings spec.Spec `json:"settings"`
	Median   float64   `json:"median"`
	Figures  []float64 `json:"figures"`
}

// Outcome is what a search found.
type Outcome struct {
	Profile Contender `json:"profile"`
	// Winner is the profile again where nothing looked better.
	Winner Contender `json:"winner"`
	// GainPercent is how much faster the winner was, and NoisePercent how far single figures stray.
	GainPercent  float64 `json:"gain_percent"`
	NoisePercent float64 `json:"noise_percent"`
	// Better is set where the gain is significant and exceeds the noise.
	Better bool `json:"better"`
	Trials int  `json:"trials"`
	// Complete is false where the budget ran out before the search had settled.
	Complete bool `json:"complete"`
}

const (
	// leastGain is the smallest gain that is worth a change of settings.
	leastGain = 0.01
	// finalRounds is how often the winner meets the profile: enough for a U test to reach p < 0.01.
	finalRounds = 8
	// plannedTrials sets the length of a trial, and leaves time for two or three passes.
	plannedTrials = 300
	shortestTrial = 10 * time.Millisecond
)

type candidate struct {
	settings spec.Spec
	scores   []float64 // higher is better; none if it would not run
}

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

type searcher struct {
	Search
	started       time.Time
	trials        int
	trialTimeout  time.Duration
	knobs         []knob
	tried         map[string]*candidate
	profile, best *candidate
}

// Run searches, and then measures the winner against the profile afresh, since the best of many
// noisy trials flatters itself.
func (s Search) Run(ctx context.Context) (Outcome, error) {
	r := &searcher{Search: s, started: time.Now(), tried: map[string]*candidate{}}
	score, settings, err := r.measure(ctx, spec.Spec{}, r.trialTime())
	if err != nil {
		return Outcome{}, err
	}
	r.profile = &candidate{knobsUsed(settings), []float64{score}}
	r.best = r.profile
	r.tried[Flags(r.profile.settings)] = r.profile
	r.knobs = slices.DeleteFunc(knobsOf(s.Test), func(k knob) bool { return k.In(s.Test) || !k.In(r.profile.settings) })
	if s.Family != nil && !s.Family().BatchesExtended() {
		r.knobs = slices.DeleteFunc(r.knobs, func(k knob) bool { return k.Option == spec.PostAPI.Option })
	}
	// The first trial shows how long one takes, with its connecting and draining.
	const overrun = 5
	r.trialTimeout = max(time.Second, overrun*time.Since(r.started))
	r.announce()

	// Passes go on until one finds nothing better.
	var last *candidate
	for last != r.best && r.inTime(ctx) {
		last = r.best
		r.widen(ctx)
		for _, knob := range r.knobs {
			r.sweep(ctx, knob)
		}
	}
	complete := r.inTime(ctx)
	r.playOff(ctx)
	r.simplify(ctx)
	outcome, err := r.final(ctx)
	outcome.Trials = r.trials
	outcome.Complete = complete
	return outcome, err
}

func (r *searcher) trialTime() time.Duration {
	return min(max(r.Budget/plannedTrials, shortestTrial), time.Second)
}

// inTime keeps back what the final needs.
func (r *searcher) inTime(ctx context.Context) bool {
	spent := time.Since(r.started)
	const lateTrials = 2*finalRounds + 6 // the final's, and a few for playOff and simplify
	needed := lateTrials * spent / time.Duration(r.trials)
	kept := min(max(r.Budget/5, needed), 2*r.Budget/3)
	return ctx.Err() == nil && spent+kept < r.Budget
}

// flip turns a figure into a score, and back.
func (r *searcher) flip(value float64) float64 {
	if spec.Measure.Of(r.Test) == spec.Latency {
		return 1 / value
	}
	return value
}

// measure runs one trial, and gives its score and the settings that it used.
func (r *searcher) measure(
	ctx context.Context, settings spec.Spec, length time.Duration,
) (float64, []result.Setting, error) {
	r.trials++
	test := spec.Duration.Set(settings.Merge(r.Test), length)
	test = spec.WarmUp.Set(test, length/8)
	figure, used, err := r.Measure(ctx, test)
	if err == nil && figure <= 0 {
		err = fmt.Errorf("nothing was delivered in a trial of %v; raise --budget", length)
	}
	return r.flip(figure), used, err
}

// sample measures once more. Settings that a device refuses, that fail or that overrun are out.
func (r *searcher) sample(ctx context.Context, c *candidate) {
	ctx, cancel := context.WithTimeout(ctx, r.trialTimeout)
	defer cancel()
	switch score, _, err := r.measure(ctx, c.settings, r.trialTime()); {
	case err == nil:
		c.scores = append(c.scores, score)
	case c != r.best:
		c.scores = nil
	}
}

// try measures settings unless that was done before. The options that the test sets stay as they are.
func (r *searcher) try(ctx context.Context, settings spec.Spec) *candidate {
	for _, option := range tunable() {
		if option.In(r.Test) && option.In(settings) {
			settings, _ = settings.Parse(option.Name, option.Text(r.Test))
		}
	}
	c := r.tried[Flags(settings)]
	if c == nil {
		c = &candidate{settings: settings}
		if r.inTime(ctx) && r.drainsInTime(settings) {
			r.tried[Flags(settings)] = c
			r.sample(ctx, c)
		}
	}
	return c
}

// drainsInTime rules out queues so deep that emptying them would take several trials' time.
func (r *searcher) drainsInTime(settings spec.Spec) bool {
	gigabits := func(s spec.Spec) float64 {
		return float64(spec.QPs.Of(s)) * float64(spec.TxDepth.Of(s)) * float64(r.Test.Sizes()[0]) * 8 / 1e9
	}
	if spec.Measure.Of(r.Test) == spec.Latency {
		return true
	}
	perTrial := median(r.best.scores) * r.trialTime().Seconds()
	return gigabits(settings) <= 2*max(gigabits(r.profile.settings), perTrial)
}

// challenge makes settings the best if they beat it, and again when both are measured once more.
func (r *searcher) challenge(ctx context.Context, settings spec.Spec) {
	c := r.try(ctx, settings)
	ahead := func() bool { return median(c.scores) > median(r.best.scores)*(1+leastGain) }
	if !ahead() {
		return
	}
	if r.inTime(ctx) {
		r.sample(ctx, r.best)
		r.sample(ctx, c)
	}
	if ahead() {
		r.best = c
		r.announce()
	}
}

func (r *searcher) announce() {
	if r.Improved != nil {
		r.Improved(r.best.settings, r.flip(median(r.best.scores)))
	}
}

// sweep turns one knob each way until the rate falls off. The far ends can take seconds to drain.
func (r *searcher) sweep(ctx context.Context, knob knob) {
	const fallen = 0.7 // of the best score: more than noise takes
	from := r.best.settings
	for _, values := range knob.outwards(from) {
		for _, value := range values {
			settings := turn(from, knob.Option, value)
			r.challenge(ctx, settings)
			if median(r.try(ctx, settings).scores) < fallen*median(r.best.scores) {
				break
			}
		}
	}
}

// widen doubles QPs, list and depth together, and in pairs. Where two limits bind at once, lifting
// either alone gains nothing.
func (r *searcher) widen(ctx context.Context) {
	qps := spec.QPs
	list := spec.PostList
	depth := spec.TxDepth
	for _, group := range [][]spec.Typed[int]{{qps, list, depth}, {qps, list}, {list, depth}} {
		from := r.best.settings
		for factor := 2; factor <= 8; factor *= 2 {
			settings := from
			for _, option := range group {
				value := strconv.Itoa(option.Of(from) * factor)
				offers := func(k knob) bool { return k.Option == option.Option && slices.Contains(k.values, value) }
				if slices.ContainsFunc(r.knobs, offers) {
					settings = turn(settings, option.Option, value)
				}
			}
			r.challenge(ctx, settings)
		}
	}
}

// playOff measures the front runners again, as one unlucky trial may have hidden the best.
func (r *searcher) playOff(ctx context.Context) {
	const entrants, samples = 4, 5
	ranked := slices.SortedFunc(maps.Values(r.tried), func(a, b *candidate) int {
		bestFirst := cmp.Compare(median(b.scores), median(a.scores))
		return cmp.Or(bestFirst, cmp.Compare(Flags(a.settings), Flags(b.settings)))
	})
	for _, c := range ranked[:min(len(ranked), entrants)] {
		for i := len(c.scores); i > 0 && i < samples && r.inTime(ctx); i++ {
			r.sample(ctx, c)
		}
		r.challenge(ctx, c.settings)
	}
}

// simplify takes back each change that gains nothing.
func (r *searcher) simplify(ctx context.Context) {
	enough := median(r.best.scores) * (1 - leastGain/2)
	for _, knob := range slices.Backward(r.knobs) {
		if usual := knob.Text(r.profile.settings); usual != knob.Text(r.best.settings) {
			if c := r.try(ctx, turn(r.best.settings, knob.Option, usual)); median(c.scores) >= enough {
				r.best = c
			}
		}
	}
}
