package pair

import (
	"context"
	"time"

	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// warmUpReadings is how many readings the least warm-up has: one for each quarter.
	warmUpReadings = 4
	// shortestWatchedWarmUp gives readings that are further apart than the timers are off.
	shortestWatchedWarmUp = 20 * time.Millisecond
	// warmUpStretch is how many times its least length a warm-up may last.
	warmUpStretch = 20
)

// warmUpOf is the least length of a warm-up: a tenth of a short test, unless it was given.
func warmUpOf(asked spec.Spec) time.Duration {
	if spec.WarmUp.In(asked) {
		return spec.WarmUp.Of(asked)
	}
	return min(spec.WarmUp.Of(asked), spec.Duration.Of(asked)/10)
}

// warmUp streams a measurement's jobs for the least time, and then for as long as their rate is moving.
// With a count, it ends there at the latest.
func (s *session) warmUp(ctx context.Context, measured *phaseOrder, least time.Duration) (result.WarmUp, error) {
	order := &phaseOrder{ArmRequest: measured.ArmRequest, duration: least, stallTimeout: measured.stallTimeout}
	hasSetLength := spec.WarmUp.In(s.test.Spec) || s.test.Plain || spec.Pace.In(s.test.Spec)
	var warmed result.WarmUp
	if !hasSetLength && least >= shortestWatchedWarmUp {
		order.duration = warmUpStretch * least
		order.tick = least / warmUpReadings
		order.enough = s.watchTrend(order, &warmed)
	}
	phase, err := s.runPhase(ctx, order)
	if err != nil {
		return warmed, err
	}
	for job := range order.Jobs {
		sender := phase.outcomes[s.initiator(order, job)][job]
		warmed.Seconds = max(warmed.Seconds, time.Duration(sender.Ended-sender.Started).Seconds())
	}
	// A count may end the warm-up at a moment when noise looks like a trend.
	endedEarly := warmed.Seconds < (order.duration - order.tick).Seconds()
	if endedEarly && warmed.Settled != nil && !*warmed.Settled {
		warmed.Settled = nil
	}
	return warmed, nil
}

// watchTrend gives a phase's test for enough, which keeps warmed.Settled up to date.
func (s *session) watchTrend(order *phaseOrder, warmed *result.WarmUp) func(reading) bool {
	var burst float64
	for _, job := range order.Jobs {
		w := s.plan.Workers[job.Worker]
		messages, _ := engine.Burst(s.plan.SpecOf(w), job.Task, w.QPs, s.overTCP(w))
		burst += messages
	}
	var readings []diagnose.Reading
	return func(r reading) bool {
		if r.ending {
			return false
		}
		var now diagnose.Reading
		for job := range order.Jobs {
			count, end := s.delivered(order, r.ends, job)
			now.Messages += count
			now.At = time.Duration(r.ends[end].Now - r.start[end])
		}
		readings = append(readings, now)
		if r.tick < warmUpReadings {
			return false
		}
		trend := diagnose.TrendOf(readings, uint64(burst))
		warmed.Settled = nil
		if trend != diagnose.TooFewToTell {
			warmed.Settled = new(trend == diagnose.Steady)
		}
		return trend != diagnose.Moving
	}
}

// addWarmUp keeps, of the warm-ups of a point's paths, the longest.
func (t *pointTotals) addWarmUp(warmed result.WarmUp) {
	if t.point.WarmUp == nil || warmed.Seconds > t.point.WarmUp.Seconds {
		t.point.WarmUp = &warmed
	}
}
