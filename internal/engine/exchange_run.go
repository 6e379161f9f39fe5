package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stride/internal/latency"
	"stride/internal/rdma"
)

// EagerBytes is the largest transfer that a step does not wait for, as with MPI's eager sends.
const EagerBytes = 8 << 10

// Transfer is so many bytes on an outgoing flow. They are shared among its QPs.
type Transfer struct {
	Flow  int
	Bytes uint64
}

// Step is transfers that start at once, no two on one flow. It is over when they have been
// delivered and a transfer has arrived on each of the incoming flows in Awaits.
type Step struct {
	Pause  time.Duration
	Sends  []Transfer
	Awaits []int
}

// Program is what a rank does for one point.
type Program struct {
	Steps []Step
	// Scheduled has the exchange's Schedule take the place of Steps.
	Scheduled  bool
	Iterations uint64
	// MessageBytes stays within the exchange's.
	MessageBytes uint64
	// Depth, unless 0, lowers the exchange's tx depth.
	Depth int
	// Start is a time from rdma.Now.
	Start int64
	// Duration, if set, takes the place of the transfers' sizes: each lasts so long.
	Duration time.Duration
	// BytesPerSecond paces the rank, and Gap is a rest after a message on each QP. 0 is neither.
	BytesPerSecond float64
	Gap            time.Duration
	// Stall is how long requests may be in flight with none completing.
	Stall time.Duration
	// Sleep has both threads sleep when idle, as they must where pollers outnumber the cores.
	Sleep bool
	// Probing is for a path of unknown speed. Each step waits for its transfers however small, and the
	// requests in flight start at one and grow with those completed, so that a slow path drains soon.
	Probing bool
	// Watch, unless nil, is given a reading every WatchTick, on the goroutine that called Run.
	Watch func(Reading)
}

// FlowTotals is what an outgoing flow is known to have delivered.
type FlowTotals struct {
	Transfers uint64 `json:"transfers"`
	Bytes     uint64 `json:"bytes"`
	Messages  uint64 `json:"messages"`
	// Active is how long some transfer was under way.
	Active time.Duration `json:"active_ns"`
	// Fastest is the time of its quickest transfer.
	Fastest time.Duration `json:"fastest_ns,omitempty"`
}

// Totals is what a program delivered, also where it then failed. Times are from rdma.Now.
type Totals struct {
	Started int64        `json:"started"`
	Ended   int64        `json:"ended"`
	Flows   []FlowTotals `json:"flows"`
	// Times holds each transfer's time, from its first post until its last byte was known to have arrived.
	Times *latency.Histogram `json:"times,omitempty"`
}

// Run carries out a program on a thread in the given place. After an error the exchange is fit only for closing.
func (x *Exchange) Run(ctx context.Context, place Place, program Program) (Totals, error) {
	s := x.out
	if s == nil {
		return Totals{}, nil
	}
	if program.MessageBytes < 1 || program.MessageBytes > x.config.MessageBytes {
		return Totals{}, fmt.Errorf("messages of %d bytes do not fit the buffer that was made for the test",
			program.MessageBytes)
	}
	if program.Scheduled && s.scheduler == nil {
		return Totals{}, errors.New("the rank was given no list of flows")
	}
	s.load(program)
	defer context.AfterFunc(ctx, func() {
		s.aborted.Store(true)
		if native := s.native.Load(); native != nil {
			native.abort()
		}
		s.queue.Wake()
	})()
	if x.in != nil {
		x.in.wake.Store(program.Sleep)
		// Only a later step can be held up by a receiver that is slow to wake.
		severalSteps := uint64(len(program.Steps))*program.Iterations > 1 || program.Scheduled
		x.in.spin.Store(severalSteps && !program.Sleep)
		x.in.queue.Wake()
		defer x.in.wake.Store(false)
		defer x.in.spin.Store(false)
	}
	thread := Go(place, s.run)
	if program.Watch != nil || s.native.Load() != nil {
		s.watch(thread)
	}
	_, err := thread.Wait()
	return s.totals, wrapWithFlow(err, func(qp int) int { return s.qps[qp].flow }, false)
}

