package pair

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/spec"
)

// longestTick is the most time between two readings of the ends.
const longestTick = 250 * time.Millisecond

// phaseOrder is a phase as the coordinator wants it run.
type phaseOrder struct {
	protocol.ArmRequest
	// duration is 0 where the jobs end by themselves, or only when the run is stopped.
	duration time.Duration
	// stallTimeout is how long a worker may deliver nothing.
	stallTimeout time.Duration
	// tick is the time between readings, or 0 for longestTick.
	tick time.Duration
	// onReading, if set, sees each reading.
	onReading func(reading)
	// enough, if set, sees each reading too, and ends the phase early by returning true.
	enough func(reading) bool
	// withSamples has the next reading bring the latency samples so far.
	withSamples bool
	// keep has an interrupted phase still give its outcome.
	keep bool
}

// reading is both ends' status at a tick. At tick 0 it holds only the times of the start.
type reading struct {
	tick   int
	ends   [2]protocol.Status
	start  [2]int64
	ending bool // some measured worker has finished, or has been told to
}

// phaseResult is the outcome of a phase, by end and job.
type phaseResult struct {
	jobs     []protocol.WorkerTask
	outcomes [2][]engine.Outcome
	counters [2]host.Counters
	// serverAhead is how far the server's clock is ahead of the client's.
	serverAhead int64
	partial     bool
}

// initiator is the end that posts a job's requests.
func (s *session) initiator(order *phaseOrder, job int) protocol.Side {
	if order.Greet {
		return client
	}
	return s.plan.Workers[order.Jobs[job].Worker].Initiator
}

// countedOnArrival reports whether only the receiver knows what a worker delivers.
func (s *session) countedOnArrival(w protocol.Worker) bool {
	resolved := s.plan.SpecOf(w)
	return !resolved.Transport().Reliable && spec.Measure.Of(resolved) == spec.Bandwidth
}

// delivered is a job's count of messages delivered, and the end that keeps it.
func (s *session) delivered(order *phaseOrder, ends [2]protocol.Status, job int) (uint64, protocol.Side) {
	from := s.initiator(order, job)
	if s.countedOnArrival(s.plan.Workers[order.Jobs[job].Worker]) {
		return ends[from.Other()].Jobs[job].Arrived, from.Other()
	}
	return ends[from].Jobs[job].Completed, from
}

// runPhase takes both ends through one phase: arm the workers, start them, watch until all is sent,
// and collect the outcomes. Only the calls to the two ends run at once. They write to separate
// elements, and all else is on the caller's goroutine, so a session needs no lock.
func (s *session) runPhase(ctx context.Context, order *phaseOrder) (*phaseResult, error) {
	oversubscribed := [2]bool{s.opened[client].Oversubscribed, s.opened[server].Oversubscribed}
	arms := [2]protocol.ArmRequest{order.ArmRequest, order.ArmRequest}
	for i := range arms {
		arms[i].Yield = oversubscribed[i] || oversubscribed[1-i] && s.sameHost()
	}
	if _, err := stepArm.both(ctx, s.Client, s.stepTime(), arms[client], arms[server]); err != nil {
		return nil, err
	}
	outcome := &phaseResult{jobs: order.Jobs}
	start, err := s.start(ctx, order, outcome)
	if err != nil {
		return nil, err
	}
	last, err := s.watch(ctx, order, start)
	if ctx.Err() != nil && order.keep {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		outcome.partial = true
		order.onReading = nil
		err = s.stop(ctx, cleanUpTimeout)
		if err == nil {
			last, err = s.watch(ctx, order, start)
		}
	}
	if err != nil {
		return nil, err
	}

	args := protocol.CollectRequest{Sent: make([]uint64, len(order.Jobs)), StallTimeout: order.stallTimeout}
	for job := range args.Sent {
		args.Sent[job] = last[s.initiator(order, job)].Jobs[job].Completed
	}
	answers, err := stepCollect.both(ctx, s.Client, s.stepTime()+2*order.stallTimeout, args, args)
	if err != nil {
		return nil, err
	}
	for i, answer := range answers {
		if len(answer.Outcomes) != len(order.Jobs) {
			return nil, s.ends[i].wrongJobs()
		}
		outcome.outcomes[i] = answer.Outcomes
		outcome.counters[i] = answer.Counters
	}
	return outcome, nil
}

