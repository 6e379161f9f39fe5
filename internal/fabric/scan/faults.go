package scan

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/topology"
)

// maxListed bounds the source ports and the candidates that a sentence names.
const maxListed = 4

func (s *scanRun) addFault(fault result.Fault) { s.faults = append(s.faults, fault) }

// failedHosts lists those whose own port or set-up is at fault.
func (s *scanRun) failedHosts() (hosts []string) {
	for _, fault := range s.faults {
		if fault.BlamesHost() {
			hosts = append(hosts, fault.Host)
		}
	}
	return hosts
}

// nameLostHosts blames each, unless the cluster withheld it. Such a host is only a gap in the coverage.
func (s *scanRun) nameLostHosts(ctx context.Context) {
	excuses := s.Excuses(ctx)
	for i, n := range s.Nodes {
		err := n.Lost()
		if err == nil {
			continue
		}
		if excuse, excused := excuses[i]; excused {
			s.addCheck("coverage", result.Inconclusive, "%s could not be judged: %s", n.Name, excuse)
			continue
		}
		how := "was lost during the scan"
		if n.Client == nil {
			how = "could not be reached"
		}
		message := fmt.Sprintf("%s %s: %v", n.Name, how, err)
		s.addFault(result.Fault{Kind: result.Unreachable, Host: n.Name, Message: message})
	}
}

var kinds = map[locate.Symptom]result.FaultKind{
	locate.Delayed: result.Delayed,
	locate.Slow:    result.Slow,
	locate.Lossy:   result.Lossy,
	locate.Broken:  result.Broken,
}

// Wording puts what locate found into words, for a scan and for the monitor.
type Wording struct {
	Ranks []*cluster.Rank
	Rails [][]int
	// Replay gives the command that runs a flow alone.
	Replay func(flow.Key) string
	// HasTopology is set where a file or InfiniBand's tools placed some port.
	HasTopology bool
	// SmallProbes is set where losses are counted in those, and not in a stream's packets.
	SmallProbes bool
	// chosenFloor is set where the user gave the floor.
	chosenFloor bool
}

func (s *scanRun) wording() Wording {
	return Wording{
		Ranks: s.Ranks, Rails: s.rails, Replay: s.Replay,
		HasTopology: s.site.Sources != nil, chosenFloor: spec.MinBandwidth.In(s.asked),
	}
}

// Fault turns what locate found into a result's fault.
func (w Wording) Fault(found locate.Fault, topo *topology.Map) result.Fault {
	fault := result.Fault{Kind: kinds[found.Symptom], Flows: found.Flows, BadFlows: len(found.Bad)}
	figures := w.addFigures(&fault, found)
	w.addFlows(&fault, found)
	for _, candidate := range found.Candidates {
		fault.Candidates = append(fault.Candidates, w.component(candidate, topo))
	}
	switch {
	case found.BlamesPort():
		w.wordPort(&fault, found, figures)
	case found.Kind == locate.PortPair:
		w.wordPair(&fault, found, figures)
	case found.Kind == locate.Rail:
		w.wordRail(&fault, found, figures)
	case found.Partly:
		w.wordPartly(&fault, found, topo, figures)
	case found.Kind == locate.Core || len(hiddenParts(found)) > 0:
		w.wordHidden(&fault, found, topo, figures)
	case found.Candidates != nil:
		wordCandidates(&fault, found, figures)
	default:
		w.wordCableOrSwitch(&fault, found, topo, figures)
	}
	return fault
}

// addFigures gives a fault its numbers, and returns them in words.
func (w Wording) addFigures(fault *result.Fault, found locate.Fault) string {
	switch found.Symptom {
	case locate.Broken:
		return found.Err.Error()
	case locate.Lossy:
		fault.LossPercent = 100 * found.Loss.Share()
		if w.SmallProbes {
			return fmt.Sprintf("%d of %d probes (%.2g%%) were lost",
				found.Loss.Resends, found.Loss.Packets, fault.LossPercent)
		}
		if found.Gbps < found.WantedGbps {
			fault.Evidence = append(fault.Evidence, "its flows are also slow, at "+rateText(found))
		}
		return fmt.Sprintf("%d of %d packets (%.2g%%) were resent at a pace that fills no queue",
			found.Loss.Resends, found.Loss.Packets, fault.LossPercent)
	case locate.Delayed:
		return fmt.Sprintf("an idle round trip takes %v, and on similar paths %v",
			found.IdleRTT.Round(time.Microsecond), found.UsualRTT.Round(time.Microsecond))
	default:
	}
	fault.Gbps = found.Gbps
	fault.WantedGbps = found.WantedGbps
	if found.BelowFloor && !w.chosenFloor {
		return rateText(found) + ", which is half of its ceiling (--min-bw sets another floor)"
	}
	return rateText(found)
}

func rateText(found locate.Fault) string {
	return fmt.Sprintf("%.4g Gb/s where %.4g would pass", found.Gbps, found.WantedGbps)
}

