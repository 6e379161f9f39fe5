package cabling

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"stride/internal/flow"
	"stride/internal/topology"
	"stride/internal/topology/infiniband"
)

// Layout is the part of the fabric that lies between a scan's ports. A port that no source has is on NoNode.
type Layout struct {
	topology.Map
	// Sources names those that placed a port, and Fabrics holds the InfiniBand ones among them.
	Sources []string
	Fabrics []*Fabric

	ports []Port
	// placedAt holds the line that gives each port its place.
	placedAt []place
	// placesHosts is set where some port was placed by a source that knows only its host.
	placesHosts bool
	// subnets holds the addresses that a file gives a cable.
	subnets map[topology.CableID][]netip.Prefix
	// origins holds where each InfiniBand port's node came from.
	origins map[topology.NodeID]origin
	names   map[string]bool
	merged  merged
}

// Fabric is an InfiniBand source.
type Fabric struct {
	*infiniband.Fabric
	Source string
	// Live is set where a host has just read it from the switches.
	Live bool
	// InLayout gives the layout's cable for each of the fabric's that it has, and PortOf a host's cable's port.
	InLayout map[topology.CableID]topology.CableID
	PortOf   map[topology.CableID]int
	// Inexact says why its paths are not exact, and is empty if they are.
	Inexact string
	// Adapts is set where its switches are taken to route adaptively.
	Adapts bool
	// followsTables is false where the tables would mislead.
	followsTables bool
}

type origin struct {
	fabric *Fabric
	node   topology.NodeID
}

// hanging is a port on a source's switch.
type hanging struct {
	port int
	leaf topology.End
}

// Lay places the ports, each by the most exact source that has it: live fabrics, the files, and then their labels.
// It fails if the files are those of other hosts.
func (f *Files) Lay(ports []Port, live ...*Fabric) (*Layout, error) {
	l := &Layout{
		ports:    ports,
		placedAt: make([]place, len(ports)),
		subnets:  map[topology.CableID][]netip.Prefix{},
		origins:  map[topology.NodeID]origin{},
		names:    map[string]bool{},
	}
	l.Map = topology.Map{Graph: &topology.Graph{}, Router: tables{l}}
	l.Ports = slices.Repeat([]topology.NodeID{topology.NoNode}, len(ports))
	var declared *bool
	if f.fabric != nil {
		declared = f.fabric.Adaptive
	}
	for _, fabric := range live {
		l.addFabric(fabric, declared)
	}
	inFiles := make([]bool, len(ports))
	var indexes []*hostIndex
	if f.hasFabric() {
		saved := &Fabric{Fabric: f.fabric, Source: strings.Join(f.fabricFiles, ", ")}
		for i, node := range l.addFabric(saved, declared) {
			inFiles[i] = node != topology.NoNode
		}
		indexes = append(indexes, indexFabric(f.fabric))
	}
	drawings := f.slurm
	if f.dot != nil {
		drawings = slices.Concat([]*drawing{f.dot.draw(ports)}, drawings)
	}
	for _, d := range drawings {
		l.addDrawing(d, inFiles)
		indexes = append(indexes, d.hosts)
	}
	// Labels come unasked, so a node that lacks them is no mistake.
	l.addDrawing(drawLabels(ports), make([]bool, len(ports)))
	l.SetTiers()
	if indexes == nil {
		return l, nil
	}
	return l, f.check(ports, inFiles, indexes)
}

