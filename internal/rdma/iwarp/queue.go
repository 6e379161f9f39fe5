package iwarp

import (
	"errors"
	"fmt"
	"time"

	"stride/internal/rdma"
)

// queue owns the buffers that its QPs take turns with, which keeps each QP small.
type queue struct {
	device      *device
	qps         []qp
	sendDepth   int
	inline      int
	shared      bool
	poller      *poller
	completions fifo[completion]
	polls       uint64
	deferred    []*qp // have requests that wait for the next Poll
	failure     *rdma.CompletionError
	// stopped is set by the first Poll that knows of the failure. Nothing completes after it, so
	// that busy QPs cannot keep the failure waiting.
	stopped bool
	batch   batch
	inbox   []byte
}

type completion struct {
	rdma.Completion
	// frees is the number of send requests whose slots are free once this is polled.
	frees uint32
}

func checkConfig(config *rdma.QueueConfig) error {
	if config.Connection != rdma.RC {
		return fmt.Errorf("%s QPs are %w; it has RC", config.Connection, rdma.ErrUnsupported)
	}
	offered := info()
	for _, op := range config.Ops {
		if op != rdma.Receive && !offered.Supports(rdma.RC, op) {
			return unsupportedOp(op)
		}
	}
	switch {
	case config.QPs < 1 || config.QPs > maxQPs:
		return fmt.Errorf("cannot make %d QPs; the range is 1 to %d", config.QPs, maxQPs)
	case min(config.SendDepth, config.ReceiveDepth) < 0 || max(config.SendDepth, config.ReceiveDepth) > maxDepth:
		return fmt.Errorf("cannot make queues %d and %d deep; the limit is %d",
			config.SendDepth, config.ReceiveDepth, maxDepth)
	case config.QPs*(config.SendDepth+config.ReceiveDepth) > maxCompletions:
		return fmt.Errorf("%d QPs of these depths hold over %d requests; try fewer --qps, or shallower queues",
			config.QPs, maxCompletions)
	}
	return nil
}

func unsupportedOp(op rdma.Op) error {
	return fmt.Errorf("%s is %w; it has send, write and read", op, rdma.ErrUnsupported)
}

func (d *device) NewQueue(config rdma.QueueConfig) (rdma.Queue, error) {
	if err := checkConfig(&config); err != nil {
		return nil, fmt.Errorf("%s: %w", Name, err)
	}
	poller, err := newPoller(config.QPs)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Name, explainLimit(err))
	}
	q := &queue{
		device:      d,
		qps:         make([]qp, config.QPs),
		sendDepth:   config.SendDepth,
		inline:      min(max(config.Inline, 0), maxInline),
		shared:      config.SharedReceive,
		poller:      poller,
		completions: newFIFO[completion](config.QPs * (config.SendDepth + config.ReceiveDepth)),
		polls:       1,
		deferred:    make([]*qp, 0, config.QPs),
		batch:       newBatch(),
		inbox:       make([]byte, inboxBytes),
	}
	var receives *receiveQueue
	if q.shared {
		receives = newReceiveQueue(config.QPs * config.ReceiveDepth)
	}
	for i := range q.qps {
		if !q.shared {
			receives = newReceiveQueue(config.ReceiveDepth)
		}
		q.qps[i].init(q, uint32(i), receives)
	}
	return q, nil
}

func (q *queue) Post(batch []rdma.Request) (int, error) {
	q.device.mu.RLock()
	defer q.device.mu.RUnlock()
	var ringing *qp // has requests that TCP has not been offered yet
	for i := range batch {
		request := &batch[i]
		p, err := q.enqueue(request)
		if err != nil {
			ringing.ring()
			return i, fmt.Errorf("%s: cannot post a %s on QP %d: %w", Name, request.Op, request.QP, err)
		}
		if p != ringing && request.Op != rdma.Receive {
			ringing.ring()
			ringing = p
		}
	}
	ringing.ring()
	return len(batch), nil
}

func (q *queue) enqueue(request *rdma.Request) (*qp, error) {
	index := request.QP
	if q.shared && request.Op == rdma.Receive {
		index = 0
	}
	if int(index) >= len(q.qps) {
		return nil, errors.New("the queue has no such QP")
	}
	p := &q.qps[index]
	if request.Op == rdma.Receive {
		return p, p.postReceive(request)
	}
	return p, p.postSend(request)
}

func (q *queue) Poll(into []rdma.Completion) (int, error) {
	if err := q.progress(); err != nil {
		return 0, err
	}
	q.stopped = q.failure != nil
	filled := min(len(into), q.completions.len())
	for i := range filled {
		done := q.completions.pop()
		into[i] = done.Completion
		if p := &q.qps[done.QP]; done.Received {
			p.receives.held--
		} else {
			p.freed = done.frees
		}
	}
	if filled == 0 && q.completions.len() == 0 && q.stopped {
		return 0, q.failure
	}
	return filled, nil
}

func (q *queue) complete(c completion) {
	if !q.stopped {
		q.completions.push(c)
	}
}

// progress gives each QP that is ready one turn in each direction.
func (q *queue) progress() error {
	ready, err := q.poller.ready()
	if err != nil {
		return fmt.Errorf("%s: %w", Name, err)
	}
	q.polls++
	if len(ready) == 0 && len(q.deferred) == 0 {
		return nil
	}
	q.device.mu.RLock()
	defer q.device.mu.RUnlock()
	for _, p := range q.deferred {
		p.deferred = false
		p.transmit()
	}
	q.deferred = q.deferred[:0]
	for _, event := range ready {
		p := &q.qps[event.Fd]
		if event.Events&^writable != 0 {
			p.receive()
		}
		if event.Events&writable != 0 || !p.backlogged {
			p.transmit()
		}
	}
	return nil
}

func (q *queue) Wait(timeout time.Duration) error {
	if q.completions.len() > 0 || len(q.deferred) > 0 || q.failure != nil {
		timeout = 0
	}
	return q.poller.wait(timeout)
}

func (q *queue) Wake()               { q.poller.wake() }
func (q *queue) Inline() int         { return q.inline }
func (q *queue) WritesInOrder() bool { return true }

func (q *queue) Endpoints() []rdma.Endpoint {
	endpoints := make([]rdma.Endpoint, len(q.qps))
	for i := range q.qps {
		endpoints[i].QPN = q.qps[i].number
	}
	return endpoints
}

func (q *queue) Close() error {
	if q.failure != nil {
		q.deliverTerminates()
	}
	for i := range q.qps {
		q.qps[i].disconnect()
	}
	return q.poller.close()
}
