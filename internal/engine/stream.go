package engine

import (
	"math"
	"time"

	"stride/internal/rdma"
)

// stream is the bandwidth loop, for an end that posts, receives, does both or does neither.
type stream struct {
	*runner
	// goal is the value of each QP's Posted at which it is done.
	goal []uint64
	// ready is a ring of the QPs that can post, so that a turn costs the same for any number of QPs.
	ready       []uint32
	listed      []bool
	head, count int
	// open counts the QPs that have yet to complete their goal.
	open               int
	finishing          bool
	posted             uint64
	completed, arrived uint64
}

func newStream(r *runner) *stream {
	qps := len(r.QPs)
	return &stream{runner: r, goal: make([]uint64, qps), ready: make([]uint32, qps), listed: make([]bool, qps)}
}

func (s *stream) run() error {
	if s.Posts {
		s.open = len(s.QPs)
		for qp := range s.QPs {
			s.goal[qp] = math.MaxUint64
			if s.Count > 0 {
				s.goal[qp] = s.QPs[qp].Posted + s.Count
			}
			s.list(uint32(qp))
		}
	}
	s.Meter.Started = rdma.Now()
	for !s.done() {
		if err := s.turn(); err != nil {
			return err
		}
		switch order := s.Meter.Order.Load(); {
		case order == rdma.Abort:
			return rdma.ErrAborted
		case order == rdma.Finish && !s.finishing:
			s.finish()
		}
	}
	// A paced window lasts until the next message would have been due.
	s.Meter.Ended = max(s.Meter.Ended, s.due(s.Meter.Started, s.posted))
	return nil
}

func (s *stream) done() bool {
	switch {
	case s.open > 0:
		return false
	case s.finishing:
		return true
	case s.Receives:
		return s.Count > 0 && s.arrived >= s.Count*uint64(len(s.QPs))
	}
	return s.Posts
}

func (s *stream) turn() error {
	before := s.posted
	nap, err := s.post()
	if err != nil {
		return err
	}
	filled, err := s.poll()
	if err != nil {
		return err
	}
	s.Meter.Turns++
	if filled > 0 || s.posted > before {
		return nil
	}
	s.Meter.IdleTurns++
	return s.idle(nap)
}

// finish moves every goal to the QP's next signalled request.
func (s *stream) finish() {
	s.finishing = true
	if !s.Posts {
		return
	}
	for qp := range s.QPs {
		state := &s.QPs[qp]
		if state.Completed == s.goal[qp] {
			continue
		}
		untilSignalled := (s.SignalEvery - state.Unsignalled) % s.SignalEvery
		// A QP that has waited for credit all this time still sends, or its path would seem dead.
		if s.completed == 0 && state.Posted == state.Completed {
			untilSignalled = s.SignalEvery - state.Unsignalled
		}
		s.goal[qp] = min(s.goal[qp], state.Posted+uint64(untilSignalled))
		if state.Completed == s.goal[qp] {
			s.close()
		}
		s.list(uint32(qp))
	}
}

// close notes that a QP has completed its goal. The last one stops the clock.
func (s *stream) close() {
	s.open--
	if s.open == 0 {
		s.Meter.Ended = rdma.Now()
	}
}

// chain is how many messages a QP would post now: a whole list, unless the goal or the credit
// ends sooner, and none unless all of them fit.
func (s *stream) chain(qp uint32) uint64 {
	state := &s.QPs[qp]
	length := min(uint64(s.PostList), s.goal[qp]-state.Posted, state.Limit-state.Posted)
	if state.Posted-state.Completed+length > uint64(s.Depth) {
		return 0
	}
	return length
}

// list puts a QP among the ready ones, if it can post.
func (s *stream) list(qp uint32) {
	if !s.listed[qp] && s.chain(qp) > 0 {
		s.listed[qp] = true
		s.ready[(s.head+s.count)%len(s.ready)] = qp
		s.count++
	}
}

// post takes the ready QPs in turn, a chain each, until none can post. It says how long the loop
// may then sleep.
func (s *stream) post() (nap time.Duration, err error) {
	for s.count > 0 {
		if s.interval > 0 {
			firstOfBurst := s.posted - s.posted%s.burst
			if early := s.due(s.Meter.Started, firstOfBurst) - rdma.Now(); early > 0 {
				return min(time.Duration(early), longestNap), nil
			}
		}
		qp := s.ready[s.head]
		s.head = (s.head + 1) % len(s.ready)
		s.count--
		s.listed[qp] = false
		state := &s.QPs[qp]
		for left := s.chain(qp); left > 0; left-- {
			// The last message is signalled, and so is one after which no list would ever fit.
			lastOfAll := state.Posted+1 == s.goal[qp]
			wouldBlock := left == 1 && state.Unsignalled+1+s.PostList > s.Depth
			if err := s.addMessage(qp, lastOfAll || wouldBlock); err != nil {
				return 0, err
			}
			s.posted++
		}
		if err := s.flush(); err != nil {
			return 0, err
		}
		s.list(qp)
	}
	return longestNap, nil
}

func (s *stream) poll() (int, error) {
	filled, pollErr := s.link.queue.Poll(s.completions)
	if filled == 0 {
		return 0, pollErr
	}
	arrived := s.arrived
	for i := range s.completions[:filled] {
		if err := s.take(&s.completions[i]); err != nil {
			return 0, err
		}
	}
	if pollErr != nil {
		return 0, pollErr
	}
	s.Meter.Completed.Store(s.completed)
	if s.arrived > arrived {
		s.Meter.LastArrival = rdma.Now()
		if arrived == 0 {
			s.Meter.FirstArrival = s.Meter.LastArrival
			s.Meter.FirstBatch = s.arrived
		}
		s.Meter.Arrived.Store(s.arrived)
	}
	return filled, s.flush()
}

func (s *stream) take(c *rdma.Completion) (err error) {
	switch {
	case c.Received && s.Receives:
		s.arrived++
		err = s.takeData(c)
	case c.Received:
		s.takeCredit(c)
	default:
		var finished uint64
		finished, err = s.complete(c)
		if s.Posts {
			s.completed += finished
			if s.QPs[c.QP].Completed == s.goal[c.QP] {
				s.close()
			}
		}
	}
	if s.Posts {
		s.list(c.QP)
	} else {
		s.returnCredit(c.QP)
	}
	return err
}
