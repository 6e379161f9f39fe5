package engine

import (
	"sync/atomic"

	"stride/internal/rdma"
)

// receiver counts the notices that arrive on an exchange's incoming flows, and returns credits.
type receiver struct {
	exchange *Exchange
	queue    rdma.Queue
	thread   *Thread
	qps      []incomingQP
	// arrived counts each flow's transfers that are complete on all of its QPs.
	arrived []atomic.Uint64
	// spin is set while a step waits on this thread and there is a core for it, and wake while
	// the sending thread sleeps instead.
	spin, wake, stopped atomic.Bool
	requests            []rdma.Request
	// tagged is set where notices arrive in rings of tags.
	tagged  bool
	mailbox mailbox

	// These are nil unless the exchange verifies.
	verified []verifiedQP
	patterns *patterns
}

type incomingQP struct {
	flow, first       int // first is the flow's first QP
	notices, credited uint64
	creditsInFlight   int
}

func newReceiver(x *Exchange, queue rdma.Queue, flows []int) *receiver {
	r := &receiver{
		exchange: x,
		queue:    queue,
		qps:      make([]incomingQP, len(flows)),
		arrived:  make([]atomic.Uint64, len(x.config.In)),
		requests: make([]rdma.Request, 0, 2*pollBatch),
		tagged:   x.hasTagRings(),
	}
	for qp, flow := range flows {
		r.qps[qp] = incomingQP{flow: flow, first: qp}
		if qp > 0 && flows[qp-1] == flow {
			r.qps[qp].first = r.qps[qp-1].first
		}
	}
	return r
}

func (r *receiver) start() error {
	if r.verified != nil {
		return postNoteReceives(r.queue, r.verified)
	}
	return postReceives(r.queue, len(r.qps), noticeWindow, func(qp uint32, slot uint64) rdma.Request {
		if r.tagged {
			return r.exchange.tagReceive(qp, tagOffset(int(qp), slot))
		}
		return r.exchange.smallReceive(qp)
	})
}

// serve is the receiving thread. It polls, reposts receives and sends credits until stop is called.
func (r *receiver) serve() error {
	completions := make([]rdma.Completion, pollBatch)
	for !r.stopped.Load() {
		filled, err := r.queue.Poll(completions)
		for _, completion := range completions[:filled] {
			if r.verified == nil {
				r.take(completion)
			} else if err := r.takeVerified(completion); err != nil {
				return err
			}
		}
		if filled > 0 && r.wake.Load() {
			r.exchange.out.queue.Wake()
		}
		switch {
		case err != nil:
		case len(r.requests) > 0:
			_, err = r.queue.Post(r.requests)
			r.requests = r.requests[:0]
		case filled == 0 && !r.spin.Load():
			err = r.queue.Wait(longestNap)
		}
		if err != nil {
			return wrapWithFlow(err, func(qp int) int { return r.qps[qp].flow }, true)
		}
	}
	return nil
}

// take handles a notice that arrived or a credit that was sent, and queues a credit if one is due.
func (r *receiver) take(c rdma.Completion) {
	qp := &r.qps[c.QP]
	switch {
	case c.Received && r.tagged:
		r.mailbox.put(r.exchange.readTag(c))
		r.countTransfer(qp)
		r.requests = append(r.requests, r.exchange.tagReceive(c.QP, c.ID))
	case c.Received:
		r.countTransfer(qp)
		r.requests = append(r.requests, r.exchange.smallReceive(c.QP))
	default:
		qp.creditsInFlight--
	}
	if qp.notices-qp.credited >= noticeCredit && qp.creditsInFlight < creditsOwed {
		qp.credited += noticeCredit
		qp.creditsInFlight++
		credit := r.exchange.smallSend(c.QP)
		credit.Flags = rdma.Signalled
		r.requests = append(r.requests, credit)
	}
}

// countTransfer notes that a QP's part of a transfer has arrived.
func (r *receiver) countTransfer(qp *incomingQP) {
	qp.notices++
	least := qp.notices
	for _, sibling := range r.qps[qp.first:][:r.exchange.config.In[qp.flow]] {
		least = min(least, sibling.notices)
	}
	r.arrived[qp.flow].Store(least)
}

// failure is the error that ended the thread, if it has ended.
func (r *receiver) failure() error {
	select {
	case <-r.thread.Done():
		_, err := r.thread.Wait()
		return err
	default:
		return nil
	}
}

func (r *receiver) stop() {
	if r.thread != nil {
		r.stopped.Store(true)
		r.queue.Wake()
		<-r.thread.Done() // a peer that closed first has failed it, which no longer matters
	}
}