// addFabric adds the ports that a fabric has and no earlier source had, and returns all that it has.
func (l *Layout) addFabric(fabric *Fabric, declaredAdaptive *bool) []topology.NodeID {
	nodes := Match(fabric.Fabric, l.ports)
	var hung []hanging
	var movedLID *Port
	for i, node := range nodes {
		if node == topology.NoNode || l.Ports[i] != topology.NoNode {
			continue
		}
		if leaf := fabric.To(fabric.Leaving(node)[0]); fabric.Nodes[leaf.Node].IsSwitch() {
			hung = append(hung, hanging{port: i, leaf: leaf})
		}
		if port := &l.ports[i]; port.InfiniBand && port.LID != fabric.Nodes[node].LID {
			movedLID = port
		}
	}
	if hung == nil {
		return nodes
	}
	between := cablesBetween(&fabric.Graph, hung)
	hasChoice := hasCycle(&fabric.Graph, between)
	isComplete := markRouted(fabric.Fabric, hung, nodes, between)
	fabric.Adapts = fabric.mayAdapt(between)
	if declaredAdaptive != nil {
		fabric.Adapts = *declaredAdaptive
	}
	fabric.followsTables = !fabric.Adapts && movedLID == nil
	switch {
	case !hasChoice:
	case fabric.Adapts:
		l.Varies = true
		fabric.Inexact = "its switches may route adaptively, which their tables do not show"
	case movedLID != nil:
		fabric.Inexact = fmt.Sprintf("it has another LID for %s than the port has, so its tables are old", movedLID)
	case !isComplete:
		fabric.Inexact = "it lacks forwarding tables for some of the paths"
	}
	fabric.InLayout = l.copySwitches(&fabric.Graph, between, hung)
	fabric.PortOf = map[topology.CableID]int{}
	for _, h := range hung {
		own := l.Ports[h.port]
		cable := fabric.Leaving(nodes[h.port])[0].Cable()
		fabric.InLayout[cable] = l.Leaving(own)[0].Cable()
		fabric.PortOf[cable] = h.port
		l.placedAt[h.port] = fabric.CabledAt(cable)
		l.origins[own] = origin{fabric: fabric, node: nodes[h.port]}
	}
	l.Fabrics = append(l.Fabrics, fabric)
	l.Sources = append(l.Sources, fabric.Source)
	return nodes
}

func (f *Fabric) mayAdapt(cables []bool) bool {
	for id, cable := range f.Cables {
		if cables[id] && (f.MayAdapt(cable.Ends[0].Node) || f.MayAdapt(cable.Ends[1].Node)) {
			return true
		}
	}
	return false
}

// addDrawing adds the ports that it has and no earlier source had, and marks all that it has.
func (l *Layout) addDrawing(d *drawing, marks []bool) {
	switches := &topology.Graph{}
	for _, node := range d.switches.Nodes {
		switches.AddNode(node)
	}
	for _, cable := range d.switches.Cables {
		switches.AddCable(cable)
	}
	counts := countByHost(l.ports)
	severalRails := slices.ContainsFunc(l.ports, func(p Port) bool { return p.Rail != l.ports[0].Rail })
	groups := map[string]topology.NodeID{}
	var hung []hanging
	for i, port := range l.ports {
		entry := d.hosts.find(port.Hosts...)
		if entry == nil {
			continue
		}
		plugs := entry.plugsOf(&port, counts[port.Hosts[0]] == 1)
		marks[i] = marks[i] || plugs != nil
		if plugs == nil || l.Ports[i] != topology.NoNode {
			continue
		}
		leaf := plugs[0].leaf
		leaves := leavesOf(plugs)
		if len(plugs) > 1 {
			leaf.Port = ""
		}
		// Each rail may have a leaf of its own where the source sees one, and only one of them may be bad.
		if len(leaves) > 1 || d.placesHosts && severalRails {
			suffix := ""
			if severalRails {
				suffix = fmt.Sprintf(" (rail %d)", port.Rail)
			}
			leaf.Node = addGroup(switches, &d.switches, groups, leaves, suffix)
		}
		hung = append(hung, hanging{port: i, leaf: leaf})
		l.placedAt[i] = entry.at
	}
	if hung == nil {
		return
	}
	for own, copied := range l.copySwitches(switches, cablesBetween(switches, hung), hung) {
		if int(own) < len(d.subnets) {
			l.subnets[copied] = d.subnets[own]
		}
	}
	l.placesHosts = l.placesHosts || d.placesHosts
	l.Sources = append(l.Sources, d.source)
}

