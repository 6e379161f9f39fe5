package cabling

import (
	"slices"

	"stride/internal/topology"
	"stride/internal/topology/infiniband"
)

// A file may describe a whole cluster, and a scan answers only for what lies between its own ports.

func leavesWith(hung []hanging) (leaves []topology.NodeID) {
	for _, h := range hung {
		leaves = append(leaves, h.leaf.Node)
	}
	slices.Sort(leaves)
	return slices.Compact(leaves)
}

// cablesBetween marks the cables that are on a shortest way between two of the ports' leaves.
func cablesBetween(g *topology.Graph, hung []hanging) []bool {
	marked := make([]bool, len(g.Cables))
	leaves := leavesWith(hung)
	// hops counts from 1 at the start, and leadsOn holds the switches on a shortest way from there to a leaf.
	hops := make([]int, len(g.Nodes))
	leadsOn := make([]bool, len(g.Nodes))
	for _, start := range leaves {
		clear(hops)
		clear(leadsOn)
		hops[start] = 1
		reached := []topology.NodeID{start}
		for i := 0; i < len(reached); i++ {
			for _, link := range g.Leaving(reached[i]) {
				if next := g.To(link).Node; hops[next] == 0 && g.Nodes[next].IsSwitch() {
					hops[next] = hops[reached[i]] + 1
					reached = append(reached, next)
				}
			}
		}
		for _, leaf := range leaves {
			leadsOn[leaf] = true
		}
		for _, node := range slices.Backward(reached) {
			for _, link := range g.Leaving(node) {
				if next := g.To(link).Node; leadsOn[next] && hops[next] == hops[node]+1 {
					leadsOn[node] = true
					marked[link.Cable()] = true
				}
			}
		}
	}
	return marked
}

// markRouted marks the cables that the tables use between the ports, since those need not take a shortest way.
// It reports whether the tables lead from each leaf to each port of its subnet.
func markRouted(fabric *infiniband.Fabric, hung []hanging, nodes []topology.NodeID, marked []bool) (isComplete bool) {
	isComplete = true
	subnet := components(&fabric.Graph, marked)
	var links []topology.Link
	for _, leaf := range leavesWith(hung) {
		for _, h := range hung {
			if leaf == h.leaf.Node || subnet[leaf] != subnet[h.leaf.Node] {
				continue
			}
			var arrived bool
			links, arrived = fabric.Walk(links[:0], leaf, nodes[h.port])
			if !arrived {
				isComplete = false
				continue
			}
			for _, link := range links[:len(links)-1] {
				marked[link.Cable()] = true
			}
		}
	}
	return isComplete
}

// components gives each node the lowest node that the marked cables join it to.
func components(g *topology.Graph, marked []bool) []topology.NodeID {
	lowest := slices.Repeat([]topology.NodeID{topology.NoNode}, len(g.Nodes))
	for id := range g.Nodes {
		start := topology.NodeID(id)
		if lowest[start] != topology.NoNode {
			continue
		}
		lowest[start] = start
		for queue := []topology.NodeID{start}; len(queue) > 0; queue = queue[1:] {
			for _, link := range g.Leaving(queue[0]) {
				if next := g.To(link).Node; marked[link.Cable()] && lowest[next] == topology.NoNode {
					lowest[next] = start
					queue = append(queue, next)
				}
			}
		}
	}
	return lowest
}

// hasCycle reports whether the marked cables leave some two switches a choice of ways.
func hasCycle(g *topology.Graph, marked []bool) bool {
	// A forest has a cable for each node but the lowest of its tree.
	spare := 0
	for id, lowest := range components(g, marked) {
		if lowest != topology.NodeID(id) {
			spare--
		}
	}
	for _, isMarked := range marked {
		if isMarked {
			spare++
		}
	}
	return spare > 0
}
