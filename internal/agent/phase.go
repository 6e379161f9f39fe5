package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// loadLead lets the load reach its rate before the probes beside it start.
const loadLead = 10 * time.Millisecond

// phase is an end's jobs for one warm-up or one point.
type phase struct {
	jobs []*phaseJob
	// health is cancelled by the first job that fails, or by a device's fault.
	health context.Context
	fail   context.CancelCauseFunc
	// sent is closed once every job that posts has ended. It is nil until the run step.
	sent chan struct{}
	// watchers are the goroutines that may still touch a job.
	watchers sync.WaitGroup
	// counters, if set, gives how far they have risen.
	counters func() host.Counters
}

type phaseJob struct {
	*engine.Job
	// number is the worker's place in the plan.
	number int
	worker protocol.Worker
	place  engine.Place
	// initiates is set at the end that starts the traffic. The other end's job starts when armed.
	initiates bool
	// counts is set where the job sees each message of a stream arrive.
	counts bool
	// drives is set where the traffic stops if the job's thread does.
	drives  bool
	meter   absenceMeter
	started bool
}

func (p *phase) start(job *phaseJob, at int64) {
	job.Start(job.place, at)
	job.started = true
	p.watchers.Go(func() {
		if _, err := job.Wait(); err != nil && !errors.Is(err, rdma.ErrAborted) {
			p.fail(err)
		}
	})
}

func (j *phaseJob) done() bool {
	if !j.started {
		return false
	}
	select {
	case <-j.Done():
		return true
	default:
		return false
	}
}

// arm makes a phase's jobs, and starts those that only answer.
func (e *end) arm(_ context.Context, args protocol.ArmRequest) (protocol.Nothing, error) {
	q, err := e.opened()
	if err != nil {
		return protocol.Nothing{}, err
	}
	q.abortPhase()
	p := &phase{}
	busySlots := map[int]bool{} // one job to a slot bounds the threads
	for _, task := range args.Jobs {
		if !q.hasWorker(task.Worker) || !q.ready[task.Worker] {
			return protocol.Nothing{}, errOutOfTurn
		}
		slot := q.plan.Workers[task.Worker].CPUSlot
		if busySlots[slot] {
			return protocol.Nothing{}, errOutOfTurn
		}
		busySlots[slot] = true
		job, err := q.newJob(task, args)
		if err != nil {
			return protocol.Nothing{}, err
		}
		p.jobs = append(p.jobs, job)
	}
	// Only a phase that has all its jobs is open to later steps, which take them for started.
	p.health, p.fail = context.WithCancelCause(q.health)
	q.phase = p
	if args.Counters {
		p.counters = e.watchCounters()
	}
	for _, job := range p.jobs {
		if !job.initiates {
			p.start(job, 0)
		}
	}
	return protocol.Nothing{}, nil
}

func (q *queues) newJob(task protocol.WorkerTask, args protocol.ArmRequest) (job *phaseJob, err error) {
	w := q.plan.Workers[task.Worker]
	link := q.links[task.Worker]
	kind := q.devices[q.side.Of(q.plan.Rails[w.Rail]).Device].device.Info().Kind
	yields := args.Yield || yieldsToDevice(kind, q.plan.SpecOf(w))
	place := engine.Place{CPU: q.cpus[task.Worker], Shared: yields}
	job = &phaseJob{number: task.Worker, worker: w, place: place}
	job.drives = link.Polls() || kind == rdma.Builtin
	switch {
	case args.Greet && q.side == protocol.Client:
		job.Job = link.Greet()
		job.initiates = true
	case args.Greet:
		job.Job = link.Idle()
	default:
		job.initiates = w.Initiator == q.side
		if !job.initiates {
			// A target serves until it is told that all has been sent.
			task.Task.Count = 0
			job.counts = link.CountsArrivals()
		}
		job.Job, err = link.NewJob(task.Task)
	}
	return job, err
}

// yieldsToDevice reports whether an idle poller leaves its core to the threads of a kernel software device.
// That gives a stream more of them. In a round trip it only adds system calls and context switches to the sample.
func yieldsToDevice(kind rdma.Kind, resolved spec.Spec) bool {
	return kind == rdma.KernelSoftware && spec.Measure.Of(resolved) != spec.Latency
}

func (e *end) armed() (*phase, error) {
	if q, err := e.opened(); err == nil && q.phase != nil {
		return q.phase, nil
	}
	return nil, errOutOfTurn
}

// run starts the jobs that post, and answers with the time at which they start.
func (e *end) run(_ context.Context, args protocol.StartRequest) (int64, error) {
	p, err := e.armed()
	if err != nil || p.sent != nil {
		return 0, errOutOfTurn
	}
	var measured, load []*phaseJob
	for _, job := range p.jobs {
		if job.initiates && job.worker.Load {
			load = append(load, job)
		} else if job.initiates {
			measured = append(measured, job)
		}
	}
	at := max(args.At, rdma.Now())
	for _, job := range load {
		p.start(job, at)
	}
	if len(load) > 0 {
		at += int64(loadLead)
	}
	for _, job := range measured {
		p.start(job, at)
	}
	go p.watchThreads()
	p.sent = make(chan struct{})
	p.watchers.Go(func() {
		var timeUp <-chan time.Time
		if args.Duration > 0 {
			timeUp = time.After(time.Duration(at-rdma.Now()) + args.Duration)
		}
		waitFor(measured, timeUp)
		waitFor(load, time.After(0))
		close(p.sent)
	})
	return at, nil
}

// waitFor waits until the jobs have ended, and tells them to finish when the time is up.
func waitFor(jobs []*phaseJob, timeUp <-chan time.Time) {
	for i := 0; i < len(jobs); {
		select {
		case <-jobs[i].Done():
			i++
		case <-timeUp:
			for _, job := range jobs {
				job.Finish()
			}
		}
	}
}

// await reads the jobs after a wait.
func (e *end) await(ctx context.Context, args protocol.AwaitRequest) (protocol.Status, error) {
	p, err := e.armed()
	if err != nil {
		return protocol.Status{}, err
	}
	if args.Update != nil && e.test.rec != nil {
		args.Update.AddTo(e.test.rec)
	}
	var sent <-chan struct{}
	if args.UntilSent {
		sent = p.sent
	}
	select {
	case <-sent:
	case <-time.After(min(args.Wait, idleInTest)):
	case <-p.health.Done():
	case <-ctx.Done():
	}
	reading := protocol.Status{Jobs: make([]protocol.JobStatus, len(p.jobs))}
	for i, job := range p.jobs {
		// Done comes first, so that the counts of a job that is done are final.
		state := &reading.Jobs[i]
		state.Done = job.done()
		if state.Done {
			if _, err := job.Wait(); err != nil {
				p.fail(err)
			}
		}
		state.Completed, state.Arrived = job.Progress()
		state.Absent = job.absence()
	}
	reading.Now = rdma.Now()
	for i, job := range p.jobs {
		if args.Samples && job.initiates && job.started {
			reading.Jobs[i].SoFar = job.SamplesSoFar()
		}
	}
	return reading, e.test.queues.explain(context.Cause(p.health))
}

func (e *end) stop(context.Context, protocol.Nothing) (protocol.Nothing, error) {
	p, err := e.armed()
	if err != nil {
		return protocol.Nothing{}, err
	}
	for _, job := range p.jobs {
		if job.initiates {
			job.Finish()
		}
	}
	return protocol.Nothing{}, nil
}
