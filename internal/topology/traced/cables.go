package traced

import (
	"net/netip"
	"slices"

	"stride/internal/topology"
)

// fabric is the graph that the answers so far give.
type fabric struct {
	*switches
	ports []*port
	heard [maxHops + 1]bool
	graph *topology.Graph
	nodes map[element]topology.NodeID
	// between holds the links from one switch to another, and crossings how often each has answered.
	between   map[topology.Gap][]topology.Link
	crossings map[topology.Link]int
	// parallel says that some two switches have answered on several cables.
	parallel bool
	// blurred is a switch that may be several, or NoNode. See findBlur.
	blurred topology.NodeID
	stops   map[*trace]stop
	// published is nil until Map is called.
	published *topology.Map
}

func (t *Tracer) workOut() *fabric {
	if t.fabric != nil {
		return t.fabric
	}
	f := &fabric{
		switches: t.findSwitches(), ports: t.ports, heard: t.heard, graph: &topology.Graph{},
		nodes: map[element]topology.NodeID{}, between: map[topology.Gap][]topology.Link{},
		crossings: map[topology.Link]int{}, blurred: topology.NoNode, stops: map[*trace]stop{},
	}
	f.addPorts()
	f.addSwitches()
	for _, one := range f.traces {
		for number := 2; number <= f.hops(one); number++ {
			f.addCrossing(one, number)
		}
	}
	f.setTiers()
	f.findBlur()
	f.findStops()
	f.name(t.ordered)
	t.fabric = f
	return f
}

func (f *fabric) addPorts() {
	for _, p := range f.ports {
		node := topology.Node{Name: p.Host + "/" + p.Device, Host: p.Host, Device: p.Device, Subnet: p.address.Masked()}
		if p.address.IsValid() {
			node.Addresses = []netip.Addr{p.address.Addr()}
		}
		f.graph.AddNode(node)
	}
	for i, p := range f.ports {
		own := topology.End{Node: topology.NodeID(i), Address: p.address.Addr()}
		f.graph.AddCable(topology.Cable{Ends: [2]topology.End{own, {Node: f.nodeOf(element(i))}}})
	}
}

func (f *fabric) addSwitches() {
	for _, address := range slices.SortedFunc(slices.Values(f.addresses), netip.Addr.Compare) {
		id := f.nodeOf(f.owners[address])
		f.graph.Nodes[id].Addresses = append(f.graph.Nodes[id].Addresses, address)
	}
}

func (f *fabric) nodeOf(e element) topology.NodeID {
	id, known := f.nodes[f.root(e)]
	if !known {
		id = f.graph.AddNode(topology.Node{})
		f.nodes[f.root(e)] = id
	}
	return id
}

// nodeAt is the switch at a hop of a trace as far as answers show, or NoNode.
func (f *fabric) nodeAt(one *trace, number int) topology.NodeID {
	if at := f.at(one, number); at != noElement {
		return f.nodes[at]
	}
	return topology.NoNode
}

// stepTo gives the switches before and at a hop, and whether both are known.
func (f *fabric) stepTo(one *trace, number int) (step topology.Gap, known bool) {
	step = topology.Gap{From: f.nodeAt(one, number-1), To: f.nodeAt(one, number)}
	return step, step.From != topology.NoNode && step.To != topology.NoNode && step.From != step.To
}

// addCrossing adds what a hop's answer says of the cable that leads to it.
func (f *fabric) addCrossing(one *trace, number int) {
	address := one.hop(number).address
	step, known := f.stepTo(one, number)
	if !known || !address.IsValid() {
		return
	}
	link, found := f.linkTo(step, address)
	if !found {
		link = f.addCable(step)
		f.parallel = f.parallel || len(f.between[step]) > 1
	}
	f.crossings[link]++
	if !f.inbound || f.anycast[address] {
		return
	}
	cable := &f.graph.Cables[link.Cable()]
	near := &cable.Ends[link&1]
	far := &cable.Ends[link.Reverse()&1]
	if far.Address.IsValid() {
		// Without mates, nothing says which addresses of several cables go together.
		cable.Group = cable.Group || far.Address != address
		return
	}
	far.Address = address
	if f.mate != nil {
		near.Address = f.mate(address)
	}
}

