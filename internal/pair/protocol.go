// Package pair runs one test between two ends.
//
// The client coordinates. It drives both ends through the same steps, its own over a pipe and the
// server's over the control connection, so there is one code path and every step has a deadline.
// An end works on one step at a time, and a new request cancels the one in progress.
//
//	begin -> open -> connect (each lane) -> { arm -> run -> await... -> collect } -> end
//
// An end's side of the steps is in serve.go, queues.go, seats.go, phase.go and collect.go. The
// coordinator's starts at Client.Run, in session.go.
package pair

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// side indexes whatever each end has one of.
type side int

const (
	client side = iota
	server
)

func (s side) String() string { return [...]string{"client", "server"}[s] }

func (s side) other() side { return 1 - s }

func (s side) of(rail route.Rail) route.End { return [...]route.End{rail.Client, rail.Server}[s] }

// The kinds of message that an end sends. A request's kind is its step's name.
const (
	kindReply  = "reply"
	kindQueued = "queued"
)

type request struct {
	ID   uint64          `json:"id"`
	Args json.RawMessage `json:"args"`
}

type reply struct {
	ID      uint64          `json:"id"`
	Answer  json.RawMessage `json:"answer,omitempty"`
	Failure *failure        `json:"failure,omitempty"`
}

type queued struct {
	Ahead int `json:"ahead"`
}

// step is something that the coordinator asks of an end.
type step[Args, Answer any] struct {
	name string
	// doing says, in an error, what was going on.
	doing string
}

type handler func(e *end, ctx context.Context, args json.RawMessage) (any, error)

var handlers = map[string]handler{}

func declare[Args, Answer any](name, doing string, do func(*end, context.Context, Args) (Answer, error)) step[Args, Answer] {
	handlers[name] = func(e *end, ctx context.Context, raw json.RawMessage) (any, error) {
		var args Args
		if err := json.Unmarshal(raw, &args); err != nil {
			return nil, errors.Join(err, errors.New("this end may be older than the client; upgrade it"))
		}
		return do(e, ctx, args)
	}
	return step[Args, Answer]{name, doing}
}

type none struct{}

var (
	stepSurvey  = declare("survey", "describing its host", (*end).survey)
	stepBegin   = declare("begin", "choosing a device", (*end).begin)
	stepOpen    = declare("open", "making queues", (*end).open)
	stepConnect = declare("connect", "connecting", (*end).connect)
	stepClock   = declare("clock", "comparing clocks", (*end).clock)
	stepArm     = declare("arm", "preparing to measure", (*end).arm)
	stepRun     = declare("run", "starting to measure", (*end).run)
	stepAwait   = declare("await", "measuring", (*end).await)
	stepStop    = declare("stop", "stopping", (*end).stop)
	stepCollect = declare("collect", "counting what arrived", (*end).collect)
	stepAbandon = declare("abandon", "saving what was measured", (*end).abandon)
	stepReport  = declare("report", "showing results", (*end).report)
	stepEnd     = declare("end", "ending the test", (*end).end)
)

type beginArgs struct {
	Side side      `json:"side"`
	Name string    `json:"name"`
	Spec spec.Spec `json:"spec"`
	// Builtin says that the user named the built-in device, so a server that named none follows.
	Builtin bool `json:"builtin,omitempty"`
}

type openArgs struct {
	Plan plan `json:"plan"`
	// Taken lists the CPUs of the other end, where it shares the host.
	Taken []int `json:"taken,omitempty"`
}

type opened struct {
	Lanes []openLane `json:"lanes"`
	seating
}

type openLane struct {
	engine.Offer
	// DataPort is where the server's connection manager listens.
	DataPort uint16 `json:"data_port,omitempty"`
	Inline   int    `json:"inline,omitempty"`
	// Memory says what the buffer is made of. OnHost is set where the CPU can address it.
	Memory   string           `json:"memory"`
	OnHost   bool             `json:"on_host"`
	Bytes    uint64           `json:"bytes,omitempty"`
	Findings []result.Finding `json:"findings,omitempty"`
}

type connectArgs struct {
	Lane int      `json:"lane"`
	Peer openLane `json:"peer"`
}

type connected struct {
	WritesInOrder bool `json:"writes_in_order"`
	// Endpoints are the first QPs' as connected: a connection manager chooses PSNs of its own.
	Endpoints []rdma.Endpoint `json:"endpoints,omitempty"`
	Route     rdma.Route      `json:"route,omitzero"`
}

type armArgs struct {
	Jobs []laneTask `json:"jobs"`
	// Greet has the client speak first on each lane, in place of the tasks.
	Greet bool `json:"greet,omitempty"`
	// Yield has polling threads give way when idle.
	Yield bool `json:"yield,omitempty"`
	// Counters asks for the host's counter changes with the outcomes.
	Counters bool `json:"counters,omitempty"`
}

type laneTask struct {
	Lane int         `json:"lane"`
	Task engine.Task `json:"task"`
}

type runArgs struct {
	// At is on the end's own clock. 0 is now.
	At int64 `json:"at,omitempty"`
	// Duration, unless 0, is when the jobs are told to finish.
	Duration time.Duration `json:"duration_ns,omitempty"`
}

type awaitArgs struct {
	Wait time.Duration `json:"wait_ns"`
	// UntilSent ends the wait as soon as this end has sent all that it had to.
	UntilSent bool `json:"until_sent,omitempty"`
	// Samples asks for the latency jobs' outcomes so far.
	Samples bool `json:"samples,omitempty"`
	// News rides along, so that showing progress costs no exchange of its own.
	News *news `json:"news,omitempty"`
}

// status is a reading of an end's jobs, in the order in which they were armed.
type status struct {
	Now  int64       `json:"now"`
	Jobs []jobStatus `json:"jobs"`
}

type jobStatus struct {
	Completed uint64 `json:"completed,omitempty"`
	Arrived   uint64 `json:"arrived,omitempty"`
	Done      bool   `json:"done,omitempty"`
	// Absent is how long, in all, the job's thread was stopped or waited for a CPU.
	Absent time.Duration `json:"absent_ns,omitempty"`
	// SoFar is present where samples were asked for.
	SoFar *engine.Outcome `json:"so_far,omitempty"`
}

type collectArgs struct {
	// Sent is how many messages each job's initiator completed.
	Sent     []uint64      `json:"sent"`
	Patience time.Duration `json:"patience_ns"`
}

type collected struct {
	Outcomes []engine.Outcome `json:"outcomes"`
	Counters host.Counters    `json:"counters,omitempty"`
	// Queues is by job, for a phase that was abandoned.
	Queues []engine.QueueState `json:"queues,omitempty"`
}

// news is what the coordinator adds to the result. The server hears it too, to show the same rows.
type news struct {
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

func (n news) tell(rec *result.Recorder) {
	for _, record := range n.Hosts {
		rec.AddHost(record)
	}
	if n.Test != nil {
		rec.StartTest(*n.Test)
	}
	if n.Progress != nil {
		rec.Progress(*n.Progress)
		if n.Interval != nil {
			rec.EndInterval(*n.Progress, *n.Interval)
		}
	}
	if n.SoFar != nil {
		rec.Checkpoint(*n.SoFar)
	}
	if n.Point != nil {
		rec.AddPoint(*n.Point)
	}
	rec.AddChecks(n.Checks...)
	rec.AddFindings(n.Findings...)
}

type endArgs struct {
	Failure *failure `json:"failure,omitempty"`
}
