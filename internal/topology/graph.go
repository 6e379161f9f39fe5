// Package topology is the switches and cables of a fabric, and the paths that flows take over them.
//
// Every source gives the same Graph: traces, forwarding tables, a cabling file, or a scheduler's
// groups of hosts. They differ in how much of a flow's Path they know.
package topology

import (
	"cmp"
	"net/netip"
)

// NodeID is an index into Graph.Nodes.
type NodeID int32

// NoNode stands where a node is unknown.
const NoNode NodeID = -1

// CableID is an index into Graph.Cables.
type CableID int32

// Graph is a fabric. Its zero value is empty. It is not safe for concurrent use.
type Graph struct {
	Nodes  []Node
	Cables []Cable

	// leaving holds each node's links, and distances each destination's; AddCable keeps them true.
	leaving   [][]Link
	distances map[NodeID][]int16
}

// Node is a host's port or a switch. Topology belongs to ports, since each rail may have its own leaves.
type Node struct {
	// Name is for people, and is the same in every scan of a fabric as far as the source allows.
	Name string
	// Host is set for a host's port and for no switch. Device is empty if the source names only the host.
	Host, Device string
	// Tier is 0 for a host's port, 1 for a leaf, 2 for a spine, and so on. SetTiers works it out.
	Tier int
	// Addresses holds a port's own address, or all that a switch is known by.
	Addresses []netip.Addr
	// Subnet is that of a port, or of a leaf's ports.
	Subnet netip.Prefix
	// GUID and LID are InfiniBand's.
	GUID uint64
	LID  uint16
	// Group marks what may be several switches: a block or tier of a scheduler, or a bridged subnet.
	Group bool
}

// IsSwitch is false for a host's port.
func (n *Node) IsSwitch() bool { return n.Host == "" }

// Cable joins two nodes, and carries both directions. Two nodes may have several.
type Cable struct {
	Ends [2]End
	// Group marks what may be several cables, as where a scheduler says only that two switches are joined.
	Group bool
	// Inferred marks a cable that answered no probe, and is known from where traces stop.
	Inferred bool
}

// End is where a cable plugs in. Port and Address are set if the source knows them.
type End struct {
	Node NodeID
	// Port is the switch's own name for it, such as "swp1" or "6".
	Port    string
	Address netip.Addr
}

// Link is one direction of a cable. The links of a graph are the numbers below 2*len(Cables).
type Link int32

// From gives the direction that leaves a cable's end 0 or 1.
func (c CableID) From(end int) Link { return Link(2*int(c) + end) }

// Cable is the cable that carries the link.
func (l Link) Cable() CableID { return CableID(l / 2) }

// Reverse is the same cable's other direction.
func (l Link) Reverse() Link { return l ^ 1 }

// AddNode adds a host's port or a switch.
func (g *Graph) AddNode(node Node) NodeID {
	g.Nodes = append(g.Nodes, node)
	g.leaving = append(g.leaving, nil)
	g.distances = nil
	return NodeID(len(g.Nodes) - 1)
}

// AddCable adds a cable between two nodes of the graph.
func (g *Graph) AddCable(cable Cable) CableID {
	id := CableID(len(g.Cables))
	g.Cables = append(g.Cables, cable)
	for i, end := range cable.Ends {
		g.leaving[end.Node] = append(g.leaving[end.Node], id.From(i))
	}
	g.distances = nil
	return id
}

// Join adds a cable of which only the nodes are known.
func (g *Graph) Join(a, b NodeID) CableID {
	return g.AddCable(Cable{Ends: [2]End{{Node: a}, {Node: b}}})
}

// Leaving lists the links out of a node. The caller must not change the list.
func (g *Graph) Leaving(node NodeID) []Link { return g.leaving[node] }

// From is the end that a link leaves.
func (g *Graph) From(l Link) End { return g.Cables[l.Cable()].Ends[l&1] }

// To is the end that a link enters.
func (g *Graph) To(l Link) End { return g.From(l.Reverse()) }

// Leaf is the switch that a host's port hangs on, or NoNode.
func (g *Graph) Leaf(port NodeID) NodeID {
	if len(g.leaving[port]) == 0 {
		return NoNode
	}
	return g.To(g.leaving[port][0]).Node
}

// SetTiers gives each switch its distance from the nearest host.
func (g *Graph) SetTiers() {
	var ports []NodeID
	for id := range g.Nodes {
		if !g.Nodes[id].IsSwitch() {
			ports = append(ports, NodeID(id))
		}
	}
	for id, distance := range g.distancesFrom(ports...) {
		g.Nodes[id].Tier = max(int(distance), 0)
	}
}

// EndName is a node's name, with the port or else the address of the cable's end.
func (g *Graph) EndName(end End) string {
	node := &g.Nodes[end.Node]
	switch {
	case end.Port != "":
		return node.Name + ":" + end.Port
	case end.Address.IsValid() && node.IsSwitch():
		return node.Name + " (" + end.Address.String() + ")"
	}
	return node.Name
}

// CableName names both ends, the one nearer to the hosts first.
func (g *Graph) CableName(id CableID) string {
	lower := g.Cables[id].Ends[0]
	upper := g.Cables[id].Ends[1]
	a := &g.Nodes[lower.Node]
	b := &g.Nodes[upper.Node]
	if cmp.Or(cmp.Compare(a.Tier, b.Tier), cmp.Compare(a.Name, b.Name)) > 0 {
		lower, upper = upper, lower
	}
	return g.EndName(lower) + " - " + g.EndName(upper)
}
