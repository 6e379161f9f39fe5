package traced

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
	"stride/internal/ttl"
)

// shape is a fabric that namespaces cannot build, or not quickly. With one pod it has two tiers.
type shape struct {
	pods, leaves, hosts, spines, cores int
	// doubled gives every uplink a twin.
	doubled bool
	// slash30 numbers cables so, and loopbacks has switches answer from one address.
	slash30, loopbacks bool
	// anycast puts all hosts in one subnet, with one gateway address on every leaf.
	anycast bool
	// bridged has no routers, and firewalled hosts refuse nothing.
	bridged, firewalled bool
	// silentSpines answer nothing. outbound leaves answer from the uplink that the answer takes.
	silentSpines, outbound bool
	// burst is the switches' rate limit, if not Linux's.
	burst int
	// dead lists cables that drop everything, as "leaf0.1-spine0.0".
	dead string
}

// model forwards probes over a shape by ECMP.
type model struct {
	shape
	graph topology.Graph
	ports []Port
	ids   map[string]topology.NodeID
	owner map[netip.Addr]topology.NodeID
	seed  uint64

	mu      sync.Mutex
	full    map[[2]topology.NodeID]time.Time
	sent    int
	reached int
}

func address(base byte, n int) netip.Addr {
	return netip.AddrFrom4([4]byte{10, base + byte(n>>16), byte(n >> 8), byte(n)})
}

func newModel(s shape, seed uint64) *model {
	m := &model{
		shape: s,
		seed:  seed,
		ids:   map[string]topology.NodeID{},
		owner: map[netip.Addr]topology.NodeID{},
		full:  map[[2]topology.NodeID]time.Time{},
	}
	for i := range s.pods * s.leaves * s.hosts {
		own := netip.PrefixFrom(address(1, i/s.hosts<<8+i%s.hosts+1), 24)
		if s.anycast || s.bridged {
			own = netip.PrefixFrom(own.Addr(), 16)
		}
		name := fmt.Sprint("node", i)
		m.ports = append(m.ports, Port{Host: name, Device: "mlx5_0", Addresses: []netip.Prefix{own}})
		m.owner[own.Addr()] = m.graph.AddNode(topology.Node{Name: name, Host: name})
	}
	for i := range m.ports {
		gateway := address(1, i/s.hosts<<8+254)
		if s.anycast {
			gateway = address(1, 254)
		}
		leaf := m.node(fmt.Sprintf("leaf%d.%d", i/s.hosts/s.leaves, i/s.hosts%s.leaves))
		m.graph.AddCable(
			topology.Cable{Ends: [2]topology.End{{Node: topology.NodeID(i)}, {Node: leaf, Address: gateway}}},
		)
	}
	for pod := range s.pods {
		for spine := range s.spines {
			name := fmt.Sprintf("spine%d.%d", pod, spine)
			for leaf := range s.leaves {
				m.wire(fmt.Sprintf("leaf%d.%d", pod, leaf), name)
				if s.doubled {
					m.wire(fmt.Sprintf("leaf%d.%d", pod, leaf), name)
				}
			}
			for core := range s.cores {
				m.wire(name, fmt.Sprintf("core%d.%d", spine, core))
			}
		}
	}
	return m
}

func (m *model) node(name string) topology.NodeID {
	if _, known := m.ids[name]; !known {
		m.ids[name] = m.graph.AddNode(topology.Node{Name: name})
		m.owner[address(40, int(m.ids[name]))] = m.ids[name]
	}
	return m.ids[name]
}

func (m *model) wire(lower, upper string) {
	first := 2 * len(m.graph.Cables)
	if m.slash30 {
		first = 4*len(m.graph.Cables) + 1
	}
	ends := [2]topology.End{
		{Node: m.node(lower), Address: address(20, first)},
		{Node: m.node(upper), Address: address(20, first+1)},
	}
	m.graph.AddCable(topology.Cable{Ends: ends})
	for _, end := range ends {
		m.owner[end.Address] = end.Node
	}
}

func (m *model) cableName(id topology.CableID) string {
	ends := m.graph.Cables[id].Ends
	name := m.graph.Nodes[ends[0].Node].Name + "-" + m.graph.Nodes[ends[1].Node].Name
	if id > 0 && m.graph.Cables[id-1].Ends[0].Node == ends[0].Node &&
		m.graph.Cables[id-1].Ends[1].Node == ends[1].Node {
		name += "'"
	}
	return name
}

func (m *model) isDead(link topology.Link) bool {
	return m.dead != "" && slices.Contains(strings.Fields(m.dead), m.cableName(link.Cable()))
}

// forward gives the links from a node to a host's port, for packets that hash as header does.
func (m *model) forward(from, to topology.NodeID, header string) (links []topology.Link) {
	hash := fnv.New64a()
	hash.Write([]byte(header))
	random := rand.New(rand.NewPCG(m.seed, hash.Sum64()))
	leaf := m.graph.Leaf(to)
	for from != leaf {
		var choices []topology.Link
		for _, link := range m.graph.Leaving(from) {
			if m.graph.Distance(m.graph.To(link).Node, leaf) < m.graph.Distance(from, leaf) {
				choices = append(choices, link)
			}
		}
		link := choices[random.IntN(len(choices))]
		links = append(links, link)
		from = m.graph.To(link).Node
	}
	return append(links, m.graph.Leaving(to)[0].Reverse())
}

