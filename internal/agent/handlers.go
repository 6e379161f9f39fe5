package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/rdma"
	"stride/internal/ttl"
)

// handlers lists every call that the agent answers.
func (a *agent) handlers() control.Handlers {
	h := control.Handlers{}
	protocol.Identify.Handle(h, func(context.Context, protocol.Nothing) (protocol.Identity, error) {
		name, _ := os.Hostname() // it is left out if unknown
		return protocol.Identity{ID: processID, Hostname: name}, nil
	})
	protocol.Clock.Handle(h, func(context.Context, protocol.Nothing) (int64, error) { return rdma.Now(), nil })

	handleStep(a, h, protocol.Describe, (*end).describe)
	handleStep(a, h, protocol.Begin, (*end).begin)
	handleStep(a, h, protocol.Queues, (*end).open)
	handleStep(a, h, protocol.Join, (*end).connect)
	handleStep(a, h, protocol.Arm, (*end).arm)
	handleStep(a, h, protocol.Start, (*end).run)
	handleStep(a, h, protocol.Await, (*end).await)
	handleStep(a, h, protocol.Stop, (*end).stop)
	handleStep(a, h, protocol.Collect, (*end).collect)
	handleStep(a, h, protocol.Abandon, (*end).abandon)
	handleStep(a, h, protocol.Report, (*end).report)
	handleStep(a, h, protocol.End, (*end).end)

	handleReserved(a, h, protocol.Reserve, func(context.Context, protocol.Nothing) (protocol.Nothing, error) {
		return protocol.Nothing{}, nil
	})
	handleSharable(a, h, protocol.Survey, a.survey)
	handleSharable(a, h, protocol.Counters, a.counters)
	handleSharable(a, h, protocol.Gateway, checkGateway)
	handleSharable(a, h, protocol.Trace, func(_ context.Context, probes []ttl.Probe) ([]ttl.Answer, error) {
		return ttl.Send(probes)
	})
	handleReserved(a, h, protocol.Open, a.openRank)
	handleReserved(a, h, protocol.Connect, a.connectRank)
	handleReserved(a, h, protocol.Schedule, a.schedule)
	handleReserved(a, h, protocol.Load, a.load)
	handleReserved(a, h, protocol.Run, a.run)
	handleReserved(a, h, protocol.Listen, a.listenForProbes)
	handleReserved(a, h, protocol.Probe, a.probe)
	handleReserved(a, h, protocol.Progress, a.progress)
	handleReserved(a, h, protocol.Close, a.closeRank)
	a.handleStorage(h)
	handleSharable(a, h, protocol.Tool, a.runTool)
	a.handleWatch(h)
	handleReserved(a, h, protocol.Conform, conform)
	handleReserved(a, h, protocol.PortCounts, a.portCounts)
	handleReserved(a, h, protocol.Perftest, a.runPerftest)

	for name, handler := range h {
		h[name] = a.holdingOffIdle(handler)
	}
	return h
}

var (
	errOutOfTurn = errors.New("the client asked for a step out of turn")
	errGuest     = &control.Error{
		Cause: control.Usage,
		Message: "this server only answers tests from their own client; for a fabric run or --hosts, " +
			"run stride serve there with a token, and without --open",
	}
)

// handleReserved answers a call that needs the host to itself until the connection ends.
func handleReserved[Request, Reply any](
	a *agent, h control.Handlers, method control.Method[Request, Reply],
	answer func(context.Context, Request) (Reply, error),
) {
	method.Handle(h, func(ctx context.Context, request Request) (reply Reply, err error) {
		if err := a.reserve(ctx); err != nil {
			return reply, err
		}
		return answer(ctx, request)
	})
}

// handleSharable is handleReserved for a call that disturbs no test, and so needs no turn after protocol.Share.
func handleSharable[Request, Reply any](
	a *agent, h control.Handlers, method control.Method[Request, Reply],
	answer func(context.Context, Request) (Reply, error),
) {
	method.Handle(h, func(ctx context.Context, request Request) (reply Reply, err error) {
		if !a.turn.shared.Load() {
			if err := a.reserve(ctx); err != nil {
				return reply, err
			}
		}
		return answer(ctx, request)
	})
}

// handleStep answers a step with the end that its session names.
func handleStep[Request, Reply any](
	a *agent, h control.Handlers, step control.Step[Request, Reply],
	answer func(*end, context.Context, Request) (Reply, error),
) {
	step.Handle(h, func(ctx context.Context, session control.Session, request Request) (reply Reply, err error) {
		e, err := a.enterStep(session)
		if err != nil {
			return reply, err
		}
		defer a.leaveStep(session, e)
		return answer(e, ctx, request)
	})
}

// maxEnds is an end for each direction of more rails than any host has.
const maxEnds = 256

func (a *agent) enterStep(session control.Session) (*end, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e := a.ends[session]; e != nil {
		return e, nil
	}
	full := len(a.ends) >= maxEnds || a.Access == Guest && len(a.ends) > 0
	if full || session == 0 { // steps without a session would not run in order
		return nil, errOutOfTurn
	}
	a.ends[session] = &end{agent: a}
	return a.ends[session], nil
}

// leaveStep keeps an end only while it has a test.
func (a *agent) leaveStep(session control.Session, e *end) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if e.test == nil {
		delete(a.ends, session)
	} else {
		a.idleTimeout = e.idleTimeout()
	}
	if len(a.ends) == 0 {
		a.idleTimeout = idleBetween
	}
}

// holdingOffIdle stops the idle timer while any call is under way.
func (a *agent) holdingOffIdle(handler control.Handler) control.Handler {
	count := func(change int) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.calls += change
		if a.calls == 0 {
			a.idle.Reset(a.idleTimeout)
		} else {
			a.idle.Stop()
		}
	}
	return func(ctx context.Context, session control.Session, request json.RawMessage) (any, error) {
		count(+1)
		defer count(-1)
		return handler(ctx, session, request)
	}
}
