package fabric

import (
	"cmp"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// The two ways of a port, as indexes.
const (
	outbound = iota
	inbound
)

// portLoad is what one port carried in one direction.
type portLoad struct {
	*member
	way   int
	flows []portFlow
	bytes uint64
	// weight is the work that was asked of it: its bytes, or where flows ran for a time, their number.
	weight float64
	// ceiling is its share of what its host can carry, in Gb/s.
	ceiling float64
	// slow is set once it has missed the limit, and so explains its peers' slow flows.
	slow bool
}

type portFlow struct {
	peer    *portLoad
	seconds float64
}

// portLoads lists the ports and directions that had flows.
func (a *attempt) portLoads() []*portLoad {
	all := make([][2]portLoad, len(a.members))
	carry := func(own, peer *portLoad, totals engine.FlowTotals) {
		own.flows = append(own.flows, portFlow{peer: peer, seconds: totals.Active.Seconds()})
		own.bytes += totals.Bytes
		own.weight = float64(own.bytes)
		if a.duration > 0 {
			own.weight = float64(len(own.flows))
		}
	}
	for _, m := range a.active {
		for flow, peer := range m.to {
			if m.signalsOnly(flow) {
				continue
			}
			sender := &all[m.number][outbound]
			receiver := &all[peer][inbound]
			totals := a.replies[m.number].Flows[flow].FlowTotals
			carry(sender, receiver, totals)
			carry(receiver, sender, totals)
		}
	}
	var loads []*portLoad
	for _, m := range a.active {
		for way := range all[m.number] {
			if load := &all[m.number][way]; load.flows != nil {
				load.member = m
				load.way = way
				loads = append(loads, load)
			}
		}
	}
	a.shareCeilings(loads)
	return loads
}

// shareCeilings divides each host's links among the ports that use them in one direction. Where any
// ceiling is unknown all are 1, which still says how the flows should compare.
func (a *attempt) shareCeilings(loads []*portLoad) {
	type side struct {
		host string
		way  int
	}
	sides := map[side][]*portLoad{}
	for _, load := range loads {
		key := side{host: load.host(), way: load.way}
		sides[key] = append(sides[key], load)
	}
	for _, siblings := range sides {
		members := make([]*member, len(siblings))
		for i, load := range siblings {
			members[i] = load.member
		}
		for i, gbps := range a.ceilingShares(members) {
			siblings[i].ceiling = gbps
		}
	}
	if slices.ContainsFunc(loads, func(load *portLoad) bool { return load.ceiling == 0 }) {
		for _, load := range loads {
			load.ceiling = 1
		}
	}
}

// dueGbps is the port's rate if it, or the busiest of its peers, ran at the ceiling and served its
// flows alike. Each of an incast's senders is thus due its share of the receiver's.
func (l *portLoad) dueGbps() float64 {
	longest := l.weight / l.ceiling
	for _, flow := range l.flows {
		longest = max(longest, flow.peer.weight/flow.peer.ceiling)
	}
	return l.weight / longest
}

// meanShare is the share of its due that the port had by its mean flow. A slow port has all its flows
// slow, and each of its peers only one.
func (l *portLoad) meanShare() float64 {
	var seconds float64
	for _, flow := range l.flows {
		seconds += flow.seconds
	}
	return result.Flow{Bytes: l.bytes, Seconds: seconds / float64(len(l.flows))}.Gbps() / l.dueGbps()
}

// ownSeconds is the port's time under way, less the flows that a slow peer held back. That leaves
// none if it had no others, unless the two had only each other and so cannot be told apart.
func (l *portLoad) ownSeconds() (seconds float64) {
	for _, flow := range l.flows {
		if !flow.peer.slow || len(flow.peer.flows)+len(l.flows) == 2 {
			seconds = max(seconds, flow.seconds)
		}
	}
	return seconds
}

func (l *portLoad) name() string {
	return l.String() + " " + [...]string{outbound: result.Outbound, inbound: result.Inbound}[l.way]
}

// partsOf gives each port and direction on its own time under way, in messages of one byte. allPass is
// false if any is below a limit that is a percentage.
func partsOf(loads []*portLoad, limit spec.Rate) (parts []result.Part, allPass bool) {
	shares := map[*portLoad]float64{}
	for _, load := range loads {
		shares[load] = load.meanShare()
	}
	slices.SortStableFunc(loads, func(x, y *portLoad) int {
		return cmp.Or(cmp.Compare(shares[x], shares[y]), len(y.flows)-len(x.flows))
	})
	allPass = true
	for _, load := range loads {
		seconds := load.ownSeconds()
		if seconds == 0 {
			continue
		}
		traffic := result.Delivered(load.bytes, 1, seconds)
		part := result.Part{
			Name: load.name(), Traffic: traffic,
			ActiveSeconds: seconds, ActiveGbps: traffic.BandwidthGbps, CeilingGbps: load.dueGbps(),
		}
		if limit.Unit == spec.PercentOfCeiling {
			verdict, _ := diagnose.AtLeast(100*part.ActiveGbps/part.CeilingGbps, limit, "")
			load.slow = verdict == result.Fail
		}
		allPass = allPass && !load.slow
		parts = append(parts, part)
	}
	return parts, allPass
}
