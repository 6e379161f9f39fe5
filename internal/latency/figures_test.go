package latency_test

import (
	"fmt"
	"testing"

	"stride/internal/latency"
)

func recorded(nanoseconds ...int64) *latency.Histogram {
	h := latency.New()
	for _, sample := range nanoseconds {
		h.Record(sample)
	}
	return h
}

func TestFiguresOfAFewSamples(t *testing.T) {
	// The mean is 40, and the squares of the distances from it add up to 900 + 400 + 100 + 3600 = 5000.
	h := recorded(10, 20, 30)
	h.Merge(recorded(100))
	h.Merge(recorded())
	s := h.Summary("", 0.5)
	if got := fmt.Sprintf("%v %v %v %v %.3f", s.Min, s.Mean, s.P50, s.Max, *s.Stdev); got != "5 20 10 50 20.412" {
		t.Errorf("halved, min, mean, p50, max and stdev are %s", got)
	}
}

func TestPercentilesOfOneToAThousand(t *testing.T) {
	h := latency.New()
	for sample := range int64(1000) {
		h.Record(sample + 1)
	}
	s := h.Summary("", 1)
	if got := fmt.Sprint(s.P50, s.P99, s.P999); got != "500 990 999" {
		t.Errorf("p50, p99 and p99.9 are %s", got)
	}
	// perftest indexes the sorted samples from 0.
	if got := fmt.Sprint(h.Ranked(0), h.Ranked(0.5), h.Ranked(0.99), h.Ranked(1)); got != "1 501 991 1000" {
		t.Errorf("by rank they are %s", got)
	}
}

func TestAPercentileStaysAmongTheSamples(t *testing.T) {
	// The bucket that holds this is 512 ns wide.
	h := recorded(1_000_001, 1_000_001)
	if p50, ranked := h.Summary("", 1).P50, h.Ranked(0.5); p50 != 1_000_001 || ranked != 1_000_001 {
		t.Errorf("got %v and %v", p50, ranked)
	}
}

func TestBucketsAreFourToADoubling(t *testing.T) {
	got := fmt.Sprint(recorded(512, 639, 640, 1023, 1024).Summary("", 1).Histogram)
	if want := "[{512 640 2} {640 768 1} {896 1024 1} {1024 1280 1}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
