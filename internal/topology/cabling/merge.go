package cabling

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/topology"
)

// merged is the outcome of the last Merge.
type merged struct {
	traced, chosen *topology.Map
	// candidates lists, by a traced switch's or cable's name, what the files may call it.
	candidates map[string][]string
	// conflict says where the files and the traces disagree.
	conflict string
}

// Merge gives the map to judge flows by. Where traces show cables between switches, that is theirs, with the
// files' names on whatever is certain. Otherwise it is the layout's own. traced may be nil.
func (l *Layout) Merge(traced *topology.Map) *topology.Map {
	switch {
	case len(l.Nodes) == 0:
		return traced
	case traced == nil:
		return &l.Map
	case traced == l.merged.traced:
		return l.merged.chosen
	}
	l.merged = merged{traced: traced, chosen: traced, candidates: map[string][]string{}}
	n := naming{Layout: l, traced: traced, own: map[topology.NodeID][]topology.NodeID{}}
	n.pairLeaves()
	isTrunk := func(cable topology.Cable) bool { return joinsSwitches(traced.Graph, cable) }
	showsCables := slices.ContainsFunc(traced.Cables, isTrunk)
	// A scheduler's groups may be coarser than the subnets, which are then the better guide.
	isCoarser := l.placesHosts && n.sharesLeaves()
	if !showsCables && l.merged.conflict == "" && !isCoarser && !n.lacksPorts {
		n.copySubnets()
		l.merged.chosen = &l.Map
		return &l.Map
	}
	n.narrow()
	n.rename()
	return traced
}

// SourcesOf says where a map that Merge gave came from.
func (l *Layout) SourcesOf(m *topology.Map) []string {
	if m == &l.Map {
		return l.Sources
	}
	return slices.Concat([]string{"traces"}, l.Sources)
}

// PossibleNames lists what the files may call a traced switch or cable that they could not name for certain.
func (l *Layout) PossibleNames(name string) []string { return l.merged.candidates[name] }

// Conflict says where the files disagree with the traces, or is empty.
func (l *Layout) Conflict() string { return l.merged.conflict }

func joinsSwitches(g *topology.Graph, cable topology.Cable) bool {
	return g.Nodes[cable.Ends[0].Node].IsSwitch() && g.Nodes[cable.Ends[1].Node].IsSwitch()
}

// naming works out which of the layout's switches and cables the traced ones can be.
type naming struct {
	*Layout
	traced *topology.Map
	// own holds the candidates of a traced switch. One that is absent can be any.
	own map[topology.NodeID][]topology.NodeID
	// links holds those of a traced cable, each in the direction from its first end.
	links map[topology.CableID][]topology.Link
	// onLeaf holds a port of each traced leaf, for each of the layout's leaves that it has ports on.
	onLeaf map[topology.NodeID]map[topology.NodeID]int
	// claims counts the traced leaves that have ports on each of the layout's.
	claims map[topology.NodeID]int
	// lacksPorts is set where the traces place a port that the layout does not.
	lacksPorts bool
}

