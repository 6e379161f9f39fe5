package locate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/flow"
	"stride/internal/topology"
)

// shape describes a simulated fabric. Hosts' ports run at 200 Mb/s, as on the namespaces of test/leafspine.
type shape struct {
	// Each of the rails is a fabric of its own. Each pod has leaves and spines, and each spine leads to cores.
	rails, pods, leaves, perLeaf, spines, cores int
	// hosts, unless 0, leaves the other hosts out. With deal they go round the leaves.
	hosts int
	deal  bool
	// uplink is in Mb/s. With 0 it is perLeaf times a port's.
	uplink float64
	// silent switches show only the leaves, and flat ones nothing. gaps is the share of traces that show no spine.
	silent, flat bool
	gaps         float64
	// pointToPoint leaves have no subnet.
	pointToPoint bool
	// adaptive routing takes another path for each sample.
	adaptive bool
	steering flow.Steering
	// symmetric switches all hash alike, and take no notice of a flow's direction.
	symmetric bool
	// hiccups is the share of samples that the hosts slow by up to half.
	hiccups float64
}

// wire is one direction of a cable. Wires 2n and 2n+1 are the same cable, and the first leads up.
type wire struct {
	name       string
	from, to   topology.NodeID
	gbps, loss float64
	delay      time.Duration
}

// simulator is a Fabric of ECMP switches whose flows share cables fairly, and overflow their queues.
type simulator struct {
	shape
	random *rand.Rand
	salt   uint64
	nodes  []topology.Node
	wires  []wire
	up     map[topology.NodeID][]int
	// down gives the wire from a switch toward a leaf.
	down  map[[2]topology.NodeID]int
	rails [][]int
	// access holds each port's wire to its leaf.
	access []int
	diesAt map[int]int

	// seen holds the cables that traces have shown, and learnt the map of them.
	seen   map[int]topology.CableID
	learnt *topology.Map
	asked  map[flow.Header]bool

	rounds, streams, connections int
	// kept holds the header of each key's QP.
	kept map[flow.Key]flow.Header
}

const (
	portGbps      = 0.2
	streamTime    = 250 * time.Millisecond
	packetBytes   = 9000
	overflowShare = 0.03
)

func newSimulator(s shape, seed uint64, faults string) *simulator {
	s.rails, s.pods = max(1, s.rails), max(1, s.pods)
	m := &simulator{
		shape: s, random: rand.New(rand.NewPCG(seed, 7)), salt: seed,
		up: map[topology.NodeID][]int{}, down: map[[2]topology.NodeID]int{},
		asked: map[flow.Header]bool{},
		seen:  map[int]topology.CableID{}, kept: map[flow.Key]flow.Header{}, diesAt: map[int]int{},
	}
	for rail := range s.rails {
		m.buildRail(strings.Repeat("r", rail))
	}
	for fault := range strings.FieldsSeq(faults) {
		m.inject(fault)
	}
	return m
}

func (m *simulator) addNode(node topology.Node) topology.NodeID {
	m.nodes = append(m.nodes, node)
	return topology.NodeID(len(m.nodes) - 1)
}

func (m *simulator) join(lower, upper topology.NodeID, gbps float64) int {
	name := m.nodes[lower].Name
	if m.nodes[lower].IsSwitch() {
		name += "-" + m.nodes[upper].Name
	}
	m.up[lower] = append(m.up[lower], len(m.wires))
	m.wires = append(m.wires, wire{name, lower, upper, gbps, 0, 0}, wire{name, upper, lower, gbps, 0, 0})
	return len(m.wires) - 2
}

