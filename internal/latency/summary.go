package latency

import (
	"math"

	"stride/internal/result"
)

// Summary gives the statistics with every time multiplied by scale, or nil without samples.
// percents asks for percentiles beyond the usual three.
func (h *Histogram) Summary(kind string, scale float64, percents ...float64) *result.Latency {
	m := h.moments
	if m.Count == 0 {
		return nil
	}
	summary := &result.Latency{
		Kind:    kind,
		Samples: m.Count,
		Min:     m.Min * scale,
		Mean:    m.Mean * scale,
		Max:     m.Max * scale,
		P50:     h.percentile(50) * scale,
		P99:     h.percentile(99) * scale,
		P999:    h.percentile(99.9) * scale,
	}
	for _, percent := range percents {
		asked := result.Percentile{Percent: percent, Nanoseconds: h.percentile(percent) * scale}
		summary.Percentiles = append(summary.Percentiles, asked)
	}
	for _, bin := range h.bins() {
		value := float64(bin.Nanoseconds) * scale
		summary.Fine = append(summary.Fine, result.Bucket{From: value, To: value, Count: uint64(bin.Count)})
	}
	summary.Histogram = coarsen(summary.Fine, m.Count, scale)
	if m.Count > 1 {
		summary.Stdev = new(math.Sqrt(m.Spread/float64(m.Count-1)) * scale)
	}
	return summary
}

// percentile is 0 unless the samples are enough for one to lie on either side of it.
func (h *Histogram) percentile(percent float64) float64 {
	const rounding = 1e-6 // 100 - 99.9 is a little less than 0.1
	m := h.moments
	if float64(m.Count)*min(percent, 100-percent)/100 < 1-rounding {
		return 0
	}
	return min(max(float64(h.buckets.ValueAtPercentile(percent)), m.Min), m.Max)
}

// A saved histogram has a few buckets to each doubling of the time. One that holds too large a share of the
// samples to show their shape is halved, again and again, which adds at most about a hundred buckets.
const (
	perDoubling  = 4
	largestShare = 0.02
	// fewSamples are not worth a split: they have no shape.
	fewSamples = 10
)

// coarsen merges sorted buckets, each of one value, into those that a result keeps. step is the finest
// that values can differ.
func coarsen(fine []result.Bucket, total uint64, step float64) (buckets []result.Bucket) {
	most := max(fewSamples, uint64(largestShare*float64(total)))
	var add func(bins []result.Bucket, from, width float64)
	add = func(bins []result.Bucket, from, width float64) {
		bucket := result.Bucket{From: from, To: from + width}
		for _, bin := range bins {
			bucket.Count += bin.Count
		}
		// The bins themselves are a thousandth of their value wide.
		finest := max(step, math.Ldexp(1, math.Ilogb(from)-10))
		switch {
		case bucket.Count == 0:
		case bucket.Count <= most || width/2 < finest:
			buckets = append(buckets, bucket)
		default:
			lower := countBelow(bins, from+width/2)
			add(bins[:lower], from, width/2)
			add(bins[lower:], from+width/2, width/2)
		}
	}
	for len(fine) > 0 {
		value := max(fine[0].From, 1)
		width := math.Ldexp(1, math.Ilogb(value)) / perDoubling
		from := math.Floor(value/width) * width
		within := countBelow(fine, from+width)
		add(fine[:within], from, width)
		fine = fine[within:]
	}
	return buckets
}

// countBelow counts the sorted bins that lie below a time.
func countBelow(bins []result.Bucket, limit float64) (count int) {
	for count < len(bins) && bins[count].From < limit {
		count++
	}
	return count
}
