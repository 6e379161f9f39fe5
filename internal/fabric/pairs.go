package fabric

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/engine"
	"stride/internal/fabric/isolate"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/result"
	"stride/internal/spec"
)

// Pairs runs rounds of disjoint pairs, for a scan or a ping mesh. Ports are the cluster's ranks.
type Pairs struct {
	*cluster.Cluster
	spec  spec.Spec
	point plan.Point
	// duration is each flow's. With 0 a flow is only the point's one transfer, as a ping.
	duration time.Duration
	// Stats takes every flow.
	Stats *flow.Stats
	// Rounds counts those that have ended, and Ended is told of each.
	Rounds int
	Ended  func()
	// Tick is called a few times a second during a round. Its argument brings UnderWay up to date.
	Tick func(poll func())
	// UnderWay holds the flows of a round that has not ended, as of the last poll.
	UnderWay []engine.FlowTotals
	// connected holds, by rank, the member that last connected, or nil.
	connected []*member
	// Refused holds the ports whose device could not make QPs when last asked, although their peer's could.
	Refused map[*cluster.Rank]bool
	// refusal is the first error of a pair that could not do as asked. accepted is set once one could.
	refusal  error
	accepted bool
}

// pairTimeout is how long a pair's flow may deliver nothing, unless a flag says otherwise.
const pairTimeout = 5 * time.Second

// NewPairs runs each flow for the duration, or with 0 as a ping of one message.
func NewPairs(c *cluster.Cluster, s spec.Spec, messageBytes uint64, duration time.Duration) *Pairs {
	// A dead path is met again in each retest, so it gets a shorter timeout than in a collective.
	if !spec.Timeout.In(s) && !spec.QPTimeout.In(s) {
		s = spec.Timeout.Set(s, pairTimeout)
	}
	shape := pattern.Shape{
		Name:  pattern.Listed,
		Ranks: 2,
		Size:  messageBytes,
		Flows: []pattern.Flow{{From: 0, To: 1}, {From: 1, To: 0}},
	}
	return &Pairs{
		Cluster: c, spec: s, point: plan.Point{Shape: shape, Size: messageBytes, MessageBytes: messageBytes},
		duration: duration, Stats: flow.NewStats(c.Ranks), Ended: func() {}, connected: make([]*member, len(c.Ranks)),
		Refused: map[*cluster.Rank]bool{}, Tick: func(func()) {},
	}
}

func (p *Pairs) planPair(pair isolate.Pair) (*job, error) {
	return planJob(p.Cluster, plan.Workload{Spec: p.spec, Ranks: []int{pair.A, pair.B}, Points: []plan.Point{p.point}})
}

// Outline plans a pair, and sends nothing. It has what rdma_cm chose for the ports in earlier rounds.
func (p *Pairs) Outline(pair isolate.Pair) (Outline, error) {
	j, err := p.planPair(pair)
	if err != nil {
		return Outline{}, err
	}
	for i, port := range []int{pair.A, pair.B} {
		if earlier := p.connected[port]; earlier != nil {
			j.members[i].chosen = earlier.chosen
		}
	}
	j.adoptRoutes()
	j.recordGPUs(slices.DeleteFunc(slices.Clone(p.connected), func(m *member) bool { return m == nil }))
	return Outline{
		Settings:    j.settings,
		Findings:    j.overruled,
		QPs:         spec.QPs.Of(j.resolved),
		CeilingGbps: j.ceilingBesideSiblings(p.point.Size, j.members[0]),
	}, nil
}

// Ports gives the addresses that the ports of the rails last used, or else would use with a neighbour.
func (p *Pairs) Ports(rails [][]int) []result.RailEnd {
	var ports []result.RailEnd
	for _, rail := range rails {
		listed := min(len(rail), max(result.FewPorts, result.MaxPorts/len(rails)))
		for i, port := range rail[:listed] {
			m := p.connected[port]
			if m == nil && len(rail) > 1 {
				if j, err := p.planPair(isolate.Pair{A: port, B: rail[(i+1)%len(rail)]}); err == nil {
					m = j.members[0]
				}
			}
			if m != nil {
				ports = append(ports, m.record(p.spec))
			}
		}
	}
	return ports
}

// Alive is false once a port's host is lost.
func (p *Pairs) Alive(port int) bool { return p.Ranks[port].Node.Lost() == nil }

