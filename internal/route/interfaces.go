package route

import (
	"bytes"
	"net"
	"net/netip"
	"slices"
	"sync"

	"stride/internal/host"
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
		list[i] = netInterface{one.Name, one.HardwareAddr, sync.OnceValue(func() (prefixes []netip.Prefix) {
			addrs, _ := one.Addrs()
			for _, addr := range addrs {
				if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
					prefixes = append(prefixes, prefix)
				}
			}
			return prefixes
		})}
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

// netdevsOf names the interface that has each address.
func netdevsOf(interfaces []netInterface, addresses []netip.Prefix) map[netip.Addr]string {
	names := map[netip.Addr]string{}
	for _, one := range interfaces {
		for _, prefix := range one.prefixes() {
			if slices.Contains(addresses, prefix) {
				names[prefix.Addr()] = one.name
			}
		}
	}
	return names
}

// Addresses lists a port's IP addresses.
func Addresses(system host.System, port rdma.Port) []netip.Prefix {
	return addressesOf(system, listInterfaces(), port)
}

// addressesOf gives the addresses of a port's interfaces. Where none is in sight, a RoCE GID stands for
// one. Beside those in sight, such a GID is another pod's or the host's.
func addressesOf(system host.System, interfaces []netInterface, port rdma.Port) []netip.Prefix {
	var names []string
	for _, gid := range port.GIDs {
		names = append(names, gid.Netdev)
		if port.Protocol == rdma.IWARP {
			names = append(names, system.VLANsOn(gid.Netdev)...)
		}
	}
	var prefixes []netip.Prefix
	for _, one := range interfaces {
		isPorts := func(gid rdma.GID) bool { return one.hasAddressOf(port.Protocol, gid) }
		if slices.Contains(names, one.name) || slices.ContainsFunc(port.GIDs, isPorts) {
			prefixes = append(prefixes, one.prefixes()...)
		}
	}
	if port.Protocol != rdma.RoCE {
		return prefixes
	}
	anyInSight := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !p.Addr().IsLinkLocalUnicast() })
	for _, gid := range port.GIDs {
		addr := gid.Addr.Unmap()
		isListed := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Addr() == addr })
		isAnothers := anyInSight && gid.Netdev == ""
		if !isListed && !isAnothers {
			prefixes = append(prefixes, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return prefixes
}

// hasAddressOf goes by the hardware address, as rdma_cm does. VLANs, IPoIB children and bonds take
// theirs from the port, although its GID names only its own interface.
func (n netInterface) hasAddressOf(protocol rdma.Protocol, gid rdma.GID) bool {
	const macBytes, ipoibAddressBytes = 6, 20
	raw := gid.Addr.As16()
	switch protocol {
	case rdma.IWARP: // its GID starts with the MAC address
		return len(n.hardware) == macBytes && bytes.HasPrefix(raw[:], n.hardware)
	case rdma.InfiniBand: // an IPoIB address ends with the port's GUID
		return len(n.hardware) == ipoibAddressBytes && bytes.HasSuffix(n.hardware, raw[8:])
	}
	return false
}
