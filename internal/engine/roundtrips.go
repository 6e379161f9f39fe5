package engine

import (
	"errors"
	"math"
	"sync/atomic"
	"time"
	"unsafe"

	"stride/internal/latency"
	"stride/internal/rdma"
)

// errFinished unwinds an echo that was told to finish while it waited.
var errFinished = errors.New("finished")

// settleTries, a millisecond apart, are what a Write's other bytes get to follow its last.
const settleTries = 500

// roundTrips is the latency loop, for the end that probes and the end that echoes. One trip is in
// flight at a time, over each QP in turn.
type roundTrips struct {
	*runner
	// trip counts from 1, warm-up included.
	trip uint64
	// answered is set by the arrival that the loop waits for, which came on arrivalQP with arrivalTag.
	answered              bool
	arrivalQP, arrivalTag uint32
	// A Write that is noticed in memory has come once the buffer's byte at watched is wanted.
	watched uint64
	wanted  byte
}

func (t *roundTrips) run() error {
	loop := t.echo
	if t.Posts {
		loop = t.probe
	}
	if err := loop(); err != nil && !errors.Is(err, errFinished) {
		return err
	}
	// The last answer must have left before its queue may be closed.
	for qp := range t.QPs {
		state := &t.QPs[qp]
		for state.Completed+uint64(state.Unsignalled) < state.Posted {
			if err := t.turn(longestNap); err != nil {
				return err
			}
		}
	}
	return t.flush()
}

// probe sends a message, waits for its answer and records the time between, over and over.
func (t *roundTrips) probe() error {
	var counted, answered uint64
	goal := t.Count * uint64(len(t.QPs))
	begun := rdma.Now()
	for goal == 0 || counted < goal {
		if counted > 0 && t.Meter.Order.Load() == rdma.Finish {
			break
		}
		qp := uint32(t.trip % uint64(len(t.QPs)))
		if err := t.holdUntil(t.due(begun, t.trip)); err != nil {
			return err
		}
		t.trip++
		if err := t.prepare(qp, uint32(t.trip)); err != nil {
			return err
		}
		t.answered = false

		start := rdma.Now()
		if err := t.flush(); err != nil {
			return err
		}
		arrived, err := t.await(qp, start+int64(t.ProbeTimeout))
		end := rdma.Now()

		if err == nil && arrived {
			answered++
			t.Meter.Completed.Store(answered)
			err = t.checkMemory(qp)
		}
		if err != nil {
			return err
		}
		warmingUp := start-begun < int64(t.WarmUp) || t.trip <= t.WarmUpTrips
		if warmingUp {
			continue
		}
		counted++
		t.record(start, end, counted == 1, arrived)
	}
	return nil
}

func (t *roundTrips) record(start, end int64, first, arrived bool) {
	t.sampling.Lock()
	defer t.sampling.Unlock()
	if first {
		t.Meter.Started = start
	}
	t.Meter.Ended = end
	if arrived {
		t.sample(start, end)
	} else {
		t.Meter.LostProbes++
	}
}

func (t *roundTrips) sample(start, end int64) {
	t.Samples.Record(end - start)
	if len(t.Trace) < cap(t.Trace) {
		t.Trace = append(t.Trace, latency.Sample{End: end, Nanoseconds: end - start})
	}
}

// echo answers each probe. Its samples, if it takes any, run from one answer to the next.
func (t *roundTrips) echo() error {
	var previous int64
	goal := t.Count * uint64(len(t.QPs))
	for goal == 0 || t.trip < goal+t.WarmUpTrips {
		t.arrivalQP = uint32(t.trip % uint64(len(t.QPs)))
		t.trip++
		if _, err := t.await(t.arrivalQP, math.MaxInt64); err != nil {
			return err
		}
		t.answered = false
		if err := t.checkMemory(t.arrivalQP); err != nil {
			return err
		}
		if err := t.answer(); err != nil {
			return err
		}
		t.Meter.Arrived.Store(t.trip)
		if t.Samples != nil {
			now := rdma.Now()
			if t.trip > 1 {
				t.sample(previous, now)
			}
			previous = now
		}
	}
	return nil
}

// answer posts the echo ahead of the receive that replaces the one used, where another is left.
func (t *roundTrips) answer() error {
	var receive rdma.Request
	hold := len(t.requests) == 1 && t.link.rxDepth > 1
	if hold {
		receive = t.requests[0]
		t.requests = t.requests[:0]
	}
	if err := t.prepare(t.arrivalQP, t.arrivalTag); err != nil {
		return err
	}
	if hold {
		t.requests = append(t.requests, receive)
	}
	return t.flush()
}

