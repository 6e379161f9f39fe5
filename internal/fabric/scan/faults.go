package scan

import (
	"fmt"

	"stride/internal/fabric/isolate"
	"stride/internal/result"
)

// addFault records a fault and the hosts that it lies with.
func (s *scanRun) addFault(fault result.Fault, hosts ...string) {
	s.rec.Run.Faults, s.failed = append(s.rec.Run.Faults, fault), append(s.failed, hosts...)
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
	port, way := fault.From, "outbound"
	if named.Direction = result.Outbound; port == isolate.Nobody {
		port, way, named.Direction = fault.To, "inbound", result.Inbound
	}
	if both {
		way, named.Direction = "both ways", result.BothWays
	}
	own := s.Ranks[port]
	named.Host, named.Device = own.Node.Name, own.Name().String()
	if fault.From == isolate.Nobody || fault.To == isolate.Nobody {
		named.Message = fmt.Sprintf("%s is %s %s against known-good peers: %s", own, named.Kind, way, evidence)
		s.addFault(named, named.Host)
		return
	}
	peer := s.Ranks[fault.To]
	named.Peer, named.PeerDevice = peer.Node.Name, peer.Name().String()
	if named.Message = fmt.Sprintf("the path from %s to %s is %s: %s", own, peer, named.Kind, evidence); both {
		named.Message = fmt.Sprintf("the path between %s and %s is %s both ways: %s", own, peer, named.Kind, evidence)
	}
	s.addFault(named, named.Host, named.Peer)
}

func (s *scanRun) railName(rail int) string {
	return fmt.Sprintf("rail %d (%s and its like)", rail, s.Ranks[s.rails[rail][0]])
}

func (s *scanRun) nameRail(fault isolate.Fault) {
	named, evidence := describe(fault)
	if fault.Rails[0] != fault.Rails[1] {
		named.Rail = fmt.Sprintf("%d-%d", fault.Rails[0], fault.Rails[1])
		named.Message = fmt.Sprintf("all paths between %s and %s are %s: %s", s.railName(fault.Rails[0]), s.railName(fault.Rails[1]), named.Kind, evidence)
		s.addFault(named)
		return
	}
	named.Rail, named.Message = fmt.Sprint(fault.Rails[0]), fmt.Sprintf("%s is %s all over: %s", s.railName(fault.Rails[0]), named.Kind, evidence)
	s.addFault(named, s.hostsOf(s.rails[fault.Rails[0]])...)
}

func (s *scanRun) hostsOf(ports []int) []string {
	hosts := make([]string, len(ports))
	for i, port := range ports {
		hosts[i] = s.Ranks[port].Node.Name
	}
	return hosts
}
