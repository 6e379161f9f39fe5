package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// Rank is one port.
type Rank struct {
	Node *Node
	// Offer holds this port alone.
	Offer  route.Offer
	Device *host.Device
	Port   *host.Port
	// Shared is set where local ranks have one port between them, so that its counters are no one rank's.
	Shared bool
	// place is its position among its node's fabric ports.
	place int
}

// Name is the port as -d would give it.
func (r *Rank) Name() spec.DeviceName {
	if len(r.Device.Ports) == 1 {
		return spec.DeviceName{Name: r.Device.Name}
	}
	return spec.DeviceName{Name: r.Device.Name, Port: r.Port.Number}
}

func (r *Rank) String() string { return r.Node.Name + "/" + r.Name().String() }

// SameAddresses reports whether two surveys of a host show one port with the same LID, GIDs and IP addresses.
func (r *Rank) SameAddresses(other *Rank) bool {
	own := r.Offer.Candidates[0]
	theirs := other.Offer.Candidates[0]
	return r.Name() == other.Name() && r.Port.LID == other.Port.LID &&
		slices.Equal(own.GIDs, theirs.GIDs) && slices.Equal(own.Addresses, theirs.Addresses)
}

func (r *Rank) railPort() inventory.RailPort {
	slot := r.Offer.Slots[r.Device.Name]
	member := inventory.FabricPort{Device: r.Device.Name, Port: r.Port.Number, Slot: slot, Works: true}
	return inventory.RailPort{FabricPort: member, Host: r.Node.Name, Protocol: r.Port.Protocol, Subnet: r.subnet()}
}

// Oversubscribed finds the machines that lack a core for each of the two threads of every one of these ranks.
func Oversubscribed(ranks []*Rank) map[string]bool {
	threads := map[string]int{}
	machines := map[string]bool{}
	for _, r := range ranks {
		facts := &r.Node.Offer.Facts
		threads[r.Machine()] += 2
		needed := threads[r.Machine()]
		overQuota := facts.CPUQuota > 0 && float64(needed) > facts.CPUQuota
		if needed > len(host.ParseCPUs(facts.AllowedCPUs)) || overQuota {
			machines[r.Machine()] = true
		}
	}
	return machines
}

// Machine is the same for ranks that share a kernel, and so its cores.
func (r *Rank) Machine() string { return cmp.Or(r.Node.Offer.Facts.BootID, r.Node.Name) }

// Wrap puts the rank's name before an error, unless that is nil.
func (r *Rank) Wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", r, err)
}

// Address is the port's first IP address that another host could use, IPv4 for choice.
func (r *Rank) Address() (best netip.Prefix) {
	for _, prefix := range r.Offer.Candidates[0].Addresses {
		isBetter := !best.IsValid() || prefix.Addr().Is4() && !best.Addr().Is4()
		if isBetter && !prefix.Addr().IsLinkLocalUnicast() {
			best = prefix
		}
	}
	return best
}

// subnet is the InfiniBand or IP subnet, or empty.
func (r *Rank) subnet() string {
	prefix := r.Address()
	// InfiniBand fabrics often all keep the default prefix, and then IPoIB says more.
	gids := r.Offer.Candidates[0].GIDs
	if r.Port.Protocol == rdma.InfiniBand && len(gids) > 0 && !prefix.IsValid() {
		prefix = netip.PrefixFrom(gids[0].Addr, 64)
	}
	if !prefix.IsValid() || prefix.Addr().IsLinkLocalUnicast() {
		return ""
	}
	return prefix.Masked().String()
}
