package pair

import (
	"testing"

	"stride/internal/latency"
)

func TestOnlyRoundTripsThatMeetTheLoadCount(t *testing.T) {
	samples := latency.New()
	trace := latency.Trace{
		{End: 100, Nanoseconds: 1}, {End: 101, Nanoseconds: 10}, {End: 150, Nanoseconds: 20},
		{End: 229, Nanoseconds: 30}, {End: 240, Nanoseconds: 40},
	}
	// The third lasts four gaps, and the two at the edges meet the load for less than one.
	trips := recordWithin(samples, trace, 100, 200, 5)
	if got := samples.Summary("", 1); trips != 3 || got.Samples != 6 || got.Min != 10 || got.Max != 30 {
		t.Errorf("got %+v", got)
	}
}
