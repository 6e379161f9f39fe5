package gds

import "testing"

func TestSequentialOffsetsStayAlignedAcrossSizes(t *testing.T) {
	const small, large = 4 << 10, 1 << 20
	w := &worker{spans: []span{{length: 3*large + small}}}
	for i, step := range []struct {
		size uint64
		want uint64
	}{{small, 0}, {small, small}, {large, large}, {large, 2 * large}, {small, 3 * large}, {large, 0}} {
		if got := w.next(step.size).offset; got != step.want {
			t.Errorf("I/O %d is at %d, want %d", i, got, step.want)
		}
	}
}

func TestOffsetsCoverTheSpansAndNoMore(t *testing.T) {
	for _, random := range []bool{true, false} {
		w := &worker{job: Job{Random: random}, spans: []span{{length: 28 << 10}, {offset: 100 << 10, length: 8 << 10}}}
		seen := map[uint64]int{}
		for range 4000 {
			seen[w.next(8<<10).offset>>10]++
		}
		// Each has 1,000 on average, give or take 27.
		if len(seen) != 4 || min(seen[0], seen[8], seen[16], seen[100]) < 800 {
			t.Errorf("random %v: got %v", random, seen)
		}
	}
}
