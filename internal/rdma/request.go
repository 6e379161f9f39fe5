package rdma

import (
	"fmt"
	"slices"
)

// Op is the operation of a request.
type Op uint8

// The operations.
const (
	Send Op = iota
	SendImmediate
	Write
	WriteImmediate
	Read
	FetchAdd
	CompareSwap
	Receive
)

var opNames = []string{"send", "send-imm", "write", "write-imm", "read", "fetch-add", "compare-swap", "receive"}

func (o Op) String() string {
	if int(o) < len(opNames) {
		return opNames[o]
	}
	return fmt.Sprintf("op-%d", uint8(o))
}

// MarshalText gives the operation's name.
func (o Op) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads a name. One from a later release becomes an operation that nothing posts.
func (o *Op) UnmarshalText(text []byte) error {
	*o = Op(slices.Index(opNames, string(text)))
	return nil
}

// ConsumesReceive reports whether the operation uses up a receive at the peer.
func (o Op) ConsumesReceive() bool { return o == Send || o == SendImmediate || o == WriteImmediate }

// Fetches reports whether the operation brings data back, so that its completion is a round trip.
func (o Op) Fetches() bool { return o == Read || o.Atomic() }

// Atomic reports whether the operation is an 8-byte atomic.
func (o Op) Atomic() bool { return o == FetchAdd || o == CompareSwap }

// Flags qualify a request.
type Flags uint8

// The request flags.
const (
	// Signalled asks for a completion. Receives always get one.
	Signalled Flags = 1 << iota
	// Inline copies the payload during Post.
	Inline
)

// Request is one work request with one buffer. It holds no pointer, so a batch can go to C as it is.
type Request struct {
	ID         uint64 // comes back in the completion
	Addr       uint64
	RemoteAddr uint64
	// Operand is what FetchAdd adds, or what CompareSwap expects; Swap is what the latter stores.
	Operand   uint64
	Swap      uint64
	Length    uint32
	LocalKey  uint32
	RemoteKey uint32
	Immediate uint32 // in host order
	QP        uint32 // index in the queue; a shared receive queue ignores it
	// Destination is 0 for the QP's own peer, or a value from AddDestination.
	Destination uint32
	Op          Op
	Flags       Flags
}

// Completion reports a request that succeeded.
type Completion struct {
	ID uint64
	QP uint32 // index in the queue
	// Length and Immediate are set for receives. Length includes the connection's ReceivePrefix.
	Length    uint32
	Immediate uint32
	Received  bool
}
