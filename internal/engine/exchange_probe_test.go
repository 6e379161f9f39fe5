package engine

import "testing"

func TestAProbeKeepsAnEighthOfWhatHasCompletedInFlight(t *testing.T) {
	for _, c := range []struct {
		completed   uint64
		qps, window int
	}{{0, 1, 1}, {7, 1, 1}, {8, 1, 2}, {80, 1, 11}, {80, 4, 3}, {1015, 1, 127}, {1016, 1, 128}, {1 << 40, 1, 128}} {
		if got := probeWindow(c.completed, c.qps, 128); got != c.window {
			t.Errorf("%d messages on %d QPs give a window of %d, want %d", c.completed, c.qps, got, c.window)
		}
	}
}
