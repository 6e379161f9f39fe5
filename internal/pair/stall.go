package pair

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/spec"
)

// stall is traffic that stood still with no error from any device. Unlike a QP that ran out of
// retries, it does not show that a packet ever left the NIC.
type stall struct {
	message string
	job     int
	from    protocol.Side
	// outlastedRetries is set where a QP whose packets were dropped would have failed by then.
	outlastedRetries bool
}

func (s *stall) Error() string { return s.message }

func (s *stall) Unwrap() error { return &control.Error{Cause: control.NoPath, Message: s.message} }

func (s *session) stalled(order *phaseOrder, job int, count uint64, stood time.Duration) error {
	from := s.initiator(order, job)
	w := s.plan.Workers[order.Jobs[job].Worker]
	message := fmt.Sprintf(
		"%s, %s: traffic over %s stood still for %v after %d messages, though the control connection works",
		s.ends[from], stepAwait.doing, from.Of(s.plan.Rails[w.Rail]), stood.Round(100*time.Millisecond), count)
	resolved := s.plan.SpecOf(w)
	givesUp := resolved.Transport().Acknowledged && spec.QPTimeout.Of(resolved) > 0
	return &stall{
		message: message, job: job, from: from,
		outlastedRetries: givesUp && stood > 2*engine.RetryTime(resolved),
	}
}

// inspectStall ends a phase that stood still, and adds the state of its queues to the error.
func (s *session) inspectStall(ctx context.Context, err error) error {
	stood, stoodStill := errors.AsType[*stall](err)
	if !stoodStill {
		return err
	}
	var states []string
	for _, at := range []protocol.Side{stood.from, stood.from.Other()} {
		queues := s.abandon(ctx, at).Queues
		// The target of a Write or Read posts nothing.
		if stood.job < len(queues) && (at == stood.from || queues[stood.job].Posted > 0) {
			states = append(states, fmt.Sprintf("the %s's send queue: %s", at, queues[stood.job]))
		}
	}
	if states == nil {
		return err
	}
	return fmt.Errorf("%w (%s)", err, strings.Join(states, "; "))
}

func (s *stall) advice() string {
	const suspects = "a NIC that has stalled (see dmesg and its firmware), or pause frames that hold its port"
	if s.outlastedRetries {
		return "no QP ran out of retries, as it does when packets are dropped, so suspect " + suspects
	}
	return "no QP has run out of retries to show that packets left the NIC, " +
		"so the cause may be the network, " + suspects +
		"; a run over RC with the default --timeout and --qp-timeout tells which"
}
