package control

import (
	"errors"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// Cause says what kind of thing went wrong, which decides who answers for it. It is empty if unknown.
type Cause string

// The causes.
const (
	// Usage is a request that a host cannot meet. It is the user's mistake if no host can.
	Usage Cause = "usage"
	// Unsupported is a request for something that a device lacks.
	Unsupported Cause = "unsupported"
	// HostLost is a host that never joined, or has stopped answering.
	HostLost Cause = "host-lost"
	// Withheld is a host that the administrator has drained or cordoned. It has shown no fault.
	Withheld Cause = "withheld"
	// NoPath is traffic that got no answer.
	NoPath Cause = "no-path"
	// PortTaken is a source port that another socket holds.
	PortTaken Cause = "port-taken"
	// Secondary is only the effect of a fault elsewhere, such as a flushed request.
	Secondary Cause = "secondary"
	// Device is a NIC, port or driver that failed.
	Device Cause = "device"
)

// IsRefusal reports whether a host turned a request down, with nothing broken.
func (c Cause) IsRefusal() bool { return c == Usage || c == Unsupported }

// Error is a failure on one host, in a form that crosses the connection. It never wraps a
// *spec.Error, so that one host's refusal of an option is not taken for the user's mistake.
type Error struct {
	Cause   Cause  `json:"cause,omitempty"`
	Message string `json:"message"`
	// ended is why the connection ended, where that is the failure.
	ended error
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error { return e.ended }

// WithCause gives an error a cause, in place of any that it has.
func WithCause(cause Cause, err error) error { return &Error{Cause: cause, Message: err.Error()} }

// ErrorOf is an error with its cause, or nil for nil.
func ErrorOf(err error) *Error {
	if err == nil {
		return nil
	}
	return &Error{Cause: CauseOf(err), Message: err.Error()}
}

// CauseOf tells an error's cause.
func CauseOf(err error) Cause {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Cause
	}
	if _, ok := errors.AsType[*spec.Error](err); ok {
		return Usage
	}
	if errors.Is(err, rdma.ErrUnsupported) {
		return Unsupported
	}
	if errors.Is(err, rdma.ErrPortTaken) {
		return PortTaken
	}
	if _, ok := errors.AsType[*rdma.AsyncError](err); ok {
		return Device
	}
	failed, ok := errors.AsType[*rdma.CompletionError](err)
	if !ok {
		return ""
	}
	switch failed.Status {
	case rdma.RetryExceeded, rdma.ResponseTimeout:
		return NoPath
	case rdma.Flushed:
		return Secondary
	default:
		return Device
	}
}
