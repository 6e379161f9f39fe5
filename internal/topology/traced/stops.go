package traced

import (
	"slices"

	"stride/internal/topology"
)

// A cable that drops everything answers no probe, so it is found from where the traces of dead flows
// stop. Silence alone is not enough, since the answer to a probe takes a path of its own, and that may
// be the one with the dead cable.

// stop is the first hop of a trace from which on nothing answers, and the link to it if that is known.
type stop struct {
	hop  int
	link topology.Link
}

// findStops first places the stops whose next switch is known, and then the others by elimination.
func (f *fabric) findStops() {
	var unplaced []*trace
	stoppers := map[topology.NodeID]bool{}
	for _, one := range f.traces {
		number, stopped := f.stopOf(one)
		if !stopped {
			continue
		}
		step, known := f.stepTo(one, number)
		switch {
		case known:
			f.placeBetween(one, number, step)
		case f.walk(one).links[number] == noLink:
			f.stops[one] = stop{hop: number, link: noLink}
			stoppers[step.From] = true
			unplaced = append(unplaced, one)
		}
	}
	var lost []*trace
	eliminated := map[[3]topology.NodeID][]topology.NodeID{}
	for _, one := range unplaced {
		number := f.stops[one].hop
		from := f.nodeAt(one, number-1)
		place := [3]topology.NodeID{from, f.nodeAt(one, 1), f.nodeAt(one, f.hops(one))}
		if _, done := eliminated[place]; !done {
			eliminated[place] = f.nextSwitches(one, number, stoppers)
		}
		next := eliminated[place]
		switch {
		case len(next) == 1:
			f.stops[one] = stop{hop: number, link: f.unansweredLink(topology.Gap{From: from, To: next[0]})}
		case len(next) == 0 && f.hops(one) == 3:
			lost = append(lost, one)
		}
	}
	f.addDeadSpine(lost)
}

// stopOf finds where a dead flow's trace ends. A port that hears nothing, or a hop that never answers
// anyone, says nothing of the path.
func (f *fabric) stopOf(one *trace) (number int, stopped bool) {
	if !one.dead || !f.ports[one.from].answered {
		return 0, false
	}
	number = f.hops(one) + 1
	for number > 2 && !one.hop(number-1).answered() {
		number--
	}
	return number, one.hop(number).silent() && f.heard[number]
}

// placeBetween takes a stop between two known switches. If a cable between them has answered, the
// answer was most likely lost. But if the flow's other direction is whole, this one does end here: on a
// cable that works one way only, or on a parallel one.
func (f *fabric) placeBetween(one *trace, number int, step topology.Gap) {
	reverseIsWhole := one.reverse.hop(f.hops(one)).answered()
	isCabled := slices.ContainsFunc(f.between[step], func(link topology.Link) bool { return !f.isInferred(link) })
	if !isCabled || reverseIsWhole && (f.parallel || !f.hasAnswered(step)) {
		f.stops[one] = stop{hop: number, link: f.unansweredLink(step)}
	}
}

func (f *fabric) isInferred(link topology.Link) bool { return f.graph.Cables[link.Cable()].Inferred }

func (f *fabric) hasAnswered(step topology.Gap) bool {
	return slices.ContainsFunc(f.between[step], func(link topology.Link) bool { return f.crossings[link] > 0 })
}

// unansweredLink gives a link of a step that no probe has crossed, and adds its cable if there is none.
func (f *fabric) unansweredLink(step topology.Gap) topology.Link {
	for _, link := range f.between[step] {
		if f.isInferred(link) || !f.parallel && f.crossings[link] == 0 {
			return link
		}
	}
	link := f.addCable(step)
	f.graph.Cables[link.Cable()].Inferred = true
	return link
}

// nextSwitches lists the switches that a stopped trace may have been heading for: those of the right
// tier that lead on to its peer, and that no probe has reached from here, or by fewer cables than
// others. Those come first that already have a dead cable to here, and then those where other traces stop.
func (f *fabric) nextSwitches(one *trace, number int, stoppers map[topology.NodeID]bool) []topology.NodeID {
	last := f.hops(one)
	from := f.nodeAt(one, number-1)
	widest := 0
	for _, link := range f.graph.Leaving(from) {
		widest = max(widest, len(f.between[topology.Gap{From: from, To: f.graph.To(link).Node}]))
	}
	var cabled, stopping, others []topology.NodeID
	for i := len(f.ports); i < len(f.graph.Nodes); i++ {
		node := topology.NodeID(i)
		step := topology.Gap{From: from, To: node}
		fits := f.graph.Nodes[node].Tier == min(number, last+1-number) &&
			f.graph.Distance(node, f.nodeAt(one, last)) == last-number
		switch {
		case !fits:
		case slices.ContainsFunc(f.between[step], f.isInferred):
			cabled = append(cabled, node)
		case f.hasAnswered(step) && len(f.between[step]) == widest:
		case stoppers[node]:
			stopping = append(stopping, node)
		default:
			others = append(others, node)
		}
	}
	switch {
	case len(cabled) > 0:
		return cabled
	case len(stopping) > 0:
		return stopping
	}
	return others
}

// addDeadSpine explains the traces of several leaves that stop short of every known spine.
func (f *fabric) addDeadSpine(lost []*trace) {
	fromAnotherLeaf := func(one *trace) bool { return f.nodeAt(one, 1) != f.nodeAt(lost[0], 1) }
	if !slices.ContainsFunc(lost, fromAnotherLeaf) {
		return
	}
	spine := f.graph.AddNode(topology.Node{Tier: 2, Group: true})
	for _, one := range lost {
		f.stops[one] = stop{hop: 2, link: f.unansweredLink(topology.Gap{From: f.nodeAt(one, 1), To: spine})}
		f.unansweredLink(topology.Gap{From: spine, To: f.nodeAt(one, 3)})
	}
}
