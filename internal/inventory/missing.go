package inventory

import (
	"cmp"
	"slices"

	"stride/internal/host"
	"stride/internal/rdma"
)

// These rules tell a rail that has died from a port that was never meant to work.

// unopened finds a device that verbs cannot open although it opens others. A copy of another
// host's sysfs says nothing of that.
func (j *judge) unopened(e *entry) {
	if e.device.Problem == "" || !e.active() || j.setup.Copied {
		return
	}
	opens := func(other *entry) bool { return other.hardware() && other.device.Problem == "" }
	if slices.ContainsFunc(j.entries, opens) {
		e.is(Missing, "it is active, but cannot be opened")
	}
}

// signOfUse says what shows that a port which is not active is meant to be, or is empty.
func signOfUse(port *host.Port) string {
	const noLID = 0xffff
	switch {
	case port.State == "INIT" || port.State == "ARMED":
		return "it has a link, and is not active"
	case port.History != nil && port.History.Errors[host.LinkDowned] > 0:
		return "it has lost its link"
	case port.History != nil && port.History.Carried:
		return "it has carried traffic"
	case Addressed(port):
		return "it has an IP address"
	case port.LID != 0 && port.LID != noLID:
		return "a subnet manager has given it a LID"
	}
	return ""
}

func (j *judge) deadPort(e *entry) {
	if sign := signOfUse(e.port); sign != "" {
		e.is(Missing, "%s", sign)
	}
}

// neverLinked judges a port with no sign of use by its neighbours, since a restart wipes the signs.
func (j *judge) neverLinked(e *entry) {
	const never = "it has never had a link"
	// So many cards of one model are not all spares.
	const longRow = 4
	working := j.where(func(other *entry) bool { return other.Role == Fabric && other.device.Kind != rdma.Builtin })
	if len(working) == 0 {
		e.is(Missing, "no other port could be the fabric")
		return
	}
	twins, idleCards := j.row(e)
	fastest := slices.MaxFunc(working, func(a, b *entry) int { return cmp.Compare(a.port.RateGbps, b.port.RateGbps) })
	link := bestLink(e.device)
	outclasses := link.GTs*float64(link.Lanes) >= sideRatio*fastest.port.RateGbps
	alone := !slices.ContainsFunc(working, func(other *entry) bool { return other.port.Protocol == e.port.Protocol })
	onlyInfiniBand := alone && e.port.Protocol == rdma.InfiniBand
	switch {
	case twins >= 2:
		e.is(Missing, "the same port is active on %d cards of the same model", twins)
	case idleCards >= longRow && idleCards > countCards(working), onlyInfiniBand && idleCards >= 2:
		e.is(Missing, "none of the %d cards of its model has a link", idleCards)
	case onlyInfiniBand && (outclasses || e.port.History == nil):
		e.is(Missing, "no other InfiniBand port is active")
	case twins == 1:
		e.is(Spare, never+", though the same port is active on another card of its model")
		e.MaybeDead = true
	case onlyInfiniBand, idleCards > 0 && outclasses && fastest.port.Protocol != rdma.InfiniBand:
		e.is(Spare, never+", and no other port of its kind has one")
		e.MaybeDead = true
	default:
		e.is(Spare, never)
	}
}

// row compares a port that is down with the cards like its own. twins counts those that use the
// same port and have more ports active. idleCards counts those with none active, if its own is one.
func (j *judge) row(e *entry) (twins, idleCards int) {
	activePorts := map[string]int{e.card(): 0}
	usesSame := map[string]bool{}
	for _, other := range j.entries {
		if !Alike(other.device, e.device) || other.port.Protocol != e.port.Protocol || other.Role == NotOurs {
			continue
		}
		count := activePorts[other.card()]
		if other.active() {
			count++
			if Position(other.device, other.Number) == Position(e.device, e.Number) {
				usesSame[other.card()] = true
			}
		}
		activePorts[other.card()] = count
	}
	own := activePorts[e.card()]
	for card, count := range activePorts {
		if usesSame[card] && count > own {
			twins++
		}
		if own == 0 && count == 0 {
			idleCards++
		}
	}
	return twins, idleCards
}

// idle judges a NIC that is on the PCI bus and has no RDMA device.
func (j *judge) idle(nic host.IdleNIC) Port {
	e := entry{Port: Port{Device: nic.Address}}
	has := func(matches func(host.Device) bool) bool { return slices.ContainsFunc(j.facts.Devices, matches) }
	noDeviceAtAll := !has(func(d host.Device) bool { return d.Kind != rdma.Builtin })
	sameModelWorks := has(func(d host.Device) bool { return d.Model == nic.Model })
	driverFailed := nic.Driver == "" && has(func(d host.Device) bool { return d.Family == nic.Family })
	model := nic.Vendor + " " + nic.Model
	switch {
	case nic.Driver == "vfio-pci" || nic.Driver == "pci-stub":
		e.is(NotOurs, "this %s is bound to %s, for a guest", model, nic.Driver)
	case nic.Elsewhere:
		e.is(NotOurs, "another network namespace holds the device of this %s", model)
	case nic.InfiniBand || noDeviceAtAll || sameModelWorks || driverFailed:
		e.is(Missing, "this %s is on the PCI bus, and has no RDMA device", model)
	default:
		e.is(Spare, "this %s has no RDMA device, and is a different model from the NICs that have one", model)
	}
	return e.Port
}
