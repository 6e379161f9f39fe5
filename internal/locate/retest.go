package locate

import (
	"cmp"
	"context"
	"slices"

	"stride/internal/flow"
	"stride/internal/topology"
)

const (
	// gentleShare is the pace of a gentle trial, as a share of the flow's best rate.
	gentleShare = 0.75
	// maxBurstFlows leaves little chance that all of a burst's hidden paths are the same one.
	maxBurstFlows = 8
	// maxTraces is how often the path of a bad flow is asked for.
	maxTraces = 3
)

// nextPaceGbps is that of a flow's next trial. Its rate is settled first, since the pace follows from it.
func (f *assessed) nextPaceGbps() float64 {
	rateIsOpen := f.certainty == suspected && (f.symptom != Lossy || f.unproven())
	if f.lossCertainty == absent || rateIsOpen {
		return 0
	}
	gbps := f.gbps
	if last := f.Trials[len(f.Trials)-1]; last.Isolation >= Apart && !last.Gentle && last.Err == nil {
		gbps = last.Gbps
	}
	return gentleShare * gbps
}

// firstPaceGbps is that of a flow's first trial apart from others. Where full speed would only call for a
// gentle trial, one just above the rate that passes settles both the rate and the loss.
func (j *judgement) firstPaceGbps(key flow.Key) float64 {
	c := j.classOf(key)
	if c == nil || !c.overflows || !c.trusted {
		return 0
	}
	// The flows so far may all have met one slow leaf, which only full speed between other leaves can show.
	if !c.unpaced[j.leavesOf(key)] {
		return 0
	}
	if c.belowFloor() || c.bestGbps >= clearlyFaster*c.typicalGbps {
		return 0
	}
	return (c.wantedGbps + c.typicalGbps) / 2
}

// untracedSuspects lists the flows whose paths have come to matter.
func (j *judgement) untracedSuspects() (flows []*Flow) {
	for _, f := range j.flows {
		// A switch that did not answer at first may only have reached its rate limit.
		hasGaps := f.bad() && f.path.gaps != nil && f.traces < maxTraces
		if hasGaps || f.incidental && !f.sound() {
			flows = append(flows, f.Flow)
		}
	}
	return flows
}

// fastestBelowFloor picks the next flow to run alone in a class that is below its floor, or nil. If its
// fastest flows are slow alone too, the class as a whole is at fault.
func (j *judgement) fastestBelowFloor() *Flow {
	for _, c := range j.classes {
		if !c.slowAllOver() {
			continue
		}
		alone := 0
		var flows []*assessed
		for _, f := range c.flows {
			for _, trial := range f.Trials {
				if trial.Isolation == Alone && !trial.Gentle {
					alone++
				}
			}
			if f.gbps > 0 && f.repeatable() && j.bothAlive(f.Key) {
				flows = append(flows, f)
			}
		}
		if alone < retestsToConfirm && flows != nil {
			slices.SortStableFunc(flows, func(a, b *assessed) int { return cmp.Compare(b.gbps, a.gbps) })
			return flows[alone%len(flows)].Flow
		}
	}
	return nil
}

// confirm retests the witnesses of every cause that is not yet confirmed, and reports whether there were any.
func (s *Search) confirm(ctx context.Context, j *judgement) (bool, error) {
	// Outright failure owes nothing to other flows.
	anyNumber := packer{layout: j.layout}
	few := packer{layout: j.layout, maxFlows: j.few()}
	var alone []*round
	var timed []*assessed
	for _, c := range j.causes {
		for _, f := range j.openWitnesses(c) {
			switch pace := f.nextPaceGbps(); {
			case f.symptom == Broken:
				anyNumber.add(f.Flow, 0)
			case pace > 0:
				alone = append(alone, j.roundOf(f.Flow, pace))
			case f.retests < retestsToConfirm-1:
				few.add(f.Flow, 0)
				timed = append(timed, f)
			default:
				alone = append(alone, j.roundOf(f.Flow, 0))
				timed = append(timed, f)
			}
		}
	}
	rounds := slices.Concat(anyNumber.rounds, few.rounds, alone)
	if err := s.runAll(ctx, rounds, nil); err != nil {
		return false, err
	}
	return rounds != nil, s.runControl(ctx, j, timed)
}

// runControl follows retests that failed with one of a sound flow. If that fails too, something is slowing
// every flow, such as other work on the hosts, and the retests do not count.
func (s *Search) runControl(ctx context.Context, j *judgement, retested []*assessed) error {
	failed := slices.DeleteFunc(retested, func(f *assessed) bool { return !j.lastTrialLags(f) })
	if len(failed) == 0 {
		return nil
	}
	control := j.controlFor(failed[0].class)
	if control == nil {
		return nil
	}
	if err := s.run(ctx, j.roundOf(control.Flow, 0)); err != nil || !j.lastTrialLags(control) {
		return err
	}
	for _, f := range failed {
		f.Trials[len(f.Trials)-1].Isolation = Contended
	}
	return nil
}

