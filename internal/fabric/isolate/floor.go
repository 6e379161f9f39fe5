package isolate

import (
	"context"
	"slices"
)

// clearlyFaster is how far a pair alone must beat the typical flow to show that its rail can do better.
const clearlyFaster = 1.25

// Crowding is a group of flows that was below its floor only while all pairs ran at once.
type Crowding struct {
	Rails           [2]int
	Together, Alone float64
}

// retestGroup settles a group whose typical flow is below its floor. Its fastest pairs run alone. If
// they are slow too, the group as a whole is at fault. If one is not, the group either has many slow
// ports or is oversubscribed, and each port must then show that it reaches the floor.
func (s *Scan) retestGroup(ctx context.Context, g *group) error {
	for attempt := range slowRetests {
		pair := g.fastest[attempt%len(g.fastest)]
		if !s.alive(pair.A, pair.B) {
			continue
		}
		outcomes, err := s.fabric.Round(ctx, []Pair{pair})
		if err != nil {
			return err
		}
		for _, flow := range outcomes {
			s.noteBest(flow)
			if flow.Gbps >= max(g.floor, clearlyFaster*g.typical) {
				g.alone = max(g.alone, flow.Gbps)
			}
		}
		if g.alone > 0 {
			s.raiseBar(g)
			return nil
		}
	}
	return nil
}

// raiseBar trusts only the ports of a rail that have reached its floor.
func (s *Scan) raiseBar(g *group) {
	if g.rails[0] != g.rails[1] {
		return
	}
	g.wanted = g.floor
	for _, port := range s.rails[g.rails[0]] {
		for direction, best := range s.best[port] {
			s.tallies[port][direction] = tally{bad: 1}
			if best >= g.floor {
				s.tallies[port][direction] = tally{good: 1}
			}
		}
	}
}

func (s *Scan) noteBest(flow Outcome) {
	if s.railOf[flow.From] == s.railOf[flow.To] {
		s.best[flow.From][outbound] = max(s.best[flow.From][outbound], flow.Gbps)
		s.best[flow.To][inbound] = max(s.best[flow.To][inbound], flow.Gbps)
	}
}

// judgeGroups adds to the verdict the groups that are at fault as a whole, given the ports that are.
func (s *Scan) judgeGroups(verdict *Verdict, ports []Fault) {
	for _, g := range s.sortedGroups() {
		whole := Fault{Outcome: Outcome{From: Nobody, To: Nobody}, Rails: g.rails}
		explained := g.alone > 0 && slices.ContainsFunc(ports, func(fault Fault) bool {
			rail := s.railOf[max(fault.From, fault.To)]
			return fault.Err == "" && slices.Contains(g.rails[:], rail)
		})
		switch {
		case g.broken():
			whole.Err = g.failure.Err
			verdict.Faults = append(verdict.Faults, whole)
		case !g.belowFloor() || explained:
		case g.alone > 0 && !s.config.FloorsHoldTogether:
			verdict.Crowded = append(verdict.Crowded, Crowding{Rails: g.rails, Together: g.typical, Alone: g.alone})
		default:
			whole.Gbps = g.typical
			whole.Wanted = g.floor
			verdict.Faults = append(verdict.Faults, whole)
		}
	}
}
