package agent

import (
	"context"
	"net/netip"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/gpu"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// end is one side of a test between two hosts. Its steps run one at a time.
type end struct {
	agent *agent
	// test is nil between tests.
	test *endTest
}

// endTest is an end's state during a test.
type endTest struct {
	side    protocol.Side
	record  result.Test
	choices spec.Spec
	offer   route.Offer
	// rec is nil unless this host shows the results too.
	rec *result.Recorder
	// queues is nil until they are opened.
	queues *queues
}

// idleTimeout allows for the other end's slowest step.
func (e *end) idleTimeout() time.Duration {
	if q := e.test.queues; q != nil {
		return idleInTest + protocol.SetUpTimeout(q.plan.Spec, q.plan.QPs())
	}
	asked := e.test.record.Spec
	return idleInTest + protocol.SetUpTimeout(asked, spec.QPs.Of(asked))
}

// checkSide keeps a guest from making this host a client, which would dial an address of the guest's choosing.
func (a *agent) checkSide(side protocol.Side) error {
	switch {
	case !side.IsValid():
		return errOutOfTurn
	case side == protocol.Client && a.Access == Guest:
		return errGuest
	}
	return nil
}

// describe gives this host, with the devices that a test with these options could use.
func (e *end) describe(_ context.Context, args protocol.BeginRequest) (host.Facts, error) {
	a := e.agent
	if err := a.checkSide(args.Side); err != nil {
		return host.Facts{}, err
	}
	choices, err := a.endChoices(args)
	if err != nil {
		return host.Facts{}, err
	}
	list, err := devices.List(a.System)
	if err != nil {
		return host.Facts{}, err
	}
	return devices.Describe(list, choices, a.System.Survey)
}

// begin waits for the host's turn, and offers its ports. Even if that fails, the test lasts until it is ended.
func (e *end) begin(ctx context.Context, args protocol.BeginRequest) (route.Offer, error) {
	a := e.agent
	if e.test != nil {
		return route.Offer{}, errOutOfTurn
	}
	if err := a.checkSide(args.Side); err != nil {
		return route.Offer{}, err
	}
	rec, err := a.takeTurn(ctx, args.Name)
	if err != nil {
		return route.Offer{}, err
	}
	e.test = &endTest{side: args.Side, record: result.Test{Name: args.Name, Spec: args.Spec}, rec: rec}
	e.test.choices, err = a.endChoices(args)
	if err != nil {
		return route.Offer{}, err
	}
	if err := a.checkCPUs(e.test.choices); err != nil {
		return route.Offer{}, err
	}
	e.test.offer, err = newOffer(a.System, e.test.choices, a.Address)
	return e.test.offer, err
}

func newOffer(system host.System, choices spec.Spec, address netip.Addr) (route.Offer, error) {
	if err := gpu.Check(system, choices); err != nil {
		return route.Offer{}, err
	}
	list, err := devices.List(system)
	if err != nil {
		return route.Offer{}, err
	}
	return route.NewOffer(system, list, choices, address)
}

func (e *end) report(_ context.Context, update protocol.Update) (protocol.Nothing, error) {
	if e.test == nil {
		return protocol.Nothing{}, errOutOfTurn
	}
	if e.test.rec != nil {
		update.AddTo(e.test.rec)
	}
	return protocol.Nothing{}, nil
}

// end closes the test. It answers with this end's own first fault, which the coordinator may not
// have been told of yet.
func (e *end) end(ctx context.Context, args protocol.EndRequest) (*control.Error, error) {
	if e.test == nil {
		return nil, nil //nolint:nilnil // no fault is a valid answer
	}
	var fault, reason error
	if e.test.queues != nil {
		fault = e.test.queues.fault()
	}
	if args.Failure != nil {
		reason = args.Failure
	}
	return control.ErrorOf(fault), e.finish(context.WithoutCancel(ctx), reason)
}

func (e *end) finish(ctx context.Context, reason error) (err error) {
	test := e.test
	e.test = nil
	switch {
	case test.queues == nil:
	case e.agent.Keep != nil:
		test.queues.abortPhase()
		e.agent.Keep(test.queues.close)
	default:
		err = test.queues.close()
	}
	if test.rec != nil && reason != nil {
		test.rec.EndTest(test.record, protocol.EarlyStatus(ctx), reason)
	}
	e.agent.turn.leave(reason)
	return err
}
