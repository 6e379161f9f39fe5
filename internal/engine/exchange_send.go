package engine

import (
	"cmp"
	"math"
	"sync/atomic"
	"time"

	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// A signalled request's ID says how many send slots its completion frees, whether it proves a
// transfer, and how many bytes it completes.
const (
	idProves     = 1
	idSlotsShift = 1
	idSlotsMask  = 1<<15 - 1
	idBytesShift = 16
	// longestChain is the most Writes of one QP that share a doorbell and a completion.
	longestChain = 32
)

// sender posts an exchange's outgoing flows. Nothing in it allocates once a program is loaded.
type sender struct {
	Program
	exchange *Exchange
	queue    rdma.Queue
	inline   uint64
	// slots is the size of a QP's send queue, and depth how many Writes the program may have in it.
	slots, depth int
	// window is how much of depth a QP may use.
	window                 int
	ordered, inlineNotices bool
	// tagged is set where notices are sent from rings of tags.
	tagged bool
	// scheduler is nil unless the exchange was given a schedule.
	scheduler *scheduler

	qps   []outgoingQP
	flows []outgoingFlow
	// ready is a ring of the QPs that have something to post.
	ready       []uint32
	head, count int
	// unposted counts the QPs whose part of the step is not yet all posted. unproved counts the
	// transfers under way, and holding those among them that the step waits for.
	unposted, unproved, holding int
	// awaited counts each incoming flow's transfers that steps have waited for.
	awaited []uint64

	now, notBefore, lastProgress int64
	postedBytes, postedMessages  uint64
	totals                       Totals
	// completed counts the requests since the queue was made, and slept the nanoseconds that a program chose to sleep.
	completed   uint64
	slept       atomic.Int64
	aborted     atomic.Bool
	requests    []rdma.Request
	completions []rdma.Completion
	// native is nil unless the device's own loop sends the program's messages.
	native atomic.Pointer[nativeStream]

	// These are nil unless the exchange verifies.
	verified []verifiedQP
	patterns *patterns
}

// untilTimeIsUp is the size of a timed transfer, which windDown ends.
const untilTimeIsUp = math.MaxUint64

type outgoingQP struct {
	flow int
	sink Sink
	// active is set from the start of a transfer until its notice is posted.
	active bool
	// listed is set while the QP is in the ready ring.
	listed bool
	// left is the transfer's bytes yet to be posted, or untilTimeIsUp.
	left uint64
	// offset is where in the slot the last message began.
	offset   uint64
	inFlight int
	// notices and proofs count transfers. notices may not pass limit.
	notices, proofs, limit uint64
}

type outgoingFlow struct {
	first, qps int
	// transfers is a ring of those under way, indexed by their number.
	transfers []transferState
	open      int
	// unposted counts the QPs whose part of the newest transfer is not yet all posted.
	unposted int
	// busySince is the time up to which the flow's activity has been counted.
	busySince int64
	// delivered counts completed bytes, and busy is set while a transfer is open. They are for other threads.
	delivered atomic.Uint64
	busy      atomic.Bool
}

type transferState struct {
	began int64
	// arrived is set where the last byte was known to have arrived before the notices went.
	arrived         int64
	bytes, messages uint64
	qpsLeft         int
	// holds is set where the step waits for the transfer: see EagerBytes.
	holds bool
	// These are set for a transfer of a schedule: see Scheduled.
	send, tag uint32
	signal    bool
}

func newSender(x *Exchange, queue rdma.Queue, flows []int, inline int) *sender {
	s := &sender{
		exchange:      x,
		queue:         queue,
		inline:        uint64(inline),
		slots:         sendSlots(x.config.Spec),
		tagged:        x.hasTagRings(),
		ordered:       x.config.Spec.Transport().Ordered,
		inlineNotices: queue.Inline() >= rdma.CreditBytes,
		qps:           make([]outgoingQP, len(flows)),
		flows:         make([]outgoingFlow, len(x.config.Out)),
		ready:         make([]uint32, len(flows)),
		awaited:       make([]uint64, len(x.config.In)),
		requests:      make([]rdma.Request, 0, 2*pollBatch+longestChain+closingRequests),
		completions:   make([]rdma.Completion, pollBatch),
	}
	for qp, number := range flows {
		s.qps[qp] = outgoingQP{flow: number, limit: noticeWindow}
		flow := &s.flows[number]
		flow.qps++
		if flow.qps == 1 {
			// Each transfer under way but the newest holds a send slot.
			flow.first = qp
			flow.transfers = make([]transferState, s.slots+1)
		}
	}
	return s
}

func (s *sender) start() error {
	if s.verified != nil {
		return s.startVerifying()
	}
	receive := func(qp uint32, _ uint64) rdma.Request { return s.exchange.smallReceive(qp) }
	return postReceives(s.queue, len(s.qps), creditsOwed, receive)
}

func (s *sender) load(program Program) {
	s.Program = program
	s.postedBytes = 0
	s.postedMessages = 0
	s.depth = spec.TxDepth.Of(s.exchange.config.Spec)
	if program.Depth > 0 {
		s.depth = min(s.depth, program.Depth)
	}
	s.window = s.depth
	if program.Probing {
		s.window = 1
	}
	s.totals = Totals{Flows: make([]FlowTotals, len(s.flows)), Times: latency.New()}
	s.slept.Store(0)
	for i := range s.flows {
		s.flows[i].delivered.Store(0)
	}
	s.native.Store(s.newNativeStream())
}

func (f *outgoingFlow) transfer(number uint64) *transferState {
	return &f.transfers[number%uint64(len(f.transfers))]
}

// begin opens a transfer and shares its bytes evenly among the flow's QPs.
func (s *sender) begin(transfer Transfer) *transferState {
	flow := &s.flows[transfer.Flow]
	state := flow.transfer(s.qps[flow.first].notices)
	*state = transferState{began: s.now, qpsLeft: flow.qps, holds: transfer.Bytes > EagerBytes || s.Probing}
	flow.open++
	if flow.open == 1 {
		flow.busySince = s.now
		flow.busy.Store(true)
	}
	s.unproved++
	if s.unproved == 1 {
		s.lastProgress = s.now
	}
	if state.holds {
		s.holding++
	}
	flow.unposted = flow.qps
	left := transfer.Bytes
	for i := range flow.qps {
		qp := &s.qps[flow.first+i]
		qp.active = true
		qp.left = left / uint64(flow.qps-i)
		left -= qp.left
		if s.Duration > 0 {
			qp.left = untilTimeIsUp
		}
		s.unposted++
		s.list(uint32(flow.first + i))
	}
	return state
}

// endPart notes that a QP's part of a transfer is all posted.
func (s *sender) endPart(qp *outgoingQP) {
	qp.active = false
	qp.notices++
	s.flows[qp.flow].unposted--
	s.unposted--
}

// windDown ends timed transfers. A QP that has not had its turn still sends one message.
func (s *sender) windDown() {
	for i := range s.qps {
		qp := &s.qps[i]
		if qp.left == untilTimeIsUp {
			qp.left = s.MessageBytes
		} else if qp.left > s.MessageBytes {
			qp.left = 0
		}
		s.list(uint32(i))
	}
}

func (s *sender) paced() bool { return s.BytesPerSecond > 0 || s.Gap > 0 }

// chain is how many Writes of a QP share a doorbell and a completion.
func (s *sender) chain() int {
	if s.paced() || !s.ordered {
		return 1
	}
	return chainOf(s.window)
}

// chainOf takes a quarter of the queue, so that the NIC has work while one chain completes.
func chainOf(depth int) int { return min(max(1, depth/4), longestChain) }

// canClose reports whether a QP's notice may follow its Writes. Without ordering it must wait for them.
func (s *sender) canClose(qp *outgoingQP) bool {
	return qp.left == 0 && qp.notices < qp.limit && s.hasRoomToClose(qp) && (s.ordered || qp.inFlight == 0)
}

func (s *sender) hasRoomToClose(qp *outgoingQP) bool { return qp.inFlight+closingRequests <= s.slots }

func (s *sender) canPost(number uint32) bool {
	if s.verified != nil {
		return s.canSendVerified(number)
	}
	qp := &s.qps[number]
	canWrite := qp.left > 0 && qp.inFlight+s.chain() <= s.window
	return canWrite || s.canClose(qp)
}

// list puts a QP among the ready ones, if it has something to post and room for it.
func (s *sender) list(number uint32) {
	qp := &s.qps[number]
	if qp.active && !qp.listed && s.canPost(number) {
		qp.listed = true
		s.ready[(s.head+s.count)%len(s.ready)] = number
		s.count++
	}
}

// post takes the ready QPs in turn, a chain each.
func (s *sender) post() (posted bool, err error) {
	for s.count > 0 && len(s.requests) < pollBatch && s.now >= s.notBefore {
		number := s.ready[s.head]
		s.head = (s.head + 1) % len(s.ready)
		s.count--
		s.qps[number].listed = false
		if s.verified == nil {
			s.addChain(number)
		} else if err := s.addVerified(number); err != nil {
			return false, err
		}
		if s.Scheduled {
			s.scheduler.beginNext(s.qps[number].flow)
		}
		s.list(number)
	}
	if len(s.requests) == 0 {
		return false, nil
	}
	_, err = s.queue.Post(s.requests)
	s.requests = s.requests[:0]
	return true, err
}

// addChain queues a QP's next Writes, and its closing requests if they may follow. Only the last is signalled.
func (s *sender) addChain(number uint32) {
	x := s.exchange
	qp := &s.qps[number]
	first := len(s.requests)
	state := s.flows[qp.flow].transfer(qp.notices)
	source := x.data.Addr()
	key := x.data.region.LocalKey()
	stride := roundUp(s.MessageBytes, cacheLine)
	before := qp.left
	for n := s.chain(); n > 0 && qp.left > 0; n-- {
		length := min(qp.left, s.MessageBytes)
		qp.left -= length
		qp.offset += stride
		if qp.offset+stride > cycleBytes {
			qp.offset = 0
		}
		// Filling a request in place saves copying it.
		s.requests = append(s.requests, rdma.Request{})
		request := &s.requests[len(s.requests)-1]
		request.Op = rdma.Write
		request.QP = number
		request.Addr = source + qp.offset
		request.Length = uint32(length)
		request.LocalKey = key
		request.RemoteAddr = qp.sink.Data.Addr + qp.offset
		request.RemoteKey = qp.sink.Data.Key
		if length <= s.inline {
			request.Flags = rdma.Inline
		}
	}
	writes := len(s.requests) - first
	bytes := before - qp.left
	qp.inFlight += writes
	state.bytes += bytes
	state.messages += uint64(writes)
	if writes > 0 && s.paced() { // a paced chain is one message
		s.pace(bytes)
	}
	id := bytes << idBytesShift
	if s.canClose(qp) {
		s.addClosing(number)
		id |= idProves
	}
	if added := len(s.requests) - first; added > 0 {
		last := &s.requests[len(s.requests)-1]
		last.ID = id | uint64(added)<<idSlotsShift
		last.Flags |= rdma.Signalled
	}
}

// addClosing queues the notice that ends a QP's part of a transfer, and on iWARP the Read behind it.
func (s *sender) addClosing(number uint32) {
	x := s.exchange
	qp := &s.qps[number]
	notice := x.smallSend(number)
	if s.inlineNotices {
		notice.Flags = rdma.Inline
	}
	if s.tagged {
		notice.Addr = s.writeTag(number, s.flows[qp.flow].transfer(qp.notices).tag)
	}
	s.requests = append(s.requests, notice)
	s.endPart(qp)
	qp.inFlight++
	if x.iwarp() {
		qp.inFlight++
		s.requests = append(s.requests, rdma.Request{
			Op:         rdma.Read,
			QP:         number,
			Addr:       x.control.Addr() + closingSink,
			Length:     1,
			LocalKey:   x.control.region.LocalKey(),
			RemoteAddr: qp.sink.Control.Addr,
			RemoteKey:  qp.sink.Control.Key,
		})
	}
}

// pace counts a posted message, and sets the time before which the next may not go.
func (s *sender) pace(length uint64) {
	s.postedBytes += length
	s.postedMessages++
	if s.BytesPerSecond > 0 {
		s.notBefore = s.totals.Started + int64(float64(s.postedBytes)/s.BytesPerSecond*float64(time.Second))
	}
	if s.Gap > 0 && s.postedMessages%uint64(len(s.qps)) == 0 {
		s.notBefore = s.now + int64(s.Gap)
	}
}

func (s *sender) poll() (int, error) {
	filled, err := s.queue.Poll(s.completions)
	s.now = rdma.Now()
	for _, c := range s.completions[:filled] {
		qp := &s.qps[c.QP]
		switch {
		case c.Received && s.verified != nil:
			if err := s.takeReceipt(c.QP); err != nil {
				return filled, err
			}
		case c.Received:
			// The receive is posted again ahead of any notice that this credit allows.
			qp.limit += noticeCredit
			s.requests = append(s.requests, s.exchange.smallReceive(c.QP))
		default:
			freed := c.ID >> idSlotsShift & idSlotsMask
			qp.inFlight -= int(freed)
			s.completed += freed
			s.flows[qp.flow].delivered.Add(c.ID >> idBytesShift)
			if c.ID&idProves != 0 {
				s.prove(qp)
			}
		}
		s.lastProgress = s.now
		s.list(c.QP)
	}
	if s.Probing && filled > 0 && s.window < s.depth {
		s.window = probeWindow(s.flows[0].delivered.Load()/s.MessageBytes, len(s.qps), s.depth)
	}
	return filled, err
}

// A probe keeps in flight one in probeShare of the messages that have completed, so that draining them
// adds no more than that share to its time.
const probeShare = 8

func probeWindow(completed uint64, qps, depth int) int {
	return int(min(1+completed/probeShare/uint64(qps), uint64(depth)))
}

// prove notes that a QP's part of its oldest transfer has arrived. The last part adds the transfer to the totals.
func (s *sender) prove(qp *outgoingQP) {
	flow := &s.flows[qp.flow]
	state := flow.transfer(qp.proofs)
	qp.proofs++
	state.qpsLeft--
	if state.qpsLeft > 0 {
		return
	}
	arrived := cmp.Or(state.arrived, s.now)
	totals := &s.totals.Flows[qp.flow]
	totals.Transfers++
	totals.Bytes += state.bytes
	totals.Messages += state.messages
	totals.Active += time.Duration(arrived - flow.busySince)
	took := time.Duration(arrived - state.began)
	totals.Fastest = min(cmp.Or(totals.Fastest, took), took)
	flow.busySince = arrived
	flow.open--
	if flow.open == 0 {
		flow.busy.Store(false)
	}
	if !state.signal {
		s.totals.Times.Record(arrived - state.began)
		s.totals.Ended = max(s.totals.Ended, arrived)
	}
	s.unproved--
	if state.holds {
		s.holding--
	}
	if s.Scheduled {
		s.scheduler.delivered(state.send)
	}
}
