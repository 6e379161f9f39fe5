package pair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// trialWindow is how long a trial sends: long enough that filling and draining a long path count for little.
func trialWindow(roundTrip time.Duration) time.Duration {
	const (
		shortest   = 80 * time.Millisecond
		longest    = 300 * time.Millisecond
		roundTrips = 30
	)
	return min(max(roundTrips*roundTrip, shortest), longest)
}

// lab runs a case's trials within the test that the ends have begun, so that a server counts no other
// test and holds them to its caps. They record nothing, and read no counters.
func (s *session) lab(ctx context.Context, c diagnose.Case) diagnose.Lab {
	return func(trial diagnose.Trial) diagnose.Seen {
		began := time.Now()
		seen, err := s.runTrial(ctx, c, trial)
		if err != nil {
			seen.Err = cmp.Or(ctx.Err(), err)
		}
		seen.Took = time.Since(began)
		return seen
	}
}

func (s *session) runTrial(ctx context.Context, c diagnose.Case, trial diagnose.Trial) (diagnose.Seen, error) {
	if trial.OwnQPs {
		return s.streamAgain(ctx, c, trial)
	}
	t := s.over(s.choice.Rails[c.Rail])
	t.test = Test{Name: s.test.Name, Spec: trial.Spec}
	t.roundTrip = s.roundTrip
	if trial.Whole {
		t.choice = s.choice
	}
	for _, end := range s.ends {
		t.hostMemory[end.side] = slices.Contains(trial.HostMemory, roleOf(end.side))
		if trial.Alone == roleOf(end.side) {
			return t.streamAlone(ctx, end)
		}
	}
	if err := t.tune(); err != nil {
		return diagnose.Seen{}, err
	}
	if err := t.connect(ctx, newPlan(t.tuned.Spec, spec.Spec{}, t.choice.Rails)); err != nil {
		return diagnose.Seen{}, err
	}
	for _, end := range s.ends {
		if t.hostMemory[end.side] && !t.opened[end.side].Workers[0].OnHost {
			return diagnose.Seen{}, &spec.Error{Reason: fmt.Sprintf("%s kept its GPU; upgrade stride there", end)}
		}
	}
	task := t.tuned.Task(trial.Spec.Sizes()[0])
	point, core, err := t.stream(ctx, task, func(protocol.Worker) bool { return true })
	if err != nil {
		return diagnose.Seen{}, err
	}
	if trial.HostMemory != nil {
		// Host memory may have a lower ceiling than the GPU's. Filling that must not count as a gain.
		point.CeilingGbps = diagnose.CeilingOf(t.tuned.Spec, point.SizeBytes, c.Rails[c.Rail]).Gbps
	}
	return diagnose.Seen{Gbps: point.BandwidthGbps, CeilingGbps: point.CeilingGbps, Core: core}, nil
}

// streamAgain uses the test's own QPs, all of them or only those of the case's part, and gives that part's figures.
func (s *session) streamAgain(ctx context.Context, c diagnose.Case, trial diagnose.Trial) (diagnose.Seen, error) {
	size := c.Point.SizeBytes
	whole := trial.Whole
	chosen := func(w protocol.Worker) bool { return whole || c.Part == nil || s.partOf(w).Name == c.Part.Name }
	task := engine.NewTask(trial.Spec, size)
	task.Hot = s.tuned.Spec.Scatters() && !trial.Spec.Scatters()
	point, core, err := s.stream(ctx, task, chosen)
	if err != nil {
		return diagnose.Seen{}, err
	}
	for _, part := range point.Parts {
		if whole && part.Name == c.Part.Name {
			return diagnose.Seen{Gbps: part.ActiveGbps, CeilingGbps: part.CeilingGbps, Core: core}, nil
		}
	}
	ceiling := diagnose.CeilingOf(c.Spec.Without(spec.Bidirectional.Option), size, c.Rails[c.Rail])
	return diagnose.Seen{Gbps: point.BandwidthGbps, CeilingGbps: ceiling.Gbps, Core: core}, nil
}

// stream measures some workers for a trial's window. core is as in diagnose.Seen.
func (s *session) stream(ctx context.Context, task engine.Task, chosen func(protocol.Worker) bool) (
	point *result.Point, core float64, err error,
) {
	order := &phaseOrder{duration: trialWindow(s.roundTrip), stallTimeout: passTime}
	for i, w := range s.plan.Workers {
		if chosen(w) {
			order.Jobs = append(order.Jobs, protocol.WorkerTask{Worker: i, Task: task})
		}
	}
	phase, err := s.runPhase(ctx, order)
	if err != nil {
		return nil, 0, err
	}
	var senders, receivers []engine.Outcome
	for job := range order.Jobs {
		from := s.initiator(order, job)
		receiver := phase.outcomes[from.Other()][job]
		phase.outcomes[from][job] = untilTaken(phase.outcomes[from][job], receiver)
		senders = append(senders, phase.outcomes[from][job])
		receivers = append(receivers, receiver)
	}
	totals := s.newPointTotals(1, task.Size)
	if err := totals.add(phase, 0); err != nil {
		return nil, 0, err
	}
	return totals.totalled(), s.leastCore(senders, receivers), nil
}

