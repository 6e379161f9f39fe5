package engine

import (
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"stride/internal/spec"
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
	set := unix.NewCPUSet(spec.MaxCPUs)
	if unix.SchedGetaffinityDynamic(0, set) != nil {
		return nil
	}
	var cpus []int
	for cpu := range spec.MaxCPUs {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
})

// CPUClaims holds CPUs for polling threads. A claim is an abstract socket name, so that runs started
// side by side do not all pin themselves to the same core, and it ends with its process.
type CPUClaims struct {
	claims []io.Closer
}

func claimName(cpu int) string { return fmt.Sprintf("@stride/cpu/%d", cpu) }

// Take claims the first of the wanted CPUs whose whole core is free, since two pollers on one core
// slow each other; failing that, the first that is free itself. It reports false if all are claimed.
// siblings lists the other hardware threads of a CPU's core.
func (s *CPUClaims) Take(wanted []int, siblings func(cpu int) []int) (cpu int, ok bool) {
	for _, wholeCore := range []bool{true, false} {
		for _, cpu := range wanted {
			// The claim comes before the look, so two that race for a core see each other.
			claim, err := net.ListenPacket("unixgram", claimName(cpu))
			if err != nil {
				continue
			}
			if wholeCore && slices.ContainsFunc(siblings(cpu), Claimed) {
				_ = claim.Close() // nothing was ever sent
				continue
			}
			s.claims = append(s.claims, claim)
			return cpu, true
		}
	}
	return Anywhere.CPU, false
}

// Claimed reports whether this process or another has taken a CPU.
func Claimed(cpu int) bool {
	conn, err := net.Dial("unixgram", claimName(cpu))
	if err == nil {
		_ = conn.Close() // nothing was ever sent
	}
	return err == nil
}

// Release gives up every claim.
func (s *CPUClaims) Release() {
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
