//go:build !race

package scan

import (
	"syscall"
	"testing"
	"testing/synctest"

	"stride/internal/result"
)

func TestScanOf4096Hosts(t *testing.T) {
	if testing.Short() {
		t.Skip("it simulates thousands of agents")
	}
	var run *result.Run
	var few, many float64
	// On a busy machine, real time would have heartbeats take the CPU from the work.
	synctest.Test(t, func(t *testing.T) { _, few = scanOf(t, 256) })
	synctest.Test(t, func(t *testing.T) { run, many = scanOf(t, 4096) })
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	t.Logf(
		"%.0f bytes for each host and round, and %.0f among 256; %d MB with the agents",
		many,
		few,
		usage.Maxrss/1000,
	)
	if many > 1.05*few || usage.Maxrss*1024 > 2e9 || len(run.Hosts) != 4096 || len(run.Flows) < 3*4096 {
		t.Errorf("the coordinator outgrows its hosts, or lost some: %d hosts, %d flows", len(run.Hosts), len(run.Flows))
	}
}
