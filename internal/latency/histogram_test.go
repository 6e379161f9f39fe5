package latency_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"stride/internal/latency"
)

func near(got, want, tolerance float64) bool { return math.Abs(got-want) <= tolerance*want }

func TestSummaryMatchesTheSortedSamples(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	samples := make([]float64, 20000)
	first := latency.New()
	second := latency.New()
	var sum float64
	for i := range samples {
		samples[i] = math.Round(2000 * math.Exp(random.ExpFloat64()))
		sum += samples[i]
		[]*latency.Histogram{first, second}[i%3%2].Record(int64(samples[i]))
	}
	first.Merge(second)
	slices.Sort(samples)
	mean := sum / 20000
	squares := 0.0
	for _, sample := range samples {
		squares += (sample - mean) * (sample - mean)
	}

	got := first.Summary("half-round-trip", 0.5)
	for name, c := range map[string]struct{ got, want, tolerance float64 }{
		"min": {got.Min, samples[0], 0}, "max": {got.Max, samples[19999], 0},
		"mean": {got.Mean, mean, 1e-9}, "stdev": {*got.Stdev, math.Sqrt(squares / 19999), 1e-9},
		"p50": {got.P50, samples[9999], 1e-3}, "p99": {got.P99, samples[19799], 1e-3}, "p99.9": {got.P999, samples[19979], 1e-3},
	} {
		if !near(c.got, c.want/2, c.tolerance) {
			t.Errorf("%s is %v, want %v", name, c.got, c.want/2)
		}
	}
	var counted uint64
	for _, bucket := range got.Histogram {
		counted += bucket.Count
	}
	if got.Samples != 20000 || counted != 20000 {
		t.Errorf("%d samples, %d of them in buckets", got.Samples, counted)
	}

	encoded, err := json.Marshal(first)
	decoded := new(latency.Histogram)
	if err != nil || json.Unmarshal(encoded, decoded) != nil ||
		!reflect.DeepEqual(decoded.Summary("half-round-trip", 0.5), got) {
		t.Errorf("the histogram changed on its way through JSON (%v)", err)
	}
}

func TestPercentilesNeedEnoughSamples(t *testing.T) {
	h := latency.New()
	if h.Summary("", 1) != nil {
		t.Error("an empty histogram has a summary")
	}
	for count := 1; count <= 1000; count++ {
		h.Record(1000)
		if !slices.Contains([]int{1, 2, 99, 100, 999, 1000}, count) {
			continue
		}
		s := h.Summary("", 1)
		if got, want := [4]bool{
			s.Stdev != nil,
			s.P50 > 0,
			s.P99 > 0,
			s.P999 > 0,
		}, [4]bool{
			count > 1,
			count > 1,
			count >= 100,
			count >= 1000,
		}; got != want {
			t.Errorf("with %d samples, stdev, p50, p99 and p99.9 are present: %v", count, got)
		}
	}
}

func TestNoSampleIsTooLong(t *testing.T) {
	h := latency.New()
	h.Record(int64(3 * time.Hour))
	if s := h.Summary("", 1); s.Max != float64(3*time.Hour) || s.Histogram[0].Count != 1 {
		t.Errorf("got %+v", s)
	}
}
