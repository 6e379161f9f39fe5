package tuning

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// modelNIC has a cost for each doorbell, a cap on each QP, a round trip, and a cache that too many
// QPs or requests overflow. Rates are messages per microsecond.
type modelNIC struct{ link, perQP, doorbell, roundTrip, noise float64 }

func (m modelNIC) rate(s spec.Spec) float64 {
	qps := float64(spec.QPs.Of(s))
	list := float64(spec.PostList.Of(s))
	depth := float64(spec.TxDepth.Of(s))
	posting := 1 / (0.004 + m.doorbell/list + 0.03/float64(spec.CQMod.Of(s)))
	return min(m.link, qps*m.perQP, posting, qps*(depth-list+1)/m.roundTrip) / (1 + qps/400 + qps*depth/2e6)
}

func (m modelNIC) exhaustive() (best float64) {
	for qps := 1; qps <= 64; qps *= 2 {
		for depth := 8; depth <= 4096; depth *= 2 {
			for list := 1; list <= min(depth, 256); list *= 2 {
				for signal := 1; signal <= min(depth, 256); signal *= 2 {
					best = max(best, m.rate(queues(qps, depth, list, signal)))
				}
			}
		}
	}
	return best
}

func queues(qps, depth, list, signal int) spec.Spec {
	return spec.CQMod.Set(spec.PostList.Set(spec.TxDepth.Set(spec.QPs.Set(spec.Spec{}, qps), depth), list), signal)
}

func (m modelNIC) search(seed uint64, budget time.Duration) Search {
	random := rand.New(rand.NewPCG(seed, 1))
	// At 125 bytes, a message per microsecond is 1 Gb/s.
	test := spec.Size.Set(spec.Measure.Set(spec.Verb.Set(spec.Spec{}, spec.Write), spec.Bandwidth), []uint64{125})
	return Search{
		Test:   test,
		Budget: budget,
		Measure: func(_ context.Context, test spec.Spec) (float64, []result.Setting, error) {
			test = queues(1, 128, 4, 4).Merge(test)
			if err := test.Validate(); err != nil {
				return 0, nil, err
			}
			time.Sleep(spec.Duration.Of(test) + spec.WarmUp.Of(test) + 15*time.Millisecond)
			// The queues drain before a point ends.
			time.Sleep(
				time.Duration(
					float64(spec.QPs.Of(test)*spec.TxDepth.Of(test)) / m.rate(test) * float64(time.Microsecond),
				),
			)
			var settings []result.Setting
			for _, option := range test.Options() {
				settings = append(settings, result.Setting{Name: option.Key(), Value: option.Text(test)})
			}
			return m.rate(test) * (1 + m.noise*random.NormFloat64()), settings, nil
		},
	}
}

func runSearch(t *testing.T, search Search) (outcome Outcome) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		started := time.Now()
		var err error
		if outcome, err = search.Run(t.Context()); err != nil || time.Since(started) > search.Budget {
			t.Fatalf("took %v of %v: %v", time.Since(started), search.Budget, err)
		}
	})
	return outcome
}

func TestSearchComesWithin3PercentOfExhaustive(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// In the first, the QP's cap and the doorbell bind at once.
	models := []modelNIC{{link: 100, perQP: 2, doorbell: 1.954, roundTrip: 2}}
	for range 30 {
		models = append(
			models,
			modelNIC{
				5 + 150*random.Float64(),
				0.5 + 4*random.Float64(),
				0.1 + 5*random.Float64(),
				1 + 200*random.Float64(),
				0.005,
			},
		)
	}
	for seed, m := range models {
		outcome := runSearch(t, m.search(uint64(seed), time.Minute))
		share := m.rate(outcome.Winner.Settings) / m.exhaustive()
		if share < 0.97 || !outcome.Better || !outcome.Complete {
			t.Errorf("%+v: %s reaches %.3f of the best: %+v", m, Flags(outcome.Winner.Settings), share, outcome)
		}
	}
}

func TestSlowDoorbellsDoNotEatTheBudget(t *testing.T) {
	search := modelNIC{link: 1, perQP: 0.06, doorbell: 200, roundTrip: 1}.search(1, 15*time.Second)
	if outcome := runSearch(t, search); !outcome.Better || len(outcome.Winner.Figures) != finalRounds {
		t.Errorf("%+v", outcome)
	}
}

func TestNoiseIsNotAGain(t *testing.T) {
	for seed := range uint64(30) {
		outcome := runSearch(
			t,
			modelNIC{link: 1, perQP: 9, doorbell: 0.1, roundTrip: 1, noise: 0.08}.search(seed, time.Minute),
		)
		if outcome.Better {
			t.Errorf("seed %d: %+v", seed, outcome)
		}
	}
}

func TestSearchKeepsFlagsAndAShortBudget(t *testing.T) {
	search := modelNIC{link: 100, perQP: 2, doorbell: 9, roundTrip: 2}.search(1, time.Second)
	search.Test = spec.TxDepth.Set(spec.QPs.Set(search.Test, 2), 32)
	outcome := runSearch(t, search)
	if won := outcome.Winner.Settings; spec.QPs.Of(won) != 2 || spec.TxDepth.Of(won) != 32 || !outcome.Better {
		t.Errorf("%s: %+v", Flags(won), outcome)
	}
}

func TestSearchLeavesOutQueuesThatWouldDrainPastItsBudget(t *testing.T) {
	search := modelNIC{link: 1, perQP: 1, doorbell: 0.1, roundTrip: 1}.search(1, 10*time.Second)
	search.Test = spec.Size.Set(search.Test, []uint64{64 << 10})
	measure := search.Measure
	search.Measure = func(ctx context.Context, test spec.Spec) (float64, []result.Setting, error) {
		time.Sleep(time.Duration(spec.QPs.Of(test) * spec.TxDepth.Of(test) * (64 << 10) * 8))
		return measure(ctx, test)
	}
	runSearch(t, search)
}

func TestSearchWantsLessLatency(t *testing.T) {
	test := spec.Measure.Set(spec.Verb.Set(spec.Spec{}, spec.Send), spec.Latency)
	outcome := runSearch(
		t,
		Search{
			Test:   test,
			Budget: time.Minute,
			Measure: func(_ context.Context, test spec.Spec) (float64, []result.Setting, error) {
				return 1000 - 100*float64(spec.Inline.Of(test)), []result.Setting{{Name: "inline", Value: "0"}}, nil
			},
		},
	)
	got := fmt.Sprintf("%s %.0f%% %v", Flags(outcome.Winner.Settings), outcome.GainPercent, outcome.Better)
	if got != "--inline 2 25% true" {
		t.Error(got)
	}
}

func TestSearchEndsWithADeadPeer(t *testing.T) {
	search := modelNIC{link: 100, perQP: 2, doorbell: 9, roundTrip: 2}.search(1, time.Second)
	dead := errors.New("peer lost")
	calls := 0
	measure := search.Measure
	search.Measure = func(ctx context.Context, test spec.Spec) (float64, []result.Setting, error) {
		calls++
		if calls > 3 {
			return 0, nil, dead
		}
		return measure(ctx, test)
	}
	if _, err := search.Run(t.Context()); !errors.Is(err, dead) {
		t.Errorf("got %v", err)
	}
}
