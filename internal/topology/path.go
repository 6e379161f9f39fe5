package topology

import "slices"

// Path is the way of a flow's data, and the way of its acknowledgements, which switches choose apart.
type Path struct {
	There, Back Route
}

// Exact says that every cable of both ways is known.
func (p Path) Exact() bool { return p.There.Exact() && p.Back.Exact() }

// Route is one way of a flow, from port to port.
type Route struct {
	// Links lists what the flow is known to cross, in order, the hosts' own cables included.
	Links []Link
	// Gaps lists the stretches where it is not known which cables the flow takes.
	Gaps []Gap
}

// Exact says that Links is the whole route.
func (r Route) Exact() bool { return len(r.Gaps) == 0 }

// Gap is a stretch between two nodes that a flow is known to pass. Candidates lists what may lie in it.
// With silent switches, it runs from leaf to leaf.
type Gap struct {
	From, To NodeID
}

// unreachable is the distance to a node that no cable leads to.
const unreachable = -1

// Candidates lists the links of all shortest ways across a gap, in a list for each step. A flow takes
// one link of each step. It is empty if the graph knows no way.
func (g *Graph) Candidates(gap Gap) [][]Link {
	// A port is searched from its leaf, so that distances are kept for switches alone.
	if last := g.leaving[gap.To]; !g.Nodes[gap.To].IsSwitch() && len(last) == 1 && gap.From != gap.To {
		leaf := g.To(last[0]).Node
		if g.Nodes[leaf].IsSwitch() {
			steps := g.Candidates(Gap{From: gap.From, To: leaf})
			if steps == nil && gap.From != leaf {
				return nil
			}
			return append(steps, []Link{last[0].Reverse()})
		}
	}
	distance := g.distancesTo(gap.To)
	var steps [][]Link
	nodes := []NodeID{gap.From}
	for left := distance[gap.From]; left > 0; left-- {
		var step []Link
		var next []NodeID
		for _, node := range nodes {
			for _, link := range g.leaving[node] {
				to := g.To(link).Node
				forwards := to == gap.To || g.Nodes[to].IsSwitch()
				if forwards && distance[to] == left-1 {
					step = append(step, link)
					next = append(next, to)
				}
			}
		}
		steps = append(steps, step)
		slices.Sort(next)
		nodes = slices.Compact(next)
	}
	return steps
}

// Route is what the cabling alone says of the way between two nodes: the links that every shortest
// way has, and gaps where there is a choice.
func (g *Graph) Route(from, to NodeID) Route {
	var route Route
	var last []Link
	if g.hangsOnSwitch(from) && g.hangsOnSwitch(to) && from != to {
		route.Links = []Link{g.leaving[from][0]}
		last = []Link{g.leaving[to][0].Reverse()}
		from = g.Leaf(from)
		to = g.Leaf(to)
	}
	g.cross(&route, Gap{From: from, To: to})
	route.Links = append(route.Links, last...)
	return route
}

func (g *Graph) hangsOnSwitch(port NodeID) bool {
	return !g.Nodes[port].IsSwitch() && len(g.leaving[port]) == 1 && g.Nodes[g.Leaf(port)].IsSwitch()
}

// cross adds to a route what the cabling says of a gap. It follows the only link from either end for
// as long as there is one, which spares it the search of a large fabric's middle.
func (g *Graph) cross(route *Route, gap Gap) {
	first := g.onlyLinks(gap)
	if len(first) > 0 {
		gap.From = g.To(first[len(first)-1]).Node
	}
	route.Links = append(route.Links, first...)
	last := g.onlyLinks(Gap{From: gap.To, To: gap.From})
	if len(last) > 0 {
		gap.To = g.To(last[len(last)-1]).Node
	}
	for _, link := range slices.Backward(last) {
		route.Links = append(route.Links, link.Reverse())
	}
	if gap.From != gap.To {
		route.Gaps = append(route.Gaps, gap)
	}
}

// onlyLinks follows a gap from its start until there is a choice.
func (g *Graph) onlyLinks(gap Gap) (links []Link) {
	distance := g.distancesTo(gap.To)
	for node := gap.From; distance[node] > 0; {
		var only Link
		choices := 0
		for _, link := range g.leaving[node] {
			to := g.To(link).Node
			if distance[to] == distance[node]-1 && (to == gap.To || g.Nodes[to].IsSwitch()) {
				only = link
				choices++
			}
		}
		if choices != 1 {
			break
		}
		links = append(links, only)
		node = g.To(only).Node
	}
	return links
}

// Distance counts the cables on a shortest way between two nodes. It is negative if there is none.
func (g *Graph) Distance(from, to NodeID) int { return int(g.distancesTo(to)[from]) }

func (g *Graph) distancesTo(node NodeID) []int16 {
	if g.distances == nil {
		g.distances = map[NodeID][]int16{}
	}
	if g.distances[node] == nil {
		g.distances[node] = g.distancesFrom(node)
	}
	return g.distances[node]
}

// distancesFrom counts the cables from the nearest of some nodes to each. Hosts forward nothing.
func (g *Graph) distancesFrom(starts ...NodeID) []int16 {
	distance := slices.Repeat([]int16{unreachable}, len(g.Nodes))
	for _, start := range starts {
		distance[start] = 0
	}
	queue := slices.Clone(starts)
	for i := 0; i < len(queue); i++ {
		for _, link := range g.leaving[queue[i]] {
			to := g.To(link).Node
			if distance[to] != unreachable {
				continue
			}
			distance[to] = distance[queue[i]] + 1
			if g.Nodes[to].IsSwitch() {
				queue = append(queue, to)
			}
		}
	}
	return distance
}
