package engine

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// probeTimeout is how long a probe on UC or UD waits before it counts as lost.
const probeTimeout = 250 * time.Millisecond

// Task is what a link does for one point. Both ends get the same.
type Task struct {
	Size uint64 `json:"size"`
	// Count is the messages or probes per QP. With 0 the job runs until Finish.
	Count uint64 `json:"count,omitempty"`
	// Depth, PostList and SignalEvery stay within the link's tx depth.
	Depth       int `json:"depth"`
	PostList    int `json:"post_list"`
	SignalEvery int `json:"signal_every"`
	// Rate paces the initiator, in messages per second. 0 is as fast as it goes.
	Rate float64 `json:"rate,omitempty"`
	// Burst is how many paced messages are due at once.
	Burst int `json:"burst,omitempty"`
	// Hot keeps a placed link to a block for each QP, in one region, for an experiment.
	Hot bool `json:"hot,omitempty"`
	// WarmUp is uncounted time at the start of a latency job. A stream warms up in a job of its own.
	WarmUp time.Duration `json:"warm_up_ns,omitempty"`
	// WarmUpTrips are uncounted too, and come on top of Count.
	WarmUpTrips uint64 `json:"warm_up_trips,omitempty"`
	// Traced is how many of the first samples are kept one by one.
	Traced int `json:"traced,omitempty"`
	// TimeEchoes has the end that echoes take samples as well.
	TimeEchoes bool `json:"time_echoes,omitempty"`
	// PollMemory has echoed Writes watch their last byte, even where the link has immediate data.
	PollMemory bool `json:"poll_memory,omitempty"`
}

// NewTask takes a task's queue settings from a spec that is resolved for the size.
func NewTask(s spec.Spec, size uint64) Task {
	task := Task{Size: size, Depth: spec.TxDepth.Of(s), PostList: spec.PostList.Of(s), SignalEvery: spec.CQMod.Of(s)}
	if spec.Burst.In(s) {
		task.Burst = spec.Burst.Of(s)
	}
	return task
}

// Outcome is what a job did. Times are from rdma.Now.
type Outcome struct {
	// Completed counts the messages posted and completed, or the probes counted.
	Completed uint64 `json:"completed,omitempty"`
	Started   int64  `json:"started,omitempty"`
	Ended     int64  `json:"ended,omitempty"`
	// Arrived counts the messages received. ArrivalSpan is how long they took to come, or 0 if unknown.
	Arrived     uint64        `json:"arrived,omitempty"`
	ArrivalSpan time.Duration `json:"arrival_span_ns,omitempty"`
	// Bytes and ArrivedBytes are present for a mix of sizes, the latter only where messages may be lost.
	Bytes        uint64 `json:"bytes,omitempty"`
	ArrivedBytes uint64 `json:"arrived_bytes,omitempty"`
	// Samples are whole round trips.
	Samples    *latency.Histogram `json:"samples,omitempty"`
	Trace      latency.Trace      `json:"trace,omitempty"`
	LostProbes uint64             `json:"lost_probes,omitempty"`
	// Busy is the share of a sending stream's turns that found work.
	Busy float64 `json:"busy,omitempty"`
	// CPU is the share of a core that the thread used.
	CPU float64 `json:"cpu"`
}

// Job is a task ready to run on a link, once.
type Job struct {
	runner *runner
	// loop is the timed loop, native or in Go.
	loop   func() error
	thread *Thread
	// nativeSamples copies the samples of a native latency loop, once that has begun.
	nativeSamples atomic.Pointer[func() *latency.Histogram]
	native        bool
	// mixBytes is what a mix's completed messages added up to, once the loop has returned.
	mixBytes uint64
}

// fits reports whether the link's queues and buffers can run a task, which may come from the network.
func (l *Link) fits(task Task) bool {
	withinDepth := func(requests int) bool { return requests >= 1 && requests <= task.Depth }
	sizeFits := task.Size >= 1 && task.Size <= l.largest
	queueFits := task.Depth <= l.txDepth && withinDepth(task.PostList) && withinDepth(task.SignalEvery)
	outOfRange := task.Count > spec.MaxCount || task.PostList > spec.MaxPostList || task.Rate < 0
	traceFits := task.Traced >= 0 && task.Traced <= latency.MaxTraced
	return sizeFits && queueFits && traceFits && !outOfRange
}

