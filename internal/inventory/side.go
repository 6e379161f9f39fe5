package inventory

import (
	"slices"

	"stride/internal/host"
	"stride/internal/rdma"
)

// These rules find the ports that may well be active, and are no part of the fabric.

// managementOnly finds the smi device of a multi-plane NIC. Whoever adds it names it, so the name says nothing.
func (j *judge) managementOnly(e *entry) {
	_, hasNode := j.setup.Nodes[e.Device]
	if hasNode || e.device.PCI == nil {
		return
	}
	for _, other := range j.facts.Devices {
		_, otherHasNode := j.setup.Nodes[other.Name]
		if otherHasNode && other.PCI != nil && other.PCI.Address == e.device.PCI.Address {
			e.is(Management, "it has no uverbs node, and serves the management packets of %s", other.Name)
			return
		}
	}
}

// withheld finds the host's devices that a container sees in sysfs, and was not given.
func (j *judge) withheld(e *entry) {
	node, hasNode := j.setup.Nodes[e.Device]
	if j.setup.Container && !j.setup.Copied && e.device.Problem != "" && hasNode && !node.Exists {
		e.is(NotOurs, "this container was not given its node in /dev/infiniband")
	}
}

// nvSwitch finds the card through which an HGX board manages its NVSwitches.
func (j *judge) nvSwitch(e *entry) {
	const reason = "it leads only to this host's NVSwitches, going by "
	if e.device.Marks.NVSwitch != "" {
		e.is(Management, reason+"%s", e.device.Marks.NVSwitch)
		return
	}
	// A user cannot read the VPD, and new boards have new IDs. But no card that is sold has so many
	// InfiniBand ports, or so few PCIe lanes for them.
	const fewestPorts, mostLanes = 4, 2
	if e.device.Family != host.MLX5 || e.device.Function != host.Physical || e.device.PCI == nil {
		return
	}
	functions := map[string]bool{}
	fastestOwn := 0.0
	fastestOther := 0.0
	for _, other := range j.entries {
		switch {
		case !other.hardware():
		case other.card() != e.card():
			if !Alike(other.device, e.device) || other.port.Protocol != rdma.InfiniBand {
				fastestOther = max(fastestOther, other.port.RateGbps)
			}
		case other.device.Function == host.Physical && other.port.Protocol == rdma.InfiniBand:
			functions[other.device.PCI.Address] = true
			fastestOwn = max(fastestOwn, other.port.RateGbps)
		}
	}
	lanes := bestLink(e.device).Lanes
	narrow := lanes > 0 && lanes <= mostLanes
	if len(functions) >= fewestPorts && (narrow || fastestOwn < fastestOther) {
		e.is(Management, reason+"its card's %d InfiniBand functions", len(functions))
	}
}

// bestLink is the PCIe link that a card is made for, or the zero value.
func bestLink(device *host.Device) host.PCIeLink {
	if device.PCI == nil || len(device.PCI.Chain) == 0 {
		return host.PCIeLink{}
	}
	return device.PCI.Chain[0].MaxLink
}

// acceleratedNetworking finds Azure's front-end VF. MANA sits in the same place, and may carry RDMA.
func (j *judge) acceleratedNetworking(e *entry) {
	if e.device.Marks.Synthetic != "" && e.device.Family != host.Microsoft && e.port.Protocol != rdma.InfiniBand {
		e.is(Management, "it is the VF behind %s, this guest's front-end interface", e.device.Marks.Synthetic)
	}
}

// bondStandby finds a device that will get its bond's addresses only when it takes over.
func (j *judge) bondStandby(e *entry) {
	if e.device.Marks.StandbyOf != "" && e.active() && !e.reachable() {
		e.is(Spare, "it is the standby of %s", e.device.Marks.StandbyOf)
	}
}

// virtualFunction leaves a wire to the physical function, where that can be used.
func (j *judge) virtualFunction(e *entry) {
	if e.device.Parent == "" {
		return
	}
	parentWorks := slices.ContainsFunc(j.entries, func(parent *entry) bool {
		return parent.Device == e.device.Parent && parent.Role == "" && parent.active() && parent.reachable()
	})
	if parentWorks {
		e.is(Spare, "it shares the wire of %s", e.device.Parent)
		e.MaybeDead = !e.active() && signOfUse(e.port) != ""
	}
}

// sideRatio is how many times faster than a side network the fabric is, at the least: 100 Gb/s
// beside 25, or 400 beside 100. Half the rate is as likely a second fabric.
const sideRatio = 4

// sideNetwork finds a kind of NIC that is much slower than another. It goes by the fastest port of
// the kind, so that a rail that has trained low stays in sight.
func (j *judge) sideNetwork(e *entry) {
	if !e.hardware() || !e.active() || e.port.RateGbps == 0 {
		return
	}
	working := j.working()
	kindGbps := 0.0
	for _, other := range working {
		if other.device.Model == e.device.Model && other.port.Protocol == e.port.Protocol {
			kindGbps = max(kindGbps, other.port.RateGbps)
		}
	}
	for _, other := range working {
		// InfiniBand is not laid for management, so beside Ethernet it is a fabric at any rate.
		mayOutclass := e.port.Protocol != rdma.InfiniBand || other.port.Protocol == rdma.InfiniBand
		if mayOutclass && other.reachable() && other.port.RateGbps >= sideRatio*kindGbps {
			e.is(Management, "it runs at %g Gb/s, beside NICs of another kind at %g Gb/s",
				e.port.RateGbps, other.port.RateGbps)
			e.ByRate = true
			return
		}
	}
}

// software puts rxe, siw and soft0 to use only where there is nothing better.
func (j *judge) software(e *entry) {
	hasOther := slices.ContainsFunc(j.facts.Devices, func(d host.Device) bool { return d.Kind != rdma.Builtin })
	switch {
	case e.device.Kind == rdma.Builtin && hasOther:
		e.is(Spare, "it runs over TCP, and is used only if -d names it")
	case e.device.Kind == rdma.Builtin:
		e.is(Fabric, "it stands in, over TCP, as the host has no RDMA device")
	case !e.hardware() && slices.ContainsFunc(j.working(), (*entry).reachable):
		e.is(Spare, "it is a software device, beside RDMA NICs")
	}
}

// activePort takes what is left and active for the fabric.
func (j *judge) activePort(e *entry) {
	if e.active() {
		e.is(Fabric, "it is active, and nothing marks it for another use")
	}
}