// buildRail names its nodes node1, leaf1, spine1 and core1 after the prefix.
func (m *simulator) buildRail(prefix string) {
	uplink := m.uplink / 1000
	if uplink == 0 {
		uplink = portGbps * float64(m.perLeaf)
	}
	switches := func(kind string, tier, count int) (ids []topology.NodeID) {
		for i := range count {
			ids = append(ids, m.addNode(topology.Node{Name: fmt.Sprint(prefix, kind, i+1), Tier: tier}))
		}
		return ids
	}
	leaves := switches("leaf", 1, m.pods*m.leaves)
	for _, leaf := range leaves {
		if !m.pointToPoint {
			m.nodes[leaf].Subnet = netip.MustParsePrefix("10.1.0.0/24")
		}
	}
	spines := switches("spine", 2, m.pods*m.spines)
	cores := switches("core", 3, m.spines*m.cores)
	for s, spine := range spines {
		below := leaves[s/m.spines*m.leaves:][:m.leaves]
		for _, leaf := range below {
			m.down[[2]topology.NodeID{spine, leaf}] = m.join(leaf, spine, uplink) + 1
		}
		for _, core := range cores[s%m.spines*m.cores:][:m.cores] {
			down := m.join(spine, core, uplink) + 1
			for _, leaf := range below {
				m.down[[2]topology.NodeID{core, leaf}] = down
			}
		}
	}
	var rail []int
	for n := range len(leaves) * m.perLeaf {
		if n == m.hosts && n > 0 {
			break
		}
		leaf := leaves[n/m.perLeaf]
		if m.deal {
			leaf = leaves[n%len(leaves)]
		}
		name := fmt.Sprint(prefix, "node", n+1)
		rail = append(rail, len(m.access))
		m.access = append(m.access, m.join(m.addNode(topology.Node{Name: name, Host: name}), leaf, portGbps))
	}
	m.rails = append(m.rails, rail)
}

// inject takes slow:CABLE:MBPS, loss:CABLE:PERCENT or delay:CABLE:MS. A further :up or :down picks a direction.
func (m *simulator) inject(fault string) {
	words := append(strings.Split(fault, ":"), "")
	amount, _ := strconv.ParseFloat(words[2], 64)
	for i := range m.wires {
		w := &m.wires[i]
		matches, _ := filepath.Match(words[1], w.name)
		if !matches || words[3] == []string{"down", "up"}[i%2] {
			continue
		}
		switch words[0] {
		case "slow":
			w.gbps = amount / 1000
		case "loss":
			w.loss = amount / 100
		case "delay":
			w.delay = time.Duration(amount * float64(time.Millisecond))
		}
	}
}

// pick is a switch's hash of a header. InfiniBand's looks at the destination alone.
func (m *simulator) pick(at topology.NodeID, from, to int, header flow.Header, among int) int {
	if m.symmetric {
		ports := uint64(header.Source.Port() + header.Destination.Port())
		return int(mix(mix(m.salt<<40^uint64(min(from, to))<<20^uint64(max(from, to)))^ports) % uint64(among))
	}
	hash := m.salt<<40 ^ uint64(at)<<20 ^ uint64(to)
	if m.steering != flow.ByLID {
		hash = mix(hash) ^ uint64(from)<<32 ^ uint64(header.Source.Port())<<16 ^ uint64(header.Destination.Port())
	}
	return int(mix(hash) % uint64(among))
}

func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// route lists the wires from port to port.
func (m *simulator) route(from, to int, header flow.Header) []int {
	last := m.access[to] + 1
	leaf := m.wires[last].from
	wires := []int{m.access[from]}
	for at := m.wires[wires[0]].to; at != leaf; at = m.wires[wires[len(wires)-1]].to {
		next, below := m.down[[2]topology.NodeID{at, leaf}]
		switch {
		case below:
		case m.up[at] == nil:
			return nil // another rail
		case m.adaptive:
			next = m.up[at][m.random.IntN(len(m.up[at]))]
		default:
			next = m.up[at][m.pick(at, from, to, header, len(m.up[at]))]
		}
		wires = append(wires, next)
	}
	return append(wires, last)
}

func (m *simulator) Steering(int, int) flow.Steering { return m.steering }

func (m *simulator) Alive(port int) bool { return m.diesAt[port] == 0 || m.rounds < m.diesAt[port] }

func (m *simulator) Probe(ctx context.Context, kind flow.Kind, keys []flow.Key) ([]flow.Sample, error) {
	if kind == flow.Stream {
		return m.Paced(ctx, keys, make([]float64, len(keys)))
	}
	samples, _ := m.connect(keys)
	return samples, ctx.Err()
}