// pairLeaves goes by the ports. A traced leaf may be several of the layout's, in a bridged subnet, and several
// may be one, on a switch with several subnets. Where both happen at once, a host is not cabled as the file says.
func (n *naming) pairLeaves() {
	n.onLeaf = map[topology.NodeID]map[topology.NodeID]int{}
	n.claims = map[topology.NodeID]int{}
	for i, node := range n.traced.Ports {
		if node == topology.NoNode || n.traced.Leaf(node) == topology.NoNode {
			continue
		}
		if n.Ports[i] == topology.NoNode {
			n.lacksPorts = true
			continue
		}
		traced := n.traced.Leaf(node)
		own := n.Leaf(n.Ports[i])
		if n.onLeaf[traced] == nil {
			n.onLeaf[traced] = map[topology.NodeID]int{}
		}
		if _, seen := n.onLeaf[traced][own]; !seen {
			n.onLeaf[traced][own] = i
			n.claims[own]++
		}
	}
	for _, traced := range slices.Sorted(maps.Keys(n.onLeaf)) {
		leaves := slices.Sorted(maps.Keys(n.onLeaf[traced]))
		isShared := func(leaf topology.NodeID) bool { return n.claims[leaf] > 1 }
		switch {
		case len(leaves) == 1 && !n.Nodes[leaves[0]].Group:
			n.own[traced] = leaves
		case len(leaves) > 1 && slices.ContainsFunc(leaves, isShared) && n.merged.conflict == "":
			a := n.onLeaf[traced][leaves[0]]
			b := n.onLeaf[traced][leaves[1]]
			n.merged.conflict = fmt.Sprintf("%s and %s are both on %s, and the file has them on %s (%s) and %s (%s)",
				&n.ports[a], &n.ports[b], n.traced.Nodes[traced].Name,
				n.Nodes[leaves[0]].Name, n.placedAt[a], n.Nodes[leaves[1]].Name, n.placedAt[b])
		}
	}
}

// sharesLeaves reports whether one of the layout's leaves is several traced ones.
func (n *naming) sharesLeaves() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(n.claims)), func(claims int) bool { return claims > 1 })
}

// copySubnets gives the layout's leaves the subnets that they alone have.
func (n *naming) copySubnets() {
	for traced, own := range n.own {
		if n.claims[own[0]] == 1 {
			n.Nodes[own[0]].Subnet = n.traced.Nodes[traced].Subnet
		}
	}
}

// narrow strikes out candidates until each has a cable to a candidate of each traced neighbour. A scheduler's
// file has no cables to go by, and one that is known to be wrong is trusted for no more than its leaves.
func (n *naming) narrow() {
	if n.placesHosts || n.merged.conflict != "" {
		return
	}
	leaves := maps.Clone(n.own)
	n.links = map[topology.CableID][]topology.Link{}
	n.pairAddresses()
	for changed := true; changed; {
		changed = false
		for id, cable := range n.traced.Cables {
			if !joinsSwitches(n.traced.Graph, cable) || !n.isBounded(cable) {
				continue
			}
			links := n.fitting(cable, n.links[topology.CableID(id)])
			if links == nil {
				n.merged.conflict = "the file has no cable that can be " + n.traced.CableName(topology.CableID(id))
				n.own = leaves
				n.links = nil
				return
			}
			n.links[topology.CableID(id)] = links
			changed = n.restrict(cable.Ends[0].Node, links, n.From) || changed
			changed = n.restrict(cable.Ends[1].Node, links, n.To) || changed
		}
	}
}

// isBounded reports whether a cable joins two single switches, of which one has candidates.
func (n *naming) isBounded(cable topology.Cable) bool {
	isSeveral := func(end topology.End) bool {
		isVagueLeaf := n.onLeaf[end.Node] != nil && n.own[end.Node] == nil
		return isVagueLeaf || n.traced.Nodes[end.Node].Group && n.onLeaf[end.Node] == nil
	}
	a := cable.Ends[0]
	b := cable.Ends[1]
	return !isSeveral(a) && !isSeveral(b) && (n.own[a.Node] != nil || n.own[b.Node] != nil)
}

// pairAddresses settles the switches and cables whose addresses the file gives.
func (n *naming) pairAddresses() {
	switches := map[netip.Addr][]topology.NodeID{}
	for id, node := range n.Nodes {
		for _, address := range node.Addresses {
			if node.IsSwitch() && !slices.Contains(switches[address], topology.NodeID(id)) {
				switches[address] = append(switches[address], topology.NodeID(id))
			}
		}
	}
	for id, node := range n.traced.Nodes {
		for _, address := range node.Addresses {
			if n.onLeaf[topology.NodeID(id)] == nil && switches[address] != nil {
				n.own[topology.NodeID(id)] = switches[address]
			}
		}
	}
	cables := map[netip.Addr][]topology.Link{}
	for id, subnets := range n.subnets {
		for _, subnet := range subnets {
			for address := subnet.Masked().Addr(); subnet.Contains(address); address = address.Next() {
				cables[address] = append(cables[address], id.From(0), id.From(1))
			}
		}
	}
	for id, cable := range n.traced.Cables {
		links := slices.Concat(cables[cable.Ends[0].Address], cables[cable.Ends[1].Address])
		if links != nil {
			slices.Sort(links)
			n.links[topology.CableID(id)] = slices.Compact(links)
		}
	}
}

