package traced

import (
	"slices"

	"stride/internal/topology"
)

// noLink stands for a step whose cable is not known.
const noLink topology.Link = -1

// walk is a trace laid on the graph. Both lists are indexed by hop, and a link leads to its hop.
type walk struct {
	nodes []topology.NodeID
	links []topology.Link
}

// walk gives what was answered and what follows from it.
func (f *fabric) walk(one *trace) walk {
	last := f.hops(one)
	w := walk{nodes: make([]topology.NodeID, last+1), links: slices.Repeat([]topology.Link{noLink}, last+1)}
	for number := 1; number <= last; number++ {
		w.nodes[number] = f.nodeAt(one, number)
	}
	if end, stopped := f.stops[one]; stopped && end.link != noLink {
		w.links[end.hop] = end.link
		w.nodes[end.hop] = f.graph.To(end.link).Node
	}
	for number := 2; number <= last; number++ {
		isOnWayDown := number-1 >= (last+1)/2
		if isOnWayDown && w.nodes[number-1] != topology.NoNode && w.nodes[number] == topology.NoNode {
			// The way up has choices that no trace may have met yet. The way down seldom has any.
			down := f.graph.Route(w.nodes[number-1], w.nodes[last])
			if down.Exact() && len(down.Links) == last-number+1 {
				w.nodes[number] = f.graph.To(down.Links[0]).Node
			}
		}
		if w.links[number] == noLink {
			w.links[number] = f.linkOf(topology.Gap{From: w.nodes[number-1], To: w.nodes[number]}, one.hop(number))
		}
	}
	return w
}

func (f *fabric) linkOf(step topology.Gap, h hop) topology.Link {
	links := f.between[step]
	if len(links) == 1 {
		return links[0]
	}
	link, found := f.linkTo(step, h.address)
	if !h.answered() || !found || step.From == f.blurred {
		return noLink
	}
	return link
}

func (f *fabric) route(one *trace) topology.Route {
	w := f.walk(one)
	found := topology.Route{Links: []topology.Link{f.graph.Leaving(topology.NodeID(one.from))[0]}}
	from := w.nodes[1]
	for number := 2; number < len(w.nodes); number++ {
		switch {
		case w.nodes[number] == topology.NoNode:
			continue
		case w.links[number] == noLink:
			found.Gaps = append(found.Gaps, topology.Gap{From: from, To: w.nodes[number]})
		default:
			found.Links = append(found.Links, w.links[number])
		}
		from = w.nodes[number]
	}
	found.Links = append(found.Links, f.graph.Leaving(topology.NodeID(one.to))[0].Reverse())
	return found
}

// openHops lists the hops that are worth asking. A flow that carried nothing is asked all the way, to
// see where it ends. Another is asked only what does not follow from trusted cables.
func (f *fabric) openHops(one *trace) (open []int) {
	w := f.walk(one)
	isLost := slices.Contains(w.nodes[1:], topology.NoNode)
	for number := 2; number < len(w.nodes); number++ {
		link := w.links[number]
		// Where some cables have twins, any may have one that no trace has met yet.
		isTrusted := link != noLink && !f.parallel && f.crossings[link]+f.crossings[link.Reverse()] >= crossingsToTrust
		// Without mates, a hop's answer does not tell the switch before it.
		helps := f.mate != nil || !isLost || w.nodes[number] == topology.NoNode || one.hop(number-1).silences > 0
		if !one.hop(number).answered() && (one.dead || !isTrusted && helps) {
			open = append(open, number)
		}
	}
	return open
}
