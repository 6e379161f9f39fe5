package pinger

import (
	"errors"
	"fmt"
	"time"

	"stride/internal/rdma"
)

const (
	// slotBytes holds a message behind UD's routing header.
	slotBytes = 40 + messageBytes
	pollBatch = 64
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

// open leaves nothing to close where it fails.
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
		q.memory, err = rdma.Allocate(uint64(slots*slotBytes), -1, rdma.SmallPages)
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

// mailbox is a QP that only receives.
type mailbox struct {
	slottedQueue
	depth    int
	receives [pollBatch]rdma.Request
}

func newMailbox(device rdma.Device, port DatagramConfig, depth int, stamped bool) (*mailbox, error) {
	m := &mailbox{depth: min(depth, device.Info().Limits.Receives())}
	config := rdma.QueueConfig{
		Port: port.Port, PKeyIndex: port.PKeyIndex, QPs: 1, ReceiveDepth: m.depth, Timestamps: stamped,
	}
	if err := m.open(device, config, m.depth); err != nil {
		return nil, err
	}
	for index := range uint64(m.depth) {
		m.receives[0] = m.request(rdma.Receive, index, slotBytes)
		if _, err := m.queue.Post(m.receives[:1]); err != nil {
			return nil, errors.Join(err, m.close())
		}
	}
	return m, nil
}

// drain hands over the messages that have come, posts their receives again, and says how many those were.
func (m *mailbox) drain(take func(m message, stamp uint64)) (drained int, err error) {
	prefix := uint32(rdma.UD.Traits().ReceivePrefix)
	// More than a queue's worth is a flood, which must not hold up the rest.
	for filled := pollBatch; filled == pollBatch && drained <= m.depth && err == nil; drained += filled {
		filled, err = m.queue.PollStamped(m.completions[:], m.stamps[:])
		for i, done := range m.completions[:filled] {
			if done.Length == prefix+messageBytes {
				take(parseMessage(m.slot(done.ID)[prefix:]), m.stamps[i])
			}
			m.receives[i] = m.request(rdma.Receive, done.ID, slotBytes)
		}
		if err == nil {
			_, err = m.queue.Post(m.receives[:filled])
		}
	}
	return drained, err
}

// outbox is the QPs that only send.
type outbox struct {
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
	// moved is when it last completed a Send, or had none.
	moved int64
}

func newOutbox(device rdma.Device, port DatagramConfig) (*outbox, error) {
	depth := min(max(sendDepth/port.Senders, leastSendDepth), device.Info().Limits.QueueDepth)
	o := &outbox{depth: depth, qps: make([]senderQP, port.Senders), users: make([]*datagramFlow, port.Senders*depth)}
	config := rdma.QueueConfig{
		Port: port.Port, PKeyIndex: port.PKeyIndex, QPs: port.Senders, SendDepth: depth, Timestamps: true,
	}
	if err := o.open(device, config, len(o.users)); err != nil {
		return nil, err
	}
	return o, nil
}

func (o *outbox) hasRoom(qp int) bool { return int(o.qps[qp].posted-o.qps[qp].completed) < o.depth }

func (o *outbox) isStuck(qp int, now int64) bool { return now-o.qps[qp].moved > int64(stuckAfter) }

// send needs room.
func (o *outbox) send(f *datagramFlow, qpn uint32, m message) error {
	qp := &o.qps[f.Sender]
	index := uint64(f.Sender*o.depth) + qp.posted%uint64(o.depth)
	m.put(o.slot(index))
	o.batch[0] = o.request(rdma.Send, index, messageBytes)
	o.batch[0].QP = uint32(f.Sender)
	o.batch[0].Flags = rdma.Signalled
	if _, err := o.queue.PostTo(f.address, qpn, o.batch[:]); err != nil {
		return err
	}
	qp.posted++
	o.users[index] = f
	f.inFlight++
	return nil
}

// reap tells of each message that has left.
func (o *outbox) reap(now int64, left func(f *datagramFlow, m message, stamp uint64)) (err error) {
	for filled := pollBatch; filled == pollBatch && err == nil; {
		filled, err = o.queue.PollStamped(o.completions[:], o.stamps[:])
		for i, done := range o.completions[:filled] {
			f := o.users[done.ID]
			o.users[done.ID] = nil
			f.inFlight--
			o.qps[done.QP].completed++
			o.qps[done.QP].moved = now
			left(f, parseMessage(o.slot(done.ID)), o.stamps[i])
		}
	}
	for i := range o.qps {
		if qp := &o.qps[i]; qp.posted == qp.completed {
			qp.moved = now
		}
	}
	return err
}
