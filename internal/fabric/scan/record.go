package scan

import (
	"fmt"
	"strconv"
	"strings"

	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/topology"
)

// summary is what the result keeps of a scan besides its faults.
func (s *scanRun) summary(verdict locate.Verdict) result.Scan {
	coverage := verdict.Coverage
	scan := result.Scan{
		Topology: s.topologyOf(verdict),
		Coverage: result.Coverage{
			Cables: coverage.Cables, CrossedCables: coverage.Measured, Paths: coverage.Flows, Rounds: s.Rounds,
			Message: coverageText(coverage),
		},
	}
	for number, rail := range s.rails {
		for _, port := range rail {
			entry := s.portEntry(port, verdict)
			entry.Rail = strconv.Itoa(number)
			scan.Ports = append(scan.Ports, entry)
		}
	}
	return scan
}

func (s *scanRun) portEntry(port int, verdict locate.Verdict) result.ScanPort {
	r := s.Ranks[port]
	entry := result.ScanPort{Host: r.Node.Name, Device: r.Name().String()}
	if address := s.wording().addressOf(port, verdict.Map); address.IsValid() {
		entry.Address = address.String()
	}
	if topo := verdict.Map; topo != nil && topo.Ports[port] != topology.NoNode {
		if leaf := topo.Leaf(topo.Ports[port]); leaf != topology.NoNode && topo.Nodes[leaf].IsSwitch() {
			entry.Switch = topo.Nodes[leaf].Name
		}
	}
	if verdict.Ports == nil {
		return entry
	}
	figures := verdict.Ports[port]
	entry.Flows = figures.Flows
	entry.OwnFlows = figures.OwnFlows
	entry.SendGbps = figures.SendGbps
	entry.ReceiveGbps = figures.ReceiveGbps
	entry.RoundTripNs = float64(figures.IdleRTT)
	if figures.Loss.Packets > 0 {
		entry.LossPercent = new(100 * figures.Loss.Share())
	}
	return entry
}

// coverageText says what the counts do not.
func coverageText(c locate.Coverage) string {
	switch {
	case c.HiddenLeaves > 0:
		return fmt.Sprintf("the cables of some paths are not known, so each such leaf carried at least %d flows "+
			"each way; %d take a given one of %d equal-cost paths with a chance of 99%%",
			c.HiddenFlows, c.HiddenWanted, c.HiddenPaths)
	case c.Cables == 0:
		return "no cables between switches were seen, so any equal-cost paths were met only by chance"
	}
	return ""
}

// topologyOf is nil where no switch is known.
func (s *scanRun) topologyOf(verdict locate.Verdict) *result.Topology {
	topo := verdict.Map
	if topo == nil {
		return nil
	}
	stored := &result.Topology{Sources: s.site.SourcesOf(topo)}
	for i := range topo.Nodes {
		if node := &topo.Nodes[i]; node.IsSwitch() {
			stored.Switches = append(stored.Switches, result.Switch{
				Name: node.Name, Tier: node.Tier, Addresses: addressesOf(node), Unknown: node.Group,
			})
		}
	}
	if stored.Switches == nil {
		return nil
	}
	storedEnd := func(end topology.End) result.CableEnd {
		return result.CableEnd{
			Switch: topo.Nodes[end.Node].Name, Port: end.Port, Address: strings.Join(texts(end.Address), ""),
		}
	}
	for id, cable := range topo.Cables {
		a := cable.Ends[0]
		b := cable.Ends[1]
		if topo.Nodes[a.Node].IsSwitch() && topo.Nodes[b.Node].IsSwitch() {
			stored.Cables = append(stored.Cables, result.Cable{
				Name: topo.CableName(topology.CableID(id)), A: storedEnd(a), B: storedEnd(b),
				Flows: verdict.Coverage.FlowsOver[id],
			})
		}
	}
	return stored
}
