package fabric

import (
	"context"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/rdma"
	"stride/internal/result"
)

// tickEvery is the time between two looks at a running attempt.
const tickEvery = 500 * time.Millisecond

// delivery is what the ranks had delivered some way into an attempt.
type delivery struct {
	bytes   uint64
	elapsed time.Duration
}

func (a *attempt) senders() []*member {
	return slices.DeleteFunc(slices.Clone(a.active), func(m *member) bool { return len(m.to) == 0 })
}

// poll asks every sender how far it has come. It keeps the last answer if any has none.
func (a *attempt) poll(ctx context.Context) {
	senders := a.senders()
	answers := make([]protocol.ProgressReply, len(senders))
	failures := make([]error, len(senders))
	asked := rdma.Now()
	cluster.All(senders, func(i int, m *member) {
		answers[i], failures[i] = cluster.Ask(ctx, m.Node, protocol.Progress, m.session)
	})
	a.polledAt = (asked + rdma.Now()) / 2
	soFar := delivery{elapsed: time.Duration(a.polledAt - a.start)}
	for i, answer := range answers {
		if failures[i] != nil {
			return // the run itself reports it
		}
		soFar.bytes += answer.Bytes
	}
	a.polled = soFar
}

// delivered is all that an attempt that was stopped is known to have delivered.
func (a *attempt) delivered() delivery {
	var bytes uint64
	var stopped int64
	for _, m := range a.senders() {
		reply := a.replies[m.number]
		if reply.Started == 0 {
			return a.polled
		}
		bytes += reply.Delivered
		stopped = max(stopped, reply.Stopped)
	}
	return delivery{bytes: bytes, elapsed: time.Duration(stopped - a.start)}
}

// traffic gives the rates of a delivery, which are 0 before its start.
func (d delivery) traffic(messageBytes uint64) result.Traffic {
	if d.elapsed <= 0 {
		return result.Traffic{}
	}
	return trafficOf(d.bytes, d.bytes/messageBytes, d.elapsed.Seconds())
}

// show tells the recorder how far the first attempt has come, and every so often what all have delivered.
func (r *caseRun) show(ctx context.Context, repeat int, attempts ...*attempt) {
	a := attempts[0]
	name := r.current[0].Name
	elapsed := max(0, time.Duration(rdma.Now()-a.start))
	progress := result.Progress{Test: name, Repeat: repeat, SizeBytes: a.point.Size, Seconds: elapsed.Seconds()}
	if a.duration > 0 {
		progress.Share = min(1, progress.Seconds/a.duration.Seconds())
	} else {
		sender := a.senders()[0]
		answer, _ := cluster.Ask(ctx, sender.Node, protocol.Progress, sender.session) // the run reports a failure
		progress.Share = answer.Share
	}
	r.rec.Progress(progress)
	due := slices.ContainsFunc(attempts, func(a *attempt) bool {
		return time.Duration(rdma.Now()-max(a.start, a.polledAt)) >= result.CheckpointEvery-tickEvery
	})
	if due && !a.warmUp {
		r.checkpoint(ctx, repeat, attempts)
	}
}

// checkpoint offers for saving what each attempt that has begun has delivered.
func (r *caseRun) checkpoint(ctx context.Context, repeat int, attempts []*attempt) {
	var points []result.Point
	for i, a := range attempts {
		if rdma.Now() < a.start {
			continue
		}
		if a.running.Load() > 0 {
			a.poll(ctx)
		} else { // it has ended before the jobs beside it
			a.polled = a.delivered()
			a.polledAt = rdma.Now()
		}
		test := r.current[i]
		if r.rec.Run.Test(test.Name) == nil {
			r.rec.StartTest(test)
		}
		points = append(points, result.Point{
			Test: test.Name, Repeat: repeat, SizeBytes: a.point.Size, Traffic: a.polled.traffic(a.point.MessageBytes),
			Fabric: &result.Fabric{
				Pattern: a.Pattern, Ranks: len(a.active), Flows: a.flows, FailedFlows: a.flows, QPs: a.qps,
				Layout: a.layout(), Bytes: a.polled.bytes, MessageBytes: a.point.MessageBytes,
			},
		})
	}
	r.rec.Checkpoint(points...)
}
