package route

import (
	"bytes"
	"net"
	"net/netip"
	"slices"

	"stride/internal/rdma"
)

type netInterface struct {
	name     string
	hardware []byte
	prefixes func() []netip.Prefix
}

// listInterfaces is empty where the kernel will not say: addresses only refine the choice.
func listInterfaces() []netInterface {
	found, _ := net.Interfaces()
	list := make([]netInterface, len(found))
	for i, one := range found {
		list[i] = netInterface{one.Name, one.HardwareAddr, func() (prefixes []netip.Prefix) {
			addrs, _ := one.Addrs()
			for _, addr := range addrs {
				if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
					prefixes = append(prefixes, prefix)
				}
			}
			return prefixes
		}}
	}
	return list
}

// prefixOf gives a local address with its subnet.
func prefixOf(interfaces []netInterface, addr netip.Addr) netip.Prefix {
	for _, one := range interfaces {
		for _, prefix := range one.prefixes() {
			if prefix.Addr() == addr.WithZone("") {
				return prefix
			}
		}
	}
	return netip.PrefixFrom(addr, addr.BitLen())
}

// Addresses lists a port's IP addresses.
func Addresses(port rdma.Port) []netip.Prefix { return addressesOf(listInterfaces(), port) }

// addressesOf gives the addresses of a port's interfaces. A RoCE GID is one even where its
// interface is out of sight.
func addressesOf(interfaces []netInterface, port rdma.Port) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, one := range interfaces {
		if slices.ContainsFunc(port.GIDs, func(gid rdma.GID) bool { return one.serves(port.Protocol, gid) }) {
			prefixes = append(prefixes, one.prefixes()...)
		}
	}
	for _, gid := range port.GIDs {
		addr := gid.Addr.Unmap()
		if port.Protocol == rdma.RoCE && !slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Addr() == addr }) {
			prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return prefixes
}

func (n netInterface) serves(protocol rdma.Protocol, gid rdma.GID) bool {
	const ipoibAddressBytes = 20
	raw := gid.Addr.As16()
	switch {
	case gid.Netdev != "":
		return gid.Netdev == n.name
	case protocol == rdma.IWARP: // its GID starts with the MAC address
		return len(n.hardware) == 6 && bytes.HasPrefix(raw[:], n.hardware)
	}
	// An IPoIB address ends with the port's GUID.
	return len(n.hardware) == ipoibAddressBytes && bytes.HasSuffix(n.hardware, raw[8:])
}
