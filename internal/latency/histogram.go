// Package latency gathers samples in constant memory and drops none: the count, extremes and
// moments are exact, and percentiles are good to three digits. The timed loops record into a Histogram,
// agents send it as JSON, and the coordinator merges them before it takes any percentile.
package latency

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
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

// Since gives the samples that came after an earlier copy was taken, which may be nil. All of their statistics are
// good to three digits.
func (h *Histogram) Since(earlier *Histogram) *Histogram {
	before := map[int64]int64{}
	if earlier != nil {
		for _, bin := range earlier.bins() {
			before[bin.Nanoseconds] = bin.Count
		}
	}
	fresh := New()
	for _, bin := range h.bins() {
		bin.Count -= before[bin.Nanoseconds]
		if bin.Count > 0 {
			value := min(max(float64(bin.Nanoseconds), h.moments.Min), h.moments.Max)
			fresh.Add(Moments{Count: uint64(bin.Count), Min: value, Max: value, Mean: value}, []Bin{bin})
		}
	}
	return fresh
}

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
	if !read.addsUp() {
		return errors.New("the histogram's buckets do not add up to its count")
	}
	*h = *New()
	h.Add(read.Moments, read.Bins)
	return nil
}

func (d document) addsUp() bool {
	left := int64(d.Count)
	for _, bin := range d.Bins {
		if bin.Count < 0 || bin.Count > left {
			return false
		}
		left -= bin.Count
	}
	return left == 0
}
