package fabric

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/engine"
	"stride/internal/fabric/pattern"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// Prober is the flow.Prober of a cluster, for a scan or a ping mesh. Ports are the cluster's ranks.
//
// Each key is a job of its own, with one flow, so that no failure spreads to another. This file plans
// those jobs, prober_round.go runs them, and prober_kept.go keeps their QPs from round to round.
type Prober struct {
	*cluster.Cluster
	spec         spec.Spec
	messageBytes uint64
	duration     time.Duration
	// Launch holds the flags by which a replay reaches its hosts.
	Launch []string
	// Stats takes every stream, and every quick probe that failed.
	Stats *flow.Stats
	// Rounds counts those that have ended, and Ended is told of each.
	Rounds int
	Ended  func()
	// Tick is called a few times a second during a round. Its argument brings UnderWay up to date.
	Tick func(poll func())
	// UnderWay holds the flows of a round that has not ended, as of the last poll.
	UnderWay []engine.FlowTotals
	refusals

	oversubscribed map[string]bool
	// connected holds, by rank, the member that last connected, or nil.
	connected []*member
	// listeners holds the TCP ports on which soft0 takes probes.
	listeners map[listenerKey]uint16
	kept      map[flow.Key]*keptJob
}

type listenerKey struct {
	rank    *cluster.Rank
	address netip.Addr
}

// NewProber streams each flow for the duration. Close it before the cluster does other work.
func NewProber(
	ctx context.Context, c *cluster.Cluster, s spec.Spec, messageBytes uint64, duration time.Duration,
) *Prober {
	p := &Prober{
		Cluster:        c,
		spec:           s,
		messageBytes:   messageBytes,
		duration:       duration,
		Stats:          flow.NewStats(c.Ranks),
		Ended:          func() {},
		Tick:           func(func()) {},
		refusals:       refusals{refusers: map[*cluster.Node]bool{}},
		oversubscribed: cluster.Oversubscribed(c.Ranks),
		connected:      make([]*member, len(c.Ranks)),
		listeners:      map[listenerKey]uint16{},
		kept:           map[flow.Key]*keptJob{},
	}
	p.learnListeners(ctx)
	return p
}

// learnListeners has each soft0 port listen, so that a key's header is known before it is probed.
// A port that cannot listen says so again in its first probe.
func (p *Prober) learnListeners(ctx context.Context) {
	for _, rail := range p.Rails() {
		if p.Ranks[rail[0]].Device.Kind != rdma.Builtin {
			continue
		}
		keys := make([]listenerKey, len(rail))
		ports := make([]uint16, len(rail))
		cluster.All(rail, func(i, _ int) {
			if m := p.withNeighbour(rail, i); m != nil {
				keys[i] = listenerKey{m.Rank, m.end.Address}
				ports[i], _ = cluster.Ask(ctx, m.Node, protocol.Listen, m.end)
			}
		})
		for i, key := range keys {
			p.listeners[key] = ports[i]
		}
	}
}

// withNeighbour is a rail's port as it would send to the next, or nil.
func (p *Prober) withNeighbour(rail []int, i int) *member {
	if len(rail) < 2 {
		return nil
	}
	j, err := p.plan(flow.Key{From: rail[i], To: rail[(i+1)%len(rail)]})
	if err != nil {
		return nil
	}
	return j.sender()
}

func (j *job) sender() *member   { return j.members[0] }
func (j *job) receiver() *member { return j.members[1] }

// plan works out a key's job. It sends nothing.
func (p *Prober) plan(key flow.Key) (*job, error) {
	shape := pattern.Shape{
		Name:  pattern.Listed,
		Ranks: 2,
		Size:  p.messageBytes,
		Flows: []pattern.Flow{{From: 0, To: 1}},
	}
	point := plan.Point{Shape: shape, Size: p.messageBytes, MessageBytes: p.messageBytes}
	workload := plan.Workload{Spec: p.spec, Ranks: []int{key.From, key.To}, Points: []plan.Point{point}}
	j, err := planJob(p.Cluster, workload)
	if err != nil {
		return nil, err
	}
	j.probe = true
	if p.duration > 0 {
		j.deepen(p.messageBytes)
	}
	if j.steering(j.sender(), j.receiver()) != flow.BySourcePort {
		return j, nil
	}
	j.resolved = withVariant(j.resolved, p.spec, key, p.Ranks[key.From].Shared)
	return j, nil
}