// lastTrialLags reports whether a flow's last trial was slow or delayed.
func (j *judgement) lastTrialLags(f *assessed) bool {
	last := f.Trials[len(f.Trials)-1]
	return last.Err == nil && (last.Gbps < f.class.wantedGbps || last.IdleRTT > j.longestRTT(f.class))
}

// controlFor picks the sound flow of a class that has had the fewest trials, and of those the fastest.
func (j *judgement) controlFor(c *class) *assessed {
	unfit := func(f *assessed) bool { return !f.sound() || !f.repeatable() || !j.bothAlive(f.Key) }
	flows := slices.DeleteFunc(slices.Clone(c.flows), unfit)
	if len(flows) == 0 {
		return nil
	}
	return slices.MinFunc(flows, func(a, b *assessed) int {
		return cmp.Or(cmp.Compare(len(a.Trials), len(b.Trials)), cmp.Compare(b.gbps, a.gbps))
	})
}

// untestedOutliers lists the flows of a slow leaf that were clearly slower than its others in their only retest.
// Such a flow clears its port, so one noisy sample would move a slow port's blame to its switch.
func (j *judgement) untestedOutliers() (flows []*Flow) {
	for _, c := range j.causes {
		if c.Kind != Switch || c.symptom != Slow || j.portsOn[topology.NodeID(c.ID)] == nil {
			continue
		}
		best := slices.MaxFunc(c.flows, func(a, b *assessed) int { return cmp.Compare(a.gbps, b.gbps) })
		for _, f := range c.flows {
			if f.retests == 1 && f.repeatable() && best.gbps >= clearlyFaster*f.gbps {
				flows = append(flows, f.Flow)
			}
		}
	}
	return flows
}

// burst tells a slow port from its leaf's uplinks, where the port has no neighbour on the leaf to tell them
// by. It sends over several uplinks at once, and reports whether there was such a port.
func (s *Search) burst(ctx context.Context, j *judgement) (bool, error) {
	for _, c := range j.causes {
		if c.symptom != Slow || c.rivals == nil {
			continue
		}
		for _, h := range j.portHopsOf(c) {
			flows, disjoint := j.burstThrough(h, c)
			done := 0
			for _, earlier := range s.evidence.Bursts {
				if earlier.hop() == h {
					done++
				}
			}
			if len(flows) > 1 && done < burstsToPin {
				burst := Burst{Port: j.port(h), Outbound: h.outbound(), Disjoint: disjoint}
				return true, s.runBurst(ctx, burst, flows)
			}
		}
	}
	return false, nil
}

// portHopsOf lists the hops of the one port among a cause and its rivals. With none or several it is empty.
func (j *judgement) portHopsOf(c *cause) (hops []hop) {
	ports := slices.DeleteFunc(append([]*cause{c}, c.rivals...), func(c *cause) bool { return c.Kind != Port })
	if len(ports) != 1 {
		return nil
	}
	for _, h := range []hop{sending(ports[0].ID), receiving(ports[0].ID)} {
		if ports[0].hops[h] {
			hops = append(hops, h)
		}
	}
	return hops
}

// burstThrough picks flows of a cause that cross a port's hop, and share no cable that is known.
func (j *judgement) burstThrough(port hop, c *cause) (flows []*Flow, disjoint bool) {
	taken := map[hop]bool{}
	disjoint = true
	for _, f := range c.flows {
		sharesCable := slices.ContainsFunc(f.path.there, func(h hop) bool { return j.isLink(h) && taken[h] })
		fit := slices.Contains(f.path.there, port) && !f.Unrepeatable && j.crossesLeaves(f.From, f.To)
		if !fit || sharesCable || len(flows) == maxBurstFlows {
			continue
		}
		flows = append(flows, f.Flow)
		for _, h := range f.path.there {
			taken[h] = true
			disjoint = disjoint && !j.isHidden(h)
		}
	}
	return flows, disjoint
}

func (s *Search) runBurst(ctx context.Context, burst Burst, flows []*Flow) error {
	samples, err := s.stream(ctx, flows, make([]float64, len(flows)))
	if err != nil {
		return err
	}
	// A flow that ends last has the port to itself for a while, so all are timed by the longest.
	sum := samples[0]
	for _, sample := range samples[1:] {
		sum.Bytes += sample.Bytes
		sum.Elapsed = max(sum.Elapsed, sample.Elapsed)
	}
	for _, sample := range samples {
		burst.Disjoint = burst.Disjoint && sample.Err == nil
	}
	burst.Gbps = sum.Gbps()
	s.evidence.Bursts = append(s.evidence.Bursts, burst)
	return nil
}
