package diagnose

import (
	"fmt"

	"stride/internal/result"
	"stride/internal/spec"
)

// leastPacePercent is how much of a paced rate must be achieved. A stream that is paced at its
// ceiling falls short by a few percent, and any window may end a scheduler's turn late. That excuses
// half the rate at most, unless there were too few messages to show one.
func leastPacePercent(traffic result.Traffic) float64 {
	const (
		usualPercent   = 95
		halfPercent    = 50
		lateSeconds    = 0.005
		fewestMessages = 100
	)
	least := min(usualPercent, 100*(1-lateSeconds/traffic.Seconds))
	if traffic.Messages >= fewestMessages {
		return max(least, halfPercent)
	}
	return least
}

// NewPace sets a rate that was achieved against the one asked for, both in messages per second.
// size is 0 where bytes do not matter.
func NewPace(asked, achieved float64, size uint64) *result.Pace {
	return &result.Pace{
		AskedMessagesPerSecond: asked,
		AskedGbps:              asked * float64(size) * 8 / 1e9,
		AchievedPercent:        100 * achieved / asked,
	}
}

// PaceChecks fails a point of which any part, or the load, missed the rate that was asked for.
func PaceChecks(point *result.Point) []result.Check {
	var misses []string
	judge := func(name string, traffic result.Traffic) {
		pace := traffic.Pace
		if pace == nil || pace.AchievedPercent >= leastPacePercent(traffic) {
			return
		}
		asked := pace.AskedMessagesPerSecond
		unit := spec.MessagesPerSecond
		if pace.AskedGbps > 0 {
			asked = pace.AskedGbps
			unit = spec.Gbps
		}
		achieved := asked * pace.AchievedPercent / 100
		misses = append(misses, fmt.Sprintf("%s achieved %s of the %s %s asked for (%s%%)", name,
			roundBeside(achieved, asked), roundBeside(asked, achieved), unit,
			roundBeside(pace.AchievedPercent, leastPacePercent(traffic))))
	}
	for _, part := range point.Parts {
		judge(partName(part), part.Traffic)
	}
	partsArePaced := len(point.Parts) > 0 && point.Parts[0].Pace != nil
	if !partsArePaced {
		judge("the test", point.Traffic)
	}
	if point.Load != nil {
		judge("the load", *point.Load)
	}
	if misses == nil {
		return nil
	}
	message := listed(misses) + "; try more QPs (-q) or a lower --rate"
	return []result.Check{ruling{result.Fail, message}.check(point, spec.Pace.Key())}
}
