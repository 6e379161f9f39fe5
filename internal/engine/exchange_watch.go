package engine

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// WatchTick is the time between the readings of a program that is watched.
const WatchTick = 50 * time.Millisecond

// Reading is how far a running program has come. It is good only until the next one.
type Reading struct {
	// At counts from the program's start, and is negative before it.
	At time.Duration
	// Absent is how long the sending thread was stopped, or waited for a CPU, since the last reading.
	Absent time.Duration
	Flows  []FlowReading
}

// FlowReading is an outgoing flow's part in a Reading.
type FlowReading struct {
	Bytes uint64
	// Busy is set while the flow has a transfer under way.
	Busy bool
}

// read may be called from any goroutine.
func (s *sender) read(flow int) FlowReading {
	reading := FlowReading{Bytes: s.flows[flow].delivered.Load(), Busy: s.flows[flow].busy.Load()}
	if native := s.native.Load(); native != nil {
		messages, arrived := native.progress(flow)
		reading.Bytes = messages * uint64(native.Size)
		reading.Busy = reading.Busy && arrived == 0
	}
	return reading
}

// watch takes readings until the thread ends, and stops a native stream that has stalled.
func (s *sender) watch(thread *Thread) {
	native := s.native.Load()
	ticker := time.NewTicker(WatchTick)
	defer ticker.Stop()
	began := rdma.Now()
	usedBefore := thread.cpuTime()
	start := max(began, s.Start)
	reading := Reading{Flows: make([]FlowReading, len(s.flows))}
	var absentSoFar time.Duration
	for {
		select {
		case <-thread.Done():
			return
		case <-ticker.C:
		}
		now := rdma.Now()
		attended := thread.cpuTime() - usedBefore + time.Duration(s.slept.Load())
		if native != nil {
			native.checkForStall(now)
			attended += time.Duration(atomic.LoadUint64(&native.Meter.Slept))
		}
		if s.Watch == nil {
			continue
		}
		// A sleep counts only once it ends, so the total can fall again.
		reading.Absent = max(0, time.Duration(now-began)-attended-absentSoFar)
		absentSoFar += reading.Absent
		reading.At = time.Duration(now - start)
		for i := range s.flows {
			reading.Flows[i] = s.read(i)
		}
		s.Watch(reading)
	}
}

// stalled describes the queues of a sender that has completed nothing for too long.
func (s *sender) stalled() error {
	flow := 0
	for s.flows[flow].open == 0 {
		flow++
	}
	state := QueueState{Posted: s.completed, Completed: s.completed, QPs: len(s.qps), QP: s.flows[flow].first}
	for _, qp := range s.qps {
		state.Posted += uint64(qp.inFlight)
		if qp.inFlight > 0 {
			state.Waiting++
		}
	}
	cause := "the queue is empty and the receiver returns no credits; see whether its agent gets a CPU"
	waiting := slices.IndexFunc(s.qps, func(qp outgoingQP) bool { return qp.inFlight > 0 })
	if waiting >= 0 {
		state.QP = waiting
		flow = s.qps[waiting].flow
		cause = "the device neither completes nor fails them; look for a stalled NIC in the kernel log (dmesg), " +
			"for pause frames and for a smaller MTU on the path, or raise --timeout if it is only slow"
	}
	if inspector, tells := s.queue.(rdma.Inspector); tells {
		state.State = inspector.State(state.QP)
	}
	err := fmt.Errorf("nothing was delivered for %v (requests: %v); %s", s.Stall.Round(time.Millisecond), state, cause)
	return &FlowError{Flow: flow, Err: err}
}

// ExchangeBurst is how many bytes of a flow's QP may rightly be counted at once. Where flows share a
// port, one may wait while the others' whole queues drain.
func ExchangeBurst(resolved spec.Spec, messageBytes uint64, shared, overTCP bool) float64 {
	task := Task{Size: messageBytes, SignalEvery: spec.TxDepth.Of(resolved)}
	if !shared {
		task.SignalEvery = chainOf(task.SignalEvery)
	}
	messages, _ := Burst(resolved, task, 1, overTCP)
	return messages * float64(messageBytes)
}