// Delivered counts the bytes that the current or last Run has completed.
func (x *Exchange) Delivered() uint64 {
	if x.out == nil {
		return 0
	}
	var bytes uint64
	for i := range x.out.flows {
		bytes += x.out.read(i).Bytes
	}
	return bytes
}

func (s *sender) run() error {
	if err := s.rest(s.Start); err != nil {
		return err
	}
	s.totals.Started = s.now
	s.totals.Ended = s.now
	if s.Scheduled {
		return s.scheduler.run()
	}
	for range s.Iterations {
		for i := range s.Steps {
			if err := s.step(&s.Steps[i]); err != nil {
				return err
			}
		}
	}
	for s.unproved > 0 {
		if err := s.turn(); err != nil {
			return err
		}
	}
	return nil
}

// rest posts nothing new until the given time.
func (s *sender) rest(until int64) error {
	s.now = rdma.Now()
	s.notBefore = until
	for s.now < until {
		if err := s.turn(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) step(step *Step) error {
	if step.Pause > 0 {
		if err := s.rest(rdma.Now() + int64(step.Pause)); err != nil {
			return err
		}
	}
	s.now = rdma.Now()
	for _, transfer := range step.Sends {
		s.begin(transfer)
	}
	if native := s.native.Load(); native != nil {
		if err := native.run(); err != nil {
			return err
		}
	}
	for s.unposted > 0 || s.holding > 0 {
		if err := s.turn(); err != nil {
			return err
		}
	}
	for _, flow := range step.Awaits {
		if err := s.await(flow, 1); err != nil {
			return err
		}
	}
	return nil
}

// await returns once so many more transfers have arrived on an incoming flow.
func (s *sender) await(flow int, transfers uint64) error {
	in := s.exchange.in
	s.awaited[flow] += transfers
	for in.arrived[flow].Load() < s.awaited[flow] {
		// A peer that has finished and closed fails the queue after its last notice.
		if err := in.failure(); err != nil && in.arrived[flow].Load() < s.awaited[flow] {
			return err
		}
		if err := s.turn(); err != nil {
			return err
		}
	}
	return nil
}

// turn posts what it can, takes what has completed, and idles if there was neither.
func (s *sender) turn() error {
	if s.aborted.Load() {
		return rdma.ErrAborted
	}
	timeIsUp := s.Duration > 0 && s.now >= s.totals.Started+int64(s.Duration)
	if timeIsUp && s.unposted > 0 {
		s.windDown()
	}
	posted, err := s.post()
	if err != nil {
		return err
	}
	filled, err := s.poll()
	if err != nil || filled > 0 || posted {
		return err
	}
	quietFor := time.Duration(s.now - max(s.lastProgress, s.notBefore))
	if s.unproved > 0 && quietFor > s.Stall {
		return s.stalled()
	}
	return s.idle()
}

// idle sleeps if the program asks for that, or if the next post is far off. Otherwise it returns at once.
func (s *sender) idle() error {
	// A sleep overshoots, so the last stretch before a deadline is spun.
	const spinBefore = 200 * time.Microsecond
	nap := longestNap
	if early := time.Duration(s.notBefore - s.now); early > 0 {
		nap = min(nap, early)
	}
	if s.Scheduled && s.now >= s.Start {
		_, at, _ := s.scheduler.next()
		nap = min(nap, time.Duration(at-s.now))
	}
	if nap <= 0 {
		return nil
	}
	if !s.Sleep {
		nap -= spinBefore
		if s.notBefore <= s.now || nap <= 0 {
			return nil
		}
	}
	sleptAt := rdma.Now()
	err := s.queue.Wait(nap)
	s.now = rdma.Now()
	s.slept.Add(min(s.now-sleptAt, int64(nap)))
	return err
}
