package protocol

import (
	"errors"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// Cause says what kind of thing went wrong, which decides who answers for it.
type Cause string

// The causes.
const (
	// Usage is a request that a host cannot meet. It is the user's mistake if no host can.
	Usage Cause = "usage"
	// HostLost is a host that never joined, or no longer answers.
	HostLost Cause = "host-lost"
	// NoPath is traffic that did not get through.
	NoPath Cause = "no-path"
	// Device is a NIC, port or driver that failed.
	Device Cause = "device"
)

// Error is a failure on one host. It wraps nothing, so that one host's refusal of an option is never
// taken for the user's mistake.
type Error struct {
	Cause   Cause
	Message string
}

func (e *Error) Error() string { return e.Message }

// WithCause gives an error a cause, in place of any that it has.
func WithCause(cause Cause, err error) error { return &Error{Cause: cause, Message: err.Error()} }

// CauseOf tells an error's cause. It gives otherwise where the error does not say.
func CauseOf(err error, otherwise Cause) Cause {
	if remote, ok := errors.AsType[*Error](err); ok && remote.Cause != "" {
		return remote.Cause
	}
	if _, ok := errors.AsType[*spec.Error](err); ok || errors.Is(err, rdma.ErrUnsupported) {
		return Usage
	}
	if _, ok := errors.AsType[*rdma.AsyncError](err); ok {
		return Device
	}
	if failed, ok := errors.AsType[*rdma.CompletionError](err); ok {
		switch failed.Status {
		case rdma.RetryExceeded, rdma.ResponseTimeout, rdma.Flushed:
			return NoPath
		default:
			return Device
		}
	}
	return otherwise
}
