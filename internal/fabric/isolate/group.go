package isolate

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

const (
	// clearlyFaster is how far a pair alone must beat the typical flow to show that its rail can do better.
	clearlyFaster = 1.25
	// minFlowsForMedian is a short scan of eight ports. Among fewer, one bad port may be in half of the
	// flows, so the upper quartile is taken as typical.
	minFlowsForMedian = 8 * FewRounds
	// flowsPerPair is one in each direction.
	flowsPerPair = 2
)

// group is the flows within one rail, or between two, which should all be alike.
type group struct {
	rails [2]int
	// pending holds flows until there are enough to say what is typical.
	pending     []Outcome
	hasTypical  bool
	typicalGbps float64
	floorGbps   float64
	// wantedGbps is the least rate at which a flow passes.
	wantedGbps float64
	// fastest holds the pairs of the best flows among those that set the typical rate.
	fastest []Pair
	// aloneGbps is what one of them reached by itself, where that showed that a group below its floor can do better.
	aloneGbps float64
	// failures counts flows without a rate.
	failures int
	lastErr  string
}

// broken is true where more than one pair tried and no flow had a rate.
func (g *group) broken() bool { return g.typicalGbps == 0 && g.failures > flowsPerPair }

func (g *group) belowFloor() bool { return g.hasTypical && g.typicalGbps < g.floorGbps }

func (g *group) fasterAlone() bool { return g.aloneGbps > 0 }

func (s *Scan) groupOf(flow Outcome) *group {
	from := s.railOf[flow.From]
	to := s.railOf[flow.To]
	rails := [2]int{min(from, to), max(from, to)}
	if s.groups[rails] == nil {
		s.groups[rails] = &group{rails: rails}
		if s.config.Floor != nil {
			s.groups[rails].floorGbps = min(s.config.Floor(from), s.config.Floor(to))
		}
	}
	return s.groups[rails]
}

func (s *Scan) sortedGroups() []*group {
	byRails := func(a, b *group) int { return slices.Compare(a.rails[:], b.rails[:]) }
	return slices.SortedFunc(maps.Values(s.groups), byRails)
}

func slowestFirst(a, b Outcome) int { return cmp.Compare(a.Gbps, b.Gbps) }

// judgePending takes a group's typical rate from the flows that it holds, and judges them by it.
func (s *Scan) judgePending(g *group) {
	flows := g.pending
	if len(flows) == 0 {
		return
	}
	g.pending = nil
	slices.SortFunc(flows, slowestFirst)
	typical := len(flows) / 2
	if len(flows) < minFlowsForMedian {
		typical = len(flows) * 3 / 4
	}
	g.hasTypical = true
	g.typicalGbps = flows[typical].Gbps
	// In a group that is below its floor, ports are first judged against each other.
	g.wantedGbps = g.typicalGbps * (1 - s.config.Tolerance)
	if !g.belowFloor() {
		g.wantedGbps = max(g.wantedGbps, g.floorGbps)
	}
	best := flows[max(0, len(flows)-maxRetests):]
	for _, flow := range slices.Backward(best) {
		g.fastest = append(g.fastest, Pair{flow.From, flow.To})
	}
	for _, flow := range flows {
		s.record(flow, flow.Gbps >= g.wantedGbps)
	}
}

// retestGroup runs, one at a time, the fastest pairs of a group whose typical flow is below its floor. If
// they are slow too, the group as a whole is at fault. If one is not, the group either has many slow
// ports or is oversubscribed, and each port must then show that it reaches the floor.
func (s *Scan) retestGroup(ctx context.Context, g *group) error {
	for attempt := range maxRetests {
		pair := g.fastest[attempt%len(g.fastest)]
		if !s.bothAlive(pair.A, pair.B) {
			continue
		}
		flows, err := s.fabric.Round(ctx, []Pair{pair})
		if err != nil {
			return err
		}
		for _, flow := range flows {
			s.noteBest(flow)
			if flow.Gbps >= max(g.floorGbps, clearlyFaster*g.typicalGbps) {
				g.aloneGbps = max(g.aloneGbps, flow.Gbps)
			}
		}
		if g.fasterAlone() {
			s.requireFloor(g)
			return nil
		}
	}
	return nil
}

// requireFloor makes a suspect of every port of a rail that has yet to reach its floor.
func (s *Scan) requireFloor(g *group) {
	if g.rails[0] != g.rails[1] {
		return
	}
	g.wantedGbps = g.floorGbps
	for _, port := range s.rails[g.rails[0]] {
		stats := &s.ports[port]
		for direction, best := range stats.bestGbps {
			if best >= g.floorGbps {
				stats.counts[direction] = flowCounts{passed: 1}
			} else {
				stats.counts[direction] = flowCounts{failed: 1}
			}
		}
	}
}

// judgeGroups finds the groups that are at fault as a whole, given the ports that are.
func (s *Scan) judgeGroups(portFaults []Fault) (faults []Fault, oversubscribed []Oversubscription) {
	for _, g := range s.sortedGroups() {
		whole := Location{Kind: Rail, Rails: g.rails}
		hasSlowPort := slices.ContainsFunc(portFaults, func(fault Fault) bool {
			return fault.Err == "" && slices.Contains(g.rails[:], s.railOf[fault.Port])
		})
		switch {
		case g.broken():
			faults = append(faults, Fault{Location: whole, Err: g.lastErr})
		case !g.belowFloor():
		case g.fasterAlone() && hasSlowPort:
			// Its slow ports explain the typical rate, and are named themselves.
		case g.fasterAlone() && !s.config.FloorsHoldTogether:
			rates := Oversubscription{Rails: g.rails, Together: g.typicalGbps, Alone: g.aloneGbps}
			oversubscribed = append(oversubscribed, rates)
		default:
			faults = append(faults, Fault{Location: whole, Gbps: g.typicalGbps, Wanted: g.floorGbps})
		}
	}
	return faults, oversubscribed
}
