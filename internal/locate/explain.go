package locate

import (
	"cmp"
	"maps"
	"slices"

	"stride/internal/topology"
)

const (
	// leastFlowsToPin is how many bad flows must be known to cross a cable before it is preferred to the
	// hidden paths of its switch.
	leastFlowsToPin = 2
	// leastPairsToShare is how many bad pairs must cross a part that other flows pass, to be one fault.
	leastPairsToShare = 3
	// burstsToPin is how many bursts must get no more through a port than one flow does.
	burstsToPin = 2
)

// cause is a part with the bad flows that it would explain.
type cause struct {
	Part
	flows []*assessed
	// hops holds those of the part that the flows make suspects of.
	hops map[hop]bool
	// rivals holds the other causes that explain as much.
	rivals []*cause
	// partly is set where other flows pass the part, so that it hides several paths.
	partly bool
	// symptom is the gravest of its flows'.
	symptom Symptom
	// unexplained counts its flows that no cause has been picked for.
	unexplained int
}

func (c *cause) add(f *assessed, hops ...hop) {
	if len(c.flows) == 0 || c.flows[len(c.flows)-1] != f {
		c.flows = append(c.flows, f)
	}
	for _, h := range hops {
		c.hops[h] = true
	}
	c.symptom = max(c.symptom, f.symptom)
}

// causeSet holds causes by their parts.
type causeSet map[Part]*cause

func (s causeSet) of(part Part) *cause {
	if s[part] == nil {
		s[part] = &cause{Part: part, hops: map[hop]bool{}}
	}
	return s[part]
}

func (s causeSet) sorted() []*cause {
	return slices.SortedFunc(maps.Values(s), func(a, b *cause) int { return compareParts(a.Part, b.Part) })
}

// explain picks the causes of the bad flows, and gives each flow that is not sound the cause that accounts for it.
func (j *judgement) explain() {
	j.blameUnsteadyPaths()
	var bad []*assessed
	for _, f := range j.flows {
		if f.bad() {
			f.suspects = j.suspectsOf(f)
			bad = append(bad, f)
		}
	}
	if bad == nil {
		return
	}
	possible := j.possibleCauses(bad)
	optionsOf := indexByFlow(possible)
	j.causes = j.withoutRedundant(pickGreedily(possible, 1))
	j.assignFlows(optionsOf)
	for _, c := range j.causes {
		c.rivals = j.rivalsOf(c, optionsOf)
	}
	j.releaseTellingSuspects()
	j.mergePaths()
	j.explainTheRest(bad)
}

// possibleCauses lists every part that could explain some bad flow.
func (j *judgement) possibleCauses(bad []*assessed) []*cause {
	causes := causeSet{}
	sides := j.sidesByHop()
	failedRails := j.failedRails()
	for _, f := range bad {
		if failedRails[railOf(f)] {
			causes.of(railOf(f)).add(f)
			continue
		}
		for _, h := range f.suspects {
			causes.of(j.partOf(h)).add(f, h)
			for _, side := range sides[h] {
				if !slices.ContainsFunc(side.hops, func(like hop) bool { return j.passesWell(like, f) }) {
					causes.of(side.Part).add(f, h)
				}
			}
		}
	}
	maps.DeleteFunc(causes, func(part Part, c *cause) bool { return part.Kind == Switch && !j.spansCables(c) })
	for _, c := range causes {
		if c.pinned() {
			j.addHiddenFlows(c, causes)
		}
	}
	return causes.sorted()
}

// pinned is true of a cable or switch that enough bad flows are known to cross.
func (c *cause) pinned() bool {
	return (c.Kind == Cable || c.Kind == Switch) && len(c.flows) >= leastFlowsToPin
}

// passesWell reports whether a hop is free of a flow's symptom. A slow switch's cables need not be equally slow.
func (j *judgement) passesWell(h hop, f *assessed) bool {
	p := &j.proofs[h]
	// Counted flows are seldom lucky, and most of those over a sound hop may meet the bad one elsewhere.
	if f.symptom == Slow || isCount(f.Trials) {
		return p.sound > 0
	}
	return j.clears(h, f) || p.sound > 0 && p.sound >= p.lossy
}

