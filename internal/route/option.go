package route

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// address is one way to name a port.
type address struct {
	gid    rdma.GID
	prefix netip.Prefix
}

func (a address) String() string {
	if a.gid.Addr.IsValid() {
		return "GID " + describeGID(a.gid)
	}
	return a.prefix.Addr().String()
}

// addresses lists the ways to name the port that suit the test.
func (s side) addresses(test spec.Spec) []address {
	var all []address
	switch protocol := s.port.Protocol; {
	case protocol == rdma.RoCE:
		for _, gid := range s.GIDs {
			i := slices.IndexFunc(s.Addresses, func(p netip.Prefix) bool { return p.Addr() == gid.Addr.Unmap() })
			if i >= 0 {
				all = append(all, address{gid, s.Addresses[i]})
			}
		}
	case protocol == rdma.IWARP || spec.RDMACM.Of(test):
		for _, prefix := range s.Addresses {
			all = append(all, address{prefix: prefix})
		}
	case len(s.GIDs) > 0:
		return []address{{s.GIDs[0], netip.PrefixFrom(s.GIDs[0].Addr, 64)}}
	}
	return slices.DeleteFunc(all, func(a address) bool {
		addr, wanted := a.prefix.Addr(), s.offer.DataAddress.WithZone("")
		return spec.IPv6.Of(test) && addr.Is4() || wanted.IsValid() && addr != wanted
	})
}

func (s side) onFabric() bool { return s.offer.Role(s.Candidate) == inventory.Fabric }

// option is a rail that could work, and how likely it is to be what the user wants.
type option struct {
	client, server side
	ours, theirs   address
	merit          []float64
}

func (o option) String() string { return fmt.Sprintf("%s to %s", o.client.end(), o.server.end()) }

func count(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func newOption(client, server side, ours, theirs address) option {
	a, b := ours.prefix.Addr(), theirs.prefix.Addr()
	o := option{client: client, server: server, ours: ours, theirs: theirs}
	o.merit = []float64{
		count(o.routable()),
		count(client.onFabric()) + count(server.onFabric()),
		count(o.routable() && ours.prefix.Contains(b) && theirs.prefix.Contains(a)),
		count(client.device.Kind == rdma.Hardware) + count(server.device.Kind == rdma.Hardware),
		min(client.port.RateGbps, server.port.RateGbps),
		count(ours.gid.Type != rdma.GIDRoCEv1),
		count(b == server.offer.Control) + count(a == client.offer.Control),
		count(a.Is4()),
		count(client.port.Protocol != rdma.IWARP),
		count(client.Device == server.Device) + count(client.Port == server.Port),
		count(a == b),
	}
	return o
}

// bestOption pairs two ports' addresses, or says why they cannot reach each other.
func bestOption(test spec.Spec, client, server side) (option, error) {
	if client.port.Protocol != server.port.Protocol {
		return option{}, protocolMismatch(client, server)
	}
	var options []option
	ours, theirs := client.addresses(test), server.addresses(test)
	for _, a := range ours {
		for _, b := range theirs {
			x, y := a.prefix.Addr(), b.prefix.Addr()
			if a.gid.Type == b.gid.Type && x.Is4() == y.Is4() &&
				(x.IsLinkLocalUnicast() == y.IsLinkLocalUnicast() || client.port.Protocol != rdma.RoCE || client.offer.GIDNamed && server.offer.GIDNamed) {
				options = append(options, newOption(client, server, a, b))
			}
		}
	}
	if len(options) > 0 {
		return slices.MaxFunc(options, byMerit), nil
	}
	for _, end := range []side{client, server} {
		if len(end.Addresses) == 0 && (end.port.Protocol == rdma.IWARP || spec.RDMACM.Of(test)) {
			return option{}, fmt.Errorf("%s has no IP address, which rdma_cm needs; give one to %s, or to a VLAN or IPoIB child on it",
				end, cmp.Or(end.port.Netdev().Name, "its network interface"))
		}
	}
	describe := func(list []address) string { return cmp.Or(join(list, address.String), "no suitable IP address") }
	return option{}, fmt.Errorf("%s has %s, and %s has %s: the two need the same RoCE version and address family; "+
		"leave out -x and --ipv6, or give both interfaces an address of one family", client, describe(ours), server, describe(theirs))
}

// gbps is the slower link's rate, or 0 where the option is not routable hardware.
func (o option) gbps() float64 {
	return count(o.routable() && o.client.device.Kind == rdma.Hardware && o.server.device.Kind == rdma.Hardware) * min(o.client.port.RateGbps, o.server.port.RateGbps)
}

func (o option) routable() bool {
	return o.client.port.Protocol == rdma.InfiniBand || !o.ours.prefix.Addr().IsLinkLocalUnicast()
}

func byMerit(a, b option) int { return slices.Compare(a.merit, b.merit) }

func protocolMismatch(client, server side) error {
	advice := "name devices of one kind with -d; stride probe lists them"
	for _, end := range []side{client, server} {
		if end.device.Kind != rdma.Builtin {
			continue
		}
		advice = "give both ends -d " + end.Device + " to measure TCP, or name an RDMA device on each"
		if end.offer.Fallback {
			advice = fmt.Sprintf("%s shows no RDMA device, so run stride doctor there, or give both ends -d %s to measure TCP",
				end.offer.Facts.Name, end.Device)
		}
	}
	return fmt.Errorf("%s speaks %s, and %s speaks %s, so they cannot connect; %s",
		client, client.port.Protocol, server, server.port.Protocol, advice)
}
