package diagnose

import (
	"cmp"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/inventory"
)

// busGbps is what a link carries of large messages.
func busGbps(link host.PCIeLink) float64 { return pcieGbps(link, 1<<20, usualPayload, usualOverhead) }

// busLink is one link on the way to the CPU, as its lower end reports it.
type busLink struct {
	host.Hop
	// slot is the best that the upper end offers, or the zero value.
	slot host.PCIeLink
}

// busLinks lists the links from a function up. A chain holds both ends of each.
func busLinks(chain []host.Hop) []busLink {
	var links []busLink
	for i := 0; i < len(chain); i += 2 {
		link := busLink{Hop: chain[i]}
		if i+1 < len(chain) {
			link.slot = chain[i+1].MaxLink
		}
		links = append(links, link)
	}
	return links
}

// fillsSlot reports whether the slot, and not the training, keeps the link below another.
func (l busLink) fillsSlot(other host.PCIeLink) bool {
	return l.slot.Lanes > 0 &&
		l.Link.Lanes >= min(other.Lanes, l.slot.Lanes) &&
		l.Link.GTs >= min(other.GTs, l.slot.GTs)
}

func (l busLink) reseat(check Check, what string) Check {
	return check.fixedBy("reseat the %s and check the slot's BIOS settings; "+
		"sudo lspci -vv -s %s shows LnkCap and LnkSta",
		what, shellescape.Quote(l.Address))
}

// twin is another NIC or GPU of the same model.
type twin struct {
	name  string
	links []busLink
}

// belowTwins fails a link that trained below the same link of a twin. Where the slot offers no
// more it only warns, unless that leaves less than neededGbps.
func belowTwins(what string, links []busLink, twins []twin, neededGbps float64) Check {
	worst := notApplicable
	for i, link := range links {
		for _, other := range twins {
			if i >= len(other.links) || link.Link.Lanes == 0 || !link.Link.Slower(other.links[i].Link) {
				continue
			}
			theirs := other.links[i]
			check := answer(Fail, "the link runs at %s, but that of %s, which is the same model, runs at %s",
				link.Link, other.name, theirs.Link)
			switch {
			case i > 0 && (link.ID != theirs.ID || link.fillsSlot(theirs.Link) || !link.Link.Slower(link.MaxLink)):
				// Switches may be wired unevenly by design.
			case i > 0:
				check = answer(Fail, "the link above switch %s runs at %s, but the one on the way to %s runs at %s",
					link.Address, link.Link, other.name, theirs.Link)
				return link.reseat(check, "switch's cable or riser")
			case !link.fillsSlot(theirs.Link):
				return link.reseat(check, what)
			default:
				if busGbps(link.Link) >= neededGbps {
					check.Outcome = Warn
				}
				worst = check.fixedBy("the slot offers only %s: move the %s to a %s slot", link.slot, what, theirs.Link)
			}
		}
	}
	return worst
}

// linkIsGone fails a function that shows no link while a twin does, as one that has fallen off the bus.
func linkIsGone(what string, links []busLink, twins []twin) Check {
	for _, other := range twins {
		if len(links) > 0 && len(other.links) > 0 && other.links[0].Link.Lanes > 0 {
			return answer(Fail, "there is no PCIe link, but %s, which is the same model, has one", other.name).
				fixedBy("the %s may have fallen off the bus; see sudo dmesg | grep %s",
					what, shellescape.Quote(links[0].Address))
		}
	}
	return notApplicable
}

