package report

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stride/internal/report/chart"
	"stride/internal/result"
)

const (
	// mostDrawnPorts is how many get a box each. Past it, the ports of a switch share one.
	mostDrawnPorts = 72
	// mostBadges is how many faults are numbered in the drawing. The others are only coloured.
	mostBadges = 24
	// mostTiers keeps a ring or a chain of switches from making a tower.
	mostTiers = 5
)

// fabricPicture turns a scan into a chart.Network.
type fabricPicture struct {
	scan *result.Scan
	// switches and cables are by name. ports is by the names of ports, devices and hosts.
	switches map[string]*chart.Node
	cables   map[string]*chart.Wire
	ports    map[string][]*chart.Node
	// leafOf names the switch that each port of the scan is drawn under.
	leafOf []string
	tierOf map[*chart.Node]int

	network chart.Network
}

// fabricFigure draws the ports and switches, and marks what each fault blames with its number.
func fabricFigure(run *result.Run, units Units) chart.Network {
	scan := run.Scanned()
	if scan == nil || len(scan.Ports) == 0 {
		return chart.Network{}
	}
	p := fabricPicture{
		scan: scan, network: chart.Network{Title: "The fabric"},
		switches: map[string]*chart.Node{}, cables: map[string]*chart.Wire{},
		ports: map[string][]*chart.Node{}, tierOf: map[*chart.Node]int{},
	}
	p.addSwitches()
	p.addCables()
	leaves := p.addLeaves()
	p.addPorts(leaves, units)
	p.joinLeaves(leaves)
	p.addTiers(leaves)
	for i, fault := range faultsOf(run) {
		p.markFault(fault, i+1)
	}
	p.network.Caption = p.caption(len(run.Faults))
	return p.network
}

func (p *fabricPicture) topology() result.Topology { return orZero(p.scan.Topology) }

func (p *fabricPicture) switchNamed(name string) *chart.Node {
	if p.switches[name] == nil {
		p.switches[name] = &chart.Node{Name: Clean(name)}
	}
	return p.switches[name]
}

func (p *fabricPicture) addSwitches() {
	const mostAddresses = 4
	for _, known := range p.topology().Switches {
		node := p.switchNamed(known.Name)
		node.Unknown = known.Unknown
		node.Tip = Clean(joined(": ", known.Name, SomeOf(known.Addresses, mostAddresses)))
		p.tierOf[node] = known.Tier
	}
}

func (p *fabricPicture) addWire(from, to *chart.Node, marking chart.Marking) *chart.Wire {
	wire := &chart.Wire{From: from, To: to, Marking: marking}
	p.network.Wires = append(p.network.Wires, wire)
	return wire
}

func (p *fabricPicture) addCables() {
	for _, cable := range p.topology().Cables {
		marking := chart.Marking{Tip: Clean(cable.Name), Unknown: cable.Flows == 0}
		if cable.Flows > 0 {
			marking.Tip += ": crossed by " + Plural(cable.Flows, "flow")
		}
		p.cables[cable.Name] = p.addWire(p.switchNamed(cable.A.Switch), p.switchNamed(cable.B.Switch), marking)
	}
}

var digits = regexp.MustCompile(`\d+`)

// sortKey pads numbers, so that node2 comes before node10.
func sortKey(name string) string {
	const widest = 10
	return digits.ReplaceAllStringFunc(name, func(number string) string { return padLeft(number, widest) })
}

func sortedNames(names []string) []string {
	keys := make(map[string]string, len(names))
	for _, name := range names {
		keys[name] = sortKey(name)
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(keys[a], keys[b]), cmp.Compare(a, b)) })
	return names
}

// addLeaves lists the switches that have ports. A port that hangs on none gets a stand-in for its rail's,
// and one that is on no rail either, such as a host that was not reached, has the leaf "".
func (p *fabricPicture) addLeaves() []string {
	leaves := map[string]bool{}
	hasRails := slices.ContainsFunc(p.scan.Ports, func(port result.ScanPort) bool { return port.Rail != "" })
	for _, port := range p.scan.Ports {
		leaf := port.Switch
		if leaf == "" && (port.Rail != "" || !hasRails && p.scan.Topology == nil) {
			leaf = joined(" of rail ", "unknown switches", port.Rail)
			p.switchNamed(leaf).Unknown = true
		}
		p.leafOf = append(p.leafOf, leaf)
		leaves[leaf] = true
	}
	for _, known := range p.topology().Switches {
		if known.Tier == 1 {
			leaves[known.Name] = true
		}
	}
	return sortedNames(slices.Collect(maps.Keys(leaves)))
}

