package fabric

import (
	"context"
	"time"

	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/protocol"
	"stride/internal/fabric/scan"
	"stride/internal/result"
	"stride/internal/spec"
)

// pairRunner runs a scan's rounds. Ports are the cluster's ranks.
type pairRunner struct {
	*Cluster
	spec  spec.Spec
	point plan.Point
	// duration is each flow's. With 0 a flow is only the point's one transfer, as a ping.
	duration time.Duration
	books    *ledger
	// rounds counts those that have ended, and ended is told of each.
	rounds int
	ended  func()
}

func (c *Cluster) newPairRunner(s spec.Spec, messageBytes uint64, duration time.Duration) *pairRunner {
	// A dead path is met again in each retest, so it gets less patience than in a collective.
	if !spec.Timeout.In(s) && !spec.QPTimeout.In(s) {
		s = spec.Timeout.Set(s, 5*time.Second)
	}
	shape := pattern.Shape{Name: pattern.Listed, Ranks: 2, Size: messageBytes, Flows: []pattern.Flow{{From: 0, To: 1}, {From: 1, To: 0}}}
	return &pairRunner{
		Cluster: c, spec: s, point: plan.Point{Shape: shape, Size: messageBytes, MessageBytes: messageBytes},
		duration: duration, books: newLedger(c.ranks), ended: func() {},
	}
}

func (p *pairRunner) planPair(pair scan.Pair) (*job, error) {
	return p.plan(plan.Workload{Spec: p.spec, Ranks: []int{pair.A, pair.B}, Points: []plan.Point{p.point}})
}

// Alive is false once a port's host is lost.
func (p *pairRunner) Alive(port int) bool { return p.ranks[port].node.lost() == nil }

// Round connects every pair, and then runs all of them one way and all of them back.
func (p *pairRunner) Round(ctx context.Context, pairs []scan.Pair) ([]scan.Outcome, error) {
	type trial struct {
		job     *job
		tallies [2]engine.FlowTally
		errs    [2]error
	}
	trials, sleepers := make([]trial, len(pairs)), crowded(p.ranks)
	all(pairs, func(i int, pair scan.Pair) {
		j, err := p.planPair(pair)
		if err == nil {
			err = j.connect(ctx, sleepers)
		}
		trials[i] = trial{job: j, errs: [2]error{err, err}}
	})
	for from := range 2 {
		all(trials, func(i int, t trial) {
			if t.errs[from] == nil {
				trials[i].tallies[from], trials[i].errs[from] = p.oneWay(ctx, t.job, from)
			}
		})
	}
	// Closing is also the roll call: it returns only once each host has answered or is known to be lost.
	all(trials, func(_ int, t trial) {
		if t.job != nil {
			t.job.close(ctx)
		}
	})
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}

	outcomes := make([]scan.Outcome, 0, 2*len(pairs))
	for i, pair := range pairs {
		for way, outcome := range []scan.Outcome{{From: pair.A, To: pair.B}, {From: pair.B, To: pair.A}} {
			from, to, tally := p.ranks[outcome.From], p.ranks[outcome.To], trials[i].tallies[way]
			if err := trials[i].errs[way]; err != nil {
				outcome.Err = err.Error()
				p.books.unfinished(from, to, err)
			} else {
				outcome.Gbps = result.Flow{Bytes: tally.Bytes, Seconds: tally.Active.Seconds()}.Gbps()
				p.books.delivered(from, to, tally)
			}
			outcomes = append(outcomes, outcome)
		}
	}
	p.rounds++
	p.ended()
	return outcomes, nil
}

// oneWay needs no common start, since the flow's rate is by its sender's clock alone.
func (p *pairRunner) oneWay(ctx context.Context, j *job, from int) (engine.FlowTally, error) {
	sender, a := j.members[from], &attempt{job: j, point: p.point, count: 1}
	a.point.Shape.Flows = a.point.Shape.Flows[from:][:1]
	load := protocol.LoadRequest{Session: sender.session, Shape: a.point.Shape, Rank: from, MessageBytes: p.point.MessageBytes}
	if _, err := ask(ctx, sender.node, protocol.Load, load); err != nil {
		return engine.FlowTally{}, sender.blame(err)
	}
	// The single transfer warms the path up for the timed one.
	reply, err := a.run(ctx, sender, 0, a.stall())
	if a.duration = p.duration; err == nil && a.duration > 0 {
		reply, err = a.run(ctx, sender, 0, a.stall())
	}
	if err != nil {
		return engine.FlowTally{}, err
	}
	return reply.Flows[0].FlowTally, nil
}

// rails groups the ranks that should reach each other. Ports of different protocols never do.
func (c *Cluster) rails() [][]int {
	var rails [][]int
	done := map[string]bool{}
	for _, first := range c.ranks {
		protocol := string(first.port.Protocol)
		if done[protocol] {
			continue
		}
		done[protocol] = true
		var ports []scan.Port
		var numbers []int
		for number, r := range c.ranks {
			if r.port.Protocol == first.port.Protocol {
				ports, numbers = append(ports, scan.Port{Host: r.node.name, Device: r.name().String(), Subnet: r.subnet()}), append(numbers, number)
			}
		}
		for _, rail := range scan.Rails(ports) {
			for i, port := range rail {
				rail[i] = numbers[port]
			}
			rails = append(rails, rail)
		}
	}
	return rails
}
