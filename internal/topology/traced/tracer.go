// Package traced learns a routed fabric from probes that have a flow's own header and expire on the way.
//
// A Tracer keeps only what was asked and answered. After each wave of probes it works the graph out
// anew (switches.go, cables.go, stops.go), and plans the next wave from what is still open (wave.go).
//
// Hops count from 1, as TTLs do. Hop 1 is the sender's leaf, and the last hop the receiver's.
package traced

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/route"
	"stride/internal/topology"
	"stride/internal/ttl"
)

// Port is a host's port.
type Port struct {
	Host, Device string
	// Addresses holds its addresses with their prefix lengths. The first stands until a flow uses another.
	Addresses []netip.Prefix
}

// Sender sends probes from a port. It is called for many ports at once.
type Sender func(ctx context.Context, port int, probes []ttl.Probe) ([]ttl.Answer, error)

// Tracer is what has been learned of a fabric. It is not safe for concurrent use.
type Tracer struct {
	send   Sender
	ports  []*port
	pairs  map[[2]int]*pair
	traces map[ttl.Probe]*trace
	// ordered holds the traces as they came, so that equal answers give an equal graph.
	ordered []*trace
	// heard says which hops have ever answered.
	heard [maxHops + 1]bool
	// unheardWaves counts the waves that went past the leaves while no switch had answered.
	unheardWaves int
	lateAnswers  int
	peersAnswer  bool
	repeats      repeats
	// fabric is nil when answers have outdated it.
	fabric *fabric
}

// maxHops is the switches on the longest path of a fabric with five tiers.
const maxHops = 9

type port struct {
	Port
	address netip.Prefix
	// gateway is hop 1 of all its flows.
	gateway hop
	limits  [maxHops + 1]rateLimit
	// repeats counts those that it has sent in this call of Trace.
	repeats int
	// answered says that some answer has reached it, and so that its own cable works.
	answered bool
	// lost is set once its agent has failed a call.
	lost bool
}

// trace is one direction of a flow.
type trace struct {
	from, to int
	probe    ttl.Probe
	pair     *pair
	reverse  *trace
	// dead says that the flow carried nothing, which may be the other direction's doing.
	dead bool
	// hops[i] is hop i+2, once that has been asked.
	hops []hop
}

// hop is what one TTL has brought.
type hop struct {
	address netip.Addr
	asked   int
	// silences counts the probes that went unanswered though the rate limit had room.
	silences  int
	lastAsked time.Time
}

func (t *trace) hop(number int) hop {
	if number < 2 || number-2 >= len(t.hops) {
		return hop{}
	}
	return t.hops[number-2]
}

func (h hop) answered() bool { return h.address.IsValid() }

// silent says that a hop has been asked often enough to believe that it will not answer.
func (h hop) silent() bool { return !h.answered() && h.silences >= silencesToBelieve }

// New makes a tracer whose ports are the cluster's ranks.
func New(c *cluster.Cluster) *Tracer {
	ports := make([]Port, len(c.Ranks))
	for i, rank := range c.Ranks {
		ports[i] = PortOf(rank)
	}
	return NewWith(ports, func(ctx context.Context, port int, probes []ttl.Probe) ([]ttl.Answer, error) {
		return cluster.Ask(ctx, c.Ranks[port].Node, protocol.Trace, probes)
	})
}

// PortOf describes a rank.
func PortOf(rank *cluster.Rank) Port {
	addresses := append([]netip.Prefix{rank.Address()}, rank.Offer.Candidates[0].Addresses...)
	return Port{Host: rank.Node.Name, Device: rank.Name().String(), Addresses: addresses}
}

// NewWith makes a tracer that sends its probes through send.
func NewWith(ports []Port, send Sender) *Tracer {
	t := &Tracer{send: send, pairs: map[[2]int]*pair{}, traces: map[ttl.Probe]*trace{}}
	for _, given := range ports {
		t.ports = append(t.ports, newPort(given))
	}
	return t
}

func newPort(given Port) *port {
	p := &port{Port: given}
	if len(given.Addresses) > 0 {
		p.address = given.Addresses[0]
	}
	return p
}

// promptWaves learn a fabric of two tiers, and are sent whatever the budget.
const promptWaves = 4

