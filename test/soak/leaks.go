package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
)

// Go keeps idle threads and some free heap.
const (
	spareThreads = 16
	spareKiB     = 32 << 10
)

// server is a stride serve that lasts the whole soak.
type server struct {
	*process
	name string
	// warm is what it held once it had run every job.
	warm usage
}

// usage leaves the program's own pages out of the memory, since a monitor's agent gives those back.
type usage struct{ files, threads, memoryKiB int }

func (u usage) String() string {
	return fmt.Sprintf("%d files, %d threads, %d KiB", u.files, u.threads, u.memoryKiB)
}

func (s *server) usage() usage {
	pid := s.cmd.Process.Pid
	files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid)) // a server that died fails its next test
	return usage{files: len(files), threads: status(pid, "Threads"), memoryKiB: status(pid, "RssAnon")}
}

func (u usage) isWithin(before usage) bool {
	return u.files <= before.files && u.threads <= before.threads+spareThreads &&
		u.memoryKiB <= before.memoryKiB+spareKiB
}

// checkLeaks ends the server. It first gives Go time to return free memory.
func (s *server) checkLeaks(idleGoroutines int) error {
	if s.endsWithin(0) {
		return fmt.Errorf("%s has died: %v", s.name, s.process)
	}
	var errs []error
	if !eventually(func() bool { return s.usage().isWithin(s.warm) }) {
		errs = append(errs, fmt.Errorf("%s has grown", s.name))
	}
	now := s.usage()
	goroutines, stacks := s.quit()
	fmt.Printf("%s: %v after the warm-up; %v and %d goroutines after the soak\n", s.name, s.warm, now, goroutines)
	if goroutines != idleGoroutines {
		errs = append(errs, fmt.Errorf("%s has %d goroutines, and an unused one has %d:\n%s",
			s.name, goroutines, idleGoroutines, stacks))
	}
	return errors.Join(errs...)
}

// quit ends a process with SIGQUIT, at which Go prints every stack. It counts the goroutines that the runtime
// did not start for itself.
func (p *process) quit() (goroutines int, stacks string) {
	_ = p.cmd.Process.Signal(syscall.SIGQUIT) // one that has ended shows no goroutine
	p.endsWithin(dumpTimeout)
	p.kill()
	_, stacks, _ = strings.Cut(p.stderr.String(), "SIGQUIT")
	for line := range strings.Lines(stacks) {
		if strings.HasPrefix(line, "created by ") && !strings.HasPrefix(line, "created by runtime.") {
			goroutines++
		}
	}
	return goroutines, stacks
}

// idleGoroutines counts those of a server that has had no client.
func (s *soak) idleGoroutines() (int, error) {
	unused, _, err := s.listen(token, "serve")
	if err != nil {
		return 0, err
	}
	unused.endsWithin(settleTime)
	goroutines, _ := unused.quit()
	if goroutines == 0 {
		return 0, fmt.Errorf("it printed no stacks: %v", unused)
	}
	return goroutines, nil
}
