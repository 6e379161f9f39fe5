package route

import (
	"cmp"
	"net/netip"
	"slices"

	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// onNetwork gives those of the addresses that --data-addr chooses.
func (m offerMaker) onNetwork(addresses []netip.Prefix) (chosen []netip.Prefix) {
	network := spec.DataAddress.Of(m.choices)
	netdevs := netdevsOf(m.interfaces, addresses)
	for _, prefix := range addresses {
		if network.Has(prefix.Addr(), netdevs[prefix.Addr()]) {
			chosen = append(chosen, prefix)
		}
	}
	return chosen
}

// notOnNetwork says that --data-addr chooses none of an owner's addresses.
func (m offerMaker) notOnNetwork(owner string, addresses []netip.Prefix) error {
	network := spec.DataAddress.Of(m.choices)
	if network.Address.IsValid() {
		list := join(addresses, func(prefix netip.Prefix) string { return prefix.Addr().String() })
		return spec.DataAddress.Errorf("%s is not an address of %s, which has %s", network, owner, cmp.Or(list, "none"))
	}
	netdevs := netdevsOf(m.interfaces, addresses)
	list := join(addresses, func(prefix netip.Prefix) string {
		return prefix.String() + " on " + cmp.Or(netdevs[prefix.Addr()], "no visible interface")
	})
	return spec.DataAddress.Errorf("%s has no address on %s; it has %s", owner, network, cmp.Or(list, "none"))
}

// hostAddresses gives the built-in device the host's addresses on the chosen subnet or interface.
func (m offerMaker) hostAddresses() ([]netip.Prefix, error) {
	var all []netip.Prefix
	for _, one := range m.interfaces {
		all = append(all, one.prefixes()...)
	}
	// A peer cannot dial such an address without the name of its own interface.
	all = slices.DeleteFunc(all, func(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr().IsLinkLocalUnicast() })
	chosen := m.onNetwork(all)
	if chosen == nil {
		return nil, m.notOnNetwork("this host", all)
	}
	return chosen, nil
}

// keepOnNetwork cuts the inventory down to the ports on the chosen network, and takes the user's word
// that those are the fabric. One that has an address there and does not work is missing.
func (m offerMaker) keepOnNetwork(devices []rdma.Info) {
	var kept inventory.Inventory
	for _, port := range m.offer.Inventory {
		switch {
		case m.offer.offers(port.Device, port.Number):
			port = inventory.Port{Device: port.Device, Number: port.Number, Role: inventory.Fabric}
			port.Reason = "--data-addr chooses it"
		case port.Role != inventory.Missing || !m.isOnNetwork(devices, port):
			continue
		}
		kept = append(kept, port)
	}
	m.offer.Inventory = kept
}

func (m offerMaker) isOnNetwork(devices []rdma.Info, port inventory.Port) bool {
	i := slices.IndexFunc(devices, func(info rdma.Info) bool { return info.Name == port.Device })
	if i < 0 {
		return false
	}
	state, _ := devices[i].Port(port.Number) // one that is not there has no address
	return m.onNetwork(addressesOf(m.system, m.interfaces, state)) != nil
}
