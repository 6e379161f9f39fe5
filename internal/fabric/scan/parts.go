package scan

import (
	"fmt"
	"net/netip"

	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/topology"
)

func (w Wording) railName(rail int) string {
	return fmt.Sprintf("rail %d (that of %s)", rail, w.Ranks[w.Rails[rail][0]])
}

// groupName calls a rail, or the paths between two, by name.
func (w Wording) groupName(rails [2]int) string {
	if rails[0] == rails[1] {
		return w.railName(rails[0])
	}
	return fmt.Sprintf("the way between %s and %s", w.railName(rails[0]), w.railName(rails[1]))
}

// component names a port, a cable, a switch or its hidden paths.
func (w Wording) component(part locate.Part, topo *topology.Map) result.Component {
	switch part.Kind {
	case locate.Port:
		r := w.Ranks[part.ID]
		return result.Component{
			Name:      result.PortName(r.Node.Name, r.Name().String()),
			Addresses: texts(w.addressOf(part.ID, topo)),
		}
	case locate.Cable:
		ends := topo.Cables[part.ID].Ends
		return result.Component{
			Name:      topo.CableName(topology.CableID(part.ID)),
			Addresses: texts(ends[0].Address, ends[1].Address),
		}
	case locate.Paths:
		return result.Component{
			Name:      "the paths out of " + placeOf(part, topo),
			Addresses: addressesOf(&topo.Nodes[part.ID]),
		}
	default:
		return result.Component{Name: topo.Nodes[part.ID].Name, Addresses: addressesOf(&topo.Nodes[part.ID])}
	}
}

// placeOf calls a switch by its subnet, unless a source has given it a name of its own.
func placeOf(part locate.Part, topo *topology.Map) string {
	node := &topo.Nodes[part.ID]
	if node.Subnet.IsValid() && node.Name == "leaf "+node.Subnet.String() {
		return node.Subnet.String()
	}
	return node.Name
}

// uplinksOf lists the known cables that a switch's hidden paths may take.
func (w Wording) uplinksOf(paths locate.Part, topo *topology.Map) (cables []result.Component) {
	for _, link := range topo.Leaving(topology.NodeID(paths.ID)) {
		if topo.Nodes[topo.To(link).Node].Tier > topo.Nodes[paths.ID].Tier {
			cables = append(cables, w.component(locate.Part{Kind: locate.Cable, ID: int(link.Cable())}, topo))
		}
	}
	return cables
}

// addressOf is the one that a port's flows used, as far as that is known.
func (w Wording) addressOf(port int, topo *topology.Map) netip.Addr {
	if topo != nil && topo.Ports[port] != topology.NoNode {
		if addresses := topo.Nodes[topo.Ports[port]].Addresses; len(addresses) > 0 {
			return addresses[0]
		}
	}
	return w.Ranks[port].Address().Addr()
}

func addressesOf(node *topology.Node) []string {
	addresses := texts(node.Addresses...)
	if node.Subnet.IsValid() {
		addresses = append(addresses, node.Subnet.String())
	}
	return addresses
}

// texts leaves out the addresses that are not known.
func texts(addresses ...netip.Addr) (known []string) {
	for _, address := range addresses {
		if address.IsValid() {
			known = append(known, address.String())
		}
	}
	return known
}