// prepare does all that can be done before the clock starts, and leaves the message queued.
func (t *roundTrips) prepare(qp, tag uint32) error {
	state := &t.QPs[qp]
	for {
		if err := t.flush(); err != nil {
			return err
		}
		hasRoom := state.Posted-state.Completed < uint64(t.Depth)
		hasCredit := state.Posted < state.Limit
		if hasRoom && hasCredit {
			break
		}
		if err := t.turn(longestNap); err != nil {
			return err
		}
	}
	if err := t.addMessage(qp, t.Reply == rdma.ByCompletion); err != nil {
		return err
	}
	if t.Reply == rdma.ByMemory {
		request := &t.requests[len(t.requests)-1]
		t.link.data.Bytes()[t.lastByte(request.Addr, request.Length)] = t.mark()
	}
	if t.Lossy && t.Reply == rdma.ByMessage {
		request := &t.requests[len(t.requests)-1]
		request.Immediate = tag
		if t.plain {
			return nil
		}
		// Either end may have missed messages, so the trip stands in for the sequence number.
		if t.Placement != nil {
			t.placeMessage(request, uint64(tag))
		}
		if t.link.verifier != nil {
			return t.link.verifier.prepare(request, uint64(tag))
		}
	}
	return nil
}

// await polls until the trip's answer has come, or a lossy probe's deadline has passed.
func (t *roundTrips) await(qp uint32, deadline int64) (arrived bool, err error) {
	state := &t.QPs[qp]
	if t.Reply == rdma.ByMemory {
		t.watched = t.lastByte(t.link.arrival(t.Loop, qp, state.Received))
		t.wanted = t.mark()
	}
	for !t.arrived(state) {
		if t.Lossy && t.Reply == rdma.ByMessage && rdma.Now() > deadline {
			return false, nil
		}
		if !t.Posts && t.Meter.Order.Load() == rdma.Finish {
			return false, errFinished
		}
		filled, err := t.poll()
		// A software device places a Write during the poll.
		if err == nil && filled == 0 && !t.arrived(state) {
			err = t.idle(longestNap)
		}
		if err != nil {
			return false, err
		}
	}
	return true, nil
}

func (t *roundTrips) arrived(state *rdma.QPState) bool {
	switch t.Reply {
	case rdma.ByCompletion:
		return state.Completed == state.Posted
	case rdma.ByMemory:
		return t.loadByte(t.watched) == t.wanted
	default:
		return t.answered
	}
}

// holdUntil keeps polling until a paced probe is due. Without pacing it returns at once.
func (t *roundTrips) holdUntil(due int64) error {
	for t.interval > 0 {
		early := time.Duration(due - rdma.Now())
		if early <= 0 {
			break
		}
		if err := t.turn(min(early, longestNap)); err != nil {
			return err
		}
	}
	return nil
}

func (t *roundTrips) turn(nap time.Duration) error {
	filled, err := t.poll()
	if err != nil || filled > 0 {
		return err
	}
	return t.idle(nap)
}

func (t *roundTrips) poll() (int, error) {
	if t.Meter.Order.Load() == rdma.Abort {
		return 0, rdma.ErrAborted
	}
	filled, pollErr := t.link.queue.Poll(t.completions)
	for i := range t.completions[:filled] {
		var err error
		switch c := &t.completions[i]; {
		case c.Received && t.Receives:
			err = t.takeData(c)
			// A late answer to a probe that was given up is not this trip's.
			late := t.Lossy && t.Posts && c.Immediate != uint32(t.trip)
			if !late {
				t.answered = true
				t.arrivalQP = c.QP
				t.arrivalTag = c.Immediate
			}
		case c.Received:
			t.takeCredit(c)
		default:
			_, err = t.complete(c)
		}
		if err != nil {
			return 0, err
		}
	}
	return filled, pollErr
}

// checkMemory verifies a Write that raised no completion.
func (t *roundTrips) checkMemory(qp uint32) error {
	if t.Reply != rdma.ByMemory {
		return nil
	}
	state := &t.QPs[qp]
	state.Received++
	if t.plain {
		return nil
	}
	if t.Placement != nil {
		t.link.data.Bytes()[t.watched] = 0
	}
	if t.link.verifier == nil {
		return nil
	}
	addr, size := t.link.arrival(t.Loop, qp, state.Received-1)
	// The last byte may have landed ahead of the others: a kernel's memcpy stores the first one
	// last. Nothing else writes here until this end answers, so they get time to follow.
	for tries := 0; ; tries++ {
		err := t.link.verifier.check(addr, size-1, qp, state.Received-1, t.link.verifier.theirs)
		if err == nil || tries == settleTries {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// lastByte is the offset, in the buffer, of the last byte of the message at addr.
func (t *roundTrips) lastByte(addr uint64, size uint32) uint64 {
	return addr - t.link.data.Addr() + uint64(size) - 1
}

// mark is the last byte of this trip's Writes.
func (t *roundTrips) mark() byte {
	if t.Placement != nil {
		return rdma.Mark
	}
	return byte(t.trip)
}

// loadByte is an acquire load, so that the bytes before this one are seen too.
func (t *roundTrips) loadByte(offset uint64) byte {
	word := atomic.LoadUint32((*uint32)(unsafe.Pointer(&t.link.data.Bytes()[offset&^3])))
	return byte(word >> (offset & 3 * 8))
}
