package rdma

import (
	"errors"
	"fmt"
)

// ErrUnsupported marks what a device cannot do, as opposed to what broke.
var ErrUnsupported = errors.New("not supported by this device")

// ErrPortTaken marks a Path's SourcePort that another socket holds.
var ErrPortTaken = errors.New("another socket holds that source port")

// DepthError is a send queue that the provider refuses, though it is within the limit that the device
// reports. A ConnectX, for one, counts 64-byte blocks, and some requests take several.
type DepthError struct {
	Device     string
	Connection Connection
	// Most is the deepest such queue that the provider makes.
	Asked, Most int
}

func (e *DepthError) Error() string {
	return fmt.Sprintf("%s cannot queue %d of these requests on one %s QP, only %d; lower --tx-depth",
		e.Device, e.Asked, e.Connection, e.Most)
}

// Status is an ibv_wc_status. Devices that are not verbs use the nearest one.
type Status int

// The statuses that stride tells apart, with libibverbs' values.
const (
	LocalLengthError     Status = 1
	LocalQPError         Status = 2
	LocalProtectionError Status = 4
	Flushed              Status = 5
	BadResponse          Status = 7
	LocalAccessError     Status = 8
	RemoteInvalidRequest Status = 9
	RemoteAccessError    Status = 10
	RemoteOperationError Status = 11
	RetryExceeded        Status = 12
	RNRRetryExceeded     Status = 13
	RemoteAborted        Status = 16
	FatalError           Status = 19
	ResponseTimeout      Status = 20
	GeneralError         Status = 21
)

const (
	askPeer   = "see the other end's error and its kernel log (dmesg)"
	askKernel = "see the kernel log (dmesg) for the driver's reason"
	askPath   = "check that both ports are up, and that the GIDs, MTU and traffic class suit every switch between them"
)

var statuses = map[Status]struct{ name, meaning, advice string }{
	LocalLengthError: {
		"LOC_LEN_ERR", "a message is longer than the port or the posted receive allows", "try smaller messages",
	},
	LocalQPError: {
		"LOC_QP_OP_ERR",
		"the NIC refused a request as malformed",
		"try stride write bw --no-tune; " + askKernel,
	},
	LocalProtectionError: {
		"LOC_PROT_ERR", "the NIC could not reach a local buffer",
		"check the IOMMU, and for GPU memory ACS; " + askKernel,
	},
	Flushed:          {"WR_FLUSH_ERR", "the QP had already failed or its connection was closed", askPeer},
	BadResponse:      {"BAD_RESP_ERR", "the peer's answer made no sense", askPeer},
	LocalAccessError: {"LOC_ACCESS_ERR", "an incoming request broke a local buffer's access rights", askPeer},
	RemoteInvalidRequest: {
		"REM_INV_REQ_ERR", "the peer's NIC does not accept this request", "try a lower --mtu, or fewer reads in flight",
	},
	RemoteAccessError:    {"REM_ACCESS_ERR", "the peer's NIC refused access to its buffer", askPeer},
	RemoteOperationError: {"REM_OP_ERR", "the peer's NIC could not carry out the request", askPeer},
	RetryExceeded:        {"RETRY_EXC_ERR", "the peer acknowledged nothing through every retry", askPath},
	RNRRetryExceeded: {
		"RNR_RETRY_EXC_ERR",
		"the peer had no receive posted through every retry",
		"give the receiver a core of its own, or a deeper queue",
	},
	RemoteAborted:   {"REM_ABORT_ERR", "the peer aborted the operation", askPeer},
	FatalError:      {"FATAL_ERR", "the device failed", askKernel},
	ResponseTimeout: {"RESP_TIMEOUT_ERR", "the peer did not answer in time", askPath},
	GeneralError:    {"GENERAL_ERR", "the device reported an error of no known kind", askKernel},
}

// CompletionError is a request that failed, or an iWARP connection that broke.
type CompletionError struct {
	QP         int // index in the queue
	Status     Status
	VendorCode uint32
	// Detail is what the device adds, such as a Terminate's reason.
	Detail string
}

func (e *CompletionError) Error() string {
	known, ok := statuses[e.Status]
	if !ok {
		known = statuses[GeneralError]
		known.name = fmt.Sprintf("status %d", e.Status)
	}
	if e.VendorCode != 0 {
		known.name += fmt.Sprintf(", vendor code %#x", e.VendorCode)
	}
	if e.Detail != "" {
		known.name += ": " + e.Detail
	}
	return fmt.Sprintf("QP %d: %s (%s); %s", e.QP, known.meaning, known.name, known.advice)
}

// AsyncError is a fault that a device reports outside any completion.
type AsyncError struct {
	Device string
	// Port is the port concerned, or 0 where the fault is the device's or a queue's.
	Port   int
	Event  string // the name of the ibv_event_type
	Advice string // what it means and what to try
}

// QPFatal is the Event of a QP that broke. Intel's NICs raise it when a QP runs out of retries too.
const QPFatal = "QP_FATAL"

// DeviceFatal is the Event of a device that failed or was removed. It must be opened again before it can be used.
const DeviceFatal = "DEVICE_FATAL"

func (e *AsyncError) Error() string {
	where := e.Device
	if e.Port != 0 {
		where = fmt.Sprintf("%s port %d", e.Device, e.Port)
	}
	return fmt.Sprintf("%s reported %s: %s", where, e.Event, e.Advice)
}