// addFlows gives a fault the source ports of its bad flows, and the first of them to replay.
func (w Wording) addFlows(fault *result.Fault, found locate.Fault) {
	if len(found.Bad) == 0 {
		return
	}
	for _, bad := range found.Bad {
		port := int(bad.Header.Source.Port())
		if port != 0 && len(fault.SourcePorts) < result.MaxCandidates && !slices.Contains(fault.SourcePorts, port) {
			fault.SourcePorts = append(fault.SourcePorts, port)
		}
	}
	first := found.Bad[0]
	fault.Replay = w.Replay(first.Key)
	example := fmt.Sprintf("%s to %s", w.Ranks[first.From], w.Ranks[first.To])
	if port := first.Header.Source.Port(); port != 0 {
		example += fmt.Sprint(" from source port ", port)
	}
	fault.Evidence = append(fault.Evidence,
		fmt.Sprintf("%d of the %d flows that could show it did, such as %s", len(found.Bad), found.Flows, example))
}

func directionOf(found locate.Fault) string {
	switch {
	case found.Outbound && found.Inbound:
		return result.BothWays
	case found.Inbound:
		return result.Inbound
	}
	return result.Outbound
}

func (w Wording) wordPort(fault *result.Fault, found locate.Fault, figures string) {
	own := w.Ranks[found.ID]
	fault.Host = own.Node.Name
	fault.Device = own.Name().String()
	fault.Direction = directionOf(found)
	way := fault.Direction
	if way == result.BothWays {
		way = "both ways"
	}
	fault.Message = fmt.Sprintf("%s is %s %s against known-good peers: %s", own, fault.Kind, way, figures)
}

// wordPair blames no host, since either end may be sound.
func (w Wording) wordPair(fault *result.Fault, found locate.Fault, figures string) {
	from := w.Ranks[found.ID]
	to := w.Ranks[found.Other]
	if !found.Outbound {
		from, to = to, from
	}
	fault.Host = from.Node.Name
	fault.Device = from.Name().String()
	fault.Peer = to.Node.Name
	fault.PeerDevice = to.Name().String()
	fault.Direction = result.Outbound
	fault.Message = fmt.Sprintf("the path from %s to %s is %s: %s", from, to, fault.Kind, figures)
	if found.Outbound && found.Inbound {
		fault.Direction = result.BothWays
		fault.Message = fmt.Sprintf("the path between %s and %s is %s both ways: %s", from, to, fault.Kind, figures)
	}
	if found.Candidates != nil {
		fault.Message += "; no other flow tells the two ports apart, so either end or a switch may be the cause; " +
			"add a host to tell"
	} else {
		fault.Message += "; neither port is named by its other flows, so the cause may be a link or switch " +
			"between them, or either end's route to the other"
	}
}

// wordRail blames no host: a switch, or a setting that they all share, explains it with less.
func (w Wording) wordRail(fault *result.Fault, found locate.Fault, figures string) {
	fault.Rail = railField(found.Part)
	fault.Message = fmt.Sprintf("%s is %s all over: %s; look at its switches, and at the settings that its hosts share",
		w.groupName([2]int{found.ID, found.Other}), fault.Kind, figures)
	if fault.Kind == result.Broken {
		fault.Message += "; " + fabric.SideRailAdvice
	}
}

func railField(rails locate.Part) string {
	if rails.ID == rails.Other {
		return strconv.Itoa(rails.ID)
	}
	return fmt.Sprintf("%d-%d", rails.ID, rails.Other)
}

// wordPartly names a part that some flows cross at full rate.
func (w Wording) wordPartly(fault *result.Fault, found locate.Fault, topo *topology.Map, figures string) {
	blames := w.component(found.Part, topo)
	blames.Name = "the paths through " + blames.Name
	fault.Scope = result.LinkScope
	fault.Blames = &blames
	fault.Message = fmt.Sprintf("some of %s are %s%s: %s; its other flows pass, so the cause is a bond's member, "+
		"or a cable or switch that stride cannot see", blames.Name, fault.Kind, sourcePortsText(fault), figures)
}

// hiddenParts lists the hidden paths that a fault may lie in.
func hiddenParts(found locate.Fault) []locate.Part {
	parts := found.Candidates
	if parts == nil {
		parts = []locate.Part{found.Part}
	}
	return slices.DeleteFunc(slices.Clone(parts), func(part locate.Part) bool { return part.Kind != locate.Paths })
}

