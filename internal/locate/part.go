package locate

import (
	"cmp"
	"slices"

	"stride/internal/topology"
)

// PartKind is a sort of thing that can be at fault. Of two that explain the same flows, the earlier is named first.
type PartKind int

const (
	// Rail is every flow within a rail, or between two.
	Rail PartKind = iota
	// Port is a host's port with its cable.
	Port
	// Cable joins two switches.
	Cable
	// Switch is all the cables on one side of a switch.
	Switch
	// Paths is the hidden paths out of a switch and into it.
	Paths
	// Core is the paths between the leaves of a rail, or of two.
	Core
	// PortPair is the way between two ports, where nothing else explains it.
	PortPair
)

// Part is a piece of a fabric.
type Part struct {
	Kind PartKind
	// ID is the number of the port, of the cable or of the switch's node. A Rail or Core has its rails in
	// ID and Other, and a PortPair its ports, the lower first.
	ID, Other int
}

func compareParts(a, b Part) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Other, b.Other))
}

func pairOf(f *assessed) Part {
	return Part{Kind: PortPair, ID: min(f.From, f.To), Other: max(f.From, f.To)}
}

func railOf(f *assessed) Part { return Part{Kind: Rail, ID: f.class.rails[0], Other: f.class.rails[1]} }

// partOf is the smallest part that holds a hop.
func (l *layout) partOf(h hop) Part {
	switch {
	case l.isPort(h):
		return Part{Kind: Port, ID: l.port(h)}
	case l.isLink(h):
		return Part{Kind: Cable, ID: int(l.link(h).Cable())}
	}
	return Part{Kind: Paths, ID: int(l.hiddenAt(h))}
}

// side is the similar hops of a switch, in one direction: its cables to one tier, or its hosts' ports.
type side struct {
	Part
	hops []hop
}

// sidesByHop gives the sides that each hop belongs to, less those of one hop.
func (j *judgement) sidesByHop() map[hop][]side {
	sides := map[hop][]side{}
	consider := func(node topology.NodeID, outward []hop) {
		if len(outward) < 2 {
			return
		}
		var inward []hop
		for _, h := range outward {
			inward = append(inward, h.reverse())
		}
		for _, hops := range [][]hop{outward, inward} {
			for _, h := range hops {
				sides[h] = append(sides[h], side{Part{Kind: Switch, ID: int(node)}, hops})
			}
		}
	}
	for id := range j.graph.Nodes {
		node := topology.NodeID(id)
		if !j.isSwitch(node) {
			continue
		}
		for _, up := range []bool{true, false} {
			var links []hop
			for _, link := range j.linksOf(node, up) {
				links = append(links, j.over(link))
			}
			consider(node, links)
		}
		var ports []hop
		for _, port := range j.portsOn[node] {
			if j.leavesOnRail[j.railOf[port]] > 1 {
				ports = append(ports, sending(port))
			}
		}
		consider(node, ports)
	}
	return sides
}

// failedRails holds the rails, and pairs of rails, on which several pairs of ports tried and none passed.
func (j *judgement) failedRails() map[Part]bool {
	failed := map[Part]bool{}
	for _, group := range j.groups() {
		var flows []*assessed
		for _, c := range group {
			flows = append(flows, c.flows...)
		}
		// A slow flow is slow against others, and one that is only suspected may yet pass.
		couldPass := func(f *assessed) bool { return f.symptom != Broken && f.symptom != Lossy }
		live := slices.DeleteFunc(flows, func(f *assessed) bool { return !f.sound() && !j.bothAlive(f.Key) })
		if countPairs(live) > 1 && !slices.ContainsFunc(live, couldPass) && !mayOnlyOverflow(live) {
			failed[railOf(live[0])] = true
		}
	}
	return failed
}

// mayOnlyOverflow reports whether the resends that no gentle trial has repeated may be those of full queues,
// as they are behind slower uplinks. It takes lossy flows that have no port in common to rule that out.
func mayOnlyOverflow(flows []*assessed) bool {
	var open, lossy, mostAtOnePort int
	atPort := map[int]int{}
	for _, f := range flows {
		switch {
		case f.symptom != Lossy:
		case f.bad():
			lossy++
			atPort[f.From]++
			atPort[f.To]++
			mostAtOnePort = max(mostAtOnePort, atPort[f.From], atPort[f.To])
		default:
			open++
		}
	}
	return open > 0 && mostAtOnePort == lossy
}

// countPairs counts the pairs of ports that the flows run between.
func countPairs(flows []*assessed) int {
	pairs := map[Part]bool{}
	for _, f := range flows {
		pairs[pairOf(f)] = true
	}
	return len(pairs)
}
