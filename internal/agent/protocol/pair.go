package protocol

import (
	"context"
	"errors"
	"time"

	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// The steps of a test between two ends. The coordinator takes both ends through them:
//
//	Begin -> Queues -> Join (each worker) -> { Arm -> Start -> Await... -> Collect } -> End
const (
	// Describe needs no test. It gives the host with the devices that the options choose.
	Describe control.Step[BeginRequest, host.Facts]   = "pair-describe"
	Begin    control.Step[BeginRequest, route.Offer]  = "pair-begin"
	Queues   control.Step[QueuesRequest, QueuesReply] = "pair-queues"
	Join     control.Step[JoinRequest, JoinReply]     = "pair-join"
	Arm      control.Step[ArmRequest, Nothing]        = "pair-arm"
	// Start gives the time at which the jobs start, by the agent's clock.
	Start control.Step[StartRequest, int64]  = "pair-start"
	Await control.Step[AwaitRequest, Status] = "pair-await"
	// Stop tells the jobs that post to finish early.
	Stop    control.Step[Nothing, Nothing]             = "pair-stop"
	Collect control.Step[CollectRequest, CollectReply] = "pair-collect"
	// Abandon ends a phase that has failed, and gives its outcomes as far as they got.
	Abandon control.Step[Nothing, CollectReply] = "pair-abandon"
	Report  control.Step[Update, Nothing]       = "pair-report"
	// End gives the end's own first fault, which the coordinator may not have heard of yet, or nil.
	End control.Step[EndRequest, *control.Error] = "pair-end"
)

// BeginRequest names a test and this end's side in it.
type BeginRequest struct {
	Side Side      `json:"side"`
	Name string    `json:"name"`
	Spec spec.Spec `json:"spec"`
	// Builtin says that the user named the built-in device, so a server that named none follows.
	Builtin bool `json:"builtin,omitempty"`
}

// QueuesRequest has an end make a plan's queues, in place of any that it holds.
type QueuesRequest struct {
	Plan PairPlan `json:"plan"`
	// Taken lists the CPUs of the other end, where it shares the host.
	Taken []int `json:"taken,omitempty"`
	// HostMemory keeps the buffers off the end's GPU, for an experiment.
	HostMemory bool `json:"host_memory,omitempty"`
}

// QueuesReply describes them, worker after worker.
type QueuesReply struct {
	Workers []WorkerQueue `json:"workers"`
	Affinity
}

// WorkerQueue is one worker's queue at one end.
type WorkerQueue struct {
	engine.Offer
	// DataPort is where the server's connection manager listens.
	DataPort uint16       `json:"data_port,omitempty"`
	Inline   int          `json:"inline,omitempty"`
	Posting  rdma.Posting `json:"posting,omitzero"`
	// Memory says what the buffer is made of. OnHost is set where the CPU can address it.
	Memory   string           `json:"memory"`
	OnHost   bool             `json:"on_host"`
	Bytes    uint64           `json:"bytes,omitempty"`
	Findings []result.Finding `json:"findings,omitempty"`
	// WhyGPU says where a GPU buffer is, and what chose its way.
	WhyGPU string `json:"why_gpu,omitempty"`
}

// JoinRequest connects a worker's queue to the other end's.
type JoinRequest struct {
	Worker int         `json:"worker"`
	Peer   WorkerQueue `json:"peer"`
}

// JoinReply says how it was connected.
type JoinReply struct {
	WritesInOrder bool `json:"writes_in_order"`
	// Endpoints are the first QPs' as connected: a connection manager chooses PSNs of its own.
	Endpoints []rdma.Endpoint `json:"endpoints,omitempty"`
	Route     rdma.Route      `json:"route,omitzero"`
}

// ArmRequest prepares a phase: one warm-up or one point.
type ArmRequest struct {
	Jobs []WorkerTask `json:"jobs"`
	// Greet has the client speak first on each worker, in place of the tasks.
	Greet bool `json:"greet,omitempty"`
	// Yield has polling threads give way when idle.
	Yield bool `json:"yield,omitempty"`
	// Counters asks for the host's counter changes with the outcomes.
	Counters bool `json:"counters,omitempty"`
}

// WorkerTask is what a worker does in a phase.
type WorkerTask struct {
	Worker int         `json:"worker"`
	Task   engine.Task `json:"task"`
}

// StartRequest starts the jobs that post.
type StartRequest struct {
	// At is on the end's own clock. 0 is now.
	At int64 `json:"at,omitempty"`
	// Duration, unless 0, is when the jobs are told to finish.
	Duration time.Duration `json:"duration_ns,omitempty"`
}

// AwaitRequest reads the jobs after a wait.
type AwaitRequest struct {
	Wait time.Duration `json:"wait_ns"`
	// UntilSent ends the wait as soon as this end has sent all that it had to.
	UntilSent bool `json:"until_sent,omitempty"`
	// Samples asks for the latency jobs' outcomes so far.
	Samples bool `json:"samples,omitempty"`
	// Update rides along, so that showing progress costs no exchange of its own.
	Update *Update `json:"update,omitempty"`
}

// Status is a reading of an end's jobs, in the order in which they were armed.
type Status struct {
	Now  int64       `json:"now"`
	Jobs []JobStatus `json:"jobs"`
}

// JobStatus is how far one job has come.
type JobStatus struct {
	Completed uint64 `json:"completed,omitempty"`
	Arrived   uint64 `json:"arrived,omitempty"`
	Done      bool   `json:"done,omitempty"`
	// Absent is how long, in all, the job's thread was stopped or waited for a CPU.
	Absent time.Duration `json:"absent_ns,omitempty"`
	// SoFar is present where samples were asked for.
	SoFar *engine.Outcome `json:"so_far,omitempty"`
}

// CollectRequest ends a phase once all that was sent has arrived.
type CollectRequest struct {
	// Sent is how many messages each job's initiator completed.
	Sent         []uint64      `json:"sent"`
	StallTimeout time.Duration `json:"stall_timeout_ns"`
}

// CollectReply holds a phase's outcomes, by job.
type CollectReply struct {
	Outcomes []engine.Outcome `json:"outcomes"`
	Counters host.Counters    `json:"counters,omitempty"`
	// Queues is by job, for a phase that was abandoned.
	Queues []engine.QueueState `json:"queues,omitempty"`
}

// Update is what the coordinator adds to the result. The server hears it too, to show the same rows.
type Update struct {
	Hosts    []result.Host    `json:"hosts,omitempty"`
	Test     *result.Test     `json:"test,omitempty"`
	Progress *result.Progress `json:"progress,omitempty"`
	// Interval ended at Progress.
	Interval *result.Interval `json:"interval,omitempty"`
	// SoFar is a point that still runs.
	SoFar    *result.Point    `json:"so_far,omitempty"`
	Point    *result.Point    `json:"point,omitempty"`
	Checks   []result.Check   `json:"checks,omitempty"`
	Findings []result.Finding `json:"findings,omitempty"`
}

// AddTo records the update.
func (u Update) AddTo(rec *result.Recorder) {
	for _, record := range u.Hosts {
		rec.AddHost(record)
	}
	if u.Test != nil {
		rec.StartTest(*u.Test)
	}
	if u.Progress != nil {
		rec.Progress(*u.Progress)
		if u.Interval != nil {
			rec.EndInterval(*u.Progress, *u.Interval)
		}
	}
	if u.SoFar != nil {
		rec.Checkpoint(*u.SoFar)
	}
	if u.Point != nil {
		rec.AddPoint(*u.Point)
	}
	rec.AddChecks(u.Checks...)
	rec.AddFindings(u.Findings...)
}

// EndRequest ends the test, and says why if it failed.
type EndRequest struct {
	Failure *control.Error `json:"failure,omitempty"`
}

// Affinity is where an end's threads run.
type Affinity struct {
	CPUs []int `json:"cpus,omitempty"`
	// Oversubscribed is set where a polling thread found no CPU of its own.
	Oversubscribed bool `json:"oversubscribed,omitempty"`
	// SharedCore is set where one has a CPU, but another poller has a hardware thread of the same core.
	SharedCore bool `json:"shared_core,omitempty"`
}

// ErrLimitOnFallback refuses a limit on a host that has only the built-in device.
var ErrLimitOnFallback = errors.New(
	"this host shows no RDMA device; run stride doctor, or give -d " + devices.Builtin + " to hold TCP to the limit")

// EarlyStatus is the status of a test that has ended early.
func EarlyStatus(ctx context.Context) result.Status {
	if ctx.Err() != nil {
		return result.Interrupted
	}
	return result.Failed
}
