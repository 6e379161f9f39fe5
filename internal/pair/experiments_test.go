package pair

import (
	"slices"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAWarmUpEndsAtTheFirstSteadyReadingFromTheFourth(t *testing.T) {
	for want, rates := range map[int][]uint64{
		4: {1000, 1000, 1000, 1000},
		6: {100, 400, 700, 1000, 1000, 1000, 1000},
		0: {100, 200, 300, 400, 500, 600, 700, 800},
	} {
		var warmed result.WarmUp
		order := &phaseOrder{ArmRequest: protocol.ArmRequest{Jobs: []protocol.WorkerTask{{}}}}
		enough := newPointTotals(t, "").watchTrend(order, &warmed)
		var count uint64
		ended := 0
		for i, rate := range rates {
			count += rate
			r := reading{tick: i + 1}
			r.ends[client] = protocol.Status{
				Now:  int64(r.tick) * second,
				Jobs: []protocol.JobStatus{{Completed: count}},
			}
			if ended == 0 && enough(r) {
				ended = r.tick
			}
		}
		if ended != want || *warmed.Settled != (want > 0) {
			t.Errorf("%v: ended at %d, settled %v", rates, ended, *warmed.Settled)
		}
	}
}

func TestATrialLastsThirtyRoundTripsWithinBounds(t *testing.T) {
	for roundTrip, want := range map[int]int64{0: 80, 5: 150, 11: 300} {
		if got := trialWindow(time.Duration(roundTrip) * time.Millisecond); got.Milliseconds() != want {
			t.Errorf("over %d ms: got %v", roundTrip, got)
		}
	}
}

func sweptTest(t *testing.T, option string) Test {
	t.Helper()
	test := Test{Spec: spectest.Of(t, "write bw", option)}
	choice := test.Spec.Without(spec.Verb.Option, spec.Measure.Option)
	test.Name, test.Swept = spec.Swept{}.Choose("write bw", choice)
	return test
}

func TestOnlyNumbersOfOneSweepShareAStudy(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"qps=1", "qps=4"}:                 true,
		{"connection=RC", "connection=UC"}: false,
		{"reverse=on", "reverse=off"}:      false,
		{"gid-index=1", "gid-index=3"}:     false,
	} {
		if got := sweptTest(t, pair[0]).Study() == sweptTest(t, pair[1]).Study(); got != want {
			t.Errorf("%v: got %v", pair, got)
		}
	}
}

func TestGuessesWaitForTheEndOfASweep(t *testing.T) {
	guess := result.Finding{ID: "cpu-bound", Fix: "add --threads"}
	advisesSwept := result.Finding{ID: "below-ceiling", Fix: "try --qps 4"}
	counted := result.Finding{ID: "packet-loss"}
	for lastGbps, wantGuess := range map[float64]bool{79: true, 80: false} {
		c := new(Client)
		for option, gbps := range map[string]float64{"qps=1": 30, "qps=2": lastGbps} {
			s := &session{Client: c, test: sweptTest(t, option)}
			point := &result.Point{Test: s.test.Name, SizeBytes: 1 << 16, CeilingGbps: 100}
			point.Traffic = result.Traffic{Seconds: 1, BandwidthGbps: gbps}
			now := s.noteForExperiments(point, []result.Finding{guess, advisesSwept, counted})
			if len(now) != 1 || now[0].ID != counted.ID {
				t.Errorf("told %+v at once", now)
			}
		}
		rec := recorder(watcher{})
		c.releaseGuesses(rec)
		isGuess := func(finding result.Finding) bool { return finding.ID == guess.ID }
		if slices.ContainsFunc(rec.Run.Findings, isGuess) != wantGuess || len(rec.Run.Findings) > 1 {
			t.Errorf("up to %v%%: got %+v", lastGbps, rec.Run.Findings)
		}
	}
}
