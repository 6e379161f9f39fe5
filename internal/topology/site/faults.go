package site

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/result"
	"stride/internal/topology"
)

// Conclude reads the switches again, and joins what they show with the faults that the scan has found otherwise.
// replay gives the command for a flow between two ports.
func (s *Site) Conclude(
	ctx context.Context, faults []result.Fault, replay func(from, to int) string,
) ([]result.Fault, []result.Finding) {
	cluster.All(s.subnets, func(_ int, one *subnet) { one.readAgain(ctx) })
	var bad []badCable
	for _, fabric := range s.Fabrics {
		one := &subnet{}
		if i := slices.IndexFunc(s.subnets, func(other *subnet) bool { return other.fabric == fabric }); i >= 0 {
			one = s.subnets[i]
		}
		bad = append(bad, s.judgeCables(fabric, one)...)
	}
	if conflict := s.Conflict(); conflict != "" {
		s.note(differsID, result.Warning, "check the cabling against the file",
			"%s does not fit the traces, and its names are left out where they are in doubt: %s",
			strings.Join(s.Sources, ", "), conflict)
	}
	return s.join(faults, bad, replay), condense(s.findings)
}

// condense keeps the first few findings with each ID, since a large fabric may have old counts on every cable.
func condense(findings []result.Finding) (kept []result.Finding) {
	const most = 10
	counts := map[string]int{}
	for _, finding := range findings {
		counts[finding.ID]++
		if counts[finding.ID] == most+1 {
			finding.Message = "further findings of this kind are left out"
			finding.Fix = ""
		}
		if counts[finding.ID] <= most+1 {
			kept = append(kept, finding)
		}
	}
	return kept
}

// join gives each bad cable one fault, which takes in the traffic's faults that it explains.
func (s *Site) join(faults []result.Fault, bad []badCable, replay func(from, to int) string) []result.Fault {
	faults = slices.Clone(faults)
	explained := make([]bool, len(faults))
	var added []result.Fault
	for _, cable := range bad {
		own := s.faultOf(cable)
		if i := slices.IndexFunc(faults, func(f result.Fault) bool { return s.isWholeSwitch(f, cable, bad) }); i >= 0 {
			faults[i].Evidence = slices.Concat(faults[i].Evidence, []string{own.Message}, own.Evidence)
			continue
		}
		for i, fault := range faults {
			if s.explains(cable, own, fault) {
				explained[i] = true
				own = absorb(own, fault)
			}
		}
		if own.Replay == "" {
			own.Replay = s.replayOver(cable, replay)
		}
		added = append(added, own)
	}
	var joined []result.Fault
	for i, fault := range faults {
		if !explained[i] {
			joined = append(joined, s.withCandidates(fault))
		}
	}
	return append(joined, added...)
}

func (s *Site) faultOf(cable badCable) result.Fault {
	name := s.CableName(cable.id)
	fault := result.Fault{Scope: result.LinkScope, Kind: cable.kind, Blames: &result.Component{Name: name}}
	if cable.port != noPort {
		port := &s.ports[cable.port]
		fault = result.Fault{Kind: cable.kind, Host: port.Hosts[0], Device: port.Name}.Completed()
	}
	fault.Message = "the cable " + name + " " + cable.signs[0]
	for _, sign := range cable.signs[1:] {
		fault.Evidence = append(fault.Evidence, "it "+sign)
	}
	return fault
}

// explains reports whether a bad cable, with its own fault, is the cause of another. Old counts are too
// little to pick it from among several candidates.
func (s *Site) explains(cable badCable, own, other result.Fault) bool {
	other = other.Completed()
	isIt := func(c result.Component) bool { return c.Name == own.Blames.Name }
	switch {
	case other.Kind == result.Misconfigured:
		// doctor names the device alone.
		isOfPort := cable.port != noPort && other.Host == own.Host && other.Device == s.ports[cable.port].Device
		return isOfPort && cable.kind == result.Degraded && strings.Contains(other.Message, "link-speed")
	case other.Kind == result.Unreachable || other.Kind == result.NoPort:
		return false
	case isIt(*other.Blames):
		return true
	case cable.isOld:
		return false
	case other.Scope == result.PairScope:
		return s.mayCross(s.portNamed(other.Host, other.Device), s.portNamed(other.Peer, other.PeerDevice), cable.id)
	}
	return slices.ContainsFunc(other.Candidates, isIt)
}

