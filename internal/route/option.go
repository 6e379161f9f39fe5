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
		const subnetPrefixBits = 64
		return []address{{s.GIDs[0], netip.PrefixFrom(s.GIDs[0].Addr, subnetPrefixBits)}}
	}
	return slices.DeleteFunc(all, func(a address) bool {
		addr := a.prefix.Addr()
		wanted := s.offer.DataAddress.WithZone("")
		wrongFamily := spec.IPv6.Of(test) && addr.Is4()
		notWanted := wanted.IsValid() && addr != wanted
		return wrongFamily || notWanted
	})
}

func (s side) onFabric() bool { return s.offer.Role(s.Candidate) == inventory.Fabric }

func (s side) isHardware() bool { return s.device.Kind == rdma.Hardware }

// option is a rail that could work.
type option struct {
	client, server side
	ours, theirs   address
	// whyAddresses names the preferences that chose ours and theirs.
	whyAddresses string
	// reusesPort is set where an earlier rail has a port that the user did not name.
	reusesPort bool
	// sameRail is set where the two ports are each other's counterparts.
	sameRail bool
}

func (o option) String() string { return fmt.Sprintf("%s to %s", o.client.end(), o.server.end()) }

func (o option) sameSubnet() bool {
	ours := o.ours.prefix
	theirs := o.theirs.prefix
	return o.routable() && ours.Contains(theirs.Addr()) && theirs.Contains(ours.Addr())
}

// sameIPSubnet leaves out InfiniBand's default prefix, which separate subnets share.
func (o option) sameIPSubnet() bool {
	return o.sameSubnet() && !o.ours.prefix.Addr().IsLinkLocalUnicast()
}

// connects reports whether the two addresses are of one kind.
func (o option) connects() bool {
	ours := o.ours.prefix.Addr()
	theirs := o.theirs.prefix.Addr()
	sameScope := ours.IsLinkLocalUnicast() == theirs.IsLinkLocalUnicast()
	anyScope := o.client.port.Protocol != rdma.RoCE || o.client.offer.GIDNamed && o.server.offer.GIDNamed
	return o.ours.gid.Type == o.theirs.gid.Type && ours.Is4() == theirs.Is4() && (sameScope || anyScope)
}

// bestOption pairs two ports' addresses, or says why they cannot reach each other.
func bestOption(test spec.Spec, client, server side) (option, error) {
	if client.port.Protocol != server.port.Protocol {
		return option{}, protocolMismatch(client, server)
	}
	var options []option
	ours := client.addresses(test)
	theirs := server.addresses(test)
	for _, a := range ours {
		for _, b := range theirs {
			o := option{client: client, server: server, ours: a, theirs: b}
			if o.connects() {
				options = append(options, o)
			}
		}
	}
	if len(options) > 0 {
		why := rank(options)
		options[0].whyAddresses = why
		return options[0], nil
	}
	for _, end := range []side{client, server} {
		if len(end.Addresses) == 0 && (end.port.Protocol == rdma.IWARP || spec.RDMACM.Of(test)) {
			return option{}, fmt.Errorf("%s has no IP address, which rdma_cm needs; "+
				"give one to %s, or to a VLAN or IPoIB child on it",
				end, cmp.Or(end.port.Netdev().Name, "its network interface"))
		}
	}
	describe := func(list []address) string { return cmp.Or(join(list, address.String), "no suitable IP address") }
	return option{}, fmt.Errorf("%s has %s, and %s has %s: the two need the same RoCE version and address family; "+
		"leave out -x and --ipv6, or give both interfaces an address of one family",
		client, describe(ours), server, describe(theirs))
}

// linkGbps is the slower link's rate.
func (o option) linkGbps() float64 { return min(o.client.port.RateGbps, o.server.port.RateGbps) }

// gbps is linkGbps, or 0 where the option is not routable hardware on the fabric.
func (o option) gbps() float64 {
	usable := func(s side) bool { return s.isHardware() && s.onFabric() }
	if o.routable() && usable(o.client) && usable(o.server) {
		return o.linkGbps()
	}
	return 0
}

func (o option) routable() bool {
	return o.client.port.Protocol == rdma.InfiniBand || !o.ours.prefix.Addr().IsLinkLocalUnicast()
}

func protocolMismatch(client, server side) error {
	advice := "name devices of one kind with -d; stride probe lists them"
	for _, end := range []side{client, server} {
		if end.device.Kind != rdma.Builtin {
			continue
		}
		advice = "give both ends -d " + end.Device + " to measure TCP, or name an RDMA device on each"
		if end.offer.Fallback {
			advice = fmt.Sprintf("%s shows no RDMA device, so run stride doctor there, "+
				"or give both ends -d %s to measure TCP", end.offer.Facts.Name, end.Device)
		}
	}
	return fmt.Errorf("%s speaks %s, and %s speaks %s, so they cannot connect; %s",
		client, client.port.Protocol, server, server.port.Protocol, advice)
}
