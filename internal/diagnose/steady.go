package diagnose

import (
	"fmt"
	"math"
	"time"

	"stride/internal/result"
)

// Reading is how many messages a stream had delivered at some time after its start.
type Reading struct {
	At       time.Duration
	Messages uint64
}

// Trend is what a stream's rate is doing.
type Trend int

// The trends.
const (
	// TooFewToTell is a stream whose completions are too coarse to show a rate.
	TooFewToTell Trend = iota
	Steady
	Moving
)

// TrendOf compares the last three quarters of a stream's time so far. The rate is moving if it went
// the same way twice, or has just jumped. Noise that goes up and down is steady, since waiting does
// not end it. burst is the most messages that complete at once. readings must not be empty.
func TrendOf(readings []Reading, burst uint64) Trend {
	const (
		drift = 0.015
		jump  = 0.15
	)
	whole := readings[len(readings)-1].At
	quarter := func(n int) float64 {
		return messagesAt(readings, whole*time.Duration(n)/4) - messagesAt(readings, whole*time.Duration(n-1)/4)
	}
	second := quarter(2)
	third := quarter(3)
	last := quarter(4)
	// change is 1 for a rise, -1 for a fall, and 0 for less than the share or than a burst.
	change := func(from, to, share float64) float64 {
		if math.Abs(to-from) <= max(share*from, float64(burst)) {
			return 0
		}
		return math.Copysign(1, to-from)
	}
	drifts := change(second, third, drift)*change(third, last, drift) > 0
	jumped := change(second, last, jump)*change(third, last, jump) > 0
	switch {
	case drifts || jumped:
		return Moving
	case last < 2*float64(burst):
		return TooFewToTell
	}
	return Steady
}

// messagesAt interpolates between readings.
func messagesAt(readings []Reading, at time.Duration) float64 {
	var before Reading
	for _, after := range readings {
		if after.At >= at && after.At > before.At {
			part := float64(at-before.At) / float64(after.At-before.At)
			return float64(before.Messages) + part*(float64(after.Messages)-float64(before.Messages))
		}
		before = after
	}
	return float64(before.Messages)
}

func unsettled(point *result.Point) bool {
	return point.WarmUp != nil && point.WarmUp.Settled != nil && !*point.WarmUp.Settled
}

func warmUpFindings(point *result.Point) []result.Finding {
	if !unsettled(point) {
		return nil
	}
	return []result.Finding{{
		ID: "unsettled", Severity: result.Warning,
		Message: fmt.Sprintf("%s the rate was still changing when the warm-up ended after %.2g s, "+
			"so the result may not be the steady rate", at(point), point.WarmUp.Seconds),
		Fix: "give a longer --warm-up, and watch the rate with --interval 100ms",
	}}
}
