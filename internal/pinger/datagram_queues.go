package pinger

import (
	"errors"
	"fmt"
	"time"

	"stride/internal/rdma"
)

const (
	// grhBytes is the routing header that UD puts before a received message.
	grhBytes  = 40
	slotBytes = grhBytes + messageBytes
	// receiveBytes holds the longest datagram. On a NIC, one that is longer than its receive breaks the QP.
	receiveBytes = grhBytes + 4096
	pollBatch    = 64
	// stuckAfter is how long a QP may complete nothing before what it has no room for counts as lost.
	stuckAfter = time.Second
)

// slottedQueue is a ready UD queue with a slot of registered memory for each request.
type slottedQueue struct {
	queue  rdma.DatagramQueue
	memory *rdma.HostMemory
	region rdma.Region
	// numbers are those of the QPs.
	numbers     []uint32
	completions [pollBatch]rdma.Completion
	stamps      [pollBatch]uint64
}

// open makes the queue and its slots. If it fails, there is nothing to close.
func (q *slottedQueue) open(device rdma.Device, config rdma.QueueConfig, slots int) (err error) {
	config.Connection = rdma.UD
	config.Ops = []rdma.Op{rdma.Send}
	queue, err := device.NewQueue(config)
	if err != nil {
		return err
	}
	var suits bool
	q.queue, suits = queue.(rdma.DatagramQueue)
	if !suits {
		refusal := fmt.Errorf("probing over UD is %w (%s)", rdma.ErrUnsupported, device.Info().Name)
		return errors.Join(refusal, queue.Close())
	}
	for _, endpoint := range queue.Endpoints() {
		q.numbers = append(q.numbers, endpoint.QPN)
	}
	err = queue.Connect(make([]rdma.Path, config.QPs))
	if err == nil {
		q.memory, err = rdma.Allocate(uint64(slots*slotBytes+receiveBytes), -1, rdma.SmallPages)
	}
	if err == nil {
		q.region, err = device.Register(q.memory, rdma.LocalWrite)
	}
	if err != nil {
		return errors.Join(err, q.close())
	}
	return nil
}

func (q *slottedQueue) slot(index uint64) []byte {
	return q.memory.Bytes()[index*slotBytes:][:slotBytes]
}

func (q *slottedQueue) request(op rdma.Op, index uint64, length uint32) rdma.Request {
	address := q.memory.Addr() + index*slotBytes
	return rdma.Request{Op: op, ID: index, Addr: address, Length: length, LocalKey: q.region.LocalKey()}
}

func (q *slottedQueue) close() error {
	err := q.queue.Close()
	if q.region != nil {
		err = errors.Join(err, q.region.Close())
	}
	if q.memory != nil {
		err = errors.Join(err, q.memory.Close())
	}
	return err
}

// receiveQueue is one QP that only receives. Each receive reaches over the slots after its own, which saves
// megabytes of locked memory. A stranger's long datagram harms no probe there unless the queue is nearly full.
type receiveQueue struct {
	slottedQueue
	depth    int
	receives [pollBatch]rdma.Request
}

func newReceiveQueue(device rdma.Device, port DatagramConfig, depth int, stamped bool) (*receiveQueue, error) {
	r := &receiveQueue{depth: min(depth, device.Info().Limits.Receives())}
	config := rdma.QueueConfig{
		Port: port.Port, PKeyIndex: port.PKeyIndex, QPs: 1, ReceiveDepth: r.depth, Timestamps: stamped,
	}
	if err := r.open(device, config, r.depth); err != nil {
		return nil, err
	}
	for index := range uint64(r.depth) {
		r.receives[0] = r.request(rdma.Receive, index, receiveBytes)
		if _, err := r.queue.Post(r.receives[:1]); err != nil {
			return nil, errors.Join(err, r.close())
		}
	}
	return r, nil
}

// drain hands over the messages that have come, and posts their receives again. It says how many slots they covered.
func (r *receiveQueue) drain(take func(m message, stamp uint64)) (int, error) {
	slots := 0
	// More than a queue's worth is a flood, which must not hold up the rest.
	for polled := 0; polled <= r.depth; polled += pollBatch {
		filled, err := r.queue.PollStamped(r.completions[:], r.stamps[:])
		for i, done := range r.completions[:filled] {
			if done.Length == slotBytes {
				take(parseMessage(r.slot(done.ID)[grhBytes:]), r.stamps[i])
			}
			slots += int(done.Length+slotBytes-1) / slotBytes
			r.receives[i] = r.request(rdma.Receive, done.ID, receiveBytes)
		}
		if err == nil {
			_, err = r.queue.Post(r.receives[:filled])
		}
		if err != nil || filled < pollBatch {
			return slots, err
		}
	}
	return slots, nil
}

// sendQueue is the QPs that only send.
type sendQueue struct {
	slottedQueue
	depth int
	qps   []senderQP
	// users holds the flow of each slot in flight.
	users []*datagramFlow
	batch [1]rdma.Request
}

// senderQP goes round its own share of the slots, since its Sends complete in order.
type senderQP struct {
	posted, completed uint64
	// progressAt is when it last completed a Send, or last had none in flight.
	progressAt int64
}

func newSendQueue(device rdma.Device, port DatagramConfig) (*sendQueue, error) {
	depth := min(max(sendDepth/port.Senders, leastSendDepth), device.Info().Limits.QueueDepth)
	s := &sendQueue{depth: depth, qps: make([]senderQP, port.Senders), users: make([]*datagramFlow, port.Senders*depth)}
	config := rdma.QueueConfig{
		Port: port.Port, PKeyIndex: port.PKeyIndex, QPs: port.Senders, SendDepth: depth, Timestamps: true,
	}
	if err := s.open(device, config, len(s.users)); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *sendQueue) hasRoom(qp int) bool { return int(s.qps[qp].posted-s.qps[qp].completed) < s.depth }

func (s *sendQueue) isStuck(qp int, now int64) bool {
	return now-s.qps[qp].progressAt > int64(stuckAfter)
}

// send must be called only where hasRoom holds.
func (s *sendQueue) send(f *datagramFlow, qpn uint32, m message) error {
	qp := &s.qps[f.Sender]
	index := uint64(f.Sender*s.depth) + qp.posted%uint64(s.depth)
	m.put(s.slot(index))
	s.batch[0] = s.request(rdma.Send, index, messageBytes)
	s.batch[0].QP = uint32(f.Sender)
	s.batch[0].Flags = rdma.Signalled
	if _, err := s.queue.PostTo(f.address, qpn, s.batch[:]); err != nil {
		return err
	}
	qp.posted++
	s.users[index] = f
	f.inFlight++
	return nil
}

// reap calls sent for each message that has left.
func (s *sendQueue) reap(now int64, sent func(f *datagramFlow, m message, stamp uint64)) (err error) {
	for filled := pollBatch; filled == pollBatch && err == nil; {
		filled, err = s.queue.PollStamped(s.completions[:], s.stamps[:])
		for i, done := range s.completions[:filled] {
			f := s.users[done.ID]
			s.users[done.ID] = nil
			f.inFlight--
			s.qps[done.QP].completed++
			s.qps[done.QP].progressAt = now
			sent(f, parseMessage(s.slot(done.ID)), s.stamps[i])
		}
	}
	for i := range s.qps {
		if qp := &s.qps[i]; qp.posted == qp.completed {
			qp.progressAt = now
		}
	}
	return err
}