// wordHidden says what is known of a fault on paths whose cables are not known.
func (w Wording) wordHidden(fault *result.Fault, found locate.Fault, topo *topology.Map, figures string) {
	fault.Scope = result.LinkScope
	hidden := hiddenParts(found)
	var blames result.Component
	switch {
	case found.Kind == locate.Core:
		blames.Name = "the paths between the leaves of " + w.groupName([2]int{found.ID, found.Other})
		fault.Scope = result.SwitchScope
		fault.Evidence = append(fault.Evidence, "bad flows cross most leaves, as a bad spine's would")
	case len(hidden) > 1:
		one := w.component(hidden[0], topo)
		other := w.component(hidden[1], topo)
		blames.Name = fmt.Sprintf("the paths between %s and %s", placeOf(hidden[0], topo), placeOf(hidden[1], topo))
		blames.Addresses = slices.Concat(one.Addresses, other.Addresses)
	default:
		blames = w.component(hidden[0], topo)
		if directionOf(found) == result.Inbound {
			blames.Name = "the paths into " + placeOf(hidden[0], topo)
		}
		fault.Direction = directionOf(found)
		fault.Candidates = append(fault.Candidates, w.uplinksOf(hidden[0], topo)...)
	}
	fault.Blames = &blames
	fault.Message = fmt.Sprintf("one of %s is %s%s: %s", blames.Name, fault.Kind, sourcePortsText(fault), figures)
	// Only a class that is below its floor as a whole is named without retests in a direction.
	if !found.Outbound && !found.Inbound {
		fault.Message = fmt.Sprintf("all of %s are %s: %s", blames.Name, fault.Kind, figures)
		return
	}
	why := "the cables that these flows take are not known"
	if !w.HasTopology {
		why += "; --topology may add them"
	}
	if topo.Varies {
		why = "the switches vary a flow's path, so the cable is not known and a replay may take another"
	}
	fault.Evidence = append(fault.Evidence, why)
}

func sourcePortsText(fault *result.Fault) string {
	if fault.SourcePorts == nil {
		return ""
	}
	var ports []string
	for _, port := range slices.Sorted(slices.Values(fault.SourcePorts[:min(len(fault.SourcePorts), maxListed)])) {
		ports = append(ports, strconv.Itoa(port))
	}
	if len(ports) == 1 {
		return " (source port " + ports[0] + ")"
	}
	return " (source ports " + strings.Join(ports, ", ") + ")"
}

// wordCandidates names parts that the same flows cross. A port among them is not blamed.
func wordCandidates(fault *result.Fault, found locate.Fault, figures string) {
	fault.Scope = result.LinkScope
	if found.Candidates[0].Kind == locate.Switch {
		fault.Scope = result.SwitchScope
	}
	blames := result.Component{}
	var names []string
	for _, candidate := range fault.Candidates[:min(len(fault.Candidates), maxListed)] {
		names = append(names, candidate.Name)
		blames.Addresses = append(blames.Addresses, candidate.Addresses...)
	}
	blames.Name = "one of " + strings.Join(names, ", ")
	if more := len(fault.Candidates) - maxListed; more > 0 {
		blames.Name += fmt.Sprintf(" and %d more", more)
	}
	slices.Sort(blames.Addresses)
	blames.Addresses = slices.Compact(blames.Addresses)
	fault.Blames = &blames
	fault.Message = fmt.Sprintf("%s is %s: %s; no flow between these hosts tells them apart, so add hosts on other "+
		"leaves, or on the same one", blames.Name, fault.Kind, figures)
}

func (w Wording) wordCableOrSwitch(fault *result.Fault, found locate.Fault, topo *topology.Map, figures string) {
	blames := w.component(found.Part, topo)
	fault.Blames = &blames
	if found.Kind == locate.Switch {
		fault.Scope = result.SwitchScope
		fault.Message = fmt.Sprintf("the switch %s is %s on all of its cables to one tier: %s",
			blames.Name, fault.Kind, figures)
		return
	}
	fault.Scope = result.LinkScope
	way := ""
	// A dead or delaying cable also shows in flows that only come back over it.
	if found.Symptom == locate.Slow || found.Symptom == locate.Lossy {
		fault.Direction = directionOf(found)
		way = map[string]string{
			result.Outbound: " on the way up", result.Inbound: " on the way down", result.BothWays: " both ways",
		}[fault.Direction]
	}
	fault.Message = fmt.Sprintf("the cable %s is %s%s: %s", blames.Name, fault.Kind, way, figures)
	if topo.Cables[found.ID].Inferred {
		fault.Evidence = append(fault.Evidence, "traces stop at it, and it answered none")
		fault.Evidence = append(fault.Evidence, endsOfSilentCable(topo, found.ID)...)
	}
}

// endsOfSilentCable says how to find a cable that has shown no address. Those of its switches belong to sound
// cables, so they are not among what the fault blames.
func endsOfSilentCable(topo *topology.Map, cable int) (evidence []string) {
	for _, end := range topo.Cables[cable].Ends {
		addresses := addressesOf(&topo.Nodes[end.Node])
		if end.Address.IsValid() || addresses == nil {
			continue
		}
		evidence = append(evidence, fmt.Sprintf("one end is on the switch whose other ports have %s",
			strings.Join(addresses[:min(len(addresses), maxListed)], ", ")))
	}
	return evidence
}