// connect gives each key's quick sample, and the wires of its data if it got through.
func (m *simulator) connect(keys []flow.Key) ([]flow.Sample, [][]int) {
	m.rounds++
	samples := make([]flow.Sample, len(keys))
	routes := make([][]int, len(keys))
	for i, key := range keys {
		header, kept := m.kept[key]
		if !kept {
			m.connections++
			port := 49152 + key.Variant
			if m.steering == flow.ByQP {
				port = 1024 + m.connections%60000
			}
			address := func(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 1, byte(n >> 8), byte(n)}) }
			header = flow.Header{
				Transport:   flow.UDP,
				Source:      netip.AddrPortFrom(address(key.From), uint16(port)),
				Destination: netip.AddrPortFrom(address(key.To), flow.RoCEPort),
			}
		}
		samples[i] = flow.Sample{Key: key, Header: header, NewQP: !kept}
		there, back := m.route(key.From, key.To, header), m.route(key.To, key.From, header.Back())
		dead := there == nil || !m.Alive(key.From) || !m.Alive(key.To)
		for _, w := range slices.Concat(there, back) {
			dead = dead || m.wires[w].loss == 1
			samples[i].IdleRTT += m.wires[w].delay + time.Duration(10e3*(1+m.random.Float64()))
		}
		if dead {
			samples[i].IdleRTT = 0
			samples[i].Err = &flow.Error{Cause: flow.Unreachable, Err: errors.New("timed out")}
			delete(m.kept, key)
			continue
		}
		routes[i] = there
		if m.steering == flow.ByQP {
			m.kept[key] = header
		}
	}
	return samples, routes
}

func (m *simulator) Paced(ctx context.Context, keys []flow.Key, paces []float64) ([]flow.Sample, error) {
	m.streams++
	samples, routes := m.connect(keys)
	rates, overflows := m.share(routes, paces)
	for i, route := range routes {
		if route == nil {
			continue
		}
		gbps := rates[i] * (0.96 + 0.04*m.random.Float64())
		if m.random.Float64() < m.hiccups {
			gbps *= 0.5 + 0.3*m.random.Float64()
		}
		s := &samples[i]
		s.Kind, s.PacedGbps, s.Elapsed = flow.Stream, paces[i], streamTime
		s.Bytes = uint64(gbps * float64(streamTime) / 8)
		s.Loss.Packets = s.Bytes / packetBytes
		loss := 0.0
		if overflows[i] {
			loss = overflowShare
		}
		for _, w := range route {
			loss += m.wires[w].loss
		}
		s.Loss.Resends = m.poisson(loss * float64(s.Loss.Packets))
		if m.random.Float64() < m.hiccups {
			s.Loss.Resends++
		}
	}
	return samples, ctx.Err()
}

func (m *simulator) poisson(mean float64) (events uint64) {
	for sum := m.random.ExpFloat64(); sum < mean; sum += m.random.ExpFloat64() {
		events++
	}
	return events
}

// share gives max-min fair rates. A flow overflows a queue if anything but its own port or pace limits it.
func (m *simulator) share(routes [][]int, paces []float64) (rates []float64, overflows []bool) {
	rates = make([]float64, len(routes))
	overflows = make([]bool, len(routes))
	used := map[int]float64{}
	rising := map[int]int{}
	var open []int
	for i, route := range routes {
		for _, w := range route {
			rising[w]++
		}
		if route != nil {
			open = append(open, i)
		}
	}
	for len(open) > 0 {
		limits := make([]float64, len(open))
		for k, i := range open {
			limits[k] = math.Inf(1)
			if paces[i] > 0 {
				limits[k] = paces[i]
			}
			overflows[i] = false
			for n, w := range routes[i] {
				if fair := (m.wires[w].gbps - used[w]) / float64(rising[w]); fair < limits[k]*0.999 {
					limits[k], overflows[i] = fair, n > 0
				}
			}
		}
		level := slices.Min(limits)
		var still []int
		for k, i := range open {
			if limits[k] > level*1.001 {
				still = append(still, i)
				continue
			}
			rates[i] = level
			for _, w := range routes[i] {
				used[w] += level
				rising[w]--
			}
		}
		open = still
	}
	return rates, overflows
}

// traced is the wires that a trace shows, up to a dead one, and whether they are all.
func (m *simulator) traced(from, to int, header flow.Header) (wires []int, whole bool) {
	missed := float64(mix(m.salt^uint64(from)<<40^uint64(to)<<20^uint64(header.Source.Port()))%1000) < 1000*m.gaps
	if m.silent || m.adaptive || missed {
		return nil, false
	}
	route := m.route(from, to, header)
	if route == nil {
		return nil, false
	}
	wires = route[1 : len(route)-1]
	if dead := slices.IndexFunc(wires, func(w int) bool { return m.wires[w].loss == 1 }); dead >= 0 {
		return wires[:dead+1], dead == len(wires)-1
	}
	return wires, true
}

