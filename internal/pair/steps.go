package pair

import (
	"context"
	"errors"
	"fmt"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/spec"
)

// remote is the coordinator's hold on an end.
type remote struct {
	node    *cluster.Node
	session control.Session
	side    protocol.Side
	host    string
}

func (r *remote) String() string { return r.side.String() + " " + r.host }

func (r *remote) wrongJobs() error {
	return fmt.Errorf("%s answered for other jobs than it was given; run the same release everywhere", r)
}

// step is something that the coordinator asks of an end.
type step[Request, Reply any] struct {
	wire control.Step[Request, Reply]
	// doing says, in an error, what was going on.
	doing string
}

func newStep[Request, Reply any](wire control.Step[Request, Reply], doing string) step[Request, Reply] {
	return step[Request, Reply]{wire, doing}
}

var (
	stepSurvey  = newStep(protocol.Describe, "describing its host")
	stepBegin   = newStep(protocol.Begin, "choosing a device")
	stepOpen    = newStep(protocol.Queues, "making queues")
	stepConnect = newStep(protocol.Join, "connecting")
	stepArm     = newStep(protocol.Arm, "preparing to measure")
	stepRun     = newStep(protocol.Start, "starting to measure")
	stepAwait   = newStep(protocol.Await, "measuring")
	stepStop    = newStep(protocol.Stop, "stopping")
	stepCollect = newStep(protocol.Collect, "counting what arrived")
	stepAbandon = newStep(protocol.Abandon, "saving what was measured")
	stepReport  = newStep(protocol.Report, "showing results")
	stepEnd     = newStep(protocol.End, "ending the test")
)

// call asks an end for a step. Its errors name the end and the step.
func (s step[Request, Reply]) call(ctx context.Context, r *remote, timeout time.Duration, request Request) (
	Reply, error,
) {
	reply, err := s.wire.Call(ctx, r.node.Client, r.session, timeout, request)
	return reply, r.explain(s.doing, err)
}

// both asks the two ends for a step at once. The first failure ends the wait for the other.
func (s step[Request, Reply]) both(ctx context.Context, c *Client, timeout time.Duration, ofClient, ofServer Request) (
	replies [2]Reply, err error,
) {
	requests := [2]Request{ofClient, ofServer}
	err = cluster.Each(ctx, c.ends[:], func(ctx context.Context, end *remote) (err error) {
		replies[end.side], err = s.call(ctx, end, timeout, requests[end.side])
		return err
	})
	return replies, err
}

// explain names the end, and what it was doing, in a call's error. Both ends are the user's choice,
// so either's refusal of an option is the user's mistake.
func (r *remote) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	if control.CauseOf(err) == control.Usage {
		return fmt.Errorf("%s: %w", r, &spec.Error{Reason: err.Error()})
	}
	if _, late := errors.AsType[*control.TimeoutError](err); late {
		// A connection manager may wait for ever for an answer.
		err = control.WithCause(control.NoPath, fmt.Errorf("%w; if the host is only slow, raise --timeout", err))
	}
	return fmt.Errorf("%s, %s: %w", r, doing, err)
}
