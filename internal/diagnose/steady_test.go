package diagnose

import (
	"testing"
	"time"

	"stride/internal/result"
)

func TestTrendOfQuarters(t *testing.T) {
	for _, c := range []struct {
		quarters [4]uint64
		burst    uint64
		want     Trend
	}{
		{[4]uint64{1, 10000, 10000, 10000}, 1, Steady}, // the first quarter is never judged
		{[4]uint64{0, 10000, 10151, 10304}, 1, Moving},
		{[4]uint64{0, 10000, 10149, 10400}, 1, Steady},
		{[4]uint64{0, 10000, 10151, 10303}, 1, Steady},
		{[4]uint64{0, 10000, 9849, 9700}, 1, Moving},
		{[4]uint64{0, 10000, 12000, 9000}, 1, Steady}, // scatter
		{[4]uint64{0, 10000, 10000, 11501}, 1, Moving},
		{[4]uint64{0, 10000, 10000, 11499}, 1, Steady},
		{[4]uint64{0, 10000, 10000, 8499}, 1, Moving},
		{[4]uint64{0, 100, 110, 120}, 9, Moving},
		{[4]uint64{0, 100, 110, 120}, 10, Steady},
		{[4]uint64{8, 8, 8, 8}, 4, Steady},
		{[4]uint64{8, 8, 8, 7}, 4, TooFewToTell},
	} {
		var readings []Reading
		var last Reading
		for _, messages := range c.quarters {
			last = Reading{At: last.At + 25*time.Millisecond, Messages: last.Messages + messages}
			readings = append(readings, last)
		}
		if got := TrendOf(readings, c.burst); got != c.want {
			t.Errorf("%v in bursts of %d: got %v, want %v", c.quarters, c.burst, got, c.want)
		}
	}
}

func TestLateReadingsAreInterpolated(t *testing.T) {
	readings := []Reading{{At: 40, Messages: 400}, {At: 100, Messages: 1600}}
	wantExactly(t, "before the first", messagesAt(readings, 25), 250)
	wantExactly(t, "between them", messagesAt(readings, 70), 1000)
}

func TestOnlyAWarmUpThatDidNotSettleIsAFinding(t *testing.T) {
	for settled, want := range map[*bool]string{nil: "", new(true): "", new(false): "unsettled"} {
		o := observed(t, "write bw", 97)
		o.Point.WarmUp = &result.WarmUp{Seconds: 2, Settled: settled}
		if got := findingOf(o, "unsettled").ID; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
