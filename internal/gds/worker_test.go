package gds

import "testing"

func TestSequentialOffsetsStayAlignedAcrossSizes(t *testing.T) {
	const small, large = 4 << 10, 1 << 20
	w := &worker{job: Job{FileBytes: 3*large + small}}
	for i, step := range []struct {
		size uint64
		want int64
	}{{small, 0}, {small, small}, {large, large}, {large, 2 * large}, {small, 3 * large}, {large, 0}} {
		if got := w.next(step.size); got != step.want {
			t.Errorf("I/O %d is at %d, want %d", i, got, step.want)
		}
	}
}
