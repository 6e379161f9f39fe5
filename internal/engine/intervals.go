package engine

import (
	"cmp"
	"slices"

	"stride/internal/result"
)

// Intervals gathers a point's intervals in constant memory. Past result.MaxIntervals neighbours
// merge; the best and the worst are judged before that.
type Intervals struct {
	// MeanBytes, if set, is the exact mean of a mix of sizes, which Close takes in place of the rounded one.
	MeanBytes float64

	list []result.Interval
	// width is how many intervals each entry stands for, and filled how many the last one holds.
	width, filled int
	best, worst   *result.Interval
	// newest is not yet in the list, since the end of the window may join it.
	newest *result.Interval
	// messages and seconds are the sums over all intervals.
	messages uint64
	seconds  float64
}

// Clone returns a copy that later intervals leave alone.
func (v *Intervals) Clone() Intervals {
	clone := *v
	clone.list = slices.Clone(v.list)
	return clone
}

// Add appends an interval.
func (v *Intervals) Add(interval result.Interval) {
	v.settle()
	v.newest = &interval
	v.messages += interval.Messages
	v.seconds += interval.Seconds
}

// Close accounts for the rest of a window, given the totals of the point so far. A rest of less than
// half an interval would be mostly noise, and joins the interval before it.
func (v *Intervals) Close(messages, size uint64, seconds float64) {
	defer v.settle()
	rest := result.Interval{
		Start:    v.seconds,
		Seconds:  seconds - v.seconds,
		Messages: messages - min(messages, v.messages),
	}
	if last := v.newest; last != nil {
		rest.Start = last.Start + last.Seconds
		if rest.Messages == 0 && rest.Seconds <= 0 {
			return
		}
		tooShort := rest.Seconds < last.Seconds/2
		if tooShort && last.Seconds+rest.Seconds > 0 {
			rest.Start = last.Start
			rest.Seconds += last.Seconds
			rest.Messages += last.Messages
			v.newest = nil
			v.messages -= last.Messages
			v.seconds -= last.Seconds
		}
	}
	if rest.Seconds > 0 {
		rest.BandwidthGbps = result.Delivered(rest.Messages, size, rest.Seconds).BandwidthGbps
		if v.MeanBytes > 0 {
			rest.BandwidthGbps *= v.MeanBytes / float64(size)
		}
		v.Add(rest)
	}
}

// settle moves the newest interval into the list.
func (v *Intervals) settle() {
	if v.newest == nil {
		return
	}
	interval := *v.newest
	v.newest = nil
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
		v.list = v.list[:len(v.list)/2]
		v.width *= 2
	}
	v.list = append(v.list, interval)
	v.filled = 1
}

func join(first, second result.Interval) result.Interval {
	seconds := first.Seconds + second.Seconds
	return result.Interval{
		Start: first.Start, Seconds: seconds, Messages: first.Messages + second.Messages,
		Latency:       joinLatencies(first.Latency, second.Latency),
		BandwidthGbps: (first.BandwidthGbps*first.Seconds + second.BandwidthGbps*second.Seconds) / seconds,
	}
}

// joinLatencies keeps the higher of each percentile, which that of both together cannot exceed.
func joinLatencies(first, second *result.Latency) *result.Latency {
	if first == nil || second == nil {
		return nil
	}
	// One that had too few samples for a percentile is bounded by its slowest.
	higher := func(percent float64) float64 {
		if first.At(percent) == 0 && second.At(percent) == 0 {
			return 0
		}
		return max(cmp.Or(first.At(percent), first.Max), cmp.Or(second.At(percent), second.Max))
	}
	samples := first.Samples + second.Samples
	joined := &result.Latency{
		Kind: first.Kind, Samples: samples, Min: min(first.Min, second.Min), Max: max(first.Max, second.Max),
		Mean: (first.Mean*float64(first.Samples) + second.Mean*float64(second.Samples)) / float64(samples),
		P50:  higher(50), P99: higher(99), P999: higher(99.9),
	}
	for _, asked := range first.Percentiles {
		asked.Nanoseconds = higher(asked.Percent)
		joined.Percentiles = append(joined.Percentiles, asked)
	}
	return joined
}

// List gives the intervals of a latency test, which has no best or worst bandwidth.
func (v *Intervals) List() []result.Interval {
	v.settle()
	return v.list
}

// Into puts the intervals in a point. Its mean lies between the best and the worst: where rounding
// or a want of intervals would have it otherwise, the whole window takes that place.
func (v *Intervals) Into(point *result.Point) {
	v.settle()
	whole := result.Interval{Seconds: point.Seconds, Messages: point.Messages, BandwidthGbps: point.BandwidthGbps}
	if len(v.list) == 0 {
		v.Add(whole)
		v.settle()
	}
	point.Intervals = v.list
	point.BestInterval = v.best
	point.WorstInterval = v.worst
	if v.best.BandwidthGbps < whole.BandwidthGbps {
		point.BestInterval = &whole
	}
	if v.worst.BandwidthGbps > whole.BandwidthGbps {
		point.WorstInterval = &whole
	}
}
