package agent

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"stride/internal/control"
	"stride/internal/rdma"
	"stride/internal/route"
)

// connectCause sorts a connection manager's failure. Its packets can be dropped like any others,
// but want of something on this host says nothing of the path.
func connectCause(err error) control.Cause {
	isAny := func(known ...error) bool {
		return slices.ContainsFunc(known, func(one error) bool { return errors.Is(err, one) })
	}
	switch {
	case isAny(syscall.ETIMEDOUT, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ECONNREFUSED, syscall.ECONNRESET):
		return control.NoPath
	case isAny(io.EOF, syscall.EPIPE):
		return control.Secondary
	}
	return control.CauseOf(err)
}

// watchFaults ends the test at a device's fault. A broken QP may only have run out of retries, which
// says nothing of the other QPs and calls for a look at the path. So off iWARP it is only noted, and
// its requests' own failure, or their stall, ends the phase.
func (q *queues) watchFaults(device string, faults <-chan *rdma.AsyncError) {
	for {
		select {
		case <-q.health.Done():
			return
		case fault, open := <-faults:
			if !open {
				return
			}
			i := slices.IndexFunc(q.plan.Rails, func(rail route.Rail) bool {
				own := q.side.Of(rail)
				return own.Device == device && (fault.Port == 0 || fault.Port == own.Port)
			})
			switch {
			case i < 0: // on a port that the test does not use
			case fault.Event == rdma.QPFatal && q.plan.Rails[i].Protocol != rdma.IWARP:
				q.broke(fault)
			default:
				q.fail(fault)
			}
		}
	}
}

// explain puts a broken QP's event in place of a completion that gives no reason.
func (q *queues) explain(err error) error {
	// The event comes by another channel than the completion, and may come a little later.
	const eventLag = 100 * time.Millisecond
	failed, ok := errors.AsType[*rdma.CompletionError](err)
	if !ok || failed.Status != rdma.Flushed && failed.Status != rdma.FatalError {
		return err
	}
	select {
	case <-q.intact.Done():
		return &control.Error{Cause: control.NoPath, Message: context.Cause(q.intact).Error()}
	case <-q.health.Done():
	case <-time.After(eventLag):
	}
	return err
}

// fault is the first thing that went wrong at this end, or nil.
func (q *queues) fault() error {
	if q.phase != nil {
		return context.Cause(q.phase.health)
	}
	return context.Cause(q.health)
}
