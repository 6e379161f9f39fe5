package engine

import (
	"slices"

	"stride/internal/result"
)

// Intervals gathers a point's intervals in constant memory. Past result.MaxIntervals neighbours
// merge; the best and the worst are judged before that.
type Intervals struct {
	list []result.Interval
	// width is how many intervals each entry stands for, and filled how many the last one holds.
	width, filled int
	best, worst   *result.Interval
}

// Clone returns a copy that later intervals leave alone.
func (v *Intervals) Clone() Intervals {
	clone := *v
	clone.list = slices.Clone(v.list)
	return clone
}

// Add appends an interval.
func (v *Intervals) Add(interval result.Interval) {
	if v.best == nil || interval.BandwidthGbps > v.best.BandwidthGbps {
		v.best = new(interval)
	}
	if v.worst == nil || interval.BandwidthGbps < v.worst.BandwidthGbps {
		v.worst = new(interval)
	}
	if v.filled < v.width {
		last := &v.list[len(v.list)-1]
		*last = join(*last, interval)
		v.filled++
		return
	}
	v.width = max(v.width, 1)
	if len(v.list) == result.MaxIntervals {
		for i := range len(v.list) / 2 {
			v.list[i] = join(v.list[2*i], v.list[2*i+1])
		}
		v.list, v.width = v.list[:len(v.list)/2], v.width*2
	}
	v.list, v.filled = append(v.list, interval), 1
}

func join(first, second result.Interval) result.Interval {
	seconds := first.Seconds + second.Seconds
	return result.Interval{
		Start: first.Start, Seconds: seconds, Messages: first.Messages + second.Messages,
		BandwidthGbps: (first.BandwidthGbps*first.Seconds + second.BandwidthGbps*second.Seconds) / seconds,
	}
}

// Into puts the intervals in a point. One too short for a whole interval is its own best and worst.
func (v *Intervals) Into(point *result.Point) {
	if len(v.list) == 0 {
		v.Add(result.Interval{Seconds: point.Seconds, Messages: point.Messages, BandwidthGbps: point.BandwidthGbps})
	}
	point.Intervals, point.BestInterval, point.WorstInterval = v.list, v.best, v.worst
}