func (m *model) way(from, to netip.AddrPort) []topology.Link {
	return m.forward(m.owner[from.Addr()], m.owner[to.Addr()], from.String()+to.String())
}

func (m *model) send(_ context.Context, port int, probes []ttl.Probe) ([]ttl.Answer, error) {
	answers := make([]ttl.Answer, len(probes))
	m.mu.Lock()
	for i, probe := range probes {
		answers[i] = m.answer(topology.NodeID(port), probe)
	}
	m.sent += len(probes)
	m.mu.Unlock()
	if slices.Contains(answers, ttl.Answer{}) {
		time.Sleep(ttl.Wait)
	}
	return answers, nil
}

func (m *model) answer(port topology.NodeID, probe ttl.Probe) ttl.Answer {
	links := m.way(probe.Source, probe.Destination)
	routers := len(links) - 1
	if m.bridged || routers == 1 && !m.anycast {
		routers = 0
	}
	arrives := probe.TTL > routers
	if !arrives {
		links = links[:probe.TTL]
	}
	if slices.ContainsFunc(links, m.isDead) {
		return ttl.Answer{}
	}
	end := m.graph.To(links[len(links)-1])
	back := m.forward(end.Node, port, "ICMP"+probe.Destination.String()+probe.Source.String())
	if arrives && probe.Destination.Port() == flow.RoCEPort {
		m.reached++
	}
	isSilent := arrives && m.firewalled || m.silentSpines && strings.HasPrefix(m.graph.Nodes[end.Node].Name, "spine")
	switch {
	case isSilent || !m.allows(end.Node, port) || slices.ContainsFunc(back, m.isDead):
		return ttl.Answer{}
	case arrives:
		return ttl.Answer{Refused: true, TTL: 64 - routers}
	case m.loopbacks:
		return ttl.Answer{Expired: address(40, int(end.Node))}
	case m.outbound:
		return ttl.Answer{Expired: m.graph.From(back[0]).Address}
	}
	return ttl.Answer{Expired: end.Address}
}

// allows is a token bucket for each switch and source.
func (m *model) allows(node, port topology.NodeID) bool {
	size := 6
	if m.burst > 0 {
		size = m.burst
	}
	used := max(time.Until(m.full[[2]topology.NodeID{node, port}]), 0) + time.Second
	if used > time.Duration(size)*time.Second {
		return false
	}
	m.full[[2]topology.NodeID{node, port}] = time.Now().Add(used)
	return true
}

// probed marks the flows that cross a dead cable either way.
func (m *model) probed(samples []flow.Sample) []flow.Sample {
	for i, s := range samples {
		back := s.Header.Back()
		if slices.ContainsFunc(
			append(m.way(s.Header.Source, s.Header.Destination), m.way(back.Source, back.Destination)...),
			m.isDead,
		) {
			samples[i].Err = &flow.Error{Cause: flow.Unreachable}
		}
	}
	return samples
}

// realNode is the model's node for one of a traced graph, or NoNode.
func (m *model) realNode(g *topology.Graph, id topology.NodeID) topology.NodeID {
	node := g.Nodes[id]
	switch {
	case !node.IsSwitch():
		return id
	case node.Tier == 1:
		return m.graph.Leaf(g.To(g.Leaving(id)[0]).Node)
	case len(node.Addresses) == 0:
		return topology.NoNode
	}
	return m.owner[node.Addresses[0]]
}

// isOn says that a traced link is one of these, by its switches and any address that it has.
func (m *model) isOn(g *topology.Graph, link topology.Link, way []topology.Link) bool {
	matches := func(got, want topology.End) bool {
		node := m.realNode(g, got.Node)
		isHostOrSame := !got.Address.IsValid() || !want.Address.IsValid() || got.Address == want.Address
		return (node == want.Node || node == topology.NoNode) && isHostOrSame
	}
	return slices.ContainsFunc(way, func(real topology.Link) bool {
		return matches(g.From(link), m.graph.From(real)) && matches(g.To(link), m.graph.To(real))
	})
}

// score counts the routes that are exact, and lists those with a link that the flow does not cross.
func (m *model) score(found *topology.Map, samples []flow.Sample) (exact int, wrong []string) {
	for _, s := range samples {
		path := found.Path(s.Key, s.Header)
		for i, header := range []flow.Header{s.Header, s.Header.Back()} {
			route := []topology.Route{path.There, path.Back}[i]
			way := m.way(header.Source, header.Destination)
			for _, link := range route.Links {
				if !m.isOn(found.Graph, link, way) {
					wrong = append(wrong, fmt.Sprint(s.Key, " over ", found.CableName(link.Cable())))
				}
			}
			if route.Exact() && len(route.Links) == len(way) {
				exact++
			}
		}
	}
	return exact, wrong
}