// addPorts makes the lowest tier.
func (p *fabricPicture) addPorts(leaves []string, units Units) {
	under := map[string][]*result.ScanPort{}
	hosts := map[string]bool{}
	for i := range p.scan.Ports {
		under[p.leafOf[i]] = append(under[p.leafOf[i]], &p.scan.Ports[i])
		hosts[p.scan.Ports[i].Host] = true
	}
	tier := chart.Tier{Label: Plural(len(p.scan.Ports), "port")}
	add := func(node *chart.Node, leaf string, ports ...*result.ScanPort) {
		tier.Nodes = append(tier.Nodes, node)
		if leaf != "" {
			p.addWire(node, p.switchNamed(leaf), chart.Marking{})
		}
		for _, port := range ports {
			for _, name := range slices.Compact(port.Aliases()) {
				p.ports[name] = append(p.ports[name], node)
			}
		}
	}
	for _, leaf := range leaves {
		if len(p.scan.Ports) > mostDrawnPorts {
			node := &chart.Node{Name: Plural(len(under[leaf]), "port")}
			node.Tip = Clean(joined(" on ", node.Name, leaf))
			add(node, leaf, under[leaf]...)
			continue
		}
		for _, port := range under[leaf] {
			node := &chart.Node{Name: Clean(port.Name())}
			if len(hosts) == len(p.scan.Ports) {
				node.Name = Clean(port.Host)
			}
			node.Tip = Clean(port.Name() + ", " + portSummary(port, units))
			node.Unknown = port.Verdict == result.PortNotMeasured
			add(node, leaf, port)
		}
	}
	p.network.Tiers = []chart.Tier{tier}
}

// joinLeaves stands one unknown switch over the leaves of a rail whose uplinks are not known.
func (p *fabricPicture) joinLeaves(leaves []string) {
	cabled := map[*chart.Node]bool{}
	for _, wire := range p.cables {
		cabled[wire.From] = true
		cabled[wire.To] = true
	}
	railOf := map[string]string{}
	leavesOn := map[string]int{}
	for i, leaf := range p.leafOf {
		if _, seen := railOf[leaf]; !seen && leaf != "" {
			railOf[leaf] = p.scan.Ports[i].Rail
			leavesOn[railOf[leaf]]++
		}
	}
	for _, leaf := range leaves {
		rail, hasPorts := railOf[leaf]
		if !hasPorts || cabled[p.switchNamed(leaf)] || leavesOn[rail] < 2 {
			continue
		}
		above := p.switchNamed("unknown switches above")
		above.Unknown = true
		p.tierOf[above] = 2
		p.addWire(p.switchNamed(leaf), above, chart.Marking{Unknown: true, Tip: Clean("the uplinks of " + leaf)})
	}
}

// addTiers makes the rows of switches. One whose tier is not known stands above those that are.
func (p *fabricPicture) addTiers(leaves []string) {
	rows := make([][]*chart.Node, mostTiers+2)
	isLeaf := map[string]bool{}
	for _, name := range leaves {
		isLeaf[name] = true
		if name != "" {
			rows[1] = append(rows[1], p.switchNamed(name))
		}
	}
	for _, name := range sortedNames(slices.Collect(maps.Keys(p.switches))) {
		node := p.switches[name]
		tier := min(p.tierOf[node], mostTiers)
		if tier < 2 {
			tier = mostTiers + 1
		}
		if name == "" || !isLeaf[name] {
			rows[tier] = append(rows[tier], node)
		}
	}
	for tier, nodes := range rows {
		if nodes == nil {
			continue
		}
		label := fmt.Sprintf("tier %d (%d)", tier, len(nodes))
		if tier > mostTiers {
			label = fmt.Sprintf("others (%d)", len(nodes))
		}
		if !slices.ContainsFunc(nodes, func(node *chart.Node) bool { return !node.Unknown }) {
			label = "switches"
		}
		p.network.Tiers = append(p.network.Tiers, chart.Tier{Label: label, Nodes: nodes})
	}
}

func (p *fabricPicture) hasDashes() bool {
	return slices.ContainsFunc(p.network.Wires, func(w *chart.Wire) bool {
		return w.Unknown || w.From.Unknown || w.To.Unknown
	})
}

func (p *fabricPicture) caption(faults int) string {
	topology := p.topology()
	var sentences []string
	add := func(applies bool, sentence string) {
		if applies {
			sentences = append(sentences, sentence)
		}
	}
	add(faults == 0, "No fault was found.")
	hasTone := func(tone chart.Tone) bool {
		return slices.ContainsFunc(p.network.Legend, func(key chart.Key) bool { return key.Tone == tone })
	}
	add(hasTone(chart.Bad), "Red is at fault.")
	add(hasTone(chart.Doubtful), "Amber marks where a fault may lie, since the evidence fits several parts.")
	add(faults > mostBadges, fmt.Sprintf("The first %d of %d faults are numbered.", mostBadges, faults))
	add(len(p.scan.Ports) > mostDrawnPorts, "The ports of a switch share a box.")
	add(p.hasDashes(), "What is dashed is unknown, or not known to have been measured.")
	add(topology.OmittedCables > 0, fmt.Sprintf("%d more cables are not stored.", topology.OmittedCables))
	add(topology.Sources != nil, "From "+strings.Join(topology.Sources, ", ")+".")
	return Clean(strings.Join(sentences, " "))
}
