package engine_test

import (
	"os"
	"slices"
	"testing"

	"stride/internal/engine"
)

func TestCPUClaimsFillWholeCoresFirst(t *testing.T) {
	// CPUs that no other process claims. 2n and 2n+1 share a core.
	first := 1<<20 + 4*os.Getpid()
	wanted, siblings := []int{first, first + 1, first + 2, first + 3}, func(cpu int) []int { return []int{cpu ^ 1} }
	var runs [2]engine.CPUClaims
	defer runs[0].Release()
	defer runs[1].Release()
	var got []int
	for i := range 5 {
		if cpu, claimed := runs[i%2].Take(wanted, siblings); claimed {
			got = append(got, cpu-first)
		}
	}
	if want := []int{0, 2, 1, 3}; !slices.Equal(got, want) {
		t.Errorf("took %v, want %v", got, want)
	}
}
