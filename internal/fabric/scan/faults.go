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
			message := fmt.Sprintf("%s %s: %v", n.Name, how, err)
			s.addFault(result.Fault{Kind: result.Unreachable, Host: n.Name, Message: message}, n.Name)
		}
	}
}

// nameFaults joins the two directions of a port or pair that failed alike.
func (s *scanRun) nameFaults(faults []isolate.Fault) {
	byLocation := map[isolate.Location]isolate.Fault{}
	for _, fault := range faults {
		byLocation[fault.Location] = fault
	}
	for _, fault := range faults {
		back, found := byLocation[fault.Reverse()]
		bothWays := found && kindOf(back) == kindOf(fault)
		// One of the two directions speaks for both.
		isFirst := fault.Kind == isolate.Tx || fault.Kind == isolate.Path && fault.Port < fault.Peer
		switch {
		case fault.Kind == isolate.Rail:
			s.nameRail(fault)
		case !bothWays && fault.Kind == isolate.Rx:
			s.namePortOrPath(fault, result.Inbound)
		case !bothWays:
			s.namePortOrPath(fault, result.Outbound)
		case isFirst:
			fault.Gbps = max(fault.Gbps, back.Gbps)
			s.namePortOrPath(fault, result.BothWays)
		}
	}
}

func kindOf(fault isolate.Fault) result.FaultKind {
	if fault.Err != "" {
		return result.Broken
	}
	return result.Slow
}

// describe starts a result's fault, and gives the evidence that ends its message.
func describe(fault isolate.Fault) (named result.Fault, evidence string) {
	named.Kind = kindOf(fault)
	if named.Kind == result.Broken {
		return named, fault.Err
	}
	named.Gbps = fault.Gbps
	named.WantedGbps = fault.Wanted
	return named, fmt.Sprintf("%.4g Gb/s where %.4g would pass", fault.Gbps, fault.Wanted)
}

// namePortOrPath records a fault that lies with one port, and so with its host, or between two.
func (s *scanRun) namePortOrPath(fault isolate.Fault, direction string) {
	named, evidence := describe(fault)
	way := direction
	if direction == result.BothWays {
		way = "both ways"
	}
	own := s.Ranks[fault.Port]
	named.Direction = direction
	named.Host = own.Node.Name
	named.Device = own.Name().String()
	if fault.Kind != isolate.Path {
		named.Message = fmt.Sprintf("%s is %s %s against known-good peers: %s", own, named.Kind, way, evidence)
		s.addFault(named, named.Host)
		return
	}
	peer := s.Ranks[fault.Peer]
	// A device that cannot make its QPs needs no third port to be told from its peer.
	for _, end := range []*cluster.Rank{own, peer} {
		if s.Refused[end] {
			named.Host = end.Node.Name
			named.Device = end.Name().String()
			named.Message = fmt.Sprintf("%s is %s %s: %s", end, named.Kind, way, evidence)
			s.addFault(named, named.Host)
			return
		}
	}
	named.Peer = peer.Node.Name
	named.PeerDevice = peer.Name().String()
	named.Message = fmt.Sprintf("the path from %s to %s is %s: %s", own, peer, named.Kind, evidence)
	if direction == result.BothWays {
		named.Message = fmt.Sprintf("the path between %s and %s is %s both ways: %s", own, peer, named.Kind, evidence)
	}
	named.Message += "; " + s.candidates(fault)
	s.addFault(named)
}

// candidates says what could explain a bad pair. No host is blamed for one, since either may be sound.
func (s *scanRun) candidates(fault isolate.Fault) string {
	isPairsRail := func(rail []int) bool {
		return len(rail) == 2 && slices.Contains(rail, fault.Port) && slices.Contains(rail, fault.Peer)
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