// absorb adds what the traffic showed to a cable's own fault.
func absorb(own, other result.Fault) result.Fault {
	own.Evidence = slices.Concat(own.Evidence, []string{other.Message}, other.Evidence)
	if other.Kind == result.Broken {
		own.Kind = result.Broken
	}
	own.Flows += other.Flows
	own.BadFlows += other.BadFlows
	own.Gbps = cmp.Or(own.Gbps, other.Gbps)
	own.WantedGbps = cmp.Or(own.WantedGbps, other.WantedGbps)
	own.LossPercent = max(own.LossPercent, other.LossPercent)
	own.Replay = cmp.Or(own.Replay, other.Replay)
	return own
}

// isWholeSwitch reports whether a fault blames a switch of the cable's, of which every cable to that tier is bad.
func (s *Site) isWholeSwitch(fault result.Fault, cable badCable, bad []badCable) bool {
	if fault.Scope != result.SwitchScope || cable.port != noPort {
		return false
	}
	ends := s.Cables[cable.id].Ends
	for i, end := range ends {
		if s.Nodes[end.Node].Name != fault.Blames.Name {
			continue
		}
		isSound := func(link topology.Link) bool {
			isLike := s.Nodes[s.To(link).Node].Tier == s.Nodes[ends[1-i].Node].Tier
			return isLike && !slices.ContainsFunc(bad, func(other badCable) bool { return other.id == link.Cable() })
		}
		return !slices.ContainsFunc(s.Leaving(end.Node), isSound)
	}
	return false
}

func (s *Site) portNamed(host, device string) topology.NodeID {
	for i, port := range s.ports {
		if port.Hosts[0] == host && port.Name == device {
			return s.Ports[i]
		}
	}
	return topology.NoNode
}

// mayCross reports whether a cable is, or may be, on the way between two ports or on the way back.
func (s *Site) mayCross(a, b topology.NodeID, cable topology.CableID) bool {
	if a == topology.NoNode || b == topology.NoNode {
		return false
	}
	var links []topology.Link
	for _, route := range []topology.Route{s.Router.Route(a, b, flow.Header{}), s.Router.Route(b, a, flow.Header{})} {
		links = append(links, route.Links...)
		for _, gap := range route.Gaps {
			links = append(links, slices.Concat(s.Candidates(gap)...)...)
		}
	}
	return crosses(links, cable)
}

func crosses(links []topology.Link, cable topology.CableID) bool {
	return slices.ContainsFunc(links, func(link topology.Link) bool { return link.Cable() == cable })
}

// replayOver finds a flow within a rail that is known to cross a cable. It is empty if there is none.
func (s *Site) replayOver(cable badCable, replay func(from, to int) string) string {
	// A switch forwards by destination alone, so one port of each leaf and rail stands for all.
	type sender struct {
		leaf topology.NodeID
		rail int
	}
	tried := map[sender]bool{}
	for from, source := range s.Ports {
		if source == topology.NoNode || cable.port != noPort && cable.port != from {
			continue
		}
		own := sender{leaf: s.Leaf(source), rail: s.ports[from].Rail}
		if tried[own] {
			continue
		}
		tried[own] = true
		for to, target := range s.Ports {
			isPeer := to != from && target != topology.NoNode && s.ports[to].Rail == own.rail
			if isPeer && crosses(s.Router.Route(source, target, flow.Header{}).Links, cable.id) {
				return replay(from, to)
			}
		}
	}
	return ""
}

// withCandidates says what the files may call a traced cable or switch that they could not name for certain.
func (s *Site) withCandidates(fault result.Fault) result.Fault {
	const most = 8
	names := s.PossibleNames(fault.Completed().Blames.Name)
	if len(names) > 0 && len(names) <= most {
		fault.Evidence = slices.Concat(fault.Evidence, []string{
			"in " + strings.Join(s.Sources, ", ") + " it is one of " + strings.Join(names, ", ") +
				"; the file would need their addresses to tell which",
		})
	}
	return fault
}
