package latency

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"testing"
)

// A NIC's samples lie within a few percent of each other, with a long and thin tail.
func TestHistogramShowsANarrowShape(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	h := New()
	const total = 100_000
	for i := range total {
		switch {
		case i%100 == 0:
			h.Record(3000 + random.Int64N(1_000_000))
		case i%2 == 0:
			h.Record(2100 + random.Int64N(100))
		default:
			h.Record(2300 + random.Int64N(100))
		}
	}
	buckets := h.Summary("", 0.5).Histogram
	var count uint64
	for i, bucket := range buckets {
		count += bucket.Count
		if bucket.Count > total/50 {
			t.Errorf("%+v holds over 2%% of the samples", bucket)
		}
		if i > 0 && bucket.From < buckets[i-1].To {
			t.Errorf("%+v overlaps %+v", bucket, buckets[i-1])
		}
		if bucket.From < 1125 && bucket.To > 1125 {
			t.Errorf("%+v hides the gap between the two modes", bucket)
		}
	}
	if count != total || len(buckets) > 150 {
		t.Errorf("%d buckets hold %d samples", len(buckets), count)
	}
}

func TestAskedPercentiles(t *testing.T) {
	h := New()
	for value := range int64(1000) {
		h.Record(value + 1)
	}
	summary := h.Summary("", 1, 0.01, 10, 90, 99.9, 99.99)
	for percent, want := range map[float64]float64{0.01: 0, 10: 100, 50: 500, 90: 900, 99.9: 999, 99.99: 0} {
		if got := summary.At(percent); got != want {
			t.Errorf("p%v is %v, want %v", percent, got, want)
		}
	}
}

func TestSince(t *testing.T) {
	h := New()
	h.Record(100)
	h.Record(900)
	earlier := h.Since(nil)
	for _, value := range []int64{100, 200, 600} {
		h.Record(value)
	}
	got := h.Since(earlier).Summary("", 1)
	if got.Samples != 3 || got.Min != 100 || got.Max != 600 || got.Mean != 300 || got.P50 != 200 {
		t.Errorf("got %+v", got)
	}
}

func TestTraceCrossesTheWire(t *testing.T) {
	sent := Trace{{End: 1 << 50, Nanoseconds: 1200}, {End: 1<<50 + 5000, Nanoseconds: 0}}
	text, _ := json.Marshal(sent)
	var read Trace
	if err := json.Unmarshal(text, &read); err != nil || !slices.Equal(read, sent) {
		t.Errorf("got %v, %v", read, err)
	}
	for _, damaged := range [][]byte{{0x80}, {2}, {2, 0x80}, slices.Repeat([]byte{0xff}, 30)} {
		text, _ := json.Marshal(damaged)
		if json.Unmarshal(text, &read) == nil {
			t.Errorf("%x passed", damaged)
		}
	}
}
