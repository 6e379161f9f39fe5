package cabling

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"stride/internal/topology"
)

// dotGraph is the nodes and cables of Graphviz files. These seldom say which nodes are switches.
type dotGraph struct {
	files  []string
	nodes  []*dotNode
	byName map[string]*dotNode
	edges  []*dotEdge
	// inPort has the edge in each named port, and between the one edge that joins two nodes without naming ports.
	inPort  map[dotEnd]*dotEdge
	between map[[2]dotEnd]*dotEdge
	// stated counts the edges, repeats too, and attributeBytes the attributes at each use. They bound the work.
	stated, attributeBytes int
}

type dotNode struct {
	name, label string
	// function is the role that Cumulus's files give a node, such as host, leaf or oob-switch.
	function  string
	addresses []netip.Addr
	at        place
	edges     []*dotEdge
}

type dotEnd struct {
	node *dotNode
	port string
}

func (e dotEnd) String() string { return strings.TrimSuffix(e.node.name+":"+e.port, ":") }

type dotEdge struct {
	ends [2]dotEnd
	// subnets holds the addresses and small subnets in its attributes.
	subnets []netip.Prefix
	// several is set where it stands for parallel cables whose ports are not named.
	several bool
	at      place
}

const (
	maxDotEdges          = 1 << 20
	maxDotAttributeBytes = 32 << 20
)

func newDotGraph() *dotGraph {
	return &dotGraph{
		byName:  map[string]*dotNode{},
		inPort:  map[dotEnd]*dotEdge{},
		between: map[[2]dotEnd]*dotEdge{},
	}
}

func (g *dotGraph) node(name, function string, at place) *dotNode {
	name = strings.TrimSpace(name)
	key := strings.ToLower(name)
	if g.byName[key] == nil {
		g.byName[key] = &dotNode{name: name, function: strings.ToLower(function), at: at}
		g.nodes = append(g.nodes, g.byName[key])
	}
	return g.byName[key]
}

// attributeWords splits at blanks, punctuation and a label's line breaks.
var attributeWords = regexp.MustCompile(`\\[nlr]|[\s,;|{}()<>]+`)

// prefixesIn finds the addresses in a text. One without a length stands for itself alone.
func prefixesIn(text string) (prefixes []netip.Prefix) {
	for _, word := range attributeWords.Split(text, -1) {
		if prefix, err := netip.ParsePrefix(word); err == nil {
			prefixes = append(prefixes, prefix)
		} else if address, err := netip.ParseAddr(word); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(address, address.BitLen()))
		}
	}
	return prefixes
}

// countAttributes refuses attributes that come to too much when each of a statement's nodes has them.
func (g *dotGraph) countAttributes(nodes int, attributes []attribute, at place) error {
	for _, a := range attributes {
		g.attributeBytes += nodes * (len(a.key) + len("=") + len(a.value))
	}
	if g.attributeBytes > maxDotAttributeBytes {
		return at.Errorf("the attributes, counted for each node that they apply to, pass the limit of %d MiB",
			maxDotAttributeBytes>>20)
	}
	return nil
}

func (n *dotNode) describe(attributes []attribute) {
	for _, a := range attributes {
		switch a.key {
		case "function":
			n.function = strings.ToLower(a.value)
		case "label":
			n.label = attributeWords.Split(a.value, 2)[0]
		}
		for _, prefix := range prefixesIn(a.value) {
			n.addresses = append(n.addresses, prefix.Addr())
		}
	}
}

// addEdges joins each of the tails to each of the heads.
func (g *dotGraph) addEdges(tails, heads []dotEnd, attributes []attribute, at place) error {
	g.stated += len(tails) * len(heads)
	if g.stated > maxDotEdges {
		return at.Errorf("the graph has more cables than the limit of %d", maxDotEdges)
	}
	var subnets []netip.Prefix
	ports := map[string]string{}
	for _, a := range attributes {
		ports[a.key] = portName(a.value)
		for _, prefix := range prefixesIn(a.value) {
			// A larger subnet than a /30 is not one cable's own.
			const hostBits = 2
			if prefix.Addr().BitLen()-prefix.Bits() > hostBits {
				prefix = netip.PrefixFrom(prefix.Addr(), prefix.Addr().BitLen())
			}
			subnets = append(subnets, prefix)
		}
	}
	for _, tail := range tails {
		for _, head := range heads {
			edge := &dotEdge{ends: [2]dotEnd{tail, head}, subnets: subnets, at: at}
			for i, key := range []string{"tailport", "headport"} {
				if edge.ends[i].port == "" {
					edge.ends[i].port = ports[key]
				}
			}
			if err := g.addEdge(edge); err != nil {
				return err
			}
		}
	}
	return nil
}

// addEdge adds a cable, unless the graph has it already, as one with an arrow each way does.
func (g *dotGraph) addEdge(edge *dotEdge) error {
	a := edge.ends[0]
	b := edge.ends[1]
	if same := g.between[edge.ends]; same != nil {
		same.several = a.port == "" && b.port == ""
		return nil
	}
	if a.node == b.node || g.between[[2]dotEnd{b, a}] != nil {
		return nil
	}
	for i, end := range edge.ends {
		if other := g.inPort[end]; other != nil {
			return edge.at.Errorf("%s leads to %s here, and to %s at %s; a port has one cable",
				end, edge.ends[1-i], other.far(end.node), other.at)
		}
		if end.port != "" {
			g.inPort[end] = edge
		}
		end.node.edges = append(end.node.edges, edge)
	}
	g.between[edge.ends] = edge
	g.edges = append(g.edges, edge)
	return nil
}

