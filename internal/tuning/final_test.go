package tuning

import (
	"context"
	"fmt"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// scripted is a search whose figures go by the number of QPs, and round each list. The profile has one QP.
func scripted(t *testing.T, figures map[int][]float64) *searcher {
	calls := map[int]int{}
	measure := func(_ context.Context, test spec.Spec) (float64, []result.Setting, error) {
		qps := spec.QPs.Of(test)
		calls[qps]++
		return figures[qps][(calls[qps]-1)%len(figures[qps])], nil, nil
	}
	profile := &candidate{settings: spectest.Of(t, "qps=1"), scores: figures[1][:1:1]}
	return &searcher{
		Search: Search{
			Test:    spectest.Of(t, "verb=write measure=bw size=1000"),
			Budget:  300 * time.Second,
			Measure: measure,
		},
		started:      time.Now(),
		trials:       1000,
		trialTimeout: time.Hour,
		tried:        map[string]*candidate{"--qps 1": profile},
		profile:      profile,
		best:         profile,
	}
}

func TestMedianAndNoise(t *testing.T) {
	if odd, even := median([]float64{9, 1, 2}), median([]float64{9, 1, 2, 4}); odd != 2 || even != 3 {
		t.Errorf("got %v and %v", odd, even)
	}
	// The deviations are 2, 0, 4, 0 and 10, with a median of 2.
	got := (Contender{Median: 200, Figures: []float64{198, 200, 204, 200, 190}}).noise()
	if math.Abs(got-0.014826) > 1e-9 {
		t.Errorf("got %v", got)
	}
}

func TestWhatCountsAsBetter(t *testing.T) {
	for _, c := range []struct {
		profile, winner []float64
		want            string
	}{
		{[]float64{100}, []float64{101.1}, "1.10 0.00 true"},
		{[]float64{100}, []float64{100.9}, "0.90 0.00 false"},
		// A deviation of 2% is a noise of 2.97%, on either side.
		{[]float64{98, 102}, []float64{103}, "3.00 2.97 true"},
		{[]float64{98, 102}, []float64{102.9}, "2.90 2.97 false"},
		{[]float64{100}, []float64{100.45, 104.55}, "2.50 2.97 false"},
		// Three of eight far below make the difference insignificant.
		{[]float64{100}, []float64{110, 110, 110, 110, 110, 50, 50, 50}, "10.00 0.00 false"},
	} {
		r := scripted(t, map[int][]float64{1: c.profile, 2: c.winner})
		r.best = &candidate{settings: spectest.Of(t, "qps=2")}
		outcome, err := r.final(t.Context())
		got := fmt.Sprintf("%.2f %.2f %v", outcome.GainPercent, outcome.NoisePercent, outcome.Better)
		if got != c.want || len(outcome.Winner.Figures) != 8 || err != nil {
			t.Errorf(
				"%v against %v: got %s from %v (%v), want %s",
				c.winner,
				c.profile,
				got,
				outcome.Winner.Figures,
				err,
				c.want,
			)
		}
	}
}

func TestAChallengerMustLeadByOnePercentTwice(t *testing.T) {
	for _, c := range []struct {
		figures []float64
		wins    bool
	}{{[]float64{101.1}, true}, {[]float64{100.9}, false}, {[]float64{105, 95}, false}} {
		r := scripted(t, map[int][]float64{1: {100}, 2: c.figures})
		r.challenge(t.Context(), spectest.Of(t, "qps=2"))
		if (r.best != r.profile) != c.wins {
			t.Errorf("%v: the best is %s", c.figures, Flags(r.best.settings))
		}
	}
}

func TestASweepStopsWhereTheRateFallsBy30Percent(t *testing.T) {
	for dip, want := range map[float64]int{71: 4, 69: 1} {
		r := scripted(t, map[int][]float64{1: {100}, 2: {dip}, 4: {200}})
		r.sweep(t.Context(), knob{spec.QPs.Option, doubling(1, 4)})
		if got := spec.QPs.Of(r.best.settings); got != want {
			t.Errorf("past %v it found %d QPs, want %d", dip, got, want)
		}
	}
}

func TestAChangeOfUnderHalfAPercentIsTakenBack(t *testing.T) {
	for usual, want := range map[float64]int{99.6: 1, 99.4: 2} {
		r := scripted(t, map[int][]float64{1: {usual}})
		r.knobs = []knob{{Option: spec.QPs.Option}}
		r.best = &candidate{spectest.Of(t, "qps=2"), []float64{100}}
		r.simplify(t.Context())
		if got := spec.QPs.Of(r.best.settings); got != want {
			t.Errorf("%v against 100 leaves %d QPs, want %d", usual, got, want)
		}
	}
}

func TestTheBudget(t *testing.T) {
	for budget, want := range map[time.Duration]time.Duration{
		time.Second: 10 * time.Millisecond, time.Minute: 200 * time.Millisecond, time.Hour: time.Second,
	} {
		if got := (&searcher{Search: Search{Budget: budget}}).trialTime(); got != want {
			t.Errorf("a trial of %v lasts %v, want %v", budget, got, want)
		}
	}
	// Of 300 s the final keeps 22 trials' time, but from a fifth to two thirds.
	for trials, lastSecond := range map[int]int{1000: 239, 22: 149, 1: 99} {
		synctest.Test(t, func(t *testing.T) {
			r := scripted(t, map[int][]float64{1: {1}})
			r.trials = trials
			time.Sleep(time.Duration(lastSecond) * time.Second)
			before := r.inTime(t.Context())
			time.Sleep(time.Second)
			if !before || r.inTime(t.Context()) {
				t.Errorf("after %d trials, the search does not end at %d s", trials, lastSecond+1)
			}
		})
	}
}

func TestATrialWarmsUpForAnEighthOfItsTime(t *testing.T) {
	var asked spec.Spec
	r := &searcher{Search: Search{Measure: func(_ context.Context, test spec.Spec) (float64, []result.Setting, error) {
		asked = test
		return 1, nil, nil
	}}}
	_, _, err := r.measure(t.Context(), spec.Spec{}, 80*time.Millisecond)
	if got := Flags(asked); got != "--duration 80ms --warm-up 10ms" || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestQueuesMustDrainInTwoTrials(t *testing.T) {
	// A request is 8,000 bits. At 1 Gb/s two trials of 1 s move 250,000, and the profile holds 128.
	for gbps, most := range map[float64]int{1: 250_000, 1e-6: 256} {
		r := scripted(t, map[int][]float64{1: {gbps}})
		drains := func(depth int) bool { return r.drainsInTime(spec.TxDepth.Set(spectest.Of(t, "qps=2"), depth)) }
		if !drains(most/2) || drains(most/2+1) {
			t.Errorf("at %v Gb/s the most is not %d", gbps, most)
		}
	}
}

func TestTurningAKnobMovesItsNeighbours(t *testing.T) {
	for _, c := range []struct {
		option      *spec.Option
		value, want string
	}{
		{spec.TxDepth.Option, "8", "--tx-depth 8 --post-list 4 --cq-mod 4"},
		{spec.PostList.Option, "64", "--tx-depth 128 --post-list 64 --cq-mod 64"},
		{spec.CQMod.Option, "64", "--tx-depth 128 --post-list 8 --cq-mod 64"},
	} {
		if got := Flags(turn(spectest.Of(t, "tx-depth=64 post-list=8 cq-mod=16"), c.option, c.value)); got != c.want {
			t.Errorf("%s %s: got %s", c.option.Name, c.value, got)
		}
	}
}