// start sets the jobs going, together where there are several, and returns each end's time of it.
func (s *session) start(ctx context.Context, order *phaseOrder, outcome *phaseResult) ([2]int64, error) {
	args := [2]protocol.StartRequest{{Duration: order.duration}, {Duration: order.duration}}
	if len(order.Jobs) > 1 && !order.Greet {
		const threadStart = 500 * time.Microsecond
		if err := s.readClocks(ctx, s.stepTime()); err != nil {
			return [2]int64{}, err
		}
		outcome.serverAhead = s.clocks[server].Offset - s.clocks[client].Offset
		roundTrip := time.Duration(2 * max(s.clocks[client].Error, s.clocks[server].Error))
		// The instant must still lie ahead when the request has arrived and every thread has woken.
		lead := 2*roundTrip + time.Duration(4+len(order.Jobs))*threadStart
		args[client].At = s.clientNow() + int64(lead)
		args[server].At = args[client].At + outcome.serverAhead
	}
	return stepRun.both(ctx, s.Client, s.stepTime(), args[client], args[server])
}

// stop tells the jobs that post to finish early.
func (s *session) stop(ctx context.Context, timeout time.Duration) error {
	_, err := stepStop.both(ctx, s.Client, timeout, protocol.Nothing{}, protocol.Nothing{})
	return err
}

// watch reads the ends at every tick until all has been sent, and fails a worker that stands still.
func (s *session) watch(ctx context.Context, order *phaseOrder, start [2]int64) ([2]protocol.Status, error) {
	tick := cmp.Or(order.tick, longestTick)
	counts := make([]uint64, len(order.Jobs))
	stood := make([]time.Duration, len(order.Jobs))
	r := reading{start: start}
	for {
		elapsed := time.Duration(s.clientNow() - start[client])
		// A late reading skips a tick, since a very short interval would be mostly noise.
		r.tick = max(r.tick+1, int((elapsed+tick/2)/tick)+1)
		due := time.Duration(r.tick) * tick
		var err error
		r.ends, err = s.read(ctx, order, r.ends, due-elapsed)
		if err != nil {
			return r.ends, err
		}
		r.ending = order.duration > 0 && due > order.duration
		sending := false
		for job := range order.Jobs {
			done := r.ends[s.initiator(order, job)].Jobs[job].Done
			sending = sending || !done
			r.ending = r.ending || done
			// Ticks are counted, not timed, so that a pause of this process is not taken for a stall.
			count, _ := s.delivered(order, r.ends, job)
			if count != counts[job] || done {
				counts[job] = count
				stood[job] = 0
				continue
			}
			stood[job] += tick
			if stood[job] > order.stallTimeout {
				return r.ends, s.stalled(order, job, count, stood[job])
			}
		}
		if order.onReading != nil {
			order.onReading(r)
		}
		if !sending {
			return r.ends, nil
		}
		if order.enough != nil && order.enough(r) {
			order.enough = nil
			if err := s.stop(ctx, s.stepTime()); err != nil {
				return r.ends, err
			}
		}
	}
}

var errSent = errors.New("all has been sent")

// read waits at both ends, and cuts the wait short at one that has nothing to send once the other
// is done. last is the previous reading.
func (s *session) read(
	ctx context.Context,
	order *phaseOrder,
	last [2]protocol.Status,
	wait time.Duration,
) ([2]protocol.Status, error) {
	sends := func(end protocol.Side, state protocol.Status) bool {
		for job := range order.Jobs {
			if s.initiator(order, job) == end && (state.Jobs == nil || !state.Jobs[job].Done) {
				return true
			}
		}
		return false
	}
	now := last
	group, groupCtx := errgroup.WithContext(ctx)
	for _, end := range s.ends {
		args := protocol.AwaitRequest{
			Wait:      wait,
			UntilSent: sends(end.side, last[end.side]),
			Samples:   order.withSamples,
		}
		if end.side == server {
			args.Update = s.takeUnsent()
		}
		group.Go(func() error {
			state, err := stepAwait.call(groupCtx, end, s.stepTime()+wait, args)
			if err != nil {
				return err
			}
			if len(state.Jobs) != len(order.Jobs) {
				return end.wrongJobs()
			}
			now[end.side] = state
			justFinished := sends(end.side, last[end.side]) && !sends(end.side, state)
			other := end.side.Other()
			if justFinished && !sends(other, last[other]) {
				return errSent
			}
			return nil
		})
	}
	if err := group.Wait(); !errors.Is(err, errSent) {
		return now, err
	}
	if i := slices.IndexFunc(now[:], func(state protocol.Status) bool { return state.Jobs == nil }); i >= 0 {
		now[i].Jobs = make([]protocol.JobStatus, len(order.Jobs))
	}
	return now, nil
}
