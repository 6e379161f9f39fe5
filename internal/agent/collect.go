package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stride/internal/agent/protocol"
)

// quietTime without an arrival means that the rest of an unreliable stream is lost.
const quietTime = 100 * time.Millisecond

// collect waits for what was sent to arrive, ends the phase and gives its outcomes.
func (e *end) collect(ctx context.Context, args protocol.CollectRequest) (protocol.CollectReply, error) {
	p, err := e.armed()
	if err != nil || p.sent == nil || len(args.Sent) != len(p.jobs) {
		return protocol.CollectReply{}, errOutOfTurn
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.health, func() { cancel(context.Cause(p.health)) })()
	q := e.test.queues
	for i, job := range p.jobs {
		if job.counts {
			reliable := q.plan.SpecOf(job.worker).Transport().Reliable
			if err := job.awaitArrivals(ctx, args.Sent[i], reliable, args.StallTimeout); err != nil {
				return protocol.CollectReply{}, err
			}
		}
		job.Finish()
	}
	var answer protocol.CollectReply
	for _, job := range p.jobs {
		select {
		case <-job.Done():
		case <-ctx.Done():
			return answer, context.Cause(ctx)
		}
		outcome, err := job.Wait()
		if err != nil {
			return answer, err
		}
		answer.Outcomes = append(answer.Outcomes, outcome)
	}
	if p.counters != nil {
		answer.Counters = p.counters()
	}
	q.abortPhase()
	return answer, context.Cause(q.health)
}

func (j *phaseJob) awaitArrivals(ctx context.Context, sent uint64, reliable bool, timeout time.Duration) error {
	if !reliable {
		timeout = quietTime
	}
	// Looks are counted, not timed, so that a pause of the whole process is not taken for loss.
	const look = time.Millisecond
	var last uint64
	for quiet := time.Duration(0); ctx.Err() == nil; quiet += look {
		_, arrived := j.Progress()
		if arrived != last {
			last = arrived
			quiet = 0
		}
		switch {
		case arrived == sent || !reliable && (arrived > sent || quiet >= timeout):
			return nil
		case arrived > sent || quiet >= timeout:
			return fmt.Errorf("%d messages arrived of the %d that the sender completed, "+
				"on a connection that should lose and repeat none; "+
				"run stride send bw --verify, and check both NICs' error counters", arrived, sent)
		}
		time.Sleep(look)
	}
	return context.Cause(ctx)
}

// abandon ends a phase that has failed, and gives its outcomes as far as they got.
func (e *end) abandon(context.Context, protocol.Nothing) (protocol.CollectReply, error) {
	p, err := e.armed()
	if err != nil || p.sent == nil {
		return protocol.CollectReply{}, errOutOfTurn
	}
	p.abort() // it stays the end's phase, for its fault to be asked for
	var answer protocol.CollectReply
	for _, job := range p.jobs {
		outcome, _ := job.Wait() // the coordinator has the error
		answer.Outcomes = append(answer.Outcomes, outcome)
		answer.Queues = append(answer.Queues, e.test.queues.links[job.number].State())
	}
	return answer, nil
}

// abort stops whatever still runs, and waits until no thread touches the links.
func (p *phase) abort() {
	for _, job := range p.jobs {
		if job.started && !job.done() {
			job.Abort()
		}
	}
	p.watchers.Wait()
}

var errPhaseOver = errors.New("the phase is over")

// abortPhase ends the phase, whatever state it is in.
func (q *queues) abortPhase() {
	p := q.phase
	if p == nil {
		return
	}
	q.phase = nil
	p.fail(errPhaseOver)
	p.abort()
	for _, job := range p.jobs {
		if job.started {
			_, err := job.Wait()
			q.ready[job.number] = err == nil // a job that was cut off leaves requests that no other can account for
		}
	}
}
