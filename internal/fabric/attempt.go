package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// slowestBytesPerSecond is the rate that timeouts allow for. A slower path counts as stalled.
const slowestBytesPerSecond = 2 << 20

var errAgentStopped = errors.New("its agent was told to stop")

// attempt is one run of one of a job's points.
type attempt struct {
	*job
	point plan.Point
	// count is iterations, or in a pattern that streams, messages per QP. duration, if set, takes its place.
	count    uint64
	duration time.Duration
	warmUp   bool
	// accompanied is set where other jobs run at once, and delay is how much later than they it starts.
	accompanied bool
	delay       time.Duration

	// replies is by the pattern's rank, with times by the coordinator's clock.
	replies []protocol.RunReply
	// start is when its first rank was to begin, by the same clock, and polled the last count of its bytes.
	start  int64
	polled delivery
	// polledAt is when that count was last asked for.
	polledAt int64
	// running counts the ranks whose replies are still to come.
	running *atomic.Int64
}

// flowFailure is a run's failure on one flow.
type flowFailure struct {
	flow pattern.Flow
	error
}

func (f flowFailure) Unwrap() error { return f.error }

// shape is what the ranks load, and iterations how often they run it.
func (a *attempt) shape() (shape pattern.Shape, iterations uint64) {
	shape = a.point.Shape
	if !shape.Streams() {
		return shape, a.count
	}
	shape.Size *= a.count * uint64(spec.QPs.Of(a.resolved))
	return shape, 1
}

func (a *attempt) load(ctx context.Context) error {
	own := make([][]pattern.Flow, len(a.members))
	for _, flow := range a.point.Shape.Flows {
		own[flow.From] = append(own[flow.From], flow)
		own[flow.To] = append(own[flow.To], flow)
	}
	return cluster.Each(ctx, a.active, func(ctx context.Context, m *member) error {
		shape, _ := a.shape()
		shape.Flows = own[m.number]
		_, err := cluster.Ask(ctx, m.Node, protocol.Load, protocol.LoadRequest{
			Session: m.session, Shape: shape, Rank: m.number, MessageBytes: a.point.MessageBytes,
		})
		return m.Wrap(err)
	})
}

// stall is how long a rank waits for any completion. It outlasts a QP's retries, so that the NIC's
// own error comes first, and lets all that is in flight towards one port drain over a slow path.
func (a *attempt) stall() time.Duration {
	const gracePeriod = 8 * time.Second // for a host that is only busy
	sharers := 0
	for _, m := range a.active {
		sharers = max(sharers, m.qpsOut(), m.qpsIn())
	}
	inFlight := a.point.MessageBytes * uint64(sharers)
	drain := time.Duration(inFlight/slowestBytesPerSecond) * time.Second
	return cmp.Or(spec.Timeout.Of(a.Spec), gracePeriod+2*engine.RetryTime(a.resolved)+drain)
}

// pace is a member's bytes per second, or 0.
func (j *job) pace(m *member, messageBytes uint64) (float64, error) {
	if rate := spec.Pace.Of(j.Spec); spec.Pace.In(j.Spec) {
		messages := rate.Messages(messageBytes, j.ceiling(messageBytes, m).Gbps)
		if messages == 0 {
			return 0, spec.Pace.Errorf("%s has no known ceiling to take a share of; give a rate such as 10Gb/s", m)
		}
		return messages * float64(messageBytes), nil
	}
	pacing := j.Pacing[m.number]
	if pacing.Percent == 0 {
		return 0, nil
	}
	line := cmp.Or(j.ceiling(messageBytes, m).WireGbps, m.Port.RateGbps, pacing.LineGbps)
	if line == 0 {
		const reason = "portTransmit: %s has no known line rate to take a share of; give the plan a link_speed"
		return 0, &spec.Error{Reason: fmt.Sprintf(reason, m)}
	}
	return pacing.Percent / 100 * line * 1e9 / 8, nil
}

// sharesAPort reports whether a member's flows may queue behind others, at its own port or a receiver's.
func (a *attempt) sharesAPort(m *member) bool {
	fansIn := slices.ContainsFunc(m.to, func(peer int) bool { return len(a.members[peer].from) > 1 })
	return a.accompanied || m.Shared || len(m.to) > 1 || fansIn
}

