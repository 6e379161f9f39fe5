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
	// Err has the cause control.HostLost where the host or the scheduler is at fault, control.Usage where
	// the command that was given may be, and control.Withheld for a node that is drained or cordoned.
	Err error
}

// Job is a launch under way, and then the processes that keep its agents running.
type Job struct {
	// Advice says what to check if no host can be reached as asked.
	Advice string
	// Shared is set where the agents are servers, which other clients use too.
	Shared bool
	// Labels holds those of each host's node in Kubernetes, and is nil elsewhere.
	Labels []map[string]string

	arrivals chan []Arrival
	// launching ends when every host has arrived, wanted when Stop begins, and running when the processes must end.
	launching, wanted, running              context.Context
	stopLaunching, stopWanting, stopRunning context.CancelFunc
	// cleanUp, if set, removes what outlasts the processes.
	cleanUp func()
	// excuses, if set, is the launcher's part of Excuses.
	excuses func(ctx context.Context) map[int]string
	// restart is the launcher's part of Restart.
	restart func(ctx context.Context, host int) (*control.Conn, error)
	// workers are the goroutines that reach hosts or wait for processes.
	workers sync.WaitGroup

	// mu guards the rest, and keeps an arrival from being delivered after Stop has begun.
	mu       sync.Mutex
	reported []bool
	pending  int
	// processes holds the last one that was started for a host alone.
	processes map[int]*process
}

func newJob(ctx context.Context, hosts int, advice string) *Job {
	j := &Job{Advice: advice, arrivals: make(chan []Arrival, hosts), reported: make([]bool, hosts), pending: hosts}
	j.processes = map[int]*process{}
	j.wanted, j.stopWanting = context.WithCancel(ctx)
	j.launching, j.stopLaunching = context.WithCancel(j.wanted)
	// Processes outlive Ctrl-C, so that the coordinator can end the run in order.
	j.running, j.stopRunning = context.WithCancel(context.WithoutCancel(ctx))
	return j
}

// Arrivals delivers one Arrival for each host, unless Start's context ends first. Hosts that fail of one
// cause come together. The receiver closes the connections.
func (j *Job) Arrivals() <-chan []Arrival { return j.arrivals }

// Restart gets a new connection to a host whose agent has died or never came, and takes about Options.Wait at
// most. It needs Options.Lasting. Calls for different hosts may overlap. The caller closes the connection.
func (j *Job) Restart(ctx context.Context, host int) (*control.Conn, error) {
	j.mu.Lock()
	if j.wanted.Err() != nil {
		j.mu.Unlock()
		return nil, context.Cause(j.wanted)
	}
	j.workers.Add(1)
	j.mu.Unlock()
	defer j.workers.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(j.wanted, cancel)()
	return j.restart(ctx, host)
}

// Excuses says, by host, why the cluster took an agent away from a host that shows no fault.
// Call it once all hosts have arrived, and not beside Restart.
func (j *Job) Excuses(ctx context.Context) map[int]string {
	if j == nil || j.excuses == nil {
		return nil
	}
	return j.excuses(ctx)
}

// reachEach is for a launcher that reaches each host by itself, and in the same way every time.
func (j *Job) reachEach(reach func(ctx context.Context, host int) (*control.Conn, error)) {
	j.restart = reach
	for host := range j.reported {
		j.workers.Go(func() {
			conn, err := reach(j.launching, host)
			j.report(Arrival{Host: host, Conn: conn, Err: err})
		})
	}
}

// Stop gives up on hosts that have not arrived. The launcher's processes get the grace period to end
// by themselves, as they do once their connections are closed. Stop returns when all have ended.
func (j *Job) Stop(grace time.Duration) {
	j.mu.Lock()
	j.stopWanting()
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
	if j.cleanUp != nil {
		j.cleanUp()
	}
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

func (j *Job) hasReported(host int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return host >= 0 && host < len(j.reported) && j.reported[host]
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
