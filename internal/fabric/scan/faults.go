package scan

import (
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/isolate"
	"stride/internal/result"
	"stride/internal/spec"
)

// The Rail of a fault that concerns no numbered rail.
const (
	// everyRail is for what all hosts have in common.
	everyRail = "all"
	// deadRail is for a rail that has no working port, and so no ranks.
	deadRail = "dead"
)

// addFault records a fault and the hosts that it lies with.
func (s *scanRun) addFault(fault result.Fault, hosts ...string) {
	s.rec.Run.Faults = append(s.rec.Run.Faults, fault)
	s.failed = append(s.failed, hosts...)
}

func (s *scanRun) nameLostHosts() {
	for _, n := range s.Nodes {
		if err := n.Lost(); err != nil {
			how := "was lost during the scan"
			if n.Client == nil {
				how = "could not be reached"
			}
			s.addFault(result.Fault{Kind: result.Unreachable, Host: n.Name, Message: fmt.Sprintf("%s %s: %v", n.Name, how, err)}, n.Name)
		}
	}
}

// nameFaults joins the two directions of a port or pair that failed alike.
func (s *scanRun) nameFaults(faults []isolate.Fault) {
	byEnds := map[isolate.Pair]isolate.Fault{}
	for _, fault := range faults {
		byEnds[isolate.Pair{A: fault.From, B: fault.To}] = fault
	}
	for _, fault := range faults {
		back, mirrored := byEnds[isolate.Pair{A: fault.To, B: fault.From}]
		switch both := mirrored && (back.Err == "") == (fault.Err == ""); {
		case fault.From == isolate.Nobody && fault.To == isolate.Nobody:
			s.nameRail(fault)
		case !both:
			s.namePath(fault, false)
		case fault.To == isolate.Nobody || fault.From != isolate.Nobody && fault.From < fault.To:
			fault.Gbps = max(fault.Gbps, back.Gbps)
			s.namePath(fault, true)
		}
	}
}

// describe starts a fault, with the end of its sentence.
func describe(fault isolate.Fault) (result.Fault, string) {
	if fault.Err != "" {
		return result.Fault{Kind: result.Broken}, fault.Err
	}
	return result.Fault{Kind: result.Slow, Gbps: fault.Gbps, WantedGbps: fault.Wanted}, fmt.Sprintf("%.4g Gb/s where %.4g would pass", fault.Gbps, fault.Wanted)
}

func (s *scanRun) namePath(fault isolate.Fault, both bool) {
	named, evidence := describe(fault)
	port, direction := fault.From, result.Outbound
	if fault.From == isolate.Nobody {
		port, direction = fault.To, result.Inbound
	}
	way := direction
	if both {
		way, direction = "both ways", result.BothWays
	}
	own := s.Ranks[port]
	named.Direction = direction
	named.Host, named.Device = own.Node.Name, own.Name().String()
	if fault.From == isolate.Nobody || fault.To == isolate.Nobody {
		named.Message = fmt.Sprintf("%s is %s %s against known-good peers: %s", own, named.Kind, way, evidence)
		s.addFault(named, named.Host)
		return
	}
	peer := s.Ranks[fault.To]
	// A device that cannot make its QPs needs no third port to be told from its peer.
	for _, end := range []*cluster.Rank{own, peer} {
		if s.Refused[end] {
			named.Host, named.Device = end.Node.Name, end.Name().String()
			named.Message = fmt.Sprintf("%s is %s %s: %s", end, named.Kind, way, evidence)
			s.addFault(named, named.Host)
			return
		}
	}
	named.Peer, named.PeerDevice = peer.Node.Name, peer.Name().String()
	named.Message = fmt.Sprintf("the path from %s to %s is %s: %s", own, peer, named.Kind, evidence)
	if both {
		named.Message = fmt.Sprintf("the path between %s and %s is %s both ways: %s", own, peer, named.Kind, evidence)
	}
	named.Message += "; " + s.candidates(fault)
	s.addFault(named)
}

// candidates says what could explain a bad pair. No host is blamed for one, since either may be innocent.
func (s *scanRun) candidates(fault isolate.Fault) string {
	isPairsRail := func(rail []int) bool {
		return len(rail) == 2 && slices.Contains(rail, fault.From) && slices.Contains(rail, fault.To)
	}
	if slices.ContainsFunc(s.rails, isPairsRail) {
		return "their rail has no other port, so either end or a switch may be the cause; add a host to tell"
	}
	return "neither port is named by its other flows, so the cause may be a link or switch between them, " +
		"or either end's route to the other"
}

func (s *scanRun) railName(rail int) string {
	return fmt.Sprintf("rail %d (%s and its like)", rail, s.Ranks[s.rails[rail][0]])
}

// groupName calls a rail, or the paths between two, by name.
func (s *scanRun) groupName(rails [2]int) string {
	if rails[0] == rails[1] {
		return s.railName(rails[0])
	}
	return fmt.Sprintf("the way between %s and %s", s.railName(rails[0]), s.railName(rails[1]))
}

// nameRail blames no host: a switch, or a setting that they all share, explains it with less.
func (s *scanRun) nameRail(fault isolate.Fault) {
	named, evidence := describe(fault)
	named.Rail = fmt.Sprint(fault.Rails[0])
	if fault.Rails[0] != fault.Rails[1] {
		named.Rail = fmt.Sprintf("%d-%d", fault.Rails[0], fault.Rails[1])
	}
	if named.Kind == result.Slow && !spec.MinBandwidth.In(s.asked) {
		evidence += ", which is half of its ceiling (--min-bw sets another floor)"
	}
	named.Message = fmt.Sprintf("%s is %s all over: %s; look at its switches, and at the settings that its hosts share",
		s.groupName(fault.Rails), named.Kind, evidence)
	if named.Kind == result.Broken {
		named.Message += "; " + fabric.SideRailAdvice
	}
	s.addFault(named)
}