// fitting lists the links between the candidates of a cable's ends. It picks among known, unless that is nil.
func (n *naming) fitting(cable topology.Cable, known []topology.Link) (links []topology.Link) {
	tails := n.own[cable.Ends[0].Node]
	heads := n.own[cable.Ends[1].Node]
	if known == nil {
		for _, tail := range tails {
			known = append(known, n.Leaving(tail)...)
		}
	}
	if known == nil {
		for _, head := range heads {
			for _, link := range n.Leaving(head) {
				known = append(known, link.Reverse())
			}
		}
	}
	fits := func(end topology.End, candidates []topology.NodeID) bool {
		return n.Nodes[end.Node].IsSwitch() && (candidates == nil || slices.Contains(candidates, end.Node))
	}
	for _, link := range known {
		if fits(n.From(link), tails) && fits(n.To(link), heads) {
			links = append(links, link)
		}
	}
	return links
}

// restrict leaves a traced switch the candidates at one end of some links, and reports whether that changed them.
func (n *naming) restrict(node topology.NodeID, links []topology.Link, end func(topology.Link) topology.End) bool {
	var left []topology.NodeID
	for _, link := range links {
		left = append(left, end(link).Node)
	}
	slices.Sort(left)
	left = slices.Compact(left)
	changed := len(left) != len(n.own[node])
	n.own[node] = left
	return changed
}

// rename gives a name only where one traced switch or cable has one candidate, and no other has just that one.
func (n *naming) rename() {
	named := map[topology.NodeID]bool{}
	takers := map[topology.NodeID]int{}
	for _, own := range n.own {
		if len(own) == 1 {
			takers[own[0]]++
		}
	}
	for id, own := range n.own {
		node := &n.traced.Nodes[id]
		isLeaf := n.onLeaf[id] != nil
		switch {
		case len(own) == 1 && takers[own[0]] == 1 && n.claims[own[0]] <= 1:
			node.Name = n.Nodes[own[0]].Name
			named[id] = true
		case isLeaf && !n.placesHosts && n.merged.conflict == "":
			node.Name = fmt.Sprintf("%s (%s)", n.Nodes[own[0]].Name, strings.TrimPrefix(node.Name, "leaf "))
			named[id] = true
		case !isLeaf:
			for _, candidate := range own {
				n.merged.candidates[node.Name] = append(n.merged.candidates[node.Name], n.Nodes[candidate].Name)
			}
		}
	}
	n.renameCables(named)
}

func (n *naming) renameCables(named map[topology.NodeID]bool) {
	takers := map[topology.CableID]int{}
	for _, links := range n.links {
		if len(links) == 1 {
			takers[links[0].Cable()]++
		}
	}
	for id, links := range n.links {
		cable := &n.traced.Cables[id]
		bothNamed := named[cable.Ends[0].Node] && named[cable.Ends[1].Node]
		if bothNamed && len(links) == 1 && takers[links[0].Cable()] == 1 {
			cable.Ends[0].Port = n.From(links[0]).Port
			cable.Ends[1].Port = n.To(links[0]).Port
			continue
		}
		var names []string
		for _, link := range links {
			names = append(names, n.CableName(link.Cable()))
		}
		slices.Sort(names)
		n.merged.candidates[n.traced.CableName(id)] = slices.Compact(names)
	}
}
