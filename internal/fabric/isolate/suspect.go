package isolate

import "context"

const (
	// maxRetests is how many retests in a row a suspect must not pass. Rates are noisy, so one pass clears it.
	maxRetests = 3
	// maxFailedRetests is fewer, since a flow that fails outright is no noise, and takes a whole timeout.
	maxFailedRetests = 2
	// A round of retests has one pair for so many ports, so that suspects do not slow each other.
	portsPerRetest = 16
)

// suspect follows a possible fault through its retests.
type suspect struct {
	Fault
	// slow and failed count the retests that gave too low a rate, and none.
	slow, failed int
	cleared      bool
}

func (s *suspect) retests() int { return s.slow + s.failed }

func (s *suspect) confirmed() bool { return s.retests() >= maxRetests || s.failed >= maxFailedRetests }

// addRetest takes the flow that tested the suspect.
func (s *suspect) addRetest(flow Outcome, wantedGbps float64) {
	s.Wanted = wantedGbps
	switch {
	case flow.Err != "":
		s.failed++
		if s.slow == 0 { // what has ever had a rate is slow, and not broken
			s.Err = flow.Err
		}
	case flow.Gbps >= wantedGbps:
		s.cleared = true
	default:
		s.slow++
		s.Gbps = max(s.Gbps, flow.Gbps)
		s.Err = ""
	}
}

// reachable reports whether the hosts of a suspect's ports are still there.
func (s *Scan) reachable(suspect *suspect) bool {
	if suspect.Kind == Path {
		return s.bothAlive(suspect.Port, suspect.Peer)
	}
	return s.fabric.Alive(suspect.Port)
}

func (s *Scan) needsRetest(suspect *suspect) bool {
	return !suspect.cleared && !suspect.confirmed() && s.reachable(suspect)
}

// confirmedFaults returns the suspects that failed their retests.
// Unreachable hosts are left out; they are reported separately.
func (s *Scan) confirmedFaults(suspects []*suspect) []Fault {
	var faults []Fault
	for _, suspect := range suspects {
		if suspect.confirmed() && s.reachable(suspect) {
			faults = append(faults, suspect.Fault)
		}
	}
	return faults
}

// retestRound is a few pairs that run at once, with no port in two of them.
type retestRound struct {
	pairs []Pair
	busy  map[int]bool
	// suspects gives, by sender and receiver, the suspect that a flow tests.
	suspects map[Pair]*suspect
}

func newRetestRound() *retestRound {
	return &retestRound{busy: map[int]bool{}, suspects: map[Pair]*suspect{}}
}

// add tests a suspect by the flow from one port to another.
func (r *retestRound) add(suspect *suspect, from, to int) {
	r.pairs = append(r.pairs, Pair{from, to})
	r.busy[from] = true
	r.busy[to] = true
	r.suspects[Pair{from, to}] = suspect
}

func (s *Scan) roundIsFull(pairs []Pair) bool { return len(pairs) > len(s.railOf)/portsPerRetest }

// runRetests runs a round, and gives each suspect the outcome of its flow.
func (s *Scan) runRetests(ctx context.Context, round *retestRound) error {
	flows, err := s.fabric.Round(ctx, round.pairs)
	if err != nil {
		return err
	}
	for _, flow := range flows {
		suspect := round.suspects[Pair{flow.From, flow.To}]
		if suspect == nil || !s.bothAlive(flow.From, flow.To) {
			continue
		}
		s.markTested(flow)
		suspect.addRetest(flow, s.groupOf(flow).wantedGbps)
		if suspect.cleared && suspect.Kind != Path {
			// The port can serve as a known-good peer for the others.
			s.ports[suspect.Port].counts[suspect.Kind] = flowCounts{passed: 1}
		}
	}
	return nil
}
