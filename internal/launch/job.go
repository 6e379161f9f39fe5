package launch

import (
	"context"
	"sync"
	"time"

	"stride/internal/control"
)

// Arrival is the outcome of reaching one host: a connection to its agent, or an error.
type Arrival struct {
	// Host is the host's index in the list that Start was given.
	Host int
	Conn *control.Conn
	// Name is what an agent that connected back calls its host.
	Name string
	// Err has the cause control.HostLost where the host or the scheduler is at fault, and control.Usage
	// where the command that was given may be.
	Err error
}

// Job is a launch under way, and then the processes that keep its agents running.
type Job struct {
	// Advice says what to check if no host can be reached as asked.
	Advice string
	// Shared is set where the agents are servers, which other clients use too.
	Shared bool

	arrivals chan []Arrival
	// launching ends when no more hosts are wanted, and running when the processes must end.
	launching, running         context.Context
	stopLaunching, stopRunning context.CancelFunc
	// workers are the goroutines that reach hosts or wait for processes.
	workers sync.WaitGroup

	// mu guards the rest, and keeps an arrival from being delivered after Stop has begun.
	mu       sync.Mutex
	reported []bool
	pending  int
}

func newJob(ctx context.Context, hosts int, advice string) *Job {
	j := &Job{Advice: advice, arrivals: make(chan []Arrival, hosts), reported: make([]bool, hosts), pending: hosts}
	j.launching, j.stopLaunching = context.WithCancel(ctx)
	// Processes outlive Ctrl-C, so that the coordinator can end the run in order.
	j.running, j.stopRunning = context.WithCancel(context.WithoutCancel(ctx))
	return j
}

// Arrivals delivers one Arrival for each host, unless Start's context ends first. Hosts that fail of one
// cause come together. The receiver closes the connections.
func (j *Job) Arrivals() <-chan []Arrival { return j.arrivals }

// Stop gives up on hosts that have not arrived. The launcher's processes get the grace period to end
// by themselves, as they do once their connections are closed. Stop returns when all have ended.
func (j *Job) Stop(grace time.Duration) {
	j.mu.Lock()
	j.stopLaunching()
	j.mu.Unlock()
	for len(j.arrivals) > 0 {
		for _, unclaimed := range <-j.arrivals {
			j.discard(unclaimed)
		}
	}
	overdue := time.AfterFunc(grace, j.stopRunning)
	j.workers.Wait()
	overdue.Stop()
	j.stopRunning()
}

// report delivers arrivals, and says whether any counted. Only a host's first does, and none once the launch is over.
func (j *Job) report(arrivals ...Arrival) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	var counted []Arrival
	for _, arrival := range arrivals {
		listed := arrival.Host >= 0 && arrival.Host < len(j.reported)
		if !listed || j.reported[arrival.Host] || j.launching.Err() != nil {
			j.discard(arrival)
			continue
		}
		j.reported[arrival.Host] = true
		counted = append(counted, arrival)
	}
	if counted == nil {
		return false
	}
	j.arrivals <- counted
	j.pending -= len(counted)
	if j.pending == 0 {
		j.stopLaunching()
	}
	return true
}

// failRest reports every host that has yet to arrive as failed.
func (j *Job) failRest(err error) {
	failures := make([]Arrival, len(j.reported))
	for host := range failures {
		failures[host] = Arrival{Host: host, Err: err}
	}
	j.report(failures...)
}

func (j *Job) discard(arrival Arrival) {
	if arrival.Conn != nil {
		j.workers.Go(func() { _ = arrival.Conn.Close() })
	}
}
