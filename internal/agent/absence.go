package agent

import (
	"sync"
	"time"

	"stride/internal/rdma"
)

const (
	// threadCheckEvery is how often an end looks whether its threads run. It does so by itself, since an
	// outage may keep the coordinator from asking.
	threadCheckEvery = 100 * time.Millisecond
	// longestSleep is more than a loop that waits for events stays asleep.
	longestSleep = 150 * time.Millisecond
)

// absenceMeter adds up the time in which a job's thread was kept from its queue.
type absenceMeter struct {
	mutex sync.Mutex
	// now and attended are as of the last look, and lastRan is the last look that found it had run.
	now, lastRan int64
	attended     time.Duration
	absent       time.Duration
}

// look takes the job's engine.Job.Attended, and gives its absence so far. A thread that shares its
// core still sees completions, so any turn on a CPU will do.
func (a *absenceMeter) look(now int64, attended time.Duration) time.Duration {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if now <= a.now {
		return a.absent // a later look came in between
	}
	if a.now == 0 {
		a.now = now
		a.lastRan = now
	}
	if attended > a.attended {
		a.lastRan = now
	}
	span := time.Duration(now - a.now)
	if time.Duration(now-a.lastRan) > longestSleep {
		a.absent += span
	} else {
		a.absent += max(0, span-threadCheckEvery) // the look is late, so the whole process was held up
	}
	a.now = now
	a.attended = attended
	return a.absent
}

// absence is 0 where the traffic does not need the job's thread.
func (j *phaseJob) absence() time.Duration {
	if !j.drives || !j.started {
		return 0
	}
	if j.done() {
		return j.meter.look(0, 0) // as it last stood
	}
	return j.meter.look(rdma.Now(), j.Attended())
}

// watchThreads looks at the phase's threads until the phase ends. All its jobs must have started.
func (p *phase) watchThreads() {
	ticker := time.NewTicker(threadCheckEvery)
	defer ticker.Stop()
	for {
		for _, job := range p.jobs {
			job.absence()
		}
		select {
		case <-ticker.C:
		case <-p.health.Done():
			return
		}
	}
}
