package iwarp

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

type state uint8

const (
	unconnected state = iota
	// listening has accepted, and may not send until the dialling end has.
	listening
	established
	// terminating owes the peer a Terminate, and terminated has handed it to TCP.
	terminating
	terminated
	closed
)

// qp is one TCP connection. Its send counters keep the order freed <= retired <= sent.work <= posted.
type qp struct {
	queue  *queue
	index  uint32
	number uint32
	socket int
	state  state
	crc    bool
	// backlogged is set while TCP has not taken all that could be sent.
	backlogged bool
	// deferred is set while the QP is in its queue's list of that name.
	deferred bool
	rungAt   uint64     // the queue's count of polls at the last doorbell
	cause    wire.Cause // of the Terminate that is owed

	work        ring[work]
	inlined     region // a slot of payload for each slot of work
	posted      uint32
	retired     uint32
	freed       uint32
	readsIssued uint32 // the most in flight
	readsDone   uint32

	responses     ring[response]
	readsAccepted uint32 // the most in flight
	requested     uint32

	sent     cursor
	partial  partialFrame
	receives *receiveQueue
	arriving arrival
}

// work is a posted Send, Write or Read.
type work struct {
	id         uint64
	local      span
	remoteAddr uint64
	remoteKey  uint32
	length     uint32
	op         rdma.Op
	signalled  bool
}

// response is a peer's Read that awaits its data.
type response struct {
	source   span
	sinkAddr uint64
	sinkKey  uint32
	length   uint32
}

type receive struct {
	id     uint64
	local  span
	length uint32
}

type receiveQueue struct {
	fifo[receive]
	depth int
	held  int // posted and not yet polled
}

func newReceiveQueue(depth int) *receiveQueue {
	return &receiveQueue{fifo: newFIFO[receive](depth), depth: depth}
}

func (p *qp) init(q *queue, index uint32, receives *receiveQueue) {
	*p = qp{
		queue: q, index: index, number: q.device.lastQPN.Add(1), socket: -1,
		work: newRing[work](q.sendDepth), receives: receives,
	}
	p.inlined.bytes = make([]byte, len(p.work)*q.inline)
}

// agreement is what a handshake settled.
type agreement struct {
	readsIssued   int
	readsAccepted int
	crc           bool
}

// connect takes over a non-blocking socket whose handshake is done.
func (p *qp) connect(socket int, agreed agreement, first state) error {
	if err := p.queue.poller.add(socket, p.index); err != nil {
		_ = unix.Close(socket)
		return err
	}
	p.socket = socket
	p.state = first
	p.crc = agreed.crc
	p.readsIssued = uint32(agreed.readsIssued)
	p.readsAccepted = uint32(agreed.readsAccepted)
	p.responses = newRing[response](agreed.readsAccepted)
	return nil
}

func (p *qp) disconnect() {
	if p.socket >= 0 {
		p.queue.poller.remove(p.socket)
		_ = unix.Close(p.socket)
	}
	p.socket = -1
	p.state = closed
}

// postSend queues a request. As on a NIC, a bad buffer fails the QP when its turn comes.
func (p *qp) postSend(request *rdma.Request) error {
	q := p.queue
	inline := request.Flags&rdma.Inline != 0 && request.Op != rdma.Read
	switch {
	case request.Op != rdma.Send && request.Op != rdma.Write && request.Op != rdma.Read:
		return unsupportedOp(request.Op)
	case p.state == unconnected:
		return errors.New("it is not connected")
	case int(p.posted-p.freed) >= q.sendDepth:
		return fmt.Errorf("its send queue of %d is full", q.sendDepth)
	case request.Length > maxMessage:
		return fmt.Errorf("%d bytes are over the limit of %d", request.Length, maxMessage)
	case inline && int(request.Length) > q.inline:
		return fmt.Errorf("%d bytes are over the inline limit of %d", request.Length, q.inline)
	case request.Op == rdma.Read && p.readsIssued == 0:
		return errors.New("the peer accepts no Reads")
	}
	var access rdma.Access
	if request.Op == rdma.Read {
		access = rdma.LocalWrite
	}
	local, _ := q.device.locate(request.LocalKey, request.Addr, request.Length, access)
	if inline {
		local = p.keep(local, int(request.Length))
	}
	*p.work.at(p.posted) = work{
		id: request.ID, local: local, remoteAddr: request.RemoteAddr, remoteKey: request.RemoteKey,
		length: request.Length, op: request.Op, signalled: request.Flags&rdma.Signalled != 0,
	}
	p.posted++
	return nil
}

// keep copies an inline payload to the slot of the request being posted.
func (p *qp) keep(payload span, length int) span {
	kept := span{&p.inlined, uint64(p.work.slot(p.posted) * p.queue.inline)}
	if payload.load(kept.direct(length)) != nil {
		return span{}
	}
	return kept
}

func (p *qp) postReceive(request *rdma.Request) error {
	if p.receives.held >= p.receives.depth {
		return fmt.Errorf("its receive queue of %d is full", p.receives.depth)
	}
	local, _ := p.queue.device.locate(request.LocalKey, request.Addr, request.Length, rdma.LocalWrite)
	p.receives.push(receive{request.ID, local, request.Length})
	p.receives.held++
	return nil
}

// ring is the doorbell; p may be nil. The first ring after a Poll sends at once, for latency.
// Later ones leave their requests to the next Poll, which sends them all in one system call.
func (p *qp) ring() {
	if p == nil || p.backlogged || p.deferred {
		return
	}
	if q := p.queue; p.rungAt == q.polls {
		p.deferred = true
		q.deferred = append(q.deferred, p)
		return
	}
	p.rungAt = p.queue.polls
	p.transmit()
}

// retire completes, in order, what TCP has taken, as far as the oldest unanswered Read.
func (p *qp) retire() {
	for p.retired != p.sent.work && p.work.at(p.retired).op != rdma.Read {
		p.retireOldest()
	}
}

func (p *qp) retireOldest() {
	w := p.work.at(p.retired)
	p.retired++
	if w.signalled {
		p.queue.complete(completion{rdma.Completion{ID: w.id, QP: p.index}, p.retired})
	}
}
