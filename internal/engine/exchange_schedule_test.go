package engine_test

import (
	"sync"
	"testing"
	"time"

	"stride/internal/engine"
	"stride/internal/rdma"
)

// A transfer is known by its size. The first is overtaken on its flow, so only its tag tells when it has arrived.
func overtaking() engine.Schedule {
	return engine.Schedule{
		Sends: []engine.Scheduled{
			{Flow: 0, Tag: 1, Bytes: 100, Start: time.Millisecond},
			{Flow: 0, Tag: 2, Bytes: 200},
			{Flow: 1, Bytes: 300},
			{Flow: 1, Bytes: 400},
			{Flow: 1},
		},
		Waits:    []engine.Wait{{Send: 2, For: 0, Arrival: true}, {Send: 3, For: 1, Arrival: true}, {Send: 3, For: 2}},
		Arrivals: []uint32{0, 0},
		Incoming: []uint64{2, 3},
	}
}

func TestAScheduleWaitsForTheRightTransfer(t *testing.T) {
	inBothModes(t, func(t *testing.T, options string) {
		var mu sync.Mutex
		posted := [2]map[uint32]int{{}, {}}
		r := newTaggedRing(t, options, 2, []int{1, 1}, 4096, true, func(rank int, request *rdma.Request) {
			if request.Op != rdma.Write {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			own := posted[rank]
			own[request.Length]++
			if own[100] > own[200] || own[300] > posted[1-rank][100] || own[400] > own[300] {
				t.Errorf("rank %d went early: %v", rank, posted)
			}
		})
		for _, rank := range r.ranks {
			must(t, rank.Schedule(overtaking()))
		}
		// The sleeping passes go round the rings of tags.
		for sleep, passes := range map[bool]uint64{true: 20, false: 2} {
			program := r.program(passes)
			program.Scheduled = true
			program.Sleep = sleep
			totals := r.run(t, program)[0]
			if totals.Flows[0].Bytes != 300*passes || totals.Flows[1].Transfers != 3*passes ||
				totals.Times.Count() != 4*passes {
				t.Errorf("%d passes delivered %+v", passes, totals)
			}
		}
	})
}

func TestAScheduleMustFitItsExchange(t *testing.T) {
	r := newTaggedRing(t, "", 2, []int{1, 1}, 4096, true, nil)
	for i, spoil := range []func(*engine.Schedule){
		func(s *engine.Schedule) { s.Sends[0].Flow = 2 },
		func(s *engine.Schedule) { s.Arrivals[0] = 2 },
		func(s *engine.Schedule) { s.Waits[0].For = 2 },
		func(s *engine.Schedule) { s.Waits[2].For = 5 },
		func(s *engine.Schedule) { s.Waits[2].Send = 5 },
		func(s *engine.Schedule) { s.Incoming = nil },
	} {
		schedule := overtaking()
		spoil(&schedule)
		if r.ranks[0].Schedule(schedule) == nil {
			t.Errorf("schedule %d was taken", i)
		}
	}
}
