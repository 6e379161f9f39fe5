// Package rdmatest runs package conformance's cases as tests, with those that only a test can make.
package rdmatest

import (
	"os"
	"testing"
	"time"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
)

// Run holds one device to the contract of package rdma.
func Run(t *testing.T, subject conformance.Subject) { RunWatched(t, subject, nil) }

// RunWatched is Run on a device that notes mistakes. mistakes returns those since it was last called.
// A case must make none, unless it is there to make one.
func RunWatched(t *testing.T, subject conformance.Subject, mistakes func() error) {
	t.Run("info", func(t *testing.T) { conformance.CheckInfo(t, subject) })
	runSettings(t, subject, subject, mistakes)
}

// RunBetween runs the cases that take two ends. a dials, and posts most of the requests.
func RunBetween(t *testing.T, a, b conformance.Subject) { runSettings(t, a, b, nil) }

func runSettings(t *testing.T, a, b conformance.Subject, mistakes func() error) {
	for _, s := range conformance.Settings(t, a, b) {
		cases := append(s.Cases(),
			conformance.Case{Name: "no-allocation", Check: func(t conformance.T) { checkNoAllocation(t, s) }},
			conformance.Case{Name: "no-leak", Check: func(t conformance.T) { checkNoLeak(t, s) }},
		)
		t.Run(s.String(), func(t *testing.T) {
			for _, c := range cases {
				t.Run(c.Name, func(t *testing.T) { runCase(t, c, mistakes) })
			}
		})
	}
}

func runCase(t *testing.T, c conformance.Case, mistakes func() error) {
	if err := conformance.Run(t.Context(), c.Check); err != nil {
		t.Error(err)
	}
	if mistakes == nil {
		return
	}
	if made := mistakes(); c.Faulty != (made != nil) {
		t.Errorf("the device saw these mistakes: %v", made)
	}
}

func checkNoAllocation(t conformance.T, s conformance.Setting) {
	p := s.Connect(t, rdma.QueueConfig{QPs: 2})
	receives := []rdma.Request{s.Receive(p.B, 0, 256, 64)}
	batch := []rdma.Request{p.A.Request(rdma.Send, p.B.Buffer, 0, 64)}
	for _, op := range []rdma.Op{rdma.Write, rdma.Read} {
		if s.Supports(op) {
			batch = append(batch, p.A.Request(op, p.B.Buffer, 4096, 2048))
		}
	}
	completions := make([]rdma.Completion, 8)
	check := func(n int, err error) int {
		if err != nil {
			t.Fatalf("%v", err)
		}
		return n
	}
	deadline := time.Now().Add(30 * time.Second)
	allocations := testing.AllocsPerRun(20, func() {
		open := check(p.B.Queue.Post(receives)) + check(p.A.Queue.Post(batch))
		for open > 0 {
			open -= check(p.A.Queue.Poll(completions)) + check(p.B.Queue.Poll(completions))
			if time.Now().After(deadline) {
				t.Fatalf("gave up waiting for completions")
			}
		}
		check(p.A.Queue.Poll(completions)) // an empty poll
	})
	if allocations != 0 {
		t.Errorf("a round of Post and Poll allocates %v times", allocations)
	}
}

func checkNoLeak(t conformance.T, s conformance.Setting) {
	use := func(t conformance.T) { s.Spread(t, rdma.QueueConfig{QPs: 2}) }
	conformance.Within(t, "first", use) // libraries open some descriptors once, for good
	before := descriptors(t)
	conformance.Within(t, "second", use)
	if after := descriptors(t); after > before {
		t.Errorf("%d descriptors were open before and %d after", before, after)
	}
}

// descriptors counts the process's open descriptors.
func descriptors(t conformance.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatalf("listing descriptors: %v", err)
	}
	return len(entries)
}
