package monitor

import (
	"context"
	"slices"

	"stride/internal/locate"
	"stride/internal/topology"
)

// The flows are a scan's first rounds, and as many more as it takes to meet each need. Those that meet
// no need are dropped again, so their number follows that of the ports.
const (
	// flowsOfPort leave each port, and as many enter it. Where no switch shows, they take a given cable of a
	// fabric with as many cables as ports with a chance of 99%.
	flowsOfPort = 5
	// flowsOfLink cross each known cable in each direction, so that its verdict never rests on one pair.
	flowsOfLink = 2
	// maxFlowsOfPort bounds those from one port, however much is uncovered.
	maxFlowsOfPort = 48
	// A link gets new flows that may cross it until it has had maxTries, or a quarter of that if one does
	// already. A large fabric tries more at once, since it has more paths and takes long to work out anew.
	maxTries         = 256
	leastTriesAtOnce = 8
	portsPerTry      = 64
	// peerDraws bounds the search for a peer that fits.
	peerDraws = 32
)

type coverState struct {
	// due is set when the flows, their paths or the live ports have changed.
	due bool
	// tries counts the flows that were made for a link, by its name, since routes or hosts last changed.
	tries map[string]int
}

type needKind uint8

const (
	ofPort needKind = iota
	// withinLeaf is a port's flows that cross no cable between switches, and so tell it from those.
	withinLeaf
	// ofLeaf is the flows between a leaf and others. They find its uplinks, or try them unseen.
	ofLeaf
	ofLink
)

// need is something that enough flows must cross. id is that of a port, a leaf or a link.
type need struct {
	kind     needKind
	outbound bool
	id       int32
}

// census counts the flows that meet each need.
type census struct {
	*monitor
	met map[need]int
	// livePorts holds each leaf's, and liveOnRail each rail's.
	livePorts  map[topology.NodeID][]int
	liveOnRail [][]int
	added      []*watched
}

// seed gives the ports from the first on the flows of a scan.
func (m *monitor) seed(ctx context.Context, first int) {
	// Between rails, one round gives a port as many peers as there are rails.
	configs := []locate.Config{{Rounds: flowsOfPort}}
	if m.CrossRail {
		configs = append(configs, locate.Config{Rounds: 1, CrossRail: true})
	}
	var added []*watched
	for _, config := range configs {
		for pairs := range locate.Schedule(m.rails, config) {
			for _, pair := range pairs {
				crossesRails := m.ports[pair.A].rail != m.ports[pair.B].rail
				if max(pair.A, pair.B) >= first && crossesRails == config.CrossRail {
					added = append(added, m.newFlow(pair.A, pair.B, 0), m.newFlow(pair.B, pair.A, 0))
				}
			}
		}
	}
	for _, f := range added {
		f.seed = true
	}
	m.open(ctx, added)
}

// keepCovered waits for the first traces of new flows, which show the leaves, and seeks cables only once
// all paths are as well known as they will be.
func (m *monitor) keepCovered(ctx context.Context) {
	isNew := func(f *watched) bool { return !f.begun && m.canTrace(f) }
	if !m.cover.due || slices.ContainsFunc(m.flows, isNew) {
		return
	}
	c := m.takeCensus()
	c.coverPorts()
	c.coverLeaves()
	if c.added == nil && !m.isTracing() {
		m.cover.due = false
		m.drop(ctx, c.surplus())
		c.coverLinks()
	}
	m.open(ctx, c.added)
}

func (m *monitor) takeCensus() *census {
	c := &census{
		monitor: m, met: map[need]int{},
		livePorts: map[topology.NodeID][]int{}, liveOnRail: make([][]int, len(m.rails)),
	}
	for number, p := range m.ports {
		if !m.alive(number) {
			continue
		}
		c.liveOnRail[p.rail] = append(c.liveOnRail[p.rail], number)
		if leaf := m.leafOf(number); leaf != topology.NoNode {
			c.livePorts[leaf] = append(c.livePorts[leaf], number)
		}
	}
	for _, f := range m.flows {
		c.count(f, 1)
	}
	return c
}

func (m *monitor) leafOf(port int) topology.NodeID {
	if m.topo.Ports[port] == topology.NoNode {
		return topology.NoNode
	}
	return m.topo.Leaf(m.topo.Ports[port])
}

func (m *monitor) isTrunk(link topology.Link) bool {
	from := &m.topo.Nodes[m.topo.From(link).Node]
	to := &m.topo.Nodes[m.topo.To(link).Node]
	return from.IsSwitch() && to.IsSwitch() && !m.topo.Cables[link.Cable()].Group
}

// needsOf is empty for a flow that is not being probed.
func (c *census) needsOf(f *watched) []need {
	if f.idle || !c.bothAlive(f) {
		return nil
	}
	from := int32(f.From)
	to := int32(f.To)
	needs := append(make([]need, 0, 8), need{ofPort, true, from}, need{ofPort, false, to})
	near := c.leafOf(f.From)
	far := c.leafOf(f.To)
	switch {
	case near == topology.NoNode || far == topology.NoNode:
	case near == far:
		needs = append(needs, need{withinLeaf, true, from}, need{withinLeaf, false, to})
	default:
		needs = append(needs, need{ofLeaf, true, int32(near)}, need{ofLeaf, false, int32(far)})
	}
	for _, link := range f.links {
		if c.isTrunk(link) {
			needs = append(needs, need{ofLink, true, int32(link)})
		}
	}
	return needs
}

func (c *census) count(f *watched, change int) {
	for _, n := range c.needsOf(f) {
		c.met[n] += change
	}
}

