package isolate

const (
	// maxBadFlows bounds the memory of a full scan of a bad fabric. Further bad flows count as unsettled.
	maxBadFlows = 1 << 18
	// A port that mostly fails explains its own bad flows, so only so many of them are kept.
	maxBadFlowsPerPort = 32
)

// flowCounts counts the flows that passed and failed in one direction of a port.
type flowCounts struct{ passed, failed int }

// knownGood is true of a direction that can serve as the peer in a retest. Any other is a suspect.
func (c flowCounts) knownGood() bool { return c.passed > 0 && c.passed >= c.failed }

// portStats is what a port did. Only flows within its rail count, since a bad flow between
// two rails may be the fault of the switches that join them.
type portStats struct {
	// counts and bestGbps are indexed by Tx and Rx.
	counts   [2]flowCounts
	bestGbps [2]float64
	// tested is set by any flow, within the rail or not.
	tested bool
}

// addFlow judges a flow of the sweep, or holds it until its group's typical rate is known.
func (s *Scan) addFlow(flow Outcome) {
	g := s.groupOf(flow)
	switch {
	case !s.bothAlive(flow.From, flow.To):
		// A lost host is reported as such, and says nothing of its peer.
	case flow.Err != "":
		g.failures++
		g.lastErr = flow.Err
		s.record(flow, false)
	case g.hasTypical:
		s.record(flow, flow.Gbps >= g.wantedGbps)
	default:
		g.pending = append(g.pending, flow)
	}
}

// record counts a flow for its two ports, and keeps a bad one for the retests.
func (s *Scan) record(flow Outcome, passed bool) {
	s.markTested(flow)
	s.noteBest(flow)
	explained := false
	if s.withinRail(flow) {
		for _, counts := range []*flowCounts{&s.ports[flow.From].counts[Tx], &s.ports[flow.To].counts[Rx]} {
			if passed {
				counts.passed++
			} else {
				counts.failed++
			}
			if counts.failed > maxBadFlowsPerPort && !counts.knownGood() {
				explained = true
			}
		}
	}
	if passed || explained {
		return
	}
	if len(s.badFlows) < maxBadFlows {
		s.badFlows = append(s.badFlows, flow)
	} else {
		s.unsettled++
	}
}

func (s *Scan) withinRail(flow Outcome) bool { return s.railOf[flow.From] == s.railOf[flow.To] }

func (s *Scan) markTested(flow Outcome) {
	s.ports[flow.From].tested = true
	s.ports[flow.To].tested = true
}

func (s *Scan) noteBest(flow Outcome) {
	if !s.withinRail(flow) {
		return
	}
	sender := &s.ports[flow.From]
	receiver := &s.ports[flow.To]
	sender.bestGbps[Tx] = max(sender.bestGbps[Tx], flow.Gbps)
	receiver.bestGbps[Rx] = max(receiver.bestGbps[Rx], flow.Gbps)
}
