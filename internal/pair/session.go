package pair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/devices"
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
	// AtMost lists options that are lowered to what the devices allow, and not refused.
	AtMost []*spec.Option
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
	plan        plan
	opened      [2]opened
	// routes holds, for each of the plan's rails, what rdma_cm chose at each end.
	routes [][2]rdma.Route
	// managedMTUs is by rail, and nil unless rdma_cm chose the test's routes.
	managedMTUs []int
	// writesInOrder holds if it does on every lane, at both ends.
	writesInOrder bool
	// connected is set once the test's own QPs are.
	connected bool
	// deadPaths holds the source ports that carried nothing.
	deadPaths []int
	// onlyRail, unless nil, is the one rail whose lanes are measured.
	onlyRail *int
	// roundTrip is the idle path's, once a slow point has asked for it.
	roundTrip time.Duration
	// unsent is the latest progress, until it goes to the server with another request.
	unsent *news
}

// Run runs a test and records it, also where it fails or ctx ends it. A mistake in the spec is a
// *spec.Error.
func (c *Client) Run(ctx context.Context, rec *result.Recorder, test Test) error {
	test.Name = cmp.Or(test.Name, test.Spec.Name())
	s := &session{Client: c, rec: rec, test: test}
	err := s.during(ctx, func() error {
		if len(s.gaps)+len(s.warnings) > 0 {
			s.tell(ctx, s.coverageNews())
		}
		if err := s.tune(); err != nil {
			return err
		}
		return s.explainSilence(ctx, s.measureAll(ctx))
	})
	if err != nil {
		rec.EndTest(result.Test{Name: test.Name, Spec: test.Spec}, statusOf(ctx), err)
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
	args := beginArgs{Name: s.test.Name, Spec: asked, Builtin: devices.NamesBuiltin(asked)}
	for _, end := range s.ends {
		if args.Side = end.side; end.side == server && !s.loopback {
			args.Spec = forServer(asked)
		}
		end.queued = func(ahead int) {
			if s.Queued != nil {
				s.Queued(ahead)
			}
		}
		offer, err := stepBegin.call(ctx, end, setUpTime(asked, 0), args)
		if err != nil {
			return err
		}
		if s.roles[end.side] != nil && !offer.Named() {
			offer.Inventory = s.roles[end.side]
		}
		s.offers[end.side] = offer
		end.host = offer.Facts.Name
		if offer.Fallback && len(asked.Only(spec.Judging).Options()) > 0 {
			return fmt.Errorf("%s: %w", end, errLimitOnFallback)
		}
	}
	return s.choosePorts(ctx)
}

// forServer is what another host is told of a test. It offers all its ports unasked.
func forServer(test spec.Spec) spec.Spec {
	if spec.IsAll(spec.RemoteDevice.Of(test)) {
		test = test.Without(spec.RemoteDevice.Option)
	}
	return test.Only(spec.Shared)
}

var errLimitOnFallback = errors.New("this host shows no RDMA device, and a limit is never judged on the built-in one unasked; " +
	"run stride doctor, or give -d " + devices.Builtin + " to judge TCP")

// end closes the test at both ends, and returns the best account of why it failed, if it did.
func (s *session) end(ctx context.Context, reason error) error {
	told := failureOf(reason)
	if reason != nil && ctx.Err() != nil {
		told = &failure{Message: fmt.Sprintf("%s was interrupted", s.ends[client])}
	}
	limit := setUpTime(s.test.Spec, s.plan.qps())
	if reason != nil {
		limit = endTime
	}
	ctx = context.WithoutCancel(ctx)
	// The server goes first: on iWARP, the client's closing would look like a fault there.
	for _, end := range slices.Backward(s.ends[:]) {
		fault, err := stepEnd.call(ctx, end, limit, endArgs{told})
		switch {
		case reason == nil:
			reason = err
		case causeOf(reason) != causeEcho && causeOf(reason) != causeSilence:
		case end.conn.Context().Err() != nil:
			reason = fmt.Errorf("%s: %w", end, context.Cause(end.conn.Context()))
		case fault != nil && fault.Cause == "":
			reason = fmt.Errorf("%s, %s: %w", end, stepAwait.doing, fault)
		}
	}
	return reason
}

func (s *session) sameHost() bool {
	boot := s.offers[client].Facts.BootID
	return s.loopback || boot != "" && boot == s.offers[server].Facts.BootID
}

// stepTime bounds any step that moves no traffic.
func (s *session) stepTime() time.Duration { return setUpTime(s.test.Spec, s.plan.qps()) }

// connect has both ends make and connect a plan's queues, in place of any that they hold.
func (s *session) connect(ctx context.Context, p plan) error {
	s.plan, s.writesInOrder, s.routes = p, true, make([][2]rdma.Route, len(p.Rails))
	args := openArgs{Plan: p}
	for _, end := range s.ends {
		answer, err := stepOpen.call(ctx, end, s.stepTime(), args)
		if err != nil {
			return err
		}
		for i, l := range p.Lanes {
			if len(answer.Lanes) != len(p.Lanes) || len(answer.Lanes[i].Endpoints) != l.QPs {
				return fmt.Errorf("%s made other queues than the plan has", end)
			}
		}
		if s.opened[end.side] = answer; s.sameHost() {
			args.Taken = answer.CPUs
		}
	}
	var greetings []laneTask
	for i, l := range p.Lanes {
		answers, err := stepConnect.both(ctx, s.Client, s.stepTime(), connectArgs{i, s.opened[server].Lanes[i]}, connectArgs{i, s.opened[client].Lanes[i]})
		if err != nil {
			return err
		}
		for end, answer := range answers {
			copy(s.opened[end].Lanes[i].Endpoints, answer.Endpoints)
			taken := &s.routes[l.Rail][end]
			if !l.Load { // which comes last, and may have another class
				*taken = answer.Route
			}
			taken.LevelIgnored = taken.LevelIgnored || answer.Route.LevelIgnored
		}
		s.writesInOrder = s.writesInOrder && answers[client].WritesInOrder && answers[server].WritesInOrder
		if p.Rails[l.Rail].Protocol == rdma.IWARP {
			greetings = append(greetings, laneTask{Lane: i})
		}
	}
	if greetings == nil {
		return nil
	}
	_, err := s.runPhase(ctx, &phaseOrder{armArgs: armArgs{Jobs: greetings, Greet: true}, patience: s.stepTime()})
	return err
}