// far is the end that is not at a node, and near the end that is.
func (e *dotEdge) far(node *dotNode) dotEnd {
	if e.ends[0].node == node {
		return e.ends[1]
	}
	return e.ends[0]
}

func (e *dotEdge) near(node *dotNode) dotEnd { return e.far(e.far(node).node) }

// hosts indexes all the nodes, since any may be a host.
func (g *dotGraph) hosts() *hostIndex {
	index := newHostIndex()
	for _, node := range g.nodes {
		index.add(node.name, node.at)
	}
	for _, node := range g.nodes {
		if label := strings.ToLower(node.label); label != "" && index.byName[label] == nil {
			index.byName[label] = index.add(node.name, node.at)
		}
	}
	return index
}

var (
	managementName = regexp.MustCompile(`(?i)(?:^|[^a-z])(?:oob|mgmt|management|ipmi|bmc)(?:$|[^a-z])`)
	digits         = regexp.MustCompile(`\d+`)
)

// isManagement reports whether a cable is of the management network, over which all leaves would be neighbours.
func (e *dotEdge) isManagement(isHost map[*dotNode]bool) bool {
	return slices.ContainsFunc(e.ends[:], func(end dotEnd) bool {
		// Cumulus calls a switch's management port eth0, and all others swp.
		isFront := func(edge *dotEdge) bool { return strings.HasPrefix(edge.near(end.node).port, "swp") }
		isOwnPort := end.port == "eth0" && slices.ContainsFunc(end.node.edges, isFront) ||
			managementName.MatchString(end.port)
		isOwnSwitch := !isHost[end.node] && managementName.MatchString(end.node.function+" "+shortName(end.node.name))
		return isOwnPort || isOwnSwitch
	})
}

// findHosts tells hosts from switches. A host is in the scan, says so, or is named like one in the scan but
// for its numbers and has no cable to one. Any other is taken for a switch, which can only add to the candidates.
func (g *dotGraph) findHosts(scanned map[*dotNode]bool) map[*dotNode]bool {
	shape := func(node *dotNode) string { return digits.ReplaceAllString(strings.ToLower(node.name), "0") }
	shapes := map[string]bool{}
	leaves := map[*dotNode]bool{}
	for node := range scanned {
		shapes[shape(node)] = true
		for _, edge := range node.edges {
			leaves[edge.far(node).node] = true
		}
	}
	for leaf := range leaves {
		delete(shapes, shape(leaf)) // names such as n1 and n2 say nothing
	}
	hosts := map[*dotNode]bool{}
	for _, node := range g.nodes {
		hosts[node] = scanned[node] || node.function == "host" || node.function == "server" || shapes[shape(node)]
	}
	return hosts
}

// draw gives the switches, and the cables of the hosts that have these ports.
func (g *dotGraph) draw(ports []Port) *drawing {
	d := &drawing{source: strings.Join(g.files, ", "), hosts: g.hosts()}
	scanned := map[*dotNode]bool{}
	for _, port := range ports {
		if entry := d.hosts.find(port.Hosts...); entry != nil {
			scanned[g.byName[strings.ToLower(entry.name)]] = true
		}
	}
	isHost := g.findHosts(scanned)
	ids := map[*dotNode]topology.NodeID{}
	for _, node := range g.nodes {
		if !isHost[node] {
			ids[node] = d.switches.AddNode(topology.Node{Name: node.name, Addresses: node.addresses})
		}
	}
	endOf := func(end dotEnd) topology.End { return topology.End{Node: ids[end.node], Port: end.port} }
	edges := slices.DeleteFunc(slices.Clone(g.edges), func(edge *dotEdge) bool { return edge.isManagement(isHost) })
	isPeerLink := peerLinks(edges, isHost)
	for _, edge := range edges {
		a := edge.ends[0]
		b := edge.ends[1]
		if isHost[b.node] {
			a, b = b, a
		}
		switch {
		case isHost[b.node] || isPeerLink(edge):
		case isHost[a.node]:
			entry := d.hosts.add(a.node.name, edge.at)
			if entry.plugs == nil {
				entry.at = edge.at
			}
			entry.plugs = append(entry.plugs, plug{port: a.port, leaf: endOf(b)})
		default:
			d.switches.AddCable(topology.Cable{Ends: [2]topology.End{endOf(a), endOf(b)}, Group: edge.several})
			d.subnets = append(d.subnets, edge.subnets)
		}
	}
	return d
}

// peerLinks tells the cables between two leaves that both have uplinks, as in an MLAG pair. Such a cable is the
// shortest way between the two, and yet routes avoid it.
func peerLinks(edges []*dotEdge, isHost map[*dotNode]bool) func(*dotEdge) bool {
	isLeaf := map[*dotNode]bool{}
	for _, edge := range edges {
		for i, end := range edge.ends {
			if isHost[edge.ends[1-i].node] && !isHost[end.node] {
				isLeaf[end.node] = true
			}
		}
	}
	hasUplink := map[*dotNode]bool{}
	for _, edge := range edges {
		for i, end := range edge.ends {
			if far := edge.ends[1-i].node; isLeaf[end.node] && !isLeaf[far] && !isHost[far] {
				hasUplink[end.node] = true
			}
		}
	}
	return func(edge *dotEdge) bool { return hasUplink[edge.ends[0].node] && hasUplink[edge.ends[1].node] }
}
