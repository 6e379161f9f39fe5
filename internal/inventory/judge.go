package inventory

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/host"
	"stride/internal/rdma"
)

// entry is a port while it is being judged. Its role is empty until a rule gives it one.
type entry struct {
	Port
	device *host.Device
	port   *host.Port
}

// is gives the port its role, and the reason for it.
func (e *entry) is(role Role, format string, args ...any) {
	e.Role = role
	e.Reason = fmt.Sprintf(format, args...)
}

func (e *entry) active() bool   { return e.port.State == rdma.PortActive }
func (e *entry) hardware() bool { return e.device.Kind == rdma.Hardware }

// card is the same for the ports of one card.
func (e *entry) card() string {
	if e.device.PCI == nil {
		return e.Device
	}
	return e.device.PCI.Card()
}

// judge holds all that the rules may look at.
type judge struct {
	facts   *host.Facts
	setup   host.Setup
	entries []*entry
}

func newJudge(facts *host.Facts) *judge {
	j := &judge{facts: facts}
	if facts.Setup != nil {
		j.setup = *facts.Setup
	}
	for i := range facts.Devices {
		device := &facts.Devices[i]
		for k := range device.Ports {
			port := &device.Ports[k]
			j.entries = append(j.entries, &entry{Port{Device: device.Name, Number: port.Number}, device, port})
		}
	}
	slices.SortStableFunc(j.entries, func(a, b *entry) int { return bySlot(a.device, b.device) })
	return j
}

// bySlot orders devices by PCI address, and puts those without one last.
func bySlot(a, b *host.Device) int {
	switch {
	case a.PCI != nil && b.PCI != nil:
		// A longer address has a higher domain.
		return cmp.Or(cmp.Compare(len(a.PCI.Address), len(b.PCI.Address)), cmp.Compare(a.PCI.Address, b.PCI.Address))
	case a.PCI != nil:
		return -1
	case b.PCI != nil:
		return 1
	}
	return 0
}

func (j *judge) where(matches func(*entry) bool) []*entry {
	var found []*entry
	for _, e := range j.entries {
		if matches(e) {
			found = append(found, e)
		}
	}
	return found
}

// working lists the hardware ports that are active and that no rule has ruled out of the fabric.
func (j *judge) working() []*entry {
	return j.where(func(e *entry) bool { return e.hardware() && e.active() && (e.Role == "" || e.Role == Fabric) })
}

func (j *judge) inventory() Inventory {
	inv := make(Inventory, len(j.entries))
	for i, e := range j.entries {
		inv[i] = e.Port
	}
	return inv
}

// Of gives every port of a host its role. The facts should be a Census or a Survey of all devices,
// since ports are judged by their neighbours. Facts that -d has narrowed are judged as by Named.
func Of(facts *host.Facts) Inventory {
	j := newJudge(facts)
	if j.setup.Narrowed {
		return Named(facts)
	}
	// Each rule sees what the earlier ones decided, and the first to give a port a role stands.
	rules := []func(*entry){
		j.managementOnly, j.withheld, j.nvSwitch, j.acceleratedNetworking, j.unopened,
		j.bondStandby, j.virtualFunction, j.sideNetwork, j.software, j.activePort, j.deadPort, j.neverLinked,
	}
	for _, rule := range rules {
		for _, e := range j.entries {
			if e.Role == "" {
				rule(e)
			}
		}
	}
	inv := j.inventory()
	for _, nic := range j.setup.Idle {
		inv = append(inv, j.idle(nic))
	}
	return inv
}

// Named is the inventory of ports that the user chose, who thereby says that they are the fabric.
func Named(facts *host.Facts) Inventory {
	j := newJudge(facts)
	for _, e := range j.entries {
		if e.active() {
			e.is(Fabric, "-d names it")
		} else {
			e.is(Missing, "-d names it")
		}
	}
	return j.inventory()
}

// Alike reports whether two devices are cards of one make, of which the same may be expected.
func Alike(a, b *host.Device) bool {
	return a.Kind == rdma.Hardware && b.Kind == rdma.Hardware && a.Identity == b.Identity && a.Board == b.Board
}

// Position is the same for the first port of every card, for the second, and so on.
func Position(device *host.Device, port int) string {
	if device.PCI == nil {
		return host.PortSource("", port)
	}
	address := device.PCI.Address
	return host.PortSource(address[max(0, len(address)-1):], port)
}

// Addressed reports whether a RoCE port has an IP address beyond the link-local one that all have.
func Addressed(port *host.Port) bool {
	return port.Protocol == rdma.RoCE && slices.ContainsFunc(port.GIDs, func(gid rdma.GID) bool {
		return !gid.Addr.Unmap().IsLinkLocalUnicast()
	})
}

// reachable reports whether other hosts have a usual way to address the port.
func (e *entry) reachable() bool { return e.port.Protocol != rdma.RoCE || Addressed(e.port) }

func countCards(entries []*entry) int {
	cards := map[string]bool{}
	for _, e := range entries {
		cards[e.card()] = true
	}
	return len(cards)
}
