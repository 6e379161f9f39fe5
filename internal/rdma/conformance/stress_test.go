package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAStallIsToldFromAWantOfCPU(t *testing.T) {
	const (
		step = 100 * time.Microsecond
		ms   = time.Millisecond

		stalled = "stood still"
		busy    = "too busy"
		sound   = "<nil>"
	)
	polls := func(count int, gap time.Duration) []time.Duration { return slices.Repeat([]time.Duration{gap}, count) }
	for name, c := range map[string]struct {
		// gaps lead up to the empty polls of the slowest round. The other rounds are silent for usual.
		gaps  []time.Duration
		usual time.Duration
		want  string
	}{
		"20 ms of polling":            {polls(201, step), 0, stalled},
		"a little less":               {polls(200, step), 0, sound},
		"half of it polled":           {slices.Concat(polls(1, 10*ms), polls(101, step)), 0, stalled},
		"less than half":              {slices.Concat(polls(1, 11*ms), polls(100, step)), 0, busy},
		"stopped after the last poll": {slices.Concat(polls(150, step), polls(1, time.Minute)), 0, sound},
		"a slow link":                 {polls(401, step), 4*ms + 1, sound},
		"a stall on a slow link":      {polls(401, step), 4 * ms, stalled},
	} {
		var slowest waitTime
		for range 2 { // silences do not add up across a completion
			for _, gap := range c.gaps {
				slowest.add(gap, false)
			}
			slowest.add(time.Second, true)
		}
		err := findStall([]silence{{length: c.usual}, slowest.longest, {length: c.usual}})
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s: %v, want %s", name, err, c.want)
		}
	}
}