// linkTo finds the link of a step that answers from an address.
func (f *fabric) linkTo(step topology.Gap, address netip.Addr) (topology.Link, bool) {
	for _, link := range f.between[step] {
		if f.mate == nil || f.anycast[address] || f.graph.To(link).Address == address {
			return link, true
		}
	}
	return 0, false
}

func (f *fabric) addCable(step topology.Gap) topology.Link {
	link := f.graph.Join(step.From, step.To).From(0)
	back := topology.Gap{From: step.To, To: step.From}
	f.between[step] = append(f.between[step], link)
	f.between[back] = append(f.between[back], link.Reverse())
	return link
}

// setTiers goes by a switch's place in traces, since its cables to the tier below may not be known yet.
func (f *fabric) setTiers() {
	for _, one := range f.traces {
		last := f.hops(one)
		for number := 2; number < last; number++ {
			if id := f.nodeAt(one, number); id != topology.NoNode {
				f.graph.Nodes[id].Tier = min(number, last+1-number)
			}
		}
	}
	for port := range f.ports {
		f.graph.Nodes[f.graph.Leaf(topology.NodeID(port))].Tier = 1
	}
}

// findBlur distrusts a lone spine with several cables to a leaf. Several spines look just so if leaves
// answer from the interface by which the answer leaves, as Linux does unless it is told otherwise.
func (f *fabric) findBlur() {
	var spines []topology.NodeID
	for id, node := range f.graph.Nodes {
		if node.Tier > 1 {
			spines = append(spines, topology.NodeID(id))
		}
	}
	if len(spines) == 1 && f.parallel {
		f.blurred = spines[0]
		f.graph.Nodes[f.blurred].Group = true
	}
}

// name calls a leaf after its subnet, and another switch after its lowest address. Neither depends on
// the order of the hosts.
func (f *fabric) name(traces []*trace) {
	g := f.graph
	routes := map[topology.NodeID]bool{}
	for _, one := range traces {
		leaf := g.Leaf(topology.NodeID(one.from))
		routes[leaf] = routes[leaf] || leaf != g.Leaf(topology.NodeID(one.to))
	}
	for i := len(f.ports); i < len(g.Nodes); i++ {
		node := &g.Nodes[i]
		switch {
		case node.Tier == 1:
			// Where nothing is routed, any number of bridges may lie between two ports.
			node.Group = !routes[topology.NodeID(i)]
			f.nameLeaf(topology.NodeID(i))
		case len(node.Addresses) == 0:
			node.Name = "spine that never answers"
		case node.Tier == 2:
			node.Name = "spine " + node.Addresses[0].String()
		default:
			node.Name = "core " + node.Addresses[0].String()
		}
	}
}

func (f *fabric) nameLeaf(id topology.NodeID) {
	leaf := &f.graph.Nodes[id]
	var ports []string
	var subnets []netip.Prefix
	for _, link := range f.graph.Leaving(id) {
		node := &f.graph.Nodes[f.graph.To(link).Node]
		if node.IsSwitch() {
			continue
		}
		ports = append(ports, node.Name)
		holdsOneHost := node.Subnet.Bits() >= node.Subnet.Addr().BitLen()-2
		if node.Subnet.IsValid() && !holdsOneHost && !f.split[node.Subnet] {
			subnets = append(subnets, node.Subnet)
		}
	}
	kind := "leaf"
	if leaf.Group {
		kind = "network"
	}
	if len(subnets) == 0 {
		leaf.Name = kind + " of " + slices.Min(ports)
		return
	}
	leaf.Subnet = slices.MinFunc(subnets, netip.Prefix.Compare)
	leaf.Name = kind + " " + leaf.Subnet.String()
}