// withVariant gives a spec a key's source port. The variants take turns with the ports or labels that were asked for.
func withVariant(s, asked spec.Spec, key flow.Key, sharesAddress bool) spec.Spec {
	option := spec.UDPPort
	if spec.FlowLabel.In(asked) {
		option = spec.FlowLabel
	}
	choice := sourcePort(key, sharesAddress)
	if listed := option.Of(asked); len(listed) > 0 {
		choice = listed[key.Variant%len(listed)]
	}
	return option.Set(s, []int{choice})
}

// sourcePort counts up with the variant. Ranks that share an address start far apart, or two of them
// could not reach a third at once.
func sourcePort(key flow.Key, sharesAddress bool) int {
	const (
		ports = 1<<16 - route.FirstProbeSource
		apart = 277 // no factor of ports, so that no two ranks start alike
	)
	offset := key.Variant
	if sharesAddress {
		offset += apart * key.From
	}
	return route.FirstProbeSource + offset%ports
}

// Steering is ByQP for ports that cannot reach each other at all.
func (p *Prober) Steering(from, to int) flow.Steering {
	j, err := p.plan(flow.Key{From: from, To: to})
	if err != nil {
		return flow.ByQP
	}
	return j.steering(j.sender(), j.receiver())
}

// Header is what is known of a key's packets without sending any.
func (p *Prober) Header(key flow.Key) flow.Header {
	if kept := p.kept[key]; kept != nil {
		return kept.header
	}
	j, err := p.plan(key)
	if err != nil {
		return flow.Header{}
	}
	return p.headerOf(j, rdma.QPReport{})
}

func (p *Prober) headerOf(j *job, report rdma.QPReport) flow.Header {
	receiver := j.receiver()
	h := j.header(j.sender(), 0, report)
	if h.Destination.Port() == 0 {
		listener := p.listeners[listenerKey{receiver.Rank, receiver.end.Address}]
		h.Destination = netip.AddrPortFrom(h.Destination.Addr(), listener)
	}
	return h
}

// Alive is false once a port's host is lost.
func (p *Prober) Alive(port int) bool { return p.Ranks[port].Node.Lost() == nil }

// Outline is how a flow would run.
type Outline struct {
	Settings []result.Setting
	Findings []result.Finding
	// QPs counts those of one flow.
	QPs int
	// CeilingGbps is that of the flow's sender while all of its host's ports run, or 0.
	CeilingGbps float64
}

// Outline plans a flow, and sends nothing. It has what rdma_cm chose for the ports in earlier rounds.
func (p *Prober) Outline(from, to int) (Outline, error) {
	j, err := p.plan(flow.Key{From: from, To: to})
	if err != nil {
		return Outline{}, err
	}
	for i, port := range []int{from, to} {
		if earlier := p.connected[port]; earlier != nil {
			j.members[i].chosen = earlier.chosen
		}
	}
	j.adoptRoutes()
	connected := slices.DeleteFunc(slices.Clone(p.connected), func(m *member) bool { return m == nil })
	j.recordGPUs(connected)
	j.recordPosting(connected)
	return Outline{
		Settings:    j.settings,
		Findings:    j.overruled,
		QPs:         spec.QPs.Of(j.resolved),
		CeilingGbps: j.ceilingBesideSiblings(p.messageBytes, j.sender()),
	}, nil
}

// Ports gives the addresses that the ports of the rails last used, or else would use with a neighbour.
func (p *Prober) Ports(rails [][]int) []result.RailEnd {
	var ports []result.RailEnd
	for _, rail := range rails {
		listed := min(len(rail), max(result.FewPorts, result.MaxPorts/len(rails)))
		for i, port := range rail[:listed] {
			m := p.connected[port]
			if m == nil {
				m = p.withNeighbour(rail, i)
			}
			if m != nil {
				ports = append(ports, m.record(p.spec))
			}
		}
	}
	return ports
}