// addGroup finds or adds a node that stands for any of some leaves, and has the neighbours that they were drawn with.
func addGroup(
	g, drawn *topology.Graph, groups map[string]topology.NodeID, leaves []topology.NodeID, suffix string,
) topology.NodeID {
	var names []string
	for _, leaf := range leaves {
		names = append(names, g.Nodes[leaf].Name)
	}
	name := strings.Join(names, "+") + suffix
	if id, found := groups[name]; found {
		return id
	}
	groups[name] = g.AddNode(topology.Node{Name: name, Group: true})
	joined := map[topology.NodeID]bool{}
	for _, leaf := range leaves {
		for _, link := range drawn.Leaving(leaf) {
			if far := drawn.To(link).Node; !joined[far] && !slices.Contains(leaves, far) {
				joined[far] = true
				g.AddCable(topology.Cable{Ends: [2]topology.End{{Node: groups[name]}, {Node: far}}, Group: true})
			}
		}
	}
	return groups[name]
}

// copySwitches adds the marked cables of a source, their switches and the ports. It gives each cable's copy.
func (l *Layout) copySwitches(
	from *topology.Graph, marked []bool, hung []hanging,
) map[topology.CableID]topology.CableID {
	nodes := map[topology.NodeID]topology.NodeID{}
	copyEnd := func(end topology.End) topology.End {
		if _, copied := nodes[end.Node]; !copied {
			node := from.Nodes[end.Node]
			node.Name = l.uniqueName(node.Name)
			nodes[end.Node] = l.AddNode(node)
		}
		end.Node = nodes[end.Node]
		return end
	}
	for _, h := range hung {
		port := &l.ports[h.port]
		node := topology.Node{
			Name: port.String(), Host: port.Hosts[0], Device: port.Name, GUID: port.GUID, LID: port.LID,
		}
		if port.Address.IsValid() {
			node.Addresses = []netip.Addr{port.Address.Addr()}
			node.Subnet = port.Address.Masked()
		}
		l.Ports[h.port] = l.AddNode(node)
		l.AddCable(topology.Cable{Ends: [2]topology.End{{Node: l.Ports[h.port]}, copyEnd(h.leaf)}})
	}
	cables := map[topology.CableID]topology.CableID{}
	for id, cable := range from.Cables {
		if marked[id] {
			cable.Ends = [2]topology.End{copyEnd(cable.Ends[0]), copyEnd(cable.Ends[1])}
			cables[topology.CableID(id)] = l.AddCable(cable)
		}
	}
	return cables
}

// uniqueName numbers the switches that several sources call alike.
func (l *Layout) uniqueName(name string) string {
	unique := name
	for number := 2; l.names[unique]; number++ {
		unique = fmt.Sprintf("%s (%d)", name, number)
	}
	l.names[unique] = true
	return unique
}

// tables routes by the forwarding tables where they hold, and elsewhere by the cabling.
type tables struct{ *Layout }

func (t tables) Route(from, to topology.NodeID, _ flow.Header) topology.Route {
	source := t.origins[from]
	target := t.origins[to]
	fabric := source.fabric
	if fabric == nil || fabric != target.fabric || !fabric.followsTables {
		return t.Graph.Route(from, to)
	}
	walked, arrived := fabric.Walk(nil, fabric.Leaf(source.node), target.node)
	if !arrived {
		return t.Graph.Route(from, to)
	}
	links := []topology.Link{t.Leaving(from)[0]}
	for _, link := range walked[:len(walked)-1] {
		end := int(link - link.Cable().From(0))
		links = append(links, fabric.InLayout[link.Cable()].From(end))
	}
	return topology.Route{Links: append(links, t.Leaving(to)[0].Reverse())}
}