func (c *census) wanted(n need) int {
	switch n.kind {
	case ofPort:
		return flowsOfPort
	case withinLeaf:
		return 1
	case ofLeaf:
		leaf := topology.NodeID(n.id)
		return locate.FlowsToMeetPaths(len(c.livePorts[leaf]), len(c.trunksOf(leaf)))
	default:
		return flowsOfLink
	}
}

func (c *census) trunksOf(node topology.NodeID) []topology.Link {
	return slices.DeleteFunc(slices.Clone(c.topo.Leaving(node)), func(l topology.Link) bool { return !c.isTrunk(l) })
}

// add makes a flow between a port and one of the peers, and reports whether it found one that fits.
func (c *census) add(own int, outbound bool, peers []int, fits func(peer int) bool, variant int) bool {
	for draw := 0; draw < peerDraws && len(peers) > 0; draw++ {
		peer := peers[c.random.IntN(len(peers))]
		from := own
		to := peer
		if !outbound {
			from = peer
			to = own
		}
		mayMeet := c.CrossRail || c.ports[peer].rail == c.ports[own].rail
		hasRoom := c.met[need{ofPort, true, int32(from)}] < maxFlowsOfPort
		if peer != own && mayMeet && hasRoom && fits(peer) {
			f := c.newFlow(from, to, variant)
			c.added = append(c.added, f)
			c.count(f, 1)
			return true
		}
	}
	return false
}

// peersOf lists the live ports of a port's rail, or under CrossRail those of any one rail.
func (c *census) peersOf(port int) []int {
	if c.CrossRail {
		return c.liveOnRail[c.random.IntN(len(c.rails))]
	}
	return c.liveOnRail[c.ports[port].rail]
}

func (c *census) coverPorts() {
	anyPeer := func(int) bool { return true }
	for _, port := range slices.Concat(c.liveOnRail...) {
		for _, outbound := range []bool{true, false} {
			if c.met[need{withinLeaf, outbound, int32(port)}] == 0 {
				c.add(port, outbound, c.livePorts[c.leafOf(port)], anyPeer, 0)
			}
			for range flowsOfPort - c.met[need{ofPort, outbound, int32(port)}] {
				c.add(port, outbound, c.liveOnRail[c.ports[port].rail], anyPeer, 0)
			}
		}
	}
}

func (c *census) coverLeaves() {
	for id := range c.topo.Nodes {
		ports := c.livePorts[topology.NodeID(id)]
		if ports == nil {
			continue
		}
		for _, outbound := range []bool{true, false} {
			n := need{ofLeaf, outbound, int32(id)}
			for i := range c.wanted(n) - c.met[n] {
				c.addAcross(ports[i%len(ports)], outbound, 0)
			}
		}
	}
}

// addAcross makes a flow between a port and another leaf.
func (c *census) addAcross(port int, outbound bool, variant int) {
	isElsewhere := func(peer int) bool { return c.leafOf(peer) != c.leafOf(port) && c.leafOf(peer) != topology.NoNode }
	c.add(port, outbound, c.peersOf(port), isElsewhere, variant)
}

// coverLinks tries new flows from beneath each link that has too few. Where paths are hidden, none would show.
func (c *census) coverLinks() {
	showsTrunk := func(f *watched) bool { return f.exact && slices.ContainsFunc(f.links, c.isTrunk) }
	if !slices.ContainsFunc(c.flows, showsTrunk) {
		return
	}
	for link := range topology.Link(2 * len(c.topo.Cables)) {
		flows := c.met[need{ofLink, true, int32(link)}]
		if flows >= flowsOfLink || !c.isTrunk(link) {
			continue
		}
		lower := c.topo.From(link)
		upper := c.topo.To(link)
		name := c.topo.EndName(lower) + " to " + c.topo.EndName(upper)
		leadsUp := c.topo.Nodes[lower.Node].Tier <= c.topo.Nodes[upper.Node].Tier
		if !leadsUp {
			lower = upper
		}
		for range max(leastTriesAtOnce, len(c.ports)/portsPerTry) >> (2 * flows) {
			port, found := c.portBeneath(lower.Node)
			if found && c.cover.tries[name] < maxTries>>(2*flows) {
				c.cover.tries[name]++
				c.addAcross(port, leadsUp, c.cover.tries[name])
			}
		}
	}
}

// portBeneath goes down from a switch by chance.
func (c *census) portBeneath(node topology.NodeID) (port int, found bool) {
	if ports := c.livePorts[node]; ports != nil {
		return ports[c.random.IntN(len(ports))], true
	}
	leadsNotDown := func(link topology.Link) bool {
		return c.topo.Nodes[c.topo.To(link).Node].Tier >= c.topo.Nodes[node].Tier
	}
	down := slices.DeleteFunc(c.trunksOf(node), leadsNotDown)
	if len(down) == 0 {
		return 0, false
	}
	return c.portBeneath(c.topo.To(down[c.random.IntN(len(down))]).Node)
}

// surplus lists flows that nothing needs, the newest first, and takes them out of the census.
func (c *census) surplus() (flows []*watched) {
	isNeeded := func(n need) bool { return c.met[n] <= c.wanted(n) }
	for _, f := range slices.Backward(c.flows) {
		isSuspect := f.faults > 0 || !f.sound() && c.bothAlive(f)
		if !f.seed && !isSuspect && !slices.ContainsFunc(c.needsOf(f), isNeeded) {
			flows = append(flows, f)
			c.count(f, -1)
		}
	}
	return flows
}
