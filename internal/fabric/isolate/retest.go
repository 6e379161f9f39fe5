package isolate

import (
	"context"
	"slices"
)

// maxPathRounds bounds the time that a very uneven fabric takes. The paths left over count as unsettled.
const maxPathRounds = 96

// retestPorts sets each direction of a port that mostly failed against peers that mostly passed.
func (s *Scan) retestPorts(ctx context.Context) ([]Fault, error) {
	var suspects []*suspect
	for _, port := range slices.Concat(s.rails...) {
		for _, direction := range []Kind{Tx, Rx} {
			if !s.ports[port].counts[direction].knownGood() {
				suspects = append(suspects, &suspect{Fault: Fault{Location: Location{Kind: direction, Port: port}}})
			}
		}
	}
	for {
		round := s.planPortRound(suspects)
		if len(round.pairs) == 0 {
			s.countUnproved(suspects)
			return s.confirmedFaults(suspects), nil
		}
		if err := s.runRetests(ctx, round); err != nil {
			return s.confirmedFaults(suspects), err
		}
	}
}

func (s *Scan) planPortRound(suspects []*suspect) *retestRound {
	round := newRetestRound()
	for _, suspect := range suspects {
		if s.roundIsFull(round.pairs) {
			break
		}
		if round.busy[suspect.Port] || !s.needsRetest(suspect) {
			continue
		}
		peer, found := s.knownGoodPeer(suspect, round.busy)
		if !found {
			continue
		}
		if suspect.Kind == Tx {
			round.add(suspect, suspect.Port, peer)
		} else {
			round.add(suspect, peer, suspect.Port)
		}
	}
	return round
}

// knownGoodPeer finds a free port of the suspect's rail that is good in the opposite direction. Each
// retest looks in another part of the rail, so that one bad switch does not fail them all.
func (s *Scan) knownGoodPeer(suspect *suspect, busy map[int]bool) (peer int, found bool) {
	rail := s.rails[s.railOf[suspect.Port]]
	opposite := suspect.Reverse().Kind
	step := max(1, len(rail)/maxRetests)
	start := slices.Index(rail, suspect.Port) + 1 + suspect.retests()*step
	for i := range rail {
		peer = rail[(start+i)%len(rail)]
		free := peer != suspect.Port && !busy[peer]
		if free && s.ports[peer].counts[opposite].knownGood() && s.fabric.Alive(peer) {
			return peer, true
		}
	}
	return 0, false
}

// countUnproved counts the ports that had to reach their rail's floor, and found no peer to try it with.
func (s *Scan) countUnproved(suspects []*suspect) {
	for _, suspect := range suspects {
		rail := s.railOf[suspect.Port]
		g := s.groups[[2]int{rail, rail}]
		if g != nil && g.fasterAlone() && s.needsRetest(suspect) {
			s.unsettled++
		}
	}
}

// retestPaths repeats, worst first, the bad flows that no bad port or broken rail explains.
func (s *Scan) retestPaths(ctx context.Context, portFaults []Fault) ([]Fault, error) {
	suspects := s.suspectPaths(portFaults)
	byPath := map[Location]*suspect{}
	for _, suspect := range suspects {
		byPath[suspect.Location] = suspect
	}
	for range maxPathRounds {
		round := s.planPathRound(suspects, byPath)
		if len(round.pairs) == 0 {
			break
		}
		if err := s.runRetests(ctx, round); err != nil {
			return s.confirmedFaults(suspects), err
		}
	}
	for _, suspect := range suspects {
		if s.needsRetest(suspect) {
			s.unsettled++
		}
	}
	for _, flow := range s.badFlows {
		suspect := byPath[pathOf(flow)]
		if suspect != nil && suspect.cleared && flow.Err != "" {
			s.recovered = append(s.recovered, flow)
		}
	}
	return s.confirmedFaults(suspects), nil
}

func (s *Scan) suspectPaths(portFaults []Fault) []*suspect {
	faulty := map[Location]bool{}
	for _, fault := range portFaults {
		faulty[fault.Location] = true
	}
	slices.SortStableFunc(s.badFlows, slowestFirst)
	var suspects []*suspect
	for _, flow := range s.badFlows {
		badSender := faulty[Location{Kind: Tx, Port: flow.From}]
		badReceiver := faulty[Location{Kind: Rx, Port: flow.To}]
		if !badSender && !badReceiver && !s.groupOf(flow).broken() {
			suspects = append(suspects, &suspect{Fault: Fault{Location: pathOf(flow)}})
		}
	}
	return suspects
}

func (s *Scan) planPathRound(suspects []*suspect, byPath map[Location]*suspect) *retestRound {
	round := newRetestRound()
	for _, suspect := range suspects {
		if s.roundIsFull(round.pairs) {
			break
		}
		if round.busy[suspect.Port] || round.busy[suspect.Peer] || !s.needsRetest(suspect) {
			continue
		}
		round.add(suspect, suspect.Port, suspect.Peer)
		// A pair runs both ways, so the way back is retested at no cost.
		back := byPath[suspect.Reverse()]
		if back != nil && s.needsRetest(back) {
			round.suspects[Pair{back.Port, back.Peer}] = back
		}
	}
	return round
}
