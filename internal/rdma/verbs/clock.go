package verbs

// #include "clock.h"
import "C"

import (
	"math"
	"os"
	"strings"
	"sync"
	"time"

	"stride/internal/rdma"
)

// counterRate is the nanoseconds in one tick of the CPU's counter, or 0 where that cannot be trusted.
var counterRate = sync.OnceValue(func() float64 {
	// A hypervisor often hides the CPU's promise, but the kernel times by the TSC only if it is steady.
	source, _ := os.ReadFile("/sys/devices/system/clocksource/clocksource0/current_clocksource")
	if !C.stride_counter_is_invariant() && strings.TrimSpace(string(source)) != "tsc" {
		return 0
	}
	// Each reading is good to some tens of nanoseconds, so this gives five digits.
	const span = 5 * time.Millisecond
	first := C.stride_read_clocks()
	time.Sleep(span)
	second := C.stride_read_clocks()
	if second.ticks <= first.ticks {
		return 0
	}
	return float64(second.nanoseconds-first.nanoseconds) / float64(second.ticks-first.ticks)
})

// clockOffset turns CLOCK_MONOTONIC into rdma.Now.
var clockOffset = sync.OnceValue(func() (offset int64) {
	// The reading that was least interrupted is the best.
	const tries = 32
	narrowest := int64(math.MaxInt64)
	for range tries {
		before := rdma.Now()
		monotonic := int64(C.stride_monotonic())
		if width := rdma.Now() - before; width < narrowest {
			narrowest = width
			offset = before + width/2 - monotonic
		}
	}
	return offset
})
