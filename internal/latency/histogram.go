// Package latency gathers samples in constant memory and drops none: the count, extremes and
// moments are exact, and percentiles are good to three digits. The timed loops record into a Histogram,
// agents send it as JSON, and the coordinator merges them before it takes any percentile.
package latency

import (
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"stride/internal/result"
)

// longest bounds the buckets. A longer sample counts in the last one, and in full everywhere else.
const longest = int64(time.Hour)

// significantDigits keeps each bucket within 0.1% of its samples.
const significantDigits = 3

// Moments are the exact statistics of some samples, in nanoseconds.
type Moments struct {
	Count uint64  `json:"count"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
	Mean  float64 `json:"mean"`
	// Spread is the sum of squared distances from the mean.
	Spread float64 `json:"spread"`
}

// add uses Chan's pairwise update, which stays accurate over any number of samples.
func (m *Moments) add(other Moments) {
	if other.Count == 0 {
		return
	}
	if m.Count == 0 {
		*m = other
		return
	}
	ours := float64(m.Count)
	theirs := float64(other.Count)
	gap := other.Mean - m.Mean
	share := theirs / (ours + theirs)
	m.Mean += gap * share
	m.Spread += other.Spread + gap*gap*ours*share
	m.Count += other.Count
	m.Min = min(m.Min, other.Min)
	m.Max = max(m.Max, other.Max)
}

// Bin is a number of samples that all took about the same time.
type Bin struct {
	Nanoseconds int64 `json:"ns"`
	Count       int64 `json:"n"`
}

// Histogram holds samples. It is not safe for concurrent use.
type Histogram struct {
	moments Moments
	buckets *hdrhistogram.Histogram
}

// New returns an empty histogram.
func New() *Histogram { return &Histogram{buckets: hdrhistogram.New(1, longest, significantDigits)} }

// Count is the number of samples.
func (h *Histogram) Count() uint64 { return h.moments.Count }

// Record adds one sample, without allocating.
func (h *Histogram) Record(nanoseconds int64) {
	value := float64(nanoseconds)
	h.moments.add(Moments{Count: 1, Min: value, Max: value, Mean: value})
	h.count(Bin{nanoseconds, 1})
}

// Add takes in samples that were gathered elsewhere, such as in a native loop.
func (h *Histogram) Add(moments Moments, bins []Bin) {
	h.moments.add(moments)
	for _, bin := range bins {
		h.count(bin)
	}
}

// Merge takes in another histogram's samples.
func (h *Histogram) Merge(other *Histogram) { h.Add(other.moments, other.bins()) }

func (h *Histogram) count(bin Bin) {
	// Only a value out of range is refused.
	_ = h.buckets.RecordValues(min(max(bin.Nanoseconds, 0), longest), bin.Count)
}

func (h *Histogram) bins() []Bin {
	var bins []Bin
	for _, bar := range h.buckets.Distribution() {
		if bar.Count > 0 {
			bins = append(bins, Bin{(bar.From + bar.To) / 2, bar.Count})
		}
	}
	return bins
}

type document struct {
	Moments
	Bins []Bin `json:"bins"`
}

// MarshalJSON writes the filled buckets only.
func (h *Histogram) MarshalJSON() ([]byte, error) { return json.Marshal(document{h.moments, h.bins()}) }

// UnmarshalJSON reads what MarshalJSON writes.
func (h *Histogram) UnmarshalJSON(data []byte) error {
	var read document
	if err := json.Unmarshal(data, &read); err != nil {
		return err
	}
	*h = *New()
	h.Add(read.Moments, read.Bins)
	if uint64(h.buckets.TotalCount()) != read.Count {
		return errors.New("the histogram's buckets do not add up to its count")
	}
	return nil
}

// Summary gives the statistics with every time multiplied by scale, or nil without samples.
func (h *Histogram) Summary(kind string, scale float64) *result.Latency {
	m := h.moments
	if m.Count == 0 {
		return nil
	}
	// A percentile needs a sample beyond it.
	percentile := func(percent float64, needed uint64) float64 {
		if m.Count < needed {
			return 0
		}
		return min(max(float64(h.buckets.ValueAtPercentile(percent)), m.Min), m.Max) * scale
	}
	summary := &result.Latency{
		Kind:    kind,
		Samples: m.Count,
		Min:     m.Min * scale,
		Mean:    m.Mean * scale,
		Max:     m.Max * scale,
		P50:     percentile(50, 2),
		P99:     percentile(99, 100),
		P999:    percentile(99.9, 1000),
	}
	for _, bin := range h.bins() {
		value := float64(bin.Nanoseconds) * scale
		summary.Fine = append(summary.Fine, result.Bucket{From: value, To: value, Count: uint64(bin.Count)})
	}
	summary.Histogram = coarsen(summary.Fine)
	if m.Count > 1 {
		summary.Stdev = new(math.Sqrt(m.Spread/float64(m.Count-1)) * scale)
	}
	return summary
}

// coarsen merges sorted buckets into a few for each doubling of the time, which is enough to draw.
func coarsen(fine []result.Bucket) []result.Bucket {
	const perDoubling = 4
	var buckets []result.Bucket
	for _, bin := range fine {
		value := max(bin.From, 1)
		if len(buckets) == 0 || value >= buckets[len(buckets)-1].To {
			octave := math.Ldexp(1, math.Ilogb(value))
			width := octave / perDoubling
			from := math.Floor(value/width) * width
			buckets = append(buckets, result.Bucket{From: from, To: from + width})
		}
		buckets[len(buckets)-1].Count += bin.Count
	}
	return buckets
}
