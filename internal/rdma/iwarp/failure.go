package iwarp

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

// terminateLinger bounds how long Close waits for a peer to take a Terminate.
const terminateLinger = 500 * time.Millisecond

// statuses gives the nearest verbs status at the end that found a fault and at the end that caused it.
func statuses(cause wire.Cause) (finder, offender rdma.Status) {
	switch cause {
	case wire.SourceSTag, wire.SourceBounds, wire.AccessRights,
		wire.TargetSTag, wire.TargetBounds, wire.CannotInvalidate:
		return rdma.LocalAccessError, rdma.RemoteAccessError
	case wire.TooLong:
		return rdma.LocalLengthError, rdma.RemoteInvalidRequest
	case wire.NoBuffer:
		return rdma.BadResponse, rdma.RNRRetryExceeded
	case wire.TooManyReads:
		return rdma.BadResponse, rdma.RemoteInvalidRequest
	default:
		return rdma.BadResponse, rdma.RemoteOperationError
	}
}

// report keeps the queue's first failure, though one with a cause outranks a mere disconnection.
func (p *qp) report(status rdma.Status, detail string) {
	q := p.queue
	saysMore := q.failure != nil && q.failure.Status == rdma.Flushed && status != rdma.Flushed
	if q.failure == nil || saysMore {
		q.failure = &rdma.CompletionError{QP: int(p.index), Status: status, Detail: detail}
	}
}

// refuse ends the connection over a frame that cannot be taken.
func (p *qp) refuse(err error) {
	cause, peersFault := errors.AsType[wire.Cause](err)
	if !peersFault {
		p.failLocally(err)
		return
	}
	status, _ := statuses(cause)
	p.report(status, "sent the peer a Terminate: "+cause.Error())
	p.terminate(cause)
}

// failLocally ends the connection over memory of this end's that cannot be used.
func (p *qp) failLocally(err error) {
	p.report(rdma.LocalProtectionError, err.Error())
	if p.state == terminating { // the frame that must precede the Terminate cannot be finished
		p.disconnect()
		return
	}
	p.terminate(wire.LocalFailure)
}

func (p *qp) terminate(cause wire.Cause) {
	p.state = terminating
	p.cause = cause
	p.transmit()
}

func (p *qp) terminatedByPeer(cause wire.Cause) {
	_, status := statuses(cause)
	p.report(status, "the peer sent a Terminate: "+cause.Error())
	p.disconnect()
}

// lostWhileSending first reads what came before the reset, since a Terminate would say why.
func (p *qp) lostWhileSending(errno unix.Errno) {
	if p.state == established {
		for p.socket >= 0 && p.receive() {
		}
	}
	p.lost(errno)
}

func (p *qp) lost(err error) {
	switch {
	case p.state >= terminating: // reported already
	case errors.Is(err, io.EOF):
		p.report(rdma.Flushed, "the peer closed the connection")
	case errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
		p.report(rdma.Flushed, "the peer reset the connection")
	default:
		p.report(rdma.RetryExceeded, "TCP: "+err.Error())
	}
	p.disconnect()
}

// deliverTerminates keeps sockets open while a Terminate waits behind other data, which closing
// would discard.
func (q *queue) deliverTerminates() {
	deadline := time.Now().Add(terminateLinger)
	for i := range q.qps {
		for q.qps[i].owesTerminate() && time.Now().Before(deadline) {
			if q.poller.wait(time.Millisecond) != nil || q.progress() != nil {
				return
			}
		}
	}
}

func (p *qp) owesTerminate() bool {
	if p.state != terminated {
		return p.state == terminating
	}
	unsent, err := unix.IoctlGetInt(p.socket, unix.SIOCOUTQNSD)
	return err == nil && unsent > 0
}
