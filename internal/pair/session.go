package pair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"stride/internal/devices"
	"stride/internal/gpu"
	"stride/internal/host"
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
}

// session is the coordinator's state during one test.
type session struct {
	*Client
	rec    *result.Recorder
	test   Test
	offers [2]route.Offer
	choice route.Choice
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
	// deadPaths holds the source ports that carried nothing.
	deadPaths []int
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
	named := spec.Device.Of(asked)
	args := beginArgs{Name: s.test.Name, Spec: asked, Builtin: len(named) > 0 && named[0].Name == devices.Builtin}
	for _, end := range s.ends {
		if args.Side = end.side; end.side == server && !s.loopback {
			args.Spec = asked.Only(spec.Shared)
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
		s.offers[end.side], end.host = offer, offer.Facts.Name
		if offer.Fallback && len(asked.Only(spec.Judging).Options()) > 0 {
			return fmt.Errorf("%s: %w", end, errLimitOnFallback)
		}
	}
	var err error
	s.choice, err = route.Choose(asked, &s.offers[client], &s.offers[server])
	return err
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

// tuningEnds lists the test's ports, the initiator's first.
func (s *session) tuningEnds() []tuning.End {
	var ends []tuning.End
	first := initiators(s.test.Spec)[0]
	for _, rail := range s.choice.Rails {
		for _, side := range []side{first, first.other()} {
			ends = append(ends, tuning.EndOf(&s.offers[side].Facts, side.of(rail).Device, side.of(rail).Port))
		}
	}
	return ends
}

func (s *session) resolve(asked spec.Spec) (*tuning.Plan, error) {
	saved, err := savedTunings(asked)
	if err != nil {
		return nil, err
	}
	return tuning.Resolve(tuning.Request{Asked: asked, Ends: s.tuningEnds(), Rails: len(s.choice.Rails), Ceiling: s.oneWayCeiling, Saved: saved})
}

func (s *session) tune() (err error) {
	asked := s.test.Spec
	if !spec.UnderLoad.Of(asked) {
		s.tuned, err = s.resolve(asked)
		return err
	}
	if s.tuned, err = s.resolve(asked.Without(spec.Pace.Option)); err != nil {
		return err
	}
	s.load, err = s.resolve(loadSpec(asked))
	return err
}

// pathOptions are those that say how packets travel, whatever they carry.
var pathOptions = []*spec.Option{
	spec.Connection.Option, spec.RDMACM.Option, spec.IPv6.Option, spec.PKey.Option, spec.MTU.Option,
	spec.ServiceLevel.Option, spec.TrafficClass.Option, spec.DSCP.Option, spec.FlowLabel.Option, spec.UDPPort.Option,
	spec.QPTimeout.Option, spec.Retries.Option, spec.RNRRetries.Option, spec.CRC.Option,
}

// streamOver is a plain stream over the same path as a test.
func streamOver(test spec.Spec, verb string, kept ...*spec.Option) spec.Spec {
	others := slices.DeleteFunc(test.Options(), func(option *spec.Option) bool {
		return slices.Contains(pathOptions, option) || slices.Contains(kept, option)
	})
	return spec.Measure.Set(spec.Verb.Set(test.Without(others...), verb), spec.Bandwidth)
}

// loadSpec is the stream beside a latency test: the same verb, and the same class unless asked otherwise.
func loadSpec(asked spec.Spec) spec.Spec {
	verb := spec.Verb.Of(asked)
	if verb == spec.Atomic {
		verb = spec.Write
	}
	load := streamOver(asked, verb, spec.Pace.Option, spec.Events.Option, spec.NoTune.Option, spec.Verify.Option)
	if spec.LoadTrafficClass.In(asked) {
		load = spec.TrafficClass.Set(load.Without(spec.DSCP.Option), spec.LoadTrafficClass.Of(asked))
	}
	if spec.LoadServiceLevel.In(asked) {
		load = spec.ServiceLevel.Set(load, spec.LoadServiceLevel.Of(asked))
	}
	return load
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
			s.routes[l.Rail][end] = answer.Route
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

// tell records news, here and on the server.
func (s *session) tell(ctx context.Context, n news) {
	n.tell(s.rec)
	if !s.loopback {
		if late := s.takeUnsent(); late != nil {
			n.Progress, n.Interval = late.Progress, late.Interval
		}
		// The server only shows it. If the server is gone, the next step says so.
		_, _ = stepReport.call(context.WithoutCancel(ctx), s.ends[server], endTime, n)
	}
}

// tellSoon is tell for news of a running point, which must not wait for the server.
func (s *session) tellSoon(n news) {
	n.tell(s.rec)
	if !s.loopback {
		s.unsent = &n
	}
}

func (s *session) takeUnsent() *news {
	n := s.unsent
	s.unsent = nil
	return n
}

// Precheck finds what this host alone can tell is wrong with a test, before any peer is waited for.
func Precheck(system host.System, test spec.Spec) error {
	if err := gpu.Check(test); err != nil {
		return err
	}
	list, err := devices.List(system)
	if err != nil {
		return err
	}
	offer, err := route.NewOffer(system, list, test, netip.IPv6Loopback())
	if err != nil || !spec.Verb.In(test) {
		return err
	}
	if offer.Fallback && len(test.Only(spec.Judging).Options()) > 0 {
		return errLimitOnFallback
	}
	// The test need only suit one port, and the ceiling of a paced one takes both ends.
	for _, candidate := range offer.Candidates {
		ends := []tuning.End{tuning.EndOf(&offer.Facts, candidate.Device, candidate.Port)}
		if _, err = tuning.Resolve(tuning.Request{Asked: test.Without(spec.Pace.Option, spec.Tuned.Option), Ends: ends}); err == nil {
			break
		}
	}
	return err
}