// run has one member carry out the loaded steps from a time by the coordinator's clock, or with 0 at once.
func (a *attempt) run(ctx context.Context, m *member, start int64, stall time.Duration) (protocol.RunReply, error) {
	request := protocol.RunRequest{Session: m.session, WarmUp: a.warmUp, Iterations: 1, Stall: stall}
	request.Depth = a.depths[a.point.MessageBytes]
	if !a.warmUp {
		var err error
		request.BytesPerSecond, err = a.pace(m, a.point.MessageBytes)
		if err != nil {
			return protocol.RunReply{}, err
		}
		_, request.Iterations = a.shape()
		request.Duration = a.duration
		request.Gap = a.Pacing[m.number].Gap
	}
	if start != 0 {
		request.Start = start + m.Node.Clock.Offset + int64(a.delay+a.Pacing[m.number].Delay)
		overTCP := m.Port.Protocol == rdma.IWARP
		atDepth := spec.TxDepth.Set(a.resolved, request.Depth)
		request.BurstBytes = engine.ExchangeBurst(atDepth, a.point.MessageBytes, a.sharesAPort(m), overTCP)
	}
	reply, err := protocol.Run.Call(ctx, m.Node.Client, 0, request)
	if reply.Started != 0 && start != 0 {
		reply.Started -= m.Node.Clock.Offset
		reply.Ended -= m.Node.Clock.Offset
		reply.Stopped -= m.Node.Clock.Offset
	}
	switch failure := reply.Failure; {
	case err != nil:
		return reply, m.Wrap(err)
	case failure == nil && len(reply.Flows) != len(m.to):
		err = errors.New("its agent reported other flows than it was given; run the same release everywhere")
		return protocol.RunReply{}, m.Wrap(err)
	case failure == nil:
		return reply, nil
	case failure.Cancelled:
		return reply, cmp.Or(context.Cause(ctx), m.Wrap(errAgentStopped))
	case failure.Flow != nil && a.hasRanksOf(*failure.Flow):
		flow := *failure.Flow
		err = fmt.Errorf("%s to %s: %w", a.members[flow.From], a.members[flow.To], failure.Err())
		return reply, flowFailure{flow, err}
	default:
		return reply, m.Wrap(failure.Err())
	}
}

// hasRanksOf reports whether a flow that an agent named is between ranks of this job.
func (j *job) hasRanksOf(flow pattern.Flow) bool {
	return min(flow.From, flow.To) >= 0 && max(flow.From, flow.To) < len(j.members)
}

// together runs the attempts from one instant, and calls tick a few times a second meanwhile. The
// first failure, or a host's death, stops them all.
//
// It loads every rank's steps, matches the clocks, and then waits for each rank on a goroutine of
// its own, which writes only that rank's reply. tick may read the replies once running is 0.
func together(ctx context.Context, attempts []*attempt, tick func(context.Context)) error {
	type part struct {
		attempt *attempt
		member  *member
		stall   time.Duration
	}
	// A failure before the start must not leave an attempt the figures of its last run.
	for _, a := range attempts {
		a.replies = make([]protocol.RunReply, len(a.members))
		a.polled = delivery{}
	}
	var parts []part
	for _, a := range attempts {
		if err := a.load(ctx); err != nil {
			return err
		}
		stall := a.stall()
		for _, m := range a.active {
			parts = append(parts, part{a, m, stall})
		}
	}
	nodes := nodesOfAttempts(attempts)
	start := int64(0)
	if !attempts[0].warmUp {
		lead, err := cluster.SyncClocks(ctx, nodes)
		if err != nil {
			return err
		}
		start = rdma.Now() + int64(lead)
	}
	for _, a := range attempts {
		a.start = cmp.Or(start, rdma.Now()) + int64(a.delay)
		a.running = new(atomic.Int64)
		a.running.Store(int64(len(a.active)))
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	for _, n := range nodes {
		defer n.OnLoss(cancel)()
	}
	var failure error
	tickDuring(func() { tick(ctx) }, func() {
		failure = cluster.Each(ctx, parts, func(ctx context.Context, p part) (err error) {
			p.attempt.replies[p.member.number], err = p.attempt.run(ctx, p.member, start, p.stall)
			p.attempt.running.Add(-1)
			return err
		})
	})
	return failure
}

// tickDuring does some work, and meanwhile calls tick on the caller's goroutine.
func tickDuring(tick, work func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		select {
		case <-done:
			return
		case <-ticker.C:
			tick()
		}
	}
}

// window spans from the first rank's start until the last byte was known to have arrived.
func (a *attempt) window() (began, ended int64) { return windowOf(a.replies) }

func windowOf(replies []protocol.RunReply) (began, ended int64) {
	for _, reply := range replies {
		if reply.Started != 0 {
			began = min(cmp.Or(began, reply.Started), reply.Started)
			ended = max(ended, reply.Ended)
		}
	}
	return began, ended
}

func (a *attempt) took() time.Duration {
	began, ended := a.window()
	return time.Duration(max(1, ended-began))
}