// NewJob prepares a task. No other job may be running on the link, at either end.
func (l *Link) NewJob(task Task) (*Job, error) {
	if !l.fits(task) {
		return nil, errors.New("the point does not fit the queues that were made for the test")
	}
	loop := l.baseLoop(task.Size)
	loop.Count = task.Count
	loop.WarmUp = task.WarmUp
	loop.WarmUpTrips = task.WarmUpTrips
	loop.ProbeTimeout = probeTimeout
	loop.Depth = uint32(task.Depth)
	loop.PostList = uint32(task.PostList)
	loop.SignalEvery = uint32(task.SignalEvery)
	if l.placed != nil {
		loop.Placement = l.placementFor(task)
	}

	r := newRunner(l, &loop)
	r.sleep = spec.Events.Of(l.config.Spec) || !l.Polls()
	if task.Rate > 0 && loop.Posts {
		r.interval = float64(time.Second) / task.Rate
		r.burst = uint64(max(1, task.Burst))
	}
	// Only the Go loops can verify, sleep or pace.
	needsGoLoop := l.verify || r.sleep || r.interval != 0
	looper, hasNativeLoops := l.queue.(rdma.Looper)
	native := hasNativeLoops && !needsGoLoop
	job := &Job{runner: r, native: native}

	if !l.latency || !l.posts {
		job.loop = newStream(r).run
		if native {
			job.loop = func() error { return looper.Stream(&loop) }
		}
		return job, nil
	}
	trips := &roundTrips{runner: r}
	job.loop = trips.run
	if native {
		loop.ShareSamples = func(soFar func() *latency.Histogram) { job.nativeSamples.Store(&soFar) }
		job.loop = func() error { return looper.RoundTrips(&loop) }
	}
	return job, trips.arm(task)
}

// arm chooses how a trip ends, and clears what an earlier point left behind.
func (t *roundTrips) arm(task Task) error {
	l := t.link
	if t.Posts || task.TimeEchoes {
		t.Samples = latency.New()
	}
	if t.Samples != nil && task.Traced > 0 {
		// Every page is touched now, so that no sample waits for the kernel to map one.
		t.Trace = slices.Repeat(latency.Trace{{End: 1}}, task.Traced)[:0:task.Traced]
	}
	switch {
	case !l.echoed:
		t.Reply = rdma.ByCompletion
	case l.op == rdma.Write || l.op == rdma.WriteImmediate && task.PollMemory:
		if !l.OnHost() {
			return errors.New("write latency cannot poll device memory, and this device has no immediate data")
		}
		t.Op = rdma.Write
		t.Reply = rdma.ByMemory
		t.Receives = false
		if l.placed == nil {
			l.data.Bytes()[t.lastByte(l.states[0].Exposed, t.Size)] = 0
		}
	default:
		t.Reply = rdma.ByMessage
	}
	if t.Lossy && l.echoed && l.verifier != nil {
		// Trips are numbered afresh for each job.
		clear(l.verifier.seen)
	}
	return nil
}

// Polls reports whether this end needs a core while a job runs. A passive end sleeps.
func (l *Link) Polls() bool { return l.posts || l.takesData }

// CountsArrivals reports whether this end sees each message of a stream arrive.
func (l *Link) CountsArrivals() bool { return l.takesData && !l.echoed }

// Greet returns a job that makes this end speak first on every QP, as the end that dialled an
// iWARP connection must. The peer runs Idle meanwhile.
func (l *Link) Greet() *Job {
	job := l.Idle()
	job.loop = job.runner.closingRead
	return job
}

// Idle returns a job that only lets a software device serve its peer, until Finish.
func (l *Link) Idle() *Job {
	loop := l.baseLoop(l.largest)
	loop.Posts = false
	r := newRunner(l, &loop)
	r.sleep = true
	return &Job{runner: r, loop: newStream(r).run}
}

