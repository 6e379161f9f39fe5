package engine

import (
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

const (
	// pollBatch is the most completions that one poll takes.
	pollBatch = 64
	// longestNap bounds a sleep. Orders wake the loop, so it only guards against a lost event.
	longestNap = 100 * time.Millisecond
)

// runner is what the Go loops share: making requests, and counting completions.
// Nothing in it allocates once it is made.
type runner struct {
	*rdma.Loop
	link  *Link
	sleep bool
	// interval is the paced time between messages, in nanoseconds, or 0.
	interval float64
	// burst paced messages are due at once.
	burst uint64
	// plain messages are neither verified nor placed, so that one test spares them both.
	plain bool
	// slept is the nanoseconds that the loop chose to sleep.
	slept atomic.Int64
	// sampling guards Samples and the Meter's probe figures in the Go loop, so that they can be copied.
	sampling sync.Mutex

	requests    []rdma.Request
	completions []rdma.Completion
	// unfinished counts each QP's requests in flight, where the link drains.
	unfinished []uint32
}

func newRunner(link *Link, loop *rdma.Loop) *runner {
	_, receives := link.depths()
	// The most that is queued between posts: a list with a notice behind each message, and for each
	// completion of a poll a new receive and the credits that it frees.
	perCompletion := 1 + min(receives, link.creditDepth())
	mostRequests := 2*int(loop.PostList) + pollBatch*perCompletion + link.receiveList
	r := &runner{
		Loop:        loop,
		link:        link,
		plain:       link.verifier == nil && link.placed == nil,
		requests:    make([]rdma.Request, 0, mostRequests),
		completions: make([]rdma.Completion, pollBatch),
	}
	if link.drains() {
		r.unfinished = make([]uint32, link.qps)
	}
	return r
}

func slotOffset(loop *rdma.Loop, n uint64) uint64 { return n & uint64(loop.Slots-1) * loop.SlotBytes }

// dataReceive has the slot as its ID, so that the data can be found again.
func dataReceive(loop *rdma.Loop, qp uint32, slot uint64) rdma.Request {
	return rdma.Request{
		Op: rdma.Receive, QP: qp, ID: slot,
		Addr: slot - uint64(loop.ReceivePrefix), Length: loop.ReceiveBytes, LocalKey: loop.LocalKey,
	}
}

// creditReceive takes a small Send, such as a credit or the notice of a Write, away from the data.
func creditReceive(loop *rdma.Loop, qp uint32) rdma.Request {
	return rdma.Request{
		Op:       rdma.Receive,
		QP:       qp,
		Addr:     loop.CreditAddr + creditSink,
		Length:   cacheLine,
		LocalKey: loop.CreditKey,
	}
}

// addMessage queues a QP's next message.
func (r *runner) addMessage(qp uint32, signalled bool) error {
	state := &r.QPs[qp]
	sequence := state.Posted
	offset := slotOffset(r.Loop, state.Posted)
	state.Posted++
	state.Unsignalled++
	request := rdma.Request{
		Op: r.Op, QP: qp, ID: state.Posted, Addr: state.Own + offset, Length: r.Size, LocalKey: r.LocalKey,
		RemoteAddr: state.Remote + offset, RemoteKey: state.RemoteKey, Immediate: uint32(sequence),
	}
	if r.Op == rdma.FetchAdd {
		request.Operand = 1
	}
	if r.Inline {
		request.Flags = rdma.Inline
	}
	if !r.plain {
		if err := r.adapt(&request, sequence); err != nil {
			return err
		}
	}
	if signalled || state.Unsignalled >= r.SignalEvery {
		request.Flags |= rdma.Signalled
		state.Unsignalled = 0
	}
	r.requests = append(r.requests, request)
	return nil
}

// adapt places a message and prepares it for verifying. It queues a notified Write, and leaves its notice.
func (r *runner) adapt(request *rdma.Request, sequence uint64) error {
	if r.Placement != nil {
		r.placeMessage(request, sequence)
	}
	if r.link.verifier == nil {
		return nil
	}
	if err := r.link.verifier.prepare(request, sequence); err != nil {
		return err
	}
	if r.link.notified {
		r.requests = append(r.requests, *request)
		*request = r.smallSend(request.QP)
	}
	if r.unfinished != nil {
		r.unfinished[request.QP]++
	}
	return nil
}

func (r *runner) smallSend(qp uint32) rdma.Request {
	return rdma.Request{
		Op: rdma.Send, QP: qp, ID: r.QPs[qp].Posted, Addr: r.CreditAddr,
		Length: rdma.CreditBytes, LocalKey: r.CreditKey,
	}
}

func (r *runner) flush() error {
	if len(r.requests) == 0 {
		return nil
	}
	_, err := r.link.queue.Post(r.requests)
	r.requests = r.requests[:0]
	return err
}

// complete counts a send completion, and returns how many messages it finished.
func (r *runner) complete(c *rdma.Completion) (finished uint64, err error) {
	state := &r.QPs[c.QP]
	finished = 1
	if !r.Unordered {
		finished = c.ID - state.Completed
	}
	if r.link.verifier != nil && r.Op.Fetches() {
		for sequence := c.ID - finished; sequence < c.ID && err == nil; sequence++ {
			err = r.link.verifier.checkFetched(r.Loop, c.QP, sequence)
		}
	}
	if r.unfinished == nil || !r.link.posts {
		state.Completed += finished
		return finished, err
	}
	// Slots free in any order, so none counts as free until all are.
	r.unfinished[c.QP]--
	if r.unfinished[c.QP] == 0 {
		state.Completed = state.Posted
	}
	return finished, err
}

// takeData counts a message that arrived, and queues a receive in its place.
func (r *runner) takeData(c *rdma.Completion) error {
	state := &r.QPs[c.QP]
	if r.plain {
		r.requests = append(r.requests, dataReceive(r.Loop, c.QP, state.Exposed+slotOffset(r.Loop, state.Received)))
		state.Received++
		return nil
	}
	r.ArrivedBytes += uint64(c.Length)
	if r.link.verifier == nil {
		return r.takePlaced(c)
	}
	sequence := state.Received
	if r.Lossy || r.Unordered {
		sequence = widen(c.Immediate, state.Received)
	}
	if r.Lossy {
		state.Received = max(state.Received, sequence+1)
	} else {
		state.Received++
	}
	receive := dataReceive(r.Loop, c.QP, c.ID)
	if r.link.notified {
		receive = creditReceive(r.Loop, c.QP)
	} else if r.Placement != nil {
		receive = successor(r.Loop, c.ID)
	}
	r.requests = append(r.requests, receive)
	return r.link.verifier.checkArrived(r.Loop, c, sequence)
}

// widen restores the 64-bit count nearest to near that ends in low.
func widen(low uint32, near uint64) uint64 { return near + uint64(int64(int32(low-uint32(near)))) }

// returnCredit queues the credit that a QP owes. It follows the receives that it stands for.
func (r *runner) returnCredit(qp uint32) {
	state := &r.QPs[qp]
	worth := uint64(r.CreditWorth)
	for worth > 0 && state.Received-state.Credited >= worth && state.Posted-state.Completed < uint64(r.CreditDepth) {
		state.Credited += worth
		state.Posted++
		credit := r.smallSend(qp)
		credit.Flags = rdma.Signalled
		if r.Lossy {
			// The running total makes up for a credit that was lost.
			credit.Op = rdma.SendImmediate
			credit.Immediate = uint32(state.Credited)
		}
		r.requests = append(r.requests, credit)
	}
}

// takeCredit raises a QP's limit by a credit, and queues a receive for the next.
func (r *runner) takeCredit(c *rdma.Completion) {
	state := &r.QPs[c.QP]
	if r.Lossy {
		state.Limit = widen(c.Immediate, state.Posted) + uint64(r.link.creditWindow)
	} else {
		state.Limit += uint64(r.CreditWorth)
	}
	r.requests = append(r.requests, creditReceive(r.Loop, c.QP))
}

// idle passes a turn that found no work. A sleeping loop wakes after nap at the latest.
func (r *runner) idle(nap time.Duration) error {
	if r.sleep {
		began := rdma.Now()
		err := r.link.queue.Wait(nap)
		r.slept.Add(min(rdma.Now()-began, int64(nap)))
		return err
	}
	if r.Yield {
		yield()
	}
	return nil
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// due is when pacing lets message n of this loop go.
func (r *runner) due(start int64, n uint64) int64 { return start + int64(float64(n)*r.interval) }

// closingRead reads a byte over every QP. On iWARP only that proves that what went before has
// arrived, and it also has the dialling end speak first.
func (r *runner) closingRead() error {
	const closingID = 1<<64 - 1
	for qp := range uint32(len(r.QPs)) {
		r.requests = append(r.requests, rdma.Request{
			Op: rdma.Read, Flags: rdma.Signalled, QP: qp, ID: closingID,
			Addr: r.link.control.Addr() + closingSink, Length: 1, LocalKey: r.CreditKey,
			RemoteAddr: r.link.peerControl.Addr, RemoteKey: r.link.peerControl.Key,
		})
		if err := r.flush(); err != nil {
			return err
		}
	}
	for waiting := len(r.QPs); waiting > 0; {
		filled, err := r.link.queue.Poll(r.completions)
		for i := range r.completions[:filled] {
			if c := &r.completions[i]; c.Received {
				r.takeCredit(c)
			} else {
				waiting--
			}
		}
		if err == nil {
			err = r.flush()
		}
		if err == nil && filled == 0 {
			err = r.idle(longestNap)
		}
		if err != nil {
			return err
		}
		if r.Meter.Order.Load() == rdma.Abort {
			return rdma.ErrAborted
		}
	}
	return nil
}
