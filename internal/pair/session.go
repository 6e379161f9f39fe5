package pair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Test is a spec to run.
type Test struct {
	// Name is the spec's own where it is empty.
	Name string
	Spec spec.Spec
	// Repeat numbers the first of the spec's repeats. 0 stands for 1.
	Repeat int
	// Swept holds the test's values, where it is one of a sweep.
	Swept spec.Swept
	// AtMost lists options that are lowered to what the devices allow, and not refused.
	AtMost []*spec.Option
	// Plain leaves out what stride does unasked: experiments, and a warm-up that waits for a steady rate.
	Plain bool
	// More puts the experiments off, since more of the test's Study follows.
	More bool
}

// session is the coordinator's state during one test.
type session struct {
	*Client
	rec    *result.Recorder
	test   Test
	offers [2]route.Offer
	choice route.Choice
	coverage
	// roles, where not nil, overrule those that each end gives its ports.
	roles [2]inventory.Inventory
	// tuned is the test's plan, and load that of the stream beside it, or nil.
	tuned, load *tuning.Plan
	plan        protocol.PairPlan
	opened      [2]protocol.QueuesReply
	// routes holds, for each of the plan's rails, what rdma_cm chose at each end.
	routes [][2]rdma.Route
	// managedMTUs is by rail, and nil unless rdma_cm chose the test's routes.
	managedMTUs []int
	// writesInOrder holds if it does on every worker, at both ends.
	writesInOrder bool
	// connected is set once the test's own QPs are.
	connected bool
	// deadPaths holds the source ports that carried nothing.
	deadPaths []int
	// onlyRail, unless nil, is the one rail whose workers are measured.
	onlyRail *int
	// roundTrip is the idle path's, once a slow point has asked for it.
	roundTrip time.Duration
	// unsent is the latest progress, until it goes to the server with another request.
	unsent *protocol.Update
	// experimented is set once experiments have had the ends.
	experimented bool
	// hostMemory is set, in a trial, for each end that leaves its GPU out.
	hostMemory [2]bool
}

// Run runs a test and records it, also where it fails or ctx ends it. A mistake in the spec is a
// *spec.Error.
func (c *Client) Run(ctx context.Context, rec *result.Recorder, test Test) error {
	test.Name = cmp.Or(test.Name, test.Spec.Name())
	s := &session{Client: c, rec: rec, test: test}
	err := s.during(ctx, func() error {
		if len(s.gaps)+len(s.warnings) > 0 {
			s.tell(ctx, s.coverageUpdate())
		}
		if err := s.tune(); err != nil {
			return err
		}
		failure := s.measureAll(ctx)
		s.explain(ctx, failure)
		return s.explainSilence(ctx, failure)
	})
	if err != nil || ctx.Err() != nil {
		c.releaseGuesses(rec)
	}
	if err != nil {
		rec.EndTest(result.Test{Name: test.Name, Spec: test.Spec, Swept: test.Swept}, protocol.EarlyStatus(ctx), err)
	}
	return err
}

// during begins the test at both ends, does the work, and ends the test whatever happened.
func (s *session) during(ctx context.Context, work func() error) error {
	if err := s.test.Spec.Validate(); err != nil {
		return err
	}
	err := s.begin(ctx)
	if err == nil {
		err = work()
	}
	return s.end(ctx, err)
}

func (s *session) begin(ctx context.Context) error {
	asked := s.test.Spec
	timeout := protocol.SetUpTimeout(asked, 0)
	for _, end := range s.ends {
		offer, err := stepBegin.call(ctx, end, timeout, s.beginRequest(end.side, s.test.Name, asked))
		if err != nil {
			return err
		}
		if s.roles[end.side] != nil && !offer.Named() {
			offer.Inventory = s.roles[end.side]
		}
		s.settleName(end, &offer.Facts)
		s.offers[end.side] = offer
		if offer.Fallback && len(asked.Only(spec.Judging).Options()) > 0 {
			return fmt.Errorf("%s: %w", end, protocol.ErrLimitOnFallback)
		}
	}
	// Only a test with several workers needs the server's clock, and reads both again for each start.
	var err error
	s.clocks[client], err = s.ends[client].node.ReadClock(ctx, timeout)
	if err != nil {
		return s.ends[client].explain("comparing clocks", err)
	}
	return s.choosePorts(ctx)
}

