package locate

import (
	"slices"

	"stride/internal/topology"
)

// hop is one direction of something that flows cross. Hops are numbered in three runs: the hosts' ports with
// their cables, the cables between switches, and for each switch its hidden paths. A flow over a switch's
// hidden paths takes one of its cables, and nobody knows which.
type hop int32

func (h hop) reverse() hop { return h ^ 1 }

// outbound is true of the direction that leaves a port, or that leaves a switch by its hidden paths.
func (h hop) outbound() bool { return h&1 == 0 }

// turned gives the outbound or the inbound direction of a hop.
func (h hop) turned(outbound bool) hop {
	if h.outbound() == outbound {
		return h
	}
	return h.reverse()
}

func sending(port int) hop   { return hop(2 * port) }
func receiving(port int) hop { return hop(2*port + 1) }

// layout is a Map as hops. It is made anew with each Map.
type layout struct {
	topo  *topology.Map
	graph *topology.Graph
	rails [][]int
	// railOf and leafOf are indexed by port.
	railOf []int
	leafOf []topology.NodeID
	// leaves lists those that have ports, and portsOn their ports.
	leaves  []topology.NodeID
	portsOn map[topology.NodeID][]int
	// leavesOnRail counts each rail's leaves, and hungOnRail its ports that have one.
	leavesOnRail, hungOnRail []int

	firstLink, firstHidden, hops hop

	distances  map[topology.NodeID][]int8
	candidates map[topology.Gap][]topology.Link
}

// currentLayout is that of the Map, which is kept for as long as the Map is.
func (e *Evidence) currentLayout() *layout {
	if e.layout == nil || e.layout.topo != e.Map {
		e.layout = newLayout(e.Rails, e.Map)
	}
	return e.layout
}

func newLayout(rails [][]int, topo *topology.Map) *layout {
	l := &layout{
		topo: topo, graph: new(topology.Graph), rails: rails,
		portsOn:    map[topology.NodeID][]int{},
		distances:  map[topology.NodeID][]int8{},
		candidates: map[topology.Gap][]topology.Link{},
	}
	if topo != nil {
		l.graph = topo.Graph
	}
	ports := slices.Max(append(slices.Concat(rails...), -1)) + 1
	l.railOf = make([]int, ports)
	l.leafOf = slices.Repeat([]topology.NodeID{topology.NoNode}, ports)
	for number, rail := range rails {
		leaves := map[topology.NodeID]bool{}
		l.hungOnRail = append(l.hungOnRail, 0)
		showsLeaves := slices.ContainsFunc(rail, func(port int) bool { return !l.isGuess(l.givenLeaf(port)) })
		for _, port := range rail {
			l.railOf[port] = number
			if showsLeaves && l.hang(port) {
				leaves[l.leafOf[port]] = true
				l.hungOnRail[number]++
			}
		}
		l.leavesOnRail = append(l.leavesOnRail, len(leaves))
	}
	l.firstLink = hop(2 * ports)
	l.firstHidden = l.firstLink + hop(2*len(l.graph.Cables))
	l.hops = l.firstHidden + hop(2*len(l.graph.Nodes))
	return l
}

// givenLeaf is the switch on which the Map hangs a port, or NoNode.
func (l *layout) givenLeaf(port int) topology.NodeID {
	if l.topo == nil || l.topo.Ports[port] == topology.NoNode {
		return topology.NoNode
	}
	if leaf := l.graph.Leaf(l.topo.Ports[port]); leaf != topology.NoNode && l.isSwitch(leaf) {
		return leaf
	}
	return topology.NoNode
}

// isGuess is true of a leaf of which nothing is known but that its one port must hang on something.
func (l *layout) isGuess(leaf topology.NodeID) bool {
	if leaf == topology.NoNode {
		return true
	}
	node := &l.graph.Nodes[leaf]
	return len(l.graph.Leaving(leaf)) == 1 && !node.Subnet.IsValid() && len(node.Addresses) == 0
}

// hang notes a port's leaf, if it has one.
func (l *layout) hang(port int) bool {
	leaf := l.givenLeaf(port)
	if leaf == topology.NoNode {
		return false
	}
	if l.portsOn[leaf] == nil {
		l.leaves = append(l.leaves, leaf)
	}
	l.leafOf[port] = leaf
	l.portsOn[leaf] = append(l.portsOn[leaf], port)
	return true
}

func (l *layout) isPort(h hop) bool   { return h < l.firstLink }
func (l *layout) isLink(h hop) bool   { return h >= l.firstLink && h < l.firstHidden }
func (l *layout) isHidden(h hop) bool { return h >= l.firstHidden }

func (l *layout) over(link topology.Link) hop    { return l.firstLink + hop(link) }
func (l *layout) outOf(node topology.NodeID) hop { return l.firstHidden + hop(2*node) }
func (l *layout) into(node topology.NodeID) hop  { return l.outOf(node).reverse() }

func (l *layout) port(h hop) int                 { return int(h / 2) }
func (l *layout) link(h hop) topology.Link       { return topology.Link(h - l.firstLink) }
func (l *layout) hiddenAt(h hop) topology.NodeID { return topology.NodeID((h - l.firstHidden) / 2) }

func (l *layout) isSwitch(node topology.NodeID) bool { return l.graph.Nodes[node].IsSwitch() }
func (l *layout) tier(node topology.NodeID) int      { return l.graph.Nodes[node].Tier }