// untilTaken has a sender's time last until its receiver is done, since a deep receive queue would
// hide a slow receiver for all of a trial.
func untilTaken(sender, receiver engine.Outcome) engine.Outcome {
	sender.Ended = max(sender.Ended, sender.Started+int64(receiver.ArrivalSpan))
	return sender
}

func (s *session) leastCore(senders, receivers []engine.Outcome) float64 {
	if spec.Events.Of(s.tuned.Spec) {
		return 0
	}
	pollers := senders
	if engine.Op(s.tuned.Spec).ConsumesReceive() {
		pollers = slices.Concat(senders, receivers)
	}
	return slices.MinFunc(pollers, func(a, b engine.Outcome) int { return cmp.Compare(a.CPU, b.CPU) }).CPU
}

// streamAlone has one end's port send to itself. Each worker gets a twin at the same end to answer
// it, so that even a guest can ask this of a server, which never acts as a client for it.
func (s *session) streamAlone(ctx context.Context, end *remote) (diagnose.Seen, error) {
	rail := s.choice.Rails[0]
	rail.Client = end.side.Of(rail)
	rail.Server = rail.Client
	s.choice = route.Choice{Rails: []route.Rail{rail}}
	own := s.offers[end.side]
	s.offers = [2]route.Offer{own, own}
	if err := s.tune(); err != nil {
		return diagnose.Seen{}, err
	}
	s.plan = newPlan(s.tuned.Spec, spec.Spec{}, s.choice.Rails)
	senders := len(s.plan.Workers)
	for i := range senders {
		s.plan.Workers[i].Initiator = end.side
		twin := s.plan.Workers[i]
		twin.Initiator = end.side.Other()
		twin.CPUSlot += senders
		s.plan.Workers = append(s.plan.Workers, twin)
	}
	if err := s.connectTwins(ctx, end); err != nil {
		return diagnose.Seen{}, err
	}
	size := s.tuned.Spec.Sizes()[0]
	outcomes, err := s.runTwins(ctx, end, s.tuned.Task(size))
	if err != nil {
		return diagnose.Seen{}, err
	}
	var total sum
	for i, sender := range outcomes[:senders] {
		delivered := s.sumOf(untilTaken(sender, outcomes[senders+i]))
		if s.countedOnArrival(s.plan.Workers[i]) {
			delivered.messages = min(delivered.messages, outcomes[senders+i].Arrived)
		}
		total.add(delivered)
	}
	return diagnose.Seen{
		Gbps:        result.Delivered(total.messages, size, total.seconds()).BandwidthGbps,
		CeilingGbps: s.oneWayCeiling(s.tuned.Spec, size),
		Core:        s.leastCore(outcomes[:senders], outcomes[senders:]),
	}, nil
}

// twinOf is the worker that shares a worker's connections, in a plan of streamAlone's.
func (s *session) twinOf(worker int) int {
	return (worker + len(s.plan.Workers)/2) % len(s.plan.Workers)
}

func (s *session) connectTwins(ctx context.Context, end *remote) error {
	opened, err := s.openQueues(ctx, end, protocol.QueuesRequest{Plan: s.plan})
	if err != nil {
		return err
	}
	s.opened[end.side] = opened
	for i := range s.plan.Workers {
		join := protocol.JoinRequest{Worker: i, Peer: opened.Workers[s.twinOf(i)]}
		if _, err := stepConnect.call(ctx, end, s.stepTime(), join); err != nil {
			return err
		}
	}
	return nil
}

// runTwins is runPhase at one end.
func (s *session) runTwins(ctx context.Context, end *remote, task engine.Task) ([]engine.Outcome, error) {
	arm := protocol.ArmRequest{Yield: s.opened[end.side].Oversubscribed}
	for i := range s.plan.Workers {
		arm.Jobs = append(arm.Jobs, protocol.WorkerTask{Worker: i, Task: task})
	}
	if _, err := stepArm.call(ctx, end, s.stepTime(), arm); err != nil {
		return nil, err
	}
	window := trialWindow(s.roundTrip)
	if _, err := stepRun.call(ctx, end, s.stepTime(), protocol.StartRequest{Duration: window}); err != nil {
		return nil, err
	}
	wait := protocol.AwaitRequest{Wait: window + passTime, UntilSent: true}
	status, err := stepAwait.call(ctx, end, s.stepTime()+wait.Wait, wait)
	if err != nil {
		return nil, err
	}
	if len(status.Jobs) != len(arm.Jobs) {
		return nil, end.wrongJobs()
	}
	collect := protocol.CollectRequest{Sent: make([]uint64, len(arm.Jobs)), StallTimeout: passTime}
	for i, sender := range status.Jobs[:len(arm.Jobs)/2] {
		if !sender.Done {
			return nil, fmt.Errorf("%s: traffic from its port to itself stood still", end)
		}
		collect.Sent[s.twinOf(i)] = sender.Completed
	}
	collected, err := stepCollect.call(ctx, end, s.stepTime(), collect)
	if err == nil && len(collected.Outcomes) != len(arm.Jobs) {
		err = end.wrongJobs()
	}
	return collected.Outcomes, err
}