// end closes the test at both ends, and returns the best account of why it failed, if it did.
func (s *session) end(ctx context.Context, reason error) error {
	told := control.ErrorOf(reason)
	if reason != nil && ctx.Err() != nil {
		told = &control.Error{Message: fmt.Sprintf("%s was interrupted", s.ends[client])}
	}
	limit := protocol.SetUpTimeout(s.test.Spec, s.plan.QPs())
	if reason != nil || s.experimented {
		limit = s.cleanUpTime()
	}
	ctx = context.WithoutCancel(ctx)
	// The server goes first: on iWARP, the client's closing would look like a fault there.
	for _, end := range slices.Backward(s.ends[:]) {
		fault, err := stepEnd.call(ctx, end, limit, protocol.EndRequest{Failure: told})
		switch {
		case s.experimented: // the queues are an experiment's, whose faults are not the test's
		case reason == nil:
			reason = err
		case !isSymptom(reason):
		case end.node.Lost() != nil:
			reason = fmt.Errorf("%s: %w", end, end.node.Lost())
		case fault != nil && !isSymptom(fault) && fault.Cause != control.Usage:
			reason = fmt.Errorf("%s, %s: %w", end, stepAwait.doing, fault)
		}
	}
	return reason
}

// isSymptom reports whether an error may only be the effect of a fault at the other end.
func isSymptom(err error) bool {
	cause := control.CauseOf(err)
	return cause == control.Secondary || cause == control.NoPath
}

func (s *session) sameHost() bool {
	boot := s.offers[client].Facts.BootID
	return s.loopback || boot != "" && boot == s.offers[server].Facts.BootID
}

// stepTime bounds any step that moves no traffic.
func (s *session) stepTime() time.Duration { return protocol.SetUpTimeout(s.test.Spec, s.plan.QPs()) }

func (s *session) openQueues(ctx context.Context, end *remote, args protocol.QueuesRequest) (
	protocol.QueuesReply, error,
) {
	args.HostMemory = s.hostMemory[end.side]
	answer, err := stepOpen.call(ctx, end, s.stepTime(), args)
	if err != nil {
		return answer, err
	}
	for i, w := range args.Plan.Workers {
		if len(answer.Workers) != len(args.Plan.Workers) || len(answer.Workers[i].Endpoints) != w.QPs {
			return answer, fmt.Errorf("%s made other queues than the plan has", end)
		}
	}
	return answer, nil
}

// connect has both ends make and connect a plan's queues, in place of any that they hold.
func (s *session) connect(ctx context.Context, p protocol.PairPlan) error {
	s.plan = p
	s.writesInOrder = true
	s.routes = make([][2]rdma.Route, len(p.Rails))
	args := protocol.QueuesRequest{Plan: p}
	for _, end := range s.ends {
		answer, err := s.openQueues(ctx, end, args)
		if err != nil {
			return err
		}
		s.opened[end.side] = answer
		if s.sameHost() {
			args.Taken = answer.CPUs
		}
	}
	var greetings []protocol.WorkerTask
	for i, w := range p.Workers {
		toServer := protocol.JoinRequest{Worker: i, Peer: s.opened[server].Workers[i]}
		toClient := protocol.JoinRequest{Worker: i, Peer: s.opened[client].Workers[i]}
		answers, err := stepConnect.both(ctx, s.Client, s.stepTime(), toServer, toClient)
		if err != nil {
			return err
		}
		for end, answer := range answers {
			copy(s.opened[end].Workers[i].Endpoints, answer.Endpoints)
			taken := &s.routes[w.Rail][end]
			if !w.Load { // which comes last, and may have another class
				*taken = answer.Route
			}
			taken.LevelIgnored = taken.LevelIgnored || answer.Route.LevelIgnored
		}
		s.writesInOrder = s.writesInOrder && answers[client].WritesInOrder && answers[server].WritesInOrder
		if p.Rails[w.Rail].Protocol == rdma.IWARP {
			greetings = append(greetings, protocol.WorkerTask{Worker: i})
		}
	}
	if greetings == nil {
		return nil
	}
	greet := protocol.ArmRequest{Jobs: greetings, Greet: true}
	_, err := s.runPhase(ctx, &phaseOrder{ArmRequest: greet, stallTimeout: s.stepTime()})
	return err
}