// spansCables is false of a switch whose suspect hops are all one cable's, which is then the smaller cause.
func (j *judgement) spansCables(c *cause) bool {
	parts := map[Part]bool{}
	for h := range c.hops {
		parts[j.partOf(h)] = true
	}
	return len(parts) > 1
}

// addHiddenFlows gives a cause the bad flows whose traces have a gap where one of its cables is.
func (j *judgement) addHiddenFlows(c *cause, causes causeSet) {
	has := map[*assessed]bool{}
	for _, f := range c.flows {
		has[f] = true
	}
	for _, h := range slices.Sorted(maps.Keys(c.hops)) {
		if !j.isLink(h) {
			continue
		}
		paths := causes[j.partOf(j.hiddenOver(j.link(h)))]
		if paths == nil {
			continue
		}
		for _, f := range paths.flows {
			if !has[f] {
				has[f] = true
				c.flows = append(c.flows, f)
			}
		}
	}
}

func indexByFlow(causes []*cause) map[*assessed][]*cause {
	index := map[*assessed][]*cause{}
	for _, c := range causes {
		for _, f := range c.flows {
			index[f] = append(index[f], c)
		}
	}
	return index
}

// pickGreedily takes the cause that explains most of what is left, for as long as that is least flows.
// Of equals it takes the first.
func pickGreedily(causes []*cause, least int) (picked []*cause) {
	open := indexByFlow(causes)
	for _, c := range causes {
		c.unexplained = len(c.flows)
	}
	for len(causes) > 0 {
		best := slices.MaxFunc(causes, func(a, b *cause) int { return cmp.Compare(a.unexplained, b.unexplained) })
		if best.unexplained < least {
			break
		}
		picked = append(picked, best)
		for _, f := range best.flows {
			for _, c := range open[f] {
				c.unexplained--
			}
			delete(open, f)
		}
	}
	return picked
}

// withoutRedundant drops, smallest first, each cause whose flows the others account for.
func (j *judgement) withoutRedundant(causes []*cause) []*cause {
	for i := len(causes) - 1; i >= 0; i-- {
		needed := slices.ContainsFunc(causes[i].flows, func(f *assessed) bool {
			return !slices.ContainsFunc(causes, func(c *cause) bool { return c != causes[i] && j.accountsFor(c, f) })
		})
		if !needed {
			causes = slices.Delete(causes, i, i+1)
		}
	}
	return causes
}

// accountsFor reports whether a flow would show its symptom if the cause were real.
func (j *judgement) accountsFor(c *cause, f *assessed) bool {
	if c.Kind == Rail {
		return c.Part == railOf(f)
	}
	blamed := func(h hop) bool { return c.hops[h] }
	if slices.ContainsFunc(f.suspects, blamed) {
		return true
	}
	// Loss may end a flow, and a slow cable makes a flow resend until it is paced.
	if f.symptom > c.symptom && f.bad() && c.symptom != Lossy {
		return false
	}
	// A cable that is bad one way is the likeliest cause of the same symptom the other way.
	if f.bad() && f.suspects == nil {
		blamed = func(h hop) bool { return c.hops[h] || c.hops[h.reverse()] }
	}
	hurtsAcks := c.symptom != Slow
	if slices.ContainsFunc(f.path.there, blamed) || hurtsAcks && f.bad() && slices.ContainsFunc(f.path.back, blamed) {
		return true
	}
	if !f.bad() || f.path.gaps == nil {
		return false
	}
	for h := range c.hops {
		if j.isLink(h) && j.mayCross(f.path, j.link(h)) {
			return true
		}
	}
	return false
}

// assignFlows gives each flow that is not sound the first cause that accounts for it. A cause keeps as its own
// only the bad flows that no other accounts for, since only they are evidence of it.
func (j *judgement) assignFlows(optionsOf map[*assessed][]*cause) {
	own := map[*cause][]*assessed{}
	for _, f := range j.flows {
		if f.sound() {
			continue
		}
		explanations := 0
		for _, c := range j.causes {
			if j.accountsFor(c, f) {
				f.cause = cmp.Or(f.cause, c)
				explanations++
			}
		}
		if explanations == 1 && slices.Contains(optionsOf[f], f.cause) {
			own[f.cause] = append(own[f.cause], f)
		}
	}
	for _, c := range j.causes {
		if own[c] != nil {
			c.flows = own[c]
		}
	}
}