func (h *hostChecker) checkPCIe(device *host.Device) Check {
	var twins []twin
	for _, other := range h.twinsOf(device) {
		twins = append(twins, twin{other.Name, busLinks(other.PCI.Hops())})
	}
	links := busLinks(device.PCI.Hops())
	own := device.PCI.Link()
	if own.Lanes == 0 {
		return cmp.Or(linkIsGone("NIC", links, twins),
			answer(Unknown, "the PCIe link cannot be read, as in a guest or on an old kernel"))
	}
	portGbps := 0.0
	for _, port := range device.Ports {
		portGbps = max(portGbps, port.DataGbps)
	}
	// The links of a Socket Direct card add up, and each is narrow by design.
	ways := max(1, len(device.SocketDirect))
	needed := portGbps * fullShare / float64(ways)

	if check := belowTwins("NIC", links, twins, needed); check != notApplicable {
		return check
	}
	neededByCard := max(needed, h.cardGbps(device)*fullShare/float64(ways))
	slotSuffices := portGbps > 0 && busGbps(own) >= neededByCard
	if check := checkTraining(links, slotSuffices); check != notApplicable {
		return check
	}
	for i, hop := range device.PCI.Chain {
		if hop.Link.Lanes == 0 || busGbps(hop.Link) >= needed {
			continue
		}
		if i >= 2 && h.reachesGPUsBelow(device, i) {
			return answer(Pass, "%s carries %.0f Gb/s to a GPU; to host memory, %s carries %.0f Gb/s",
				own, busGbps(own), hop.Link, busGbps(hop.Link))
		}
		return answer(Warn, "%s at %s carries %.0f Gb/s, less than a port's %.0f Gb/s",
			hop.Link, hop.Address, busGbps(hop.Link), portGbps).
			fixedBy("use a slot with a faster way to the CPU; lspci -tv shows the tree")
	}
	if ways > 1 {
		return answer(Pass, "%s carries %.0f Gb/s, as one of the port's %d links (Socket Direct)",
			own, busGbps(own), ways)
	}
	return answer(Pass, "%s carries %.0f Gb/s", own, busGbps(own))
}

// cardGbps adds up the fabric ports that share a device's PCIe link.
func (h *hostChecker) cardGbps(device *host.Device) (gbps float64) {
	for _, other := range h.whole.Devices {
		onCard := other.PCI != nil && other.PCI.Card() == device.PCI.Card() && other.Parent == ""
		for _, port := range other.Ports {
			if onCard && h.wholeRoles.Find(other.Name, port.Number).Role == inventory.Fabric {
				gbps += port.DataGbps
			}
		}
	}
	return gbps
}

// checkTraining warns of a link that is below what its own ends can do.
func checkTraining(links []busLink, slotSuffices bool) Check {
	for i, link := range links {
		best := link.MaxLink
		if link.Link.Lanes == 0 || !link.Link.Slower(best) {
			continue
		}
		check := answer(Warn, "the link runs at %s (%.0f Gb/s), and the NIC can do %s (%.0f Gb/s)",
			link.Link, busGbps(link.Link), best, busGbps(best))
		switch {
		case i == 0 && !link.fillsSlot(best):
			return link.reseat(check, "NIC")
		case i == 0 && !slotSuffices:
			return check.fixedBy("the slot offers only %s: move the NIC to a %s slot", link.slot, best)
		case i > 0 && link.slot.Lanes > 0 && !link.fillsSlot(best):
			check = answer(Warn, "the link above switch %s runs at %s, below what both its ends can do",
				link.Address, link.Link)
			return link.reseat(check, "switch's cable or riser")
		}
	}
	return notApplicable
}

// reachesGPUsBelow reports whether the NIC has a way to a GPU that avoids a hop of its chain and all above it.
func (h *hostChecker) reachesGPUsBelow(device *host.Device, hop int) bool {
	chain := device.PCI.Chain
	// A user cannot trace a Data Direct function, but a ConnectX with a switch of its own on Grace has one.
	ownSwitch := device.Family == host.MLX5 && strings.HasPrefix(chain[1].ID, "15b3:")
	if device.DataDirect != nil || ownSwitch && device.PCI.Platform() == host.Grace {
		return true
	}
	isBelow := func(theirs host.Hop) bool {
		return slices.ContainsFunc(chain[:hop+1], func(ours host.Hop) bool { return ours.Address == theirs.Address })
	}
	return slices.ContainsFunc(h.whole.GPUs, func(gpu host.GPU) bool {
		return gpu.PCI != nil && slices.ContainsFunc(gpu.PCI.Chain, isBelow)
	})
}

// twinsOf lists the other fabric devices of the same make.
func (h *hostChecker) twinsOf(device *host.Device) []*host.Device {
	var twins []*host.Device
	for _, other := range h.rails {
		if other.Name != device.Name && inventory.Alike(other, device) {
			twins = append(twins, other)
		}
	}
	return twins
}
