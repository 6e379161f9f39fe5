package engine

import (
	"fmt"
	"sync/atomic"
	"time"

	"stride/internal/latency"
	"stride/internal/rdma"
)

// Attended is how long a running job's thread has either run or slept by its own choice, counted from
// any moment. It stands still while the thread is stopped or waits for a CPU.
func (j *Job) Attended() time.Duration {
	return j.thread.cpuTime() + time.Duration(j.runner.slept.Load())
}

// SamplesSoFar is the outcome of a latency job that still runs. It is nil for a stream, and before
// the first sample.
func (j *Job) SamplesSoFar() *Outcome {
	r := j.runner
	if r.Samples == nil {
		return nil
	}
	outcome := &Outcome{Samples: latency.New()}
	if copySamples := j.nativeSamples.Load(); copySamples != nil {
		outcome.Samples = (*copySamples)()
	}
	r.sampling.Lock()
	defer r.sampling.Unlock()
	if !j.native {
		outcome.Samples.Merge(r.Samples)
	}
	if outcome.Samples.Count() == 0 {
		return nil
	}
	outcome.Started = atomic.LoadInt64(&r.Meter.Started)
	outcome.Ended = atomic.LoadInt64(&r.Meter.Ended)
	outcome.LostProbes = atomic.LoadUint64(&r.Meter.LostProbes)
	outcome.Completed = outcome.Samples.Count() + outcome.LostProbes
	return outcome
}

// QueueState sums up a link's send queues, since they were made.
type QueueState struct {
	Posted    uint64 `json:"posted"`
	Completed uint64 `json:"completed"`
	QPs       int    `json:"qps"`
	// Waiting counts the QPs that are owed a completion.
	Waiting int `json:"waiting"`
	// QP is the first of those, or else the link's first. State is its state, where the device tells.
	QP    int    `json:"qp"`
	State string `json:"state,omitempty"`
}

// State may be asked for only while no job runs.
func (l *Link) State() QueueState {
	state := QueueState{QPs: l.qps}
	shown := 0
	for i, qp := range l.states {
		state.Posted += qp.Posted
		state.Completed += qp.Completed
		if qp.Posted-qp.Completed <= uint64(qp.Unsignalled) {
			continue
		}
		if state.Waiting == 0 {
			shown = i
		}
		state.Waiting++
	}
	state.QP = l.config.FirstQP + shown
	if inspector, tells := l.queue.(rdma.Inspector); tells {
		state.State = inspector.State(shown)
	}
	return state
}

func (s QueueState) String() string {
	text := fmt.Sprintf("%d posted, %d completed, %d outstanding", s.Posted, s.Completed, s.Posted-s.Completed)
	if s.QPs > 1 {
		text += fmt.Sprintf(", %d of %d QPs waiting", s.Waiting, s.QPs)
	}
	if s.State != "" {
		text += fmt.Sprintf(", QP %d in state %s", s.QP, s.State)
	}
	return text
}