// rivalsOf lists the other causes that would explain all of a cause's own flows.
func (j *judgement) rivalsOf(c *cause, optionsOf map[*assessed][]*cause) (rivals []*cause) {
	for _, other := range optionsOf[c.flows[0]] {
		misses := func(f *assessed) bool { return !slices.Contains(optionsOf[f], other) }
		pinned := c.pinned() && other.Kind == Paths
		ownBottleneck := c.Kind == Port && other.Kind == Switch && j.limitsItself(c)
		// A port that reaches nothing cannot show its leaf either.
		unseen := c.symptom == Broken && other.Kind == Paths && j.isGuess(topology.NodeID(other.ID))
		if other != c && !pinned && !ownBottleneck && !unseen && !slices.ContainsFunc(c.flows, misses) {
			rivals = append(rivals, other)
		}
	}
	return rivals
}

// releaseTellingSuspects takes from a cause each suspect that one of its rivals would not account for,
// since its retest tells the two apart.
func (j *judgement) releaseTellingSuspects() {
	for _, f := range j.flows {
		if f.certainty != suspected || f.cause == nil || !f.repeatable() {
			continue
		}
		if slices.ContainsFunc(f.cause.rivals, func(rival *cause) bool { return !j.accountsFor(rival, f) }) {
			f.cause = nil
		}
	}
}

// limitsItself reports whether a slow port stayed as slow while it had several uplinks at once.
func (j *judgement) limitsItself(port *cause) bool {
	for h := range port.hops {
		if j.proofs[h].disjointBursts >= burstsToPin {
			return port.symptom == Slow
		}
	}
	return false
}

// mergePaths makes one cause of the hidden paths of most of a rail's leaves, as a bad spine would have it.
func (j *judgement) mergePaths() {
	byRails := map[Part][]*cause{}
	for _, c := range j.causes {
		if c.Kind == Paths {
			byRails[railOf(c.flows[0])] = append(byRails[railOf(c.flows[0])], c)
		}
	}
	for _, rails := range slices.SortedFunc(maps.Keys(byRails), compareParts) {
		paths := byRails[rails]
		named := len(slices.DeleteFunc(slices.Clone(paths), func(c *cause) bool { return !j.isConfirmed(c) }))
		if named < 2 || 2*named <= j.leavesOnRail[rails.ID] {
			continue
		}
		core := causeSet{}.of(Part{Kind: Core, ID: rails.ID, Other: rails.Other})
		for _, f := range j.flows {
			if !slices.Contains(paths, f.cause) {
				continue
			}
			f.cause = core
			if f.bad() {
				core.add(f)
			}
		}
		j.causes = slices.DeleteFunc(j.causes, func(c *cause) bool { return slices.Contains(paths, c) })
		j.causes = append(j.causes, core)
	}
}

// explainTheRest takes the bad flows whose every hop other flows pass. A port or cable that several of them
// cross hides more than one path, as a bond does. Each of the others is a fault of its own pair.
func (j *judgement) explainTheRest(bad []*assessed) {
	bad = slices.DeleteFunc(bad, func(f *assessed) bool { return f.cause != nil })
	shared := causeSet{}
	for _, f := range bad {
		for _, h := range f.path.there {
			shared.of(j.partOf(h)).add(f, h)
		}
	}
	fewPairs := func(c *cause) bool { return countPairs(c.flows) < leastPairsToShare }
	for _, c := range pickGreedily(slices.DeleteFunc(shared.sorted(), fewPairs), leastPairsToShare) {
		c.partly = true
		c.flows = slices.DeleteFunc(c.flows, func(f *assessed) bool { return f.cause != nil })
		j.adopt(c)
	}
	pairs := causeSet{}
	for _, f := range bad {
		if f.cause == nil {
			pairs.of(pairOf(f)).add(f)
		}
	}
	for _, c := range pairs.sorted() {
		j.adopt(c)
	}
}

func (j *judgement) adopt(c *cause) {
	j.causes = append(j.causes, c)
	for _, f := range c.flows {
		f.cause = c
	}
}
