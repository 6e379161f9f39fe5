// Package calnic builds the libibverbs stand-in in src and runs programs on it. README.md lists
// its settings, which are given here without their CALNIC_ prefix, as in "RATE=100".
package calnic

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"stride/test/need"
	"stride/test/preload"
)

// Fabric is a set of hosts that reach each other, and no others.
type Fabric struct {
	library string
	dir     string
	hosts   atomic.Int32
}

// Open builds the library and starts a fabric whose small files go in dir.
func Open(dir string) (*Fabric, error) {
	library, err := Build()
	return &Fabric{library: library, dir: dir}, err
}

// New starts a fabric for one test. It needs a C compiler and libibverbs' headers.
func New(t testing.TB) *Fabric {
	t.Helper()
	need.Program(t, preload.Compiler())
	fabric, err := Open(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return fabric
}

// Host is a machine on a fabric, with its own addresses and counters. Any number of processes may run on it.
type Host struct {
	env   []string
	stats string
}

// Host adds a machine. The nth one has the address 198.18.0.n on its first port.
func (f *Fabric) Host(settings ...string) *Host {
	number := f.hosts.Add(1)
	host := &Host{stats: filepath.Join(f.dir, fmt.Sprintf("host%d.stats", number))}
	host.env = []string{
		"LD_PRELOAD=" + f.library,
		"CALNIC_FABRIC=" + filepath.Join(f.dir, "fabric"),
		"CALNIC_STATS=" + host.stats,
		fmt.Sprintf("CALNIC_HOST=%d", number),
	}
	for _, setting := range settings {
		host.env = append(host.env, "CALNIC_"+setting)
	}
	return host
}

// Env lists the variables that put a process on the host.
func (h *Host) Env() []string { return h.env[:len(h.env):len(h.env)] }

// Command prepares a program to run on the host. A test binary for another CPU starts itself
// through the emulator that STRIDE_TEST_EMULATOR names.
func (h *Host) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if emulator := os.Getenv("STRIDE_TEST_EMULATOR"); emulator != "" && program == os.Args[0] {
		args = append([]string{program}, args...)
		program = emulator
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), h.env...)
	return cmd
}

// Inside runs the calling test again, in a process on a new host, and fails if it fails there.
// It returns true only in that process, so a test begins: if !calnic.Inside(t) { return }.
func Inside(t *testing.T, settings ...string) bool {
	t.Helper()
	if preload.IsInside(t) {
		return true
	}
	preload.Rerun(t, New(t).Host(settings...).Command)
	return false
}

// Poses lists the values of the POSE setting.
func Poses() []string {
	table, _ := sources.ReadFile("src/poses.c") // embedded
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^\t\{"(\w+)", \{`).FindAllSubmatch(table, -1) {
		names = append(names, string(match[1]))
	}
	return names
}
