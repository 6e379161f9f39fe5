package engine

import (
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/spec"
)

// Thread is a function running on an operating-system thread of its own.
type Thread struct {
	done chan struct{}
	cpu  float64
	err  error
	// clock counts the thread's CPU time.
	clock int32
}

// processors counts the running Threads, each of which occupies one of Go's processors.
var processors struct {
	sync.Mutex
	threads int
}

// reserveProcessor keeps Go processors to spare, so that no watcher has to preempt a timed loop.
func reserveProcessor() (release func()) {
	const spare = 2
	processors.Lock()
	defer processors.Unlock()
	processors.threads++
	if runtime.GOMAXPROCS(0) < processors.threads+spare {
		runtime.GOMAXPROCS(processors.threads + spare)
	}
	return func() {
		processors.Lock()
		defer processors.Unlock()
		processors.threads--
	}
}

// Go starts run on a thread, and returns once that is in its place.
func Go(place Place, run func() error) *Thread {
	AllowedCPUs() // before any thread has narrowed its own
	thread := &Thread{done: make(chan struct{})}
	release := reserveProcessor()
	placed := make(chan struct{})
	go func() {
		defer close(thread.done)
		defer release()
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		if place.CPU >= 0 {
			defer func() { _ = pin(AllowedCPUs()...) }() // the thread goes back to the runtime
			if err := pin(place.CPU); err != nil {
				thread.err = fmt.Errorf("cannot run on CPU %d: %w; choose others with --cpus", place.CPU, err)
			}
		}
		thread.clock = cpuClockOf(unix.Gettid())
		close(placed)
		if thread.err == nil {
			began := time.Now()
			used := thread.cpuTime()
			thread.err = run()
			thread.cpu = min(1, float64(thread.cpuTime()-used)/float64(time.Since(began)))
		}
	}()
	<-placed
	return thread
}

func pin(cpus ...int) error {
	set := unix.NewCPUSet(spec.MaxCPUs)
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return unix.SchedSetaffinityDynamic(0, set)
}

// cpuClockOf is what pthread_getcpuclockid gives: a clock that the process's other threads can read.
func cpuClockOf(threadID int) int32 {
	const (
		perThread     = 4 // CPUCLOCK_PERTHREAD_MASK
		scheduledTime = 2 // CPUCLOCK_SCHED
	)
	return int32(^threadID<<3 | perThread | scheduledTime)
}

// cpuTime means nothing once the function has returned.
func (t *Thread) cpuTime() time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(t.clock, &used) // fails only once the thread is gone
	return time.Duration(used.Nano())
}

// Done is closed when the function has returned.
func (t *Thread) Done() <-chan struct{} { return t.done }

// Wait returns the share of a core that the function used, and its error.
func (t *Thread) Wait() (cpu float64, err error) {
	<-t.done
	return t.cpu, t.err
}
