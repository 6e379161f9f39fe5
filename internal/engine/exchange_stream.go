package engine

import (
	"errors"
	"sync/atomic"
	"time"

	"stride/internal/rdma"
)

// A nativeStream sends a program's Writes in the device's own stream loop, as a test between two ends does.
// The sender opens the transfers before it, and posts their notices after it.
//
// The sending thread stays in that loop, so others give the orders: a timer ends a timed stream, and the
// goroutine that watches ends one that has stalled.
type nativeStream struct {
	rdma.Loop
	sender  *sender
	looper  rdma.Looper
	stalled atomic.Bool

	// These are the watcher's. completed was first seen at progressAt, and overdueTurn is the loop's
	// turn when the time for more was found to be up, or 0.
	completed, overdueTurn uint64
	progressAt             int64
}

// unlimited is a limit that leaves room to add credits, which here are for notices and hold no Write back.
const unlimited = 1 << 62

// newNativeStream gives nil for a program that needs the Go loop.
func (s *sender) newNativeStream() *nativeStream {
	x := s.exchange
	looper, hasNativeLoops := s.queue.(rdma.Looper)
	count, isStream := s.streamCount()
	// On iWARP only a Read proves arrival, and one that waited for another flow would lengthen its own.
	needsPromptReads := x.iwarp() && len(s.flows) > 1
	if !hasNativeLoops || !isStream || needsPromptReads || s.paced() || s.verified != nil {
		return nil
	}
	slotBytes := roundUp(s.MessageBytes, cacheLine)
	n := &nativeStream{sender: s, looper: looper, Loop: rdma.Loop{
		Op:          rdma.Write,
		Size:        uint32(s.MessageBytes),
		Inline:      s.MessageBytes <= s.inline,
		Posts:       true,
		Unordered:   !s.ordered,
		Count:       count,
		Depth:       uint32(s.depth),
		PostList:    uint32(chainOf(s.depth)),
		SignalEvery: uint32(chainOf(s.depth)),
		Slots:       floorPowerOfTwo(max(1, cycleBytes/slotBytes)),
		SlotBytes:   slotBytes,
		LocalKey:    x.data.region.LocalKey(),
		CreditWorth: noticeCredit,
		CreditAddr:  x.control.Addr() + creditSource,
		CreditKey:   x.control.region.LocalKey(),
		QPs:         make([]rdma.QPState, len(s.qps)),
		Meter:       new(rdma.Meter),
	}}
	if n.Unordered {
		n.SignalEvery = 1
	}
	if s.Sleep {
		n.Nap = longestNap
	}
	if s.Probing {
		n.RampEvery = probeShare * uint64(len(s.qps))
	}
	for i, qp := range s.qps {
		sink := qp.sink.Data
		n.QPs[i] = rdma.QPState{Own: x.data.Addr(), Remote: sink.Addr, RemoteKey: sink.Key, Limit: unlimited}
	}
	return n
}

// streamCount reports whether the program is a stream: one step, taken once, in which all QPs send alike.
// It gives the messages of each, or 0 if they send for a time.
func (s *sender) streamCount() (count uint64, isStream bool) {
	if s.Iterations != 1 || len(s.Steps) != 1 || len(s.Steps[0].Sends) != len(s.flows) {
		return 0, false
	}
	if s.Duration > 0 {
		return 0, true
	}
	sends := s.Steps[0].Sends
	oneEach := func(t Transfer) uint64 { return s.MessageBytes * uint64(s.flows[t.Flow].qps) }
	count = sends[0].Bytes / oneEach(sends[0])
	for _, transfer := range sends {
		if transfer.Bytes != count*oneEach(transfer) {
			return 0, false
		}
	}
	return count, count > 0
}

// run sends the Writes of the transfers that the sender has begun.
func (n *nativeStream) run() error {
	s := n.sender
	if s.aborted.Load() { // by an earlier program, whose order this loop did not get
		return rdma.ErrAborted
	}
	if s.Duration > 0 {
		timer := time.AfterFunc(s.Duration, n.finish)
		defer timer.Stop()
	}
	err := n.looper.Stream(&n.Loop)
	n.handBack()
	endedByStall := errors.Is(err, rdma.ErrAborted) && n.stalled.Load() && !s.aborted.Load()
	if err == nil || endedByStall && n.Meter.Ended != 0 { // the last message came just in time
		return nil
	}
	// No notice will follow, and the flows that have arrived count all the same.
	for i := range s.qps {
		if _, arrived := n.progress(s.qps[i].flow); arrived != 0 {
			s.prove(&s.qps[i])
		}
	}
	if endedByStall {
		return s.stalled()
	}
	return err
}

// handBack leaves the sender as if it had posted the Writes itself.
func (n *nativeStream) handBack() {
	s := n.sender
	s.now = rdma.Now()
	s.lastProgress = s.now
	// The loop's set-up is no part of any flow's time.
	s.totals.Started = max(s.totals.Started, n.Meter.Started)
	s.totals.Ended = s.totals.Started
	for i, state := range n.QPs {
		qp := &s.qps[i]
		qp.left = 0
		qp.inFlight = int(state.Posted - state.Completed)
		qp.limit += state.Limit - unlimited
		s.completed += state.Completed
	}
	for i := range s.flows {
		flow := &s.flows[i]
		flow.busySince = s.totals.Started
		transfer := flow.transfer(s.qps[flow.first].notices)
		transfer.began = s.totals.Started
		transfer.messages, transfer.arrived = n.progress(i)
		transfer.bytes = transfer.messages * s.MessageBytes
	}
}

// progress gives a flow's completed messages, and when the last was known to have arrived, or 0.
// It may be called from any goroutine.
func (n *nativeStream) progress(flow int) (messages uint64, arrived int64) {
	f := &n.sender.flows[flow]
	hasArrived := !n.sender.exchange.iwarp() // there a Write completes once TCP has taken it
	for qp := f.first; qp < f.first+f.qps; qp++ {
		ended := atomic.LoadInt64(&n.QPs[qp].Ended)
		hasArrived = hasArrived && ended != 0
		arrived = max(arrived, ended)
		messages += atomic.LoadUint64(&n.QPs[qp].Completed)
	}
	if !hasArrived {
		return messages, 0
	}
	return messages, arrived
}

func (n *nativeStream) finish() {
	n.Meter.Order.CompareAndSwap(0, rdma.Finish)
	n.sender.queue.Wake()
}

func (n *nativeStream) abort() {
	n.Meter.Order.Store(rdma.Abort)
	n.sender.queue.Wake()
}

// checkForStall aborts a loop that has completed nothing for too long. The loop must have polled again
// after the time was up, or it may only have been stopped, or have lacked a CPU.
func (n *nativeStream) checkForStall(now int64) {
	turn := atomic.LoadUint64(&n.Meter.Turns)
	completed := n.Meter.Completed.Load()
	switch {
	case turn == 0 || completed != n.completed || n.progressAt == 0:
		n.completed = completed
		n.progressAt = now
		n.overdueTurn = 0
	case time.Duration(now-n.progressAt) <= n.sender.Stall:
	case n.overdueTurn == 0:
		n.overdueTurn = turn
	case turn > n.overdueTurn+1:
		n.stalled.Store(true)
		n.abort()
	}
}
