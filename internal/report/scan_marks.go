package report

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// markFault colours what a fault blames, or where that is not in the drawing, its candidates.
func (p *fabricPicture) markFault(fault result.Fault, number int) {
	tone := chart.Bad
	parts := p.blamed(fault)
	if parts == nil {
		tone = chart.Doubtful
		parts = p.suspected(fault)
	}
	for _, part := range parts {
		if part.Tone != chart.Bad {
			part.Tone = tone
		}
	}
	if number > mostBadges {
		return
	}
	badge := chart.Key{Name: Clean(FaultTitle(fault)), Badge: strconv.Itoa(number), Tone: tone}
	p.network.Legend = append(p.network.Legend, badge)
	const mostCopies = 4
	for _, part := range parts[:min(len(parts), mostCopies)] {
		part.Badges = append(part.Badges, badge)
	}
}

// partsNamed finds a cable, a switch, or the ports of a host or a device.
func (p *fabricPicture) partsNamed(name string) []*chart.Marking {
	if wire := p.cables[name]; wire != nil {
		return []*chart.Marking{&wire.Marking}
	}
	if node := p.switches[name]; node != nil {
		return []*chart.Marking{&node.Marking}
	}
	return p.portsNamed(name)
}

func (p *fabricPicture) portsNamed(name string) (parts []*chart.Marking) {
	for _, node := range slices.Compact(slices.Clone(p.ports[name])) {
		parts = append(parts, &node.Marking)
	}
	return parts
}

func (p *fabricPicture) blamed(fault result.Fault) []*chart.Marking {
	switch {
	case fault.BlamesHost():
		if parts := p.portsNamed(result.PortName(fault.Host, fault.Device)); parts != nil {
			return parts
		}
		return p.portsNamed(fault.Host)
	case fault.Scope == result.LinkScope && p.cables[fault.Blames.Name] != nil,
		fault.Scope == result.SwitchScope && p.switches[fault.Blames.Name] != nil:
		return p.partsNamed(fault.Blames.Name)
	}
	return nil
}

// suspected is a fault's candidates, a pair's ends, or the leaves or uplinks that it has in common.
func (p *fabricPicture) suspected(fault result.Fault) (parts []*chart.Marking) {
	if fault.Scope == result.PairScope {
		parts = slices.Concat(
			p.blamed(result.Fault{Host: fault.Host, Device: fault.Device}),
			p.blamed(result.Fault{Host: fault.Peer, Device: fault.PeerDevice}),
		)
	}
	for _, candidate := range fault.Candidates {
		parts = append(parts, p.partsNamed(candidate.Name)...)
	}
	if through, isPartly := strings.CutPrefix(fault.Blames.Name, "the paths through "); isPartly {
		parts = append(parts, p.partsNamed(through)...)
	}
	if parts != nil {
		return parts
	}
	leaves := p.leavesOf(fault)
	if fault.Scope == result.SwitchScope && len(leaves) == 0 && len(p.network.Tiers) > 2 {
		// It is some switch above the leaves.
		for _, node := range p.network.Tiers[2].Nodes {
			parts = append(parts, &node.Marking)
		}
		return parts
	}
	for _, wire := range p.network.Wires {
		isUplink := leaves[wire.From] && p.tierOf[wire.To] > 1 || leaves[wire.To] && p.tierOf[wire.From] > 1
		if isUplink && fault.Scope == result.LinkScope {
			parts = append(parts, &wire.Marking)
		}
	}
	if parts != nil || len(p.network.Tiers) < 2 {
		return parts
	}
	for _, node := range p.network.Tiers[1].Nodes {
		if leaves[node] {
			parts = append(parts, &node.Marking)
		}
	}
	return parts
}

// leavesOf finds the leaves of a rail's fault, or those that a fault gives the name or the subnet of.
func (p *fabricPicture) leavesOf(fault result.Fault) map[*chart.Node]bool {
	var subnets []netip.Prefix
	for _, address := range fault.Blames.Addresses {
		if subnet, err := netip.ParsePrefix(address); err == nil {
			subnets = append(subnets, subnet)
		}
	}
	leaves := map[*chart.Node]bool{}
	for i, port := range p.scan.Ports {
		leaf := p.leafOf[i]
		address, _ := netip.ParseAddr(port.Address) // no subnet contains the zero value
		inSubnet := slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
		isNamed := strings.HasSuffix(" "+fault.Blames.Name, " "+leaf) || slices.Contains(fault.Blames.Addresses, leaf)
		onRail := fault.Scope == result.RailScope && (fault.Rail == port.Rail || fault.Rail == result.EveryRail)
		if leaf != "" && (inSubnet || isNamed || onRail) {
			leaves[p.switches[leaf]] = true
		}
	}
	return leaves
}