// Round connects every pair, and then runs all of them one way and all of them back.
func (p *Pairs) Round(ctx context.Context, pairs []isolate.Pair) ([]isolate.Outcome, error) {
	// The arrays are by the member that sends. Each pair's goroutine writes only to its own run.
	type pairRun struct {
		job   *job
		flows [2]engine.FlowTotals
		errs  [2]error
	}
	runs := make([]pairRun, len(pairs))
	sleepers := cluster.Oversubscribed(p.Ranks)
	cluster.All(pairs, func(i int, pair isolate.Pair) {
		j, err := p.planPair(pair)
		if err == nil {
			err = j.connect(ctx, sleepers)
		}
		if err == nil {
			p.connected[pair.A] = j.members[0]
			p.connected[pair.B] = j.members[1]
		}
		runs[i] = pairRun{job: j, errs: [2]error{err, err}}
	})
	for _, run := range runs {
		p.noteSetUp(run.job, run.errs[0])
	}
	var firstWay []engine.FlowTotals
	for from := range 2 {
		var senders []*member
		for _, run := range runs {
			if run.errs[from] == nil {
				senders = append(senders, run.job.members[from])
			}
			if from == 1 && run.errs[0] == nil {
				firstWay = append(firstWay, run.flows[0])
			}
		}
		began := time.Now()
		poll := func() { p.UnderWay = slices.Concat(firstWay, p.pollFlows(ctx, senders, began)) }
		tickDuring(func() { p.Tick(poll) }, func() {
			cluster.All(runs, func(i int, run pairRun) {
				if run.errs[from] == nil {
					runs[i].flows[from], runs[i].errs[from] = p.oneWay(ctx, run.job, from)
				}
			})
		})
	}
	// Closing is also the roll call: it returns only once each host has answered or is known to be lost.
	cluster.All(runs, func(_ int, run pairRun) {
		if run.job != nil {
			run.job.close(ctx)
		}
	})
	if err := cmp.Or(context.Cause(ctx), p.Stopped(), p.NoneAnswer()); err != nil {
		return nil, err
	}

	outcomes := make([]isolate.Outcome, 0, 2*len(pairs))
	for i, pair := range pairs {
		for way, outcome := range []isolate.Outcome{{From: pair.A, To: pair.B}, {From: pair.B, To: pair.A}} {
			from := p.Ranks[outcome.From]
			to := p.Ranks[outcome.To]
			totals := runs[i].flows[way]
			if err := runs[i].errs[way]; err != nil {
				outcome.Err = err.Error()
				p.Stats.Unfinished(from, to, err)
			} else {
				outcome.Gbps = result.Flow{Bytes: totals.Bytes, Seconds: totals.Active.Seconds()}.Gbps()
				p.Stats.Delivered(from, to, totals)
			}
			outcomes = append(outcomes, outcome)
		}
	}
	p.UnderWay = nil
	p.Rounds++
	p.Ended()
	return outcomes, nil
}

// pollFlows asks each sender what it has delivered. One that does not answer is left out.
func (p *Pairs) pollFlows(ctx context.Context, senders []*member, began time.Time) []engine.FlowTotals {
	flows := make([]engine.FlowTotals, len(senders))
	cluster.All(senders, func(i int, m *member) {
		answer, _ := cluster.Ask(ctx, m.Node, protocol.Progress, m.session) // the round itself reports a failure
		flows[i] = engine.FlowTotals{
			Bytes:    answer.Bytes,
			Messages: answer.Bytes / p.point.MessageBytes,
			Active:   min(time.Since(began), p.duration),
		}
	})
	return slices.DeleteFunc(flows, func(totals engine.FlowTotals) bool { return totals.Bytes == 0 })
}

// noteSetUp learns from how a pair's set-up went. j is nil where it could not be planned.
func (p *Pairs) noteSetUp(j *job, err error) {
	if _, common := errors.AsType[commonRefusal](err); common || j == nil {
		p.refusal = cmp.Or(p.refusal, err)
		return
	}
	if j.members[0].Node.Lost() == nil && j.members[1].Node.Lost() == nil {
		p.accepted = true
	}
	for _, m := range j.members {
		p.Refused[m.Rank] = m.refused
	}
}

// Mistake is the user's, where no pair could be set up as asked. Otherwise it is nil.
func (p *Pairs) Mistake() error {
	if p.refusal == nil || p.accepted {
		return nil
	}
	if mistake, ok := errors.AsType[*spec.Error](p.refusal); ok {
		return mistake
	}
	return cluster.Mistake(p.refusal)
}

// oneWay needs no common start, since the flow's rate is by its sender's clock alone.
func (p *Pairs) oneWay(ctx context.Context, j *job, from int) (engine.FlowTotals, error) {
	sender := j.members[from]
	a := &attempt{job: j, point: p.point, count: 1}
	a.point.Shape.Flows = a.point.Shape.Flows[from:][:1]
	load := protocol.LoadRequest{
		Session:      sender.session,
		Shape:        a.point.Shape,
		Rank:         from,
		MessageBytes: p.point.MessageBytes,
	}
	if _, err := cluster.Ask(ctx, sender.Node, protocol.Load, load); err != nil {
		return engine.FlowTotals{}, sender.Wrap(err)
	}
	// The single transfer warms the path up for the timed one.
	reply, err := a.run(ctx, sender, 0, a.stall())
	a.duration = p.duration
	if err == nil && a.duration > 0 {
		reply, err = a.run(ctx, sender, 0, a.stall())
	}
	if err != nil {
		return engine.FlowTotals{}, err
	}
	return reply.Flows[0].FlowTotals, nil
}