// Start runs the job on a thread of its own, placed as given, from the time at (see rdma.Now).
// It returns once the thread is in place.
func (j *Job) Start(place Place, at int64) {
	r := j.runner
	r.Yield = place.Shared
	j.thread = Go(place, func() error {
		if err := r.holdStart(at); err != nil {
			return err
		}
		before := r.link.completedBytes()
		if err := j.loop(); err != nil {
			return j.renumber(err)
		}
		j.mixBytes = r.link.completedBytes() - before
		// On iWARP a Write or Send completes once TCP has taken it, which may be long before it arrives.
		arrivalUnproved := r.Posts && r.link.iwarp() && !r.link.latency && !r.Op.Fetches()
		if !arrivalUnproved {
			return nil
		}
		err := r.closingRead()
		r.Meter.Ended = max(r.Meter.Ended, rdma.Now())
		return j.renumber(err)
	})
}

// holdStart returns at the given time. Jobs that share a window must start within microseconds, or
// a short point reads low. Go's timers are good only to a millisecond, so the thread sleeps in the
// kernel, and spins the last stretch.
func (r *runner) holdStart(at int64) error {
	const spinBefore = 300 * time.Microsecond
	for {
		early := time.Duration(at - rdma.Now())
		switch {
		case early <= 0:
			return nil
		case r.Meter.Order.Load() == rdma.Abort:
			return rdma.ErrAborted
		case early > spinBefore:
			nap := unix.NsecToTimespec(int64(min(early-spinBefore, longestNap)))
			_ = unix.Nanosleep(&nap, nil) // a signal only ends it early
		case r.Yield:
			yield()
		}
	}
}

// renumber has an error name its QP as the user knows it.
func (j *Job) renumber(err error) error {
	if failed, ok := errors.AsType[*rdma.CompletionError](err); ok {
		renumbered := *failed
		renumbered.QP += j.runner.link.config.FirstQP
		return &renumbered
	}
	return err
}

// Finish asks the job to wind down.
func (j *Job) Finish() {
	j.runner.Meter.Order.CompareAndSwap(0, rdma.Finish)
	j.runner.link.queue.Wake()
}

// Abort stops the job where it is, which leaves the link fit only for closing.
func (j *Job) Abort() {
	j.runner.Meter.Order.Store(rdma.Abort)
	j.runner.link.queue.Wake()
}

// Progress counts, while the job runs, its messages completed and those that arrived.
func (j *Job) Progress() (completed, arrived uint64) {
	return j.runner.Meter.Completed.Load(), j.runner.Meter.Arrived.Load()
}

// Done is closed when a started job has ended.
func (j *Job) Done() <-chan struct{} { return j.thread.Done() }

// Wait waits for a started job to end.
func (j *Job) Wait() (Outcome, error) {
	cpu, err := j.thread.Wait()
	meter := j.runner.Meter
	outcome := Outcome{Arrived: meter.Arrived.Load(), Samples: j.runner.Samples, Trace: j.runner.Trace, CPU: cpu}
	if r := j.runner; r.Lossy && r.Receives && spec.SizeMix.In(r.link.config.Spec) && !r.link.latency {
		outcome.ArrivedBytes = r.ArrivedBytes - min(r.ArrivedBytes, outcome.Arrived*uint64(r.ReceivePrefix))
	}
	if outcome.Arrived > meter.FirstBatch && meter.FirstBatch > 0 {
		// The clock started when the first batch was already in, so its time is made up pro rata.
		span := float64(meter.LastArrival - meter.FirstArrival)
		outcome.ArrivalSpan = time.Duration(span * float64(outcome.Arrived) / float64(outcome.Arrived-meter.FirstBatch))
	}
	if !j.runner.Posts {
		return outcome, err
	}
	outcome.Started = meter.Started
	outcome.Ended = meter.Ended
	outcome.Completed = meter.Completed.Load()
	outcome.Bytes = j.mixBytes
	if outcome.Samples != nil {
		outcome.LostProbes = meter.LostProbes
		outcome.Completed = outcome.Samples.Count() + outcome.LostProbes
	}
	if meter.Turns > 0 {
		outcome.Busy = 1 - float64(meter.IdleTurns)/float64(meter.Turns)
	}
	return outcome, err
}
