package engine

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Place is where a thread runs.
type Place struct {
	// CPU is negative for a thread that is not pinned.
	CPU int
	// Shared is set where pollers outnumber the cores, so that each must yield when idle.
	Shared bool
}

// Anywhere leaves a thread to the scheduler.
var Anywhere = Place{CPU: -1}

// AllowedCPUs lists the CPUs that this process inherited.
var AllowedCPUs = sync.OnceValue(func() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
})

// Seats claims CPUs for polling threads. A claim is an abstract socket name, so that runs started
// side by side do not all pin themselves to the same core, and it ends with its process.
type Seats struct {
	claims []io.Closer
}

// Take claims the first free CPU of those wanted. It reports false if all are claimed.
func (s *Seats) Take(wanted []int) (cpu int, ok bool) {
	for _, cpu := range wanted {
		if claim, err := net.ListenPacket("unixgram", fmt.Sprintf("@stride/cpu/%d", cpu)); err == nil {
			s.claims = append(s.claims, claim)
			return cpu, true
		}
	}
	return Anywhere.CPU, false
}

// Release gives up every claim.
func (s *Seats) Release() {
	for _, claim := range s.claims {
		_ = claim.Close() // nothing was ever sent
	}
	s.claims = nil
}

// PreferredCPUs orders the allowed CPUs: those near the NIC first, and the last before the first,
// which tend to serve interrupts.
func PreferredCPUs(near []int) []int {
	var first, rest []int
	for _, cpu := range slices.Backward(AllowedCPUs()) {
		if slices.Contains(near, cpu) {
			first = append(first, cpu)
		} else {
			rest = append(rest, cpu)
		}
	}
	return append(first, rest...)
}
