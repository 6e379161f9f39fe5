package rdma

import (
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
