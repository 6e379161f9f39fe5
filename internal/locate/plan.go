package locate

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// roundsPerStep is how many rounds are planned from one judgement. A cause found by then spares the
	// retests of the other flows that it explains.
	roundsPerStep = 4
	// A cable under suspicion is tried until so many bad flows have crossed it and nothing else suspect,
	// or until so many bad flows, or flows in all, have crossed it.
	flowsToSingleOut = 2
	maxBadPerLink    = 8
	maxFlowsPerLink  = 24
	// packetsToPass is how many clean packets a cable carries. One that loses 1% does so with a chance of 1%.
	packetsToPass = 460
	// doubtFactor multiplies the flows over hidden paths that are neither clear nor named.
	doubtFactor = 3
)

// plan picks the next rounds among the flows that are known.
type plan struct {
	*census
	// packer holds the rounds that it has picked.
	packer packer
	// implicated marks the hops that may be the cause of a bad flow. Of hidden paths it marks only the blamed.
	implicated []bool
	// delaying marks those among them that may hold up acknowledgements too.
	delaying map[hop]bool
	// troubled marks the hidden hops of switches with an implicated uplink in that direction.
	troubled map[hop]bool
	// pending counts, for each hop, the flows over it that await a retest.
	pending []int
	// lacking counts the further flows that must try each hop.
	lacking []int
	// badOver counts the flows that failed on each implicated link, and badOverSet those on each set of hops.
	badOver    map[hop]int
	badOverSet map[string]int
}

func newPlan(j *judgement) *plan {
	p := &plan{
		census:     j.takeCensus(),
		packer:     packer{layout: j.layout, maxRounds: roundsPerStep},
		implicated: make([]bool, j.hops),
		pending:    make([]int, j.hops),
		lacking:    make([]int, j.hops),
		delaying:   map[hop]bool{},
		troubled:   map[hop]bool{},
		badOver:    map[hop]int{},
		badOverSet: map[string]int{},
	}
	for _, f := range j.flows {
		for _, h := range f.suspects {
			p.implicated[h] = p.implicated[h] || !j.isHidden(h) || f.cause != nil && f.cause.hops[h]
			if j.isLink(h) {
				p.troubled[j.hiddenOver(j.link(h))] = true
			}
			if p.implicated[h] && (f.symptom == Delayed || f.symptom == Broken) {
				p.delaying[h] = true
			}
		}
		if f.awaitsRetest() {
			for _, h := range f.path.there {
				p.pending[h]++
			}
		}
	}
	for _, f := range j.flows {
		if f.bad() {
			set := p.implicatedOn(f.path)
			if !slices.ContainsFunc(f.suspects, j.isHidden) {
				p.badOverSet[fmt.Sprint(set)]++
			}
			for _, h := range set {
				if p.hasSoundEnds(f.Flow) {
					p.badOver[h]++
				}
			}
		}
	}
	p.countLacking()
	return p
}

func (f *assessed) awaitsRetest() bool {
	return f.certainty == suspected && f.cause == nil && f.repeatable()
}

// hasSoundEnds is false of a flow that says nothing of its cables, since one of its ports is implicated.
func (p *plan) hasSoundEnds(f *Flow) bool {
	return !p.implicated[sending(f.From)] && !p.implicated[receiving(f.To)]
}

// hasSoundPort reports whether a leaf has a port through which one direction of its paths can be tried.
func (p *plan) hasSoundPort(hidden hop) bool {
	return slices.ContainsFunc(p.portsOn[p.hiddenAt(hidden)], func(port int) bool {
		return !p.implicated[sending(port).turned(hidden.outbound())]
	})
}

// implicatedOn lists the implicated hops that could hurt a path.
func (p *plan) implicatedOn(path *path) (set []hop) {
	for _, h := range path.there {
		if p.implicated[h] {
			set = append(set, h)
		}
	}
	for _, h := range path.back {
		// The ports and hidden paths of the way back are those of the way there.
		if p.delaying[h] && p.isLink(h) && !slices.Contains(set, h.reverse()) {
			set = append(set, h)
		}
	}
	return set
}

func (p *plan) countLacking() {
	for h := p.firstLink; h < p.firstHidden; h++ {
		if p.inUse(h) && p.linkIsOpen(h) {
			p.lacking[h] = 1
		}
	}
	doubtful := p.doubtfulPaths()
	for _, leaf := range p.leaves {
		for _, h := range []hop{p.outOf(leaf), p.into(leaf)} {
			if !p.hasSoundPort(h) {
				continue
			}
			wanted := p.flowsToCover(h)
			if doubtful[p.partOf(h)] {
				wanted *= doubtFactor
			}
			p.lacking[h] = max(0, wanted-p.tried[h]-p.pending[h])
		}
	}
}

