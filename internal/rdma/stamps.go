package rdma

import (
	"context"
	"math"
	"time"
)

// TickClock is a counter that runs at KHz, and wraps to 0 after Mask.
type TickClock struct {
	KHz, Mask uint64
}

// Nanoseconds is the clock of Now, and of the kernel's timestamps.
var Nanoseconds = TickClock{KHz: 1e6, Mask: math.MaxUint64}

// Between is the time from one reading to a later one. An earlier one looks nearly a whole turn later.
func (c TickClock) Between(from, to uint64) time.Duration {
	const longest = 1 << 62
	ticks := (to - from) & c.Mask
	return time.Duration(min(math.Round(float64(ticks)*1e6/float64(c.KHz)), longest))
}

// Address is the way to one port with one flow label. Close it once no request uses it, and before its device.
type Address interface{ Close() error }

// DatagramQueue is a UD Queue for a few messages to many peers, on a thread that mostly sleeps.
type DatagramQueue interface {
	Queue
	// NewAddress may wait for ARP, so any goroutine may call it. It ignores the path's Remote.
	NewAddress(path Path) (Address, error)
	// PostTo is Post for Sends of one QP, to the QP with this number at the address.
	PostTo(to Address, qpn uint32, batch []Request) (accepted int, err error)
	// Clock is that of the completions. A queue has one where it asked for Timestamps, and the NIC has them.
	Clock() (clock TickClock, has bool)
	// PollStamped is Poll that also gives each completion's time: by Clock, or else by Now as it is polled.
	PollStamped(into []Completion, stamps []uint64) (filled int, err error)
	// Serve takes the place of Wait, and holds no thread while it sleeps. It calls ready at once, and then
	// whenever there may be completions, until that fails or ctx ends. ready must poll them all.
	Serve(ctx context.Context, ready func() error) error
}