// ends gives the nodes that a link leaves and enters.
func (l *layout) ends(link topology.Link) (from, to topology.NodeID) {
	return l.graph.From(link).Node, l.graph.To(link).Node
}

// joinsSwitches is true of a single cable between two switches.
func (l *layout) joinsSwitches(link topology.Link) bool {
	from, to := l.ends(link)
	return l.isSwitch(from) && l.isSwitch(to) && !l.graph.Cables[link.Cable()].Group
}

// hiddenOver gives the hidden paths, at its lower switch, that a link may be one of.
func (l *layout) hiddenOver(link topology.Link) hop {
	from, to := l.ends(link)
	if l.tier(from) <= l.tier(to) {
		return l.outOf(from)
	}
	return l.into(to)
}

// linksOf lists the links from a switch to higher switches, or to lower ones.
func (l *layout) linksOf(node topology.NodeID, up bool) (links []topology.Link) {
	for _, link := range l.graph.Leaving(node) {
		_, to := l.ends(link)
		if l.joinsSwitches(link) && (l.tier(to) >= l.tier(node)) == up {
			links = append(links, link)
		}
	}
	return links
}

// crossesLeaves is true of two ports that are known to hang on different switches.
func (l *layout) crossesLeaves(from, to int) bool {
	a := l.leafOf[from]
	b := l.leafOf[to]
	return a != b && a != topology.NoNode && b != topology.NoNode
}

// blind is true of a flow that may share cables with any other, since no switches show between its rail's ports.
func (l *layout) blind(from, to int) bool {
	return !l.crossesLeaves(from, to) && l.leavesOnRail[l.railOf[from]] <= 1
}

// distance counts the cables between two ports' leaves.
func (l *layout) distance(from, to int) int {
	const overASpine = 2
	if !l.crossesLeaves(from, to) {
		return 0
	}
	start := l.leafOf[from]
	if l.distances[start] == nil {
		l.distances[start] = l.distancesFrom(start)
	}
	if cables := l.distances[start][l.leafOf[to]]; cables > 0 {
		return int(cables)
	}
	return overASpine
}

// distancesFrom is 0 for a switch that no known cable leads to.
func (l *layout) distancesFrom(start topology.NodeID) []int8 {
	distance := make([]int8, len(l.graph.Nodes))
	queue := []topology.NodeID{start}
	for i := 0; i < len(queue); i++ {
		for _, link := range l.graph.Leaving(queue[i]) {
			_, to := l.ends(link)
			if to != start && distance[to] == 0 && l.isSwitch(to) {
				distance[to] = min(distance[queue[i]], 126) + 1
				queue = append(queue, to)
			}
		}
	}
	return distance
}

// path is a flow's hops.
type path struct {
	layout *layout
	// there carries the data, and back the acknowledgements. Each begins with its two ports.
	there, back []hop
	// gaps holds the unknown stretches of both ways.
	gaps []topology.Gap
}

// pathOf works a flow's path out, unless it has done so for this Map.
func (l *layout) pathOf(f *Flow) *path {
	if f.path != nil && f.path.layout == l {
		return f.path
	}
	f.path = &path{
		layout: l,
		there:  []hop{sending(f.From), receiving(f.To)},
		back:   []hop{sending(f.To), receiving(f.From)},
	}
	if !l.crossesLeaves(f.From, f.To) {
		return f.path
	}
	near := l.leafOf[f.From]
	far := l.leafOf[f.To]
	known := topology.Path{
		There: topology.Route{Gaps: []topology.Gap{{From: near, To: far}}},
		Back:  topology.Route{Gaps: []topology.Gap{{From: far, To: near}}},
	}
	if !l.topo.Varies {
		known = l.topo.Path(f.Key, f.Header)
	}
	f.path.there = l.appendRoute(f.path.there, known.There)
	f.path.back = l.appendRoute(f.path.back, known.Back)
	f.path.gaps = slices.Concat(known.There.Gaps, known.Back.Gaps)
	return f.path
}

func (l *layout) appendRoute(hops []hop, route topology.Route) []hop {
	for _, link := range route.Links {
		from, to := l.ends(link)
		if l.joinsSwitches(link) {
			hops = append(hops, l.over(link))
		} else if l.isSwitch(from) && l.isSwitch(to) {
			hops = append(hops, l.hiddenOver(link))
		}
	}
	for _, gap := range route.Gaps {
		if from := l.switchAt(gap.From); from != topology.NoNode {
			hops = append(hops, l.outOf(from))
		}
		if to := l.switchAt(gap.To); to != topology.NoNode {
			hops = append(hops, l.into(to))
		}
	}
	return hops
}

// switchAt is a switch itself, or a port's leaf.
func (l *layout) switchAt(node topology.NodeID) topology.NodeID {
	if l.isSwitch(node) {
		return node
	}
	return l.graph.Leaf(node)
}

// mayCross reports whether a link could lie in one of a path's gaps.
func (l *layout) mayCross(p *path, link topology.Link) bool {
	return slices.ContainsFunc(p.gaps, func(gap topology.Gap) bool {
		if _, known := l.candidates[gap]; !known {
			l.candidates[gap] = slices.Concat(l.graph.Candidates(gap)...)
		}
		return slices.Contains(l.candidates[gap], link)
	})
}