func (m *simulator) Trace(_ context.Context, samples []flow.Sample) (*topology.Map, error) {
	if m.flat {
		return nil, nil
	}
	before := len(m.seen)
	for _, s := range samples {
		m.asked[s.Header], m.asked[s.Header.Back()] = true, true
		there, _ := m.traced(s.From, s.To, s.Header)
		back, _ := m.traced(s.To, s.From, s.Header.Back())
		for _, w := range slices.Concat(there, back) {
			if _, seen := m.seen[w/2]; !seen {
				m.seen[w/2] = 0 // it gets its number below
			}
		}
	}
	if m.learnt != nil && len(m.seen) == before {
		return m.learnt, nil
	}
	m.learnt = &topology.Map{Graph: new(topology.Graph), Router: m, Varies: m.adaptive}
	for _, node := range m.nodes {
		m.learnt.AddNode(node)
	}
	for _, w := range m.access {
		m.learnt.Join(m.wires[w].from, m.wires[w].to)
		m.learnt.Ports = append(m.learnt.Ports, m.wires[w].from)
	}
	for cable := range len(m.wires) / 2 {
		if _, seen := m.seen[cable]; seen {
			m.seen[cable] = m.learnt.Join(m.wires[2*cable].from, m.wires[2*cable].to)
			m.learnt.Cables[m.seen[cable]].Inferred = m.wires[2*cable].loss == 1
		}
	}
	return m.learnt, nil
}

func (m *simulator) Route(fromNode, toNode topology.NodeID, header flow.Header) (route topology.Route) {
	port := func(address netip.AddrPort) int {
		return int(address.Addr().As4()[2])<<8 | int(address.Addr().As4()[3])
	}
	wires, whole := m.traced(port(header.Source), port(header.Destination), header)
	if !m.asked[header] {
		wires, whole = nil, false
	}
	at := m.learnt.Leaf(fromNode)
	for _, w := range wires {
		route.Links = append(route.Links, m.seen[w/2].From(w%2))
		at = m.wires[w].to
	}
	if !whole {
		route.Gaps = []topology.Gap{{From: at, To: m.learnt.Leaf(toNode)}}
	}
	return route
}

// name calls a part as faults do.
func (m *simulator) name(part Part) string {
	switch part.Kind {
	case Port:
		return m.wires[m.access[part.ID]].name
	case Cable:
		ends := m.learnt.Cables[part.ID].Ends
		return m.nodes[ends[0].Node].Name + "-" + m.nodes[ends[1].Node].Name
	case Switch:
		return m.nodes[part.ID].Name
	case Paths:
		return "paths(" + m.nodes[part.ID].Name + ")"
	case PortPair:
		return m.name(Part{Kind: Port, ID: part.ID}) + "+" + m.name(Part{Kind: Port, ID: part.Other})
	case Core:
		return "core"
	default:
		return fmt.Sprint("rail", part.ID, part.Other)
	}
}

// brief writes a verdict in a line. Candidates are joined by |, and ~ marks a part that is only partly bad.
func brief(v Verdict, name func(Part) string) string {
	var words []string
	for _, fault := range v.Faults {
		names := []string{name(fault.Part)}
		if fault.Candidates != nil && fault.Kind != PortPair {
			names = nil
			for _, candidate := range fault.Candidates {
				names = append(names, name(candidate))
			}
		}
		word := []string{"sound", "delayed", "slow", "lossy", "broken"}[fault.Symptom] + ":"
		if fault.Partly {
			word += "~"
		}
		words = append(words, word+strings.Join(names, "|"))
	}
	slices.Sort(words)
	if words == nil && (v.Unsettled > 0 || v.Coverage.Missed != nil || v.Coverage.Untested != nil) {
		return fmt.Sprint("open ", v.Unsettled, v.Coverage.Missed, v.Coverage.Untested)
	}
	for _, rates := range v.Oversubscribed {
		if words == nil && rates.Suspects != nil {
			var names []string
			for _, suspect := range rates.Suspects {
				names = append(names, name(suspect))
			}
			return "design or " + strings.Join(names, "|")
		}
	}
	return strings.Join(words, " ")
}
