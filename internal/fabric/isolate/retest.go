package isolate

import (
	"cmp"
	"context"
	"slices"
)

const (
	// A suspect is named after so many retests that were slow, or that failed outright.
	slowRetests   = 3
	failedRetests = 2
	// A round of retests has one pair for so many ports, so that suspects do not slow each other.
	portsPerRetest = 16
	maxPairRounds  = 96
)

// trial follows one suspect through its retests.
type trial struct {
	Fault
	slow, failed int
	cleared      bool
}

func (t *trial) guilty() bool { return t.slow+t.failed >= slowRetests || t.failed >= failedRetests }

func (t *trial) open() bool { return !t.cleared && !t.guilty() }

func (s *Scan) isFull(pairs []Pair) bool { return len(pairs) > len(s.railOf)/portsPerRetest }

// hear runs one round, in which each trial learns the outcome of its flow.
func (s *Scan) hear(ctx context.Context, pairs []Pair, trials map[Pair]*trial) error {
	outcomes, err := s.fabric.Round(ctx, pairs)
	if err != nil {
		return err
	}
	for _, flow := range outcomes {
		t := trials[Pair{flow.From, flow.To}]
		if t == nil || !s.alive(flow.From, flow.To) {
			continue
		}
		s.tried[flow.From], s.tried[flow.To] = true, true
		switch t.Wanted = s.groupOf(flow).wanted; {
		case flow.Err != "":
			if t.failed++; t.slow == 0 {
				t.Err = flow.Err
			}
		case flow.Gbps >= t.Wanted:
			t.cleared = true
			s.vouchFor(t.Fault)
		default:
			t.slow, t.Gbps, t.Err = t.slow+1, max(t.Gbps, flow.Gbps), ""
		}
	}
	return nil
}

// vouchFor makes a port that has passed its retest a known-good peer for the others.
func (s *Scan) vouchFor(suspect Fault) {
	if suspect.To == Nobody {
		s.tallies[suspect.From][outbound] = tally{good: 1}
	} else if suspect.From == Nobody {
		s.tallies[suspect.To][inbound] = tally{good: 1}
	}
}

// standing lists the guilty whose hosts still live.
func (s *Scan) standing(trials []*trial) []Fault {
	var faults []Fault
	for _, t := range trials {
		if t.guilty() && (t.From == Nobody || s.fabric.Alive(t.From)) && (t.To == Nobody || s.fabric.Alive(t.To)) {
			faults = append(faults, t.Fault)
		}
	}
	return faults
}

// retestPorts sets each direction of a port that mostly failed against peers that mostly passed.
func (s *Scan) retestPorts(ctx context.Context) ([]Fault, error) {
	var trials []*trial
	for _, port := range slices.Concat(s.rails...) {
		for direction, ends := range []Outcome{{From: port, To: Nobody}, {From: Nobody, To: port}} {
			if !s.tallies[port][direction].trusted() {
				trials = append(trials, &trial{Fault: Fault{Outcome: ends}})
			}
		}
	}
	for {
		var pairs []Pair
		busy, heard := map[int]bool{}, map[Pair]*trial{}
		for _, t := range trials {
			port, needed := max(t.From, t.To), inbound
			if t.From == Nobody {
				needed = outbound
			}
			if s.isFull(pairs) || !t.open() || busy[port] || !s.fabric.Alive(port) {
				continue
			}
			peer := s.goodPeer(port, needed, t.slow+t.failed, busy)
			if peer == Nobody {
				continue
			}
			flow := Pair{port, peer}
			if t.From == Nobody {
				flow = Pair{peer, port}
			}
			busy[port], busy[peer], heard[flow] = true, true, t
			pairs = append(pairs, flow)
		}
		if len(pairs) == 0 {
			s.countUnproved(trials)
			return s.standing(trials), nil
		}
		if err := s.hear(ctx, pairs, heard); err != nil {
			return s.standing(trials), err
		}
	}
}

// countUnproved counts the ports that had to reach their rail's floor, and found no peer to try it with.
func (s *Scan) countUnproved(trials []*trial) {
	for _, t := range trials {
		port := max(t.From, t.To)
		rail := s.railOf[port]
		if g := s.groups[[2]int{rail, rail}]; g != nil && g.alone > 0 && t.open() && s.fabric.Alive(port) {
			s.unsettled++
		}
	}
}

// goodPeer finds a free port of the same rail that is trusted in the given direction. Each attempt
// looks in another part of the rail.
func (s *Scan) goodPeer(port, direction, attempt int, busy map[int]bool) int {
	rail := s.rails[s.railOf[port]]
	start := slices.Index(rail, port) + 1 + attempt*max(1, len(rail)/slowRetests)
	for i := range rail {
		peer := rail[(start+i)%len(rail)]
		if peer != port && !busy[peer] && s.tallies[peer][direction].trusted() && s.fabric.Alive(peer) {
			return peer
		}
	}
	return Nobody
}

// retestPairs repeats, worst first, the failed flows that no bad port explains.
func (s *Scan) retestPairs(ctx context.Context, ports []Fault) ([]Fault, error) {
	named := map[Pair]bool{}
	for _, fault := range ports {
		named[Pair{fault.From, fault.To}] = true
	}
	slices.SortStableFunc(s.suspects, func(a, b Outcome) int { return cmp.Compare(a.Gbps, b.Gbps) })
	var trials []*trial
	byFlow := map[Pair]*trial{}
	for _, flow := range s.suspects {
		if !named[Pair{flow.From, Nobody}] && !named[Pair{Nobody, flow.To}] && !s.groupOf(flow).broken() {
			t := &trial{Fault: Fault{Outcome: Outcome{From: flow.From, To: flow.To}}}
			trials, byFlow[Pair{flow.From, flow.To}] = append(trials, t), t
		}
	}
	waiting := func(t *trial) bool { return t != nil && t.open() && s.alive(t.From, t.To) }
	for range maxPairRounds {
		var pairs []Pair
		busy, heard := map[int]bool{}, map[Pair]*trial{}
		for _, t := range trials {
			if s.isFull(pairs) {
				break
			}
			if !waiting(t) || busy[t.From] || busy[t.To] {
				continue
			}
			busy[t.From], busy[t.To], heard[Pair{t.From, t.To}] = true, true, t
			if back := byFlow[Pair{t.To, t.From}]; waiting(back) {
				heard[Pair{t.To, t.From}] = back
			}
			pairs = append(pairs, Pair{t.From, t.To})
		}
		if len(pairs) == 0 {
			break
		}
		if err := s.hear(ctx, pairs, heard); err != nil {
			return s.standing(trials), err
		}
	}
	for _, t := range trials {
		if waiting(t) {
			s.unsettled++
		}
	}
	for _, flow := range s.suspects {
		if t := byFlow[Pair{flow.From, flow.To}]; t != nil && t.cleared && flow.Err != "" {
			s.recovered = append(s.recovered, flow)
		}
	}
	return s.standing(trials), nil
}