// Trace learns both ways of the samples' flows: first of those that carried nothing, then in the order
// given. It returns once nothing is left to ask, and waits on rate limits no longer than budget.
// No flow may run meanwhile, since a probe has its ports. The only error is that of the context.
func (t *Tracer) Trace(ctx context.Context, samples []flow.Sample, budget time.Duration) error {
	deadline := time.Now().Add(budget)
	wanted := t.add(samples)
	for _, p := range t.ports {
		p.repeats = 0
	}
	for waves := 0; waves < promptWaves || time.Now().Before(deadline); {
		w := t.plan(wanted)
		switch {
		case len(w.questions) > 0:
			t.ask(ctx, w)
			waves++
		case w.resume.IsZero() || w.resume.After(deadline):
			return nil
		default:
			select {
			case <-time.After(time.Until(w.resume)):
			case <-ctx.Done():
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

// Map gives what is known so far. Node i is port i. It gives the same Map until more is traced.
func (t *Tracer) Map() *topology.Map {
	f := t.workOut()
	if f.published != nil {
		return f.published
	}
	found := &router{graph: f.graph, routes: make(map[ttl.Probe]topology.Route, len(t.ordered))}
	for _, one := range f.traces {
		found.routes[one.probe] = f.route(one)
	}
	m := &topology.Map{Graph: f.graph, Router: found, Varies: t.repeats.varies()}
	for i := range t.ports {
		m.Ports = append(m.Ports, topology.NodeID(i))
	}
	f.published = m
	return m
}

// Silent says that the fabric is routed, and that its switches answer no probe.
func (t *Tracer) Silent() bool {
	const wavesToGiveUp = 2
	return t.unheardWaves >= wavesToGiveUp && !slices.Contains(t.heard[:], true)
}

// add gives the traces of the samples, each once and the dead first.
func (t *Tracer) add(samples []flow.Sample) (wanted []*trace) {
	listed := map[*trace]bool{}
	for _, sample := range samples {
		if !t.Traceable(sample) {
			continue
		}
		there := t.traceOf(sample.From, sample.To, sample.Header)
		back := t.traceOf(sample.To, sample.From, sample.Header.Back())
		there.reverse = back
		back.reverse = there
		dead := sample.Err != nil && sample.Err.Cause == flow.Unreachable
		there.pair.carries = there.pair.carries || sample.Err == nil
		for _, one := range []*trace{there, back} {
			if one.dead != dead {
				one.dead = dead
				t.fabric = nil
			}
			if !listed[one] {
				listed[one] = true
				wanted = append(wanted, one)
			}
		}
	}
	dead := slices.DeleteFunc(slices.Clone(wanted), func(one *trace) bool { return !one.dead })
	return append(dead, slices.DeleteFunc(wanted, func(one *trace) bool { return one.dead })...)
}

// Traceable is false where the header is not known, or where the kernel would keep a probe on the host.
func (t *Tracer) Traceable(sample flow.Sample) bool {
	from := sample.Header.Source
	to := sample.Header.Destination
	known := sample.Header.Transport != "" && from.Port() != 0 && to.Port() != 0
	routable := from.Addr().IsGlobalUnicast() && to.Addr().IsGlobalUnicast()
	leavesHost := from.Addr() != to.Addr() && t.ports[sample.From].Host != t.ports[sample.To].Host
	return known && routable && leavesHost
}

func (t *Tracer) traceOf(from, to int, header flow.Header) *trace {
	probe := probeOf(header)
	if known := t.traces[probe]; known != nil {
		return known
	}
	sender := t.ports[from]
	for _, address := range sender.Addresses {
		if address.Addr() == probe.Source.Addr() {
			sender.address = address
		}
	}
	one := &trace{from: from, to: to, probe: probe}
	ends := [2]int{min(from, to), max(from, to)}
	if t.pairs[ends] == nil {
		t.pairs[ends] = &pair{first: one}
	}
	one.pair = t.pairs[ends]
	t.traces[probe] = one
	t.fabric = nil
	t.ordered = append(t.ordered, one)
	return one
}

// probeOf gives a probe, less its TTL, that switches take for a packet with this header.
func probeOf(header flow.Header) ttl.Probe {
	probe := ttl.Probe{
		TCP:          header.Transport == flow.TCP,
		Source:       netip.AddrPortFrom(header.Source.Addr().Unmap(), header.Source.Port()),
		Destination:  netip.AddrPortFrom(header.Destination.Addr().Unmap(), header.Destination.Port()),
		TrafficClass: header.TrafficClass,
		Bound:        header.Transport == flow.UDP,
	}
	if !probe.TCP && header.Source.Port() >= route.FirstUDPPort {
		probe.FlowLabel = route.FlowLabel(int(header.Source.Port()))
	}
	return probe
}

// router is a Map's share of the traces.
type router struct {
	graph  *topology.Graph
	routes map[ttl.Probe]topology.Route
}

// Route knows only the leaves of a flow that was not traced, since the graph may lack its way.
func (r *router) Route(from, to topology.NodeID, header flow.Header) topology.Route {
	if known, traced := r.routes[probeOf(header)]; traced {
		return known
	}
	g := r.graph
	found := topology.Route{Links: []topology.Link{g.Leaving(from)[0], g.Leaving(to)[0].Reverse()}}
	gap := topology.Gap{From: g.Leaf(from), To: g.Leaf(to)}
	if gap.From != gap.To || g.Nodes[gap.From].Group {
		found.Gaps = []topology.Gap{gap}
	}
	return found
}
