package pair

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// cause sorts failures by what the coordinator does about them.
type cause string

const (
	// causeUsage is a mistake in what was asked.
	causeUsage cause = "usage"
	// causeSilence is traffic that got no answer, which is worth a look at the path.
	causeSilence cause = "silence"
	// causeEcho is only the effect of a fault elsewhere, such as a flushed request.
	causeEcho cause = "echo"
)

// failure is an error in a form that crosses the control connection.
type failure struct {
	Message string `json:"message"`
	Cause   cause  `json:"cause,omitempty"`
}

func (f *failure) Error() string { return f.Message }

// Unwrap lets callers see a usage error for what it is.
func (f *failure) Unwrap() error {
	if f.Cause == causeUsage {
		return &spec.Error{Reason: f.Message}
	}
	return nil
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	return &failure{err.Error(), causeOf(err)}
}

func causeOf(err error) cause {
	if known, ok := errors.AsType[*failure](err); ok {
		return known.Cause
	}
	if _, ok := errors.AsType[*spec.Error](err); ok {
		return causeUsage
	}
	if failed, ok := errors.AsType[*rdma.CompletionError](err); ok {
		switch failed.Status {
		case rdma.RetryExceeded, rdma.ResponseTimeout:
			return causeSilence
		case rdma.Flushed:
			return causeEcho
		default:
		}
	}
	return ""
}

// connectCause sorts a connection manager's failure. Its packets can be dropped like any others,
// but want of something on this host says nothing of the path.
func connectCause(err error) cause {
	isAny := func(known ...error) bool {
		return slices.ContainsFunc(known, func(one error) bool { return errors.Is(err, one) })
	}
	switch {
	case isAny(syscall.ETIMEDOUT, syscall.EHOSTUNREACH, syscall.ENETUNREACH, syscall.ECONNREFUSED, syscall.ECONNRESET):
		return causeSilence
	case isAny(io.EOF, syscall.EPIPE):
		return causeEcho
	}
	return causeOf(err)
}

// watchFaults ends the test at a device's fault. A broken QP may only have run out of retries, which
// says nothing of the other QPs and calls for a look at the path. So off iWARP it is only noted, and
// its requests' own failure, or their standing still, ends the phase.
func (q *queues) watchFaults(device string, faults <-chan *rdma.AsyncError) {
	for {
		select {
		case <-q.health.Done():
			return
		case fault, open := <-faults:
			if !open {
				return
			}
			switch i := slices.IndexFunc(q.plan.Rails, func(rail route.Rail) bool {
				own := q.side.of(rail)
				return own.Device == device && (fault.Port == 0 || fault.Port == own.Port)
			}); {
			case i < 0:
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
	const eventLag = 100 * time.Millisecond
	failed, ok := errors.AsType[*rdma.CompletionError](err)
	if !ok || failed.Status != rdma.Flushed && failed.Status != rdma.FatalError {
		return err
	}
	select {
	case <-q.intact.Done():
		return &failure{context.Cause(q.intact).Error(), causeSilence}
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
