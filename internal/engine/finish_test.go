package engine

import (
	"math"
	"testing"

	"stride/internal/rdma"
)

// A receiver that is short of CPU may return no credit until a short point is over.
func TestAStreamThatNeverHadCreditStillSends(t *testing.T) {
	for completed, want := range map[uint64]uint64{0: 68, 64: 64} {
		loop := &rdma.Loop{Posts: true, Depth: 8, PostList: 1, SignalEvery: 4, Meter: new(rdma.Meter)}
		loop.QPs = []rdma.QPState{{Posted: 64, Completed: 64, Limit: 64}}
		s := newStream(&runner{Loop: loop})
		s.goal[0] = math.MaxUint64
		s.open = 1
		s.completed = completed
		s.finish()
		if s.goal[0] != want {
			t.Errorf("after %d messages, the goal is %d, want %d", completed, s.goal[0], want)
		}
	}
}