// linkIsOpen reports whether a link has been neither passed nor singled out.
func (p *plan) linkIsOpen(h hop) bool {
	proof := p.proofs[h]
	if proof.flows >= maxFlowsPerLink && proof.sound > 0 {
		return false
	}
	if !p.implicated[h] {
		// Some devices count no packets.
		counted := proof.cleanPackets+proof.doubtfulPackets > 0
		clean := proof.cleanPackets + p.proofs[h.reverse()].cleanPackets
		mayBeLucky := counted && clean < packetsToPass && proof.cleanPackets < packetsToPass/2
		return p.pending[h] == 0 && (proof.sound == 0 || mayBeLucky)
	}
	return p.badOverSet[fmt.Sprint([]hop{h})] < flowsToSingleOut && p.badOver[h] < maxBadPerLink
}

// doubtfulPaths holds the hidden paths that tie with another leaf's, where a third leaf can break the tie,
// and those on which several flows failed and then passed.
func (p *plan) doubtfulPaths() map[Part]bool {
	doubtful := map[Part]bool{}
	for _, c := range p.causes {
		for _, rival := range c.rivals {
			if c.Kind == Paths && rival.Kind == Paths && len(p.leaves) > 2 {
				doubtful[c.Part] = true
				doubtful[rival.Part] = true
			}
		}
	}
	at, all := p.countFirstTrials()
	for node, here := range at {
		if here.failed > 2 && here.failed == all.failed {
			doubtful[Part{Kind: Paths, ID: int(node)}] = true
		}
	}
	return doubtful
}

// addSuspects plans the retests of the suspects that no cause explains, the slowest first. It takes those
// with a symptom, or else those without.
func (p *plan) addSuspects(withSymptom bool) {
	suspects := slices.DeleteFunc(slices.Clone(p.flows), func(f *assessed) bool {
		return !f.awaitsRetest() || withSymptom != (f.symptom != Sound)
	})
	slices.SortStableFunc(suspects, func(a, b *assessed) int { return cmp.Compare(a.gbps, b.gbps) })
	for _, f := range suspects {
		pace := f.nextPaceGbps()
		if len(f.Trials) == 1 && f.Trials[0].Isolation == Contended {
			pace = cmp.Or(p.firstPaceGbps(f.Key), pace)
		}
		p.packer.add(f.Flow, pace)
	}
}

// addSpareFlows plans flows that have not run yet: those that cross the fewest implicated hops first, and of
// them those that try the most hops.
func (p *plan) addSpareFlows() {
	type option struct {
		*Flow
		implicated, gain int
	}
	var options []option
	for _, f := range p.spare {
		if gain := p.gain(f); gain > 0 && !f.Unrepeatable && p.bothAlive(f.Key) {
			options = append(options, option{f, len(p.implicatedOn(f.path)), gain})
		}
	}
	slices.SortStableFunc(options, func(a, b option) int {
		return cmp.Or(cmp.Compare(a.implicated, b.implicated), cmp.Compare(b.gain, a.gain))
	})
	// A flow whose gain others have taken waits for the second pass.
	for _, wholeGain := range []bool{true, false} {
		for i, o := range options {
			if o.Flow == nil {
				continue
			}
			gain := p.gain(o.Flow)
			if gain == 0 || wholeGain && gain < o.gain || !p.packer.add(o.Flow, p.firstPaceGbps(o.Key)) {
				continue
			}
			options[i].Flow = nil
			for _, h := range o.path.there {
				p.lacking[h] = max(0, p.lacking[h]-1)
			}
		}
	}
}

// gain counts the hops that a spare flow would help to settle. One that crosses implicated hops says nothing
// of the others, and helps only if no bad flow has crossed that very set yet.
func (p *plan) gain(f *Flow) (gain int) {
	set := p.implicatedOn(f.path)
	switch {
	case set == nil:
		set = f.path.there
	case len(set) > 1 && p.badOverSet[fmt.Sprint(set)] > 0:
		return 0
	case len(set) > 1:
		set = slices.DeleteFunc(set, p.isHidden)
	}
	for _, h := range set {
		if p.lacking[h] > 0 && slices.Contains(f.path.there, h) {
			gain++
		}
	}
	return gain
}
