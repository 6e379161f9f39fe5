package diagnose

import (
	"cmp"
	"slices"

	"stride/internal/host"
	"stride/internal/inventory"
)

// checkGPUs judges each GPU's link, and the pairs that a job would use: each GPU with its nearest rail
// or, where the user named the NICs, each of those with its nearest GPU. On a large host, most other
// pairs are far by design.
func (h *hostChecker) checkGPUs() {
	gpus := slices.DeleteFunc(slices.Clone(h.whole.GPUs), func(g host.GPU) bool { return g.PCI == nil })
	if len(gpus) == 0 {
		return
	}
	pairs := inventory.PairGPUs(h.whole)
	for _, gpu := range gpus {
		ofNamedNIC := slices.ContainsFunc(h.facts.Devices, func(d host.Device) bool {
			return d.PCI != nil && pairs[d.Name].GPU == gpu.PCI.Address
		})
		if ofNamedNIC || !h.facts.Setup.Narrowed {
			h.add("gpu-pcie", End{Facts: h.facts}, aboutGPU(gpu, h.checkGPULink(gpu, gpus)))
		}
	}
	// A rail that is dead or another container's is still its GPU's nearest, so that no GPU is blamed for it.
	nics := devicesWith(h.facts, h.roles, inventory.Fabric, inventory.Missing, inventory.NotOurs)
	nics = slices.DeleteFunc(nics, func(d *host.Device) bool { return d.PCI == nil })
	if len(nics) == 0 {
		return
	}
	if h.facts.Setup.Narrowed {
		for _, nic := range nics {
			i := slices.IndexFunc(gpus, func(gpu host.GPU) bool { return gpu.PCI.Address == pairs[nic.Name].GPU })
			h.checkPair(nic, gpus[max(i, 0)])
		}
		return
	}
	for _, gpu := range gpus {
		unpaired := func(nic *host.Device) int {
			if pairs[nic.Name].GPU == gpu.PCI.Address {
				return 0
			}
			return 1
		}
		h.checkPair(slices.MinFunc(nics, func(a, b *host.Device) int {
			if order := cmp.Compare(gpu.To(a.Attachment()), gpu.To(b.Attachment())); order != 0 {
				return order
			}
			return unpaired(a) - unpaired(b)
		}), gpu)
	}
}

func (h *hostChecker) checkPair(nic *host.Device, gpu host.GPU) {
	if !h.hasRole(nic, inventory.Fabric) {
		return
	}
	subject := End{Facts: h.facts, Device: nic.Name}
	distance, bridges := gpu.Way(nic.Attachment())
	check := checkGPUDistance(gpu, distance, len(bridges) > 0)
	// The GPU of a NIC that has lost its device is far from all that are left, and not misplaced.
	if check.Tripped() && len(h.roles.With(inventory.Missing)) > 0 {
		return
	}
	h.add("gpu-distance", subject, check)
	h.add("gpu-acs", subject, checkGPUBridges(gpu, nic, bridges))
}

func checkGPUDistance(gpu host.GPU, distance host.Distance, visible bool) Check {
	const evidence = "traffic to GPU %s crosses %s (%s)"
	switch {
	case distance == host.UnknownDistance, distance.Far() && !visible:
		return answer(Unknown, "the bridges on the way to GPU %s are not visible", gpu.PCI.Address)
	case distance.Far():
		return answer(Warn, evidence+", and no other pair is nearer",
			gpu.PCI.Address, distance.Meaning(), distance).
			fixedBy("if the GPU should have a NIC beside it, look for that NIC with lspci and dmesg; " +
				"if not, put the GPU and a NIC under one PCIe switch or host bridge")
	}
	return answer(Pass, evidence, gpu.PCI.Address, distance.Meaning(), distance)
}

// checkGPULink compares a GPU's links with those of the other GPUs of its model.
func (h *hostChecker) checkGPULink(gpu host.GPU, all []host.GPU) Check {
	var twins []twin
	awake := 0
	for _, other := range all {
		if other.PCI.ID != gpu.PCI.ID || other.PCI.Address == gpu.PCI.Address {
			continue
		}
		twins = append(twins, twin{"GPU " + other.PCI.Address, provenLinks(other, gpu)})
		if other.BusyLink() == other.PCI.Link() {
			awake++
		}
	}
	links := busLinks(gpu.BusyChain())
	if gpu.PCI.Link().Lanes == 0 {
		return linkIsGone("GPU", links, twins)
	}
	own := links[0]
	idle := own.Link != gpu.PCI.Link()
	if check := belowTwins("GPU", links, twins, 0); check != notApplicable {
		if idle {
			check.Evidence = "once it wakes from " + gpu.PCI.Link().String() + ", " + check.Evidence
		}
		return h.unlessGPUExpected(gpu, check)
	}
	switch {
	case own.Link.Slower(own.MaxLink) && own.slot.Lanes > 0 && !own.fillsSlot(own.MaxLink):
		check := answer(Warn, "the link runs at %s, and the GPU can do %s", gpu.PCI.Link(), own.MaxLink)
		return h.unlessGPUExpected(gpu, own.reseat(check, "GPU"))
	case idle && awake >= 2 && awake == len(twins):
		return answer(Warn, "the link runs at %s, which is slower than on all other GPUs of this model; "+
			"it may only be saving power", gpu.PCI.Link()).
			fixedBy("look again while the GPU is busy, and reseat it if the link stays slow")
	case idle:
		return answer(Pass, "the link has %d lanes, at a speed that saves power", own.Link.Lanes)
	}
	return answer(Pass, "the link runs at %s", own.Link)
}

// provenLinks gives a twin's links for judging a GPU. An idle link proves its lanes and no speed, so
// it is taken at that of the GPU's own.
func provenLinks(twin, gpu host.GPU) []busLink {
	links := busLinks(twin.PCI.Chain)
	own := busLinks(gpu.BusyChain())
	for i, link := range links[:min(len(links), len(own))] {
		idle := link.Busy(link.slot) != link.Link
		if idle && own[i].Link.Lanes > 0 {
			links[i].Link = own[i].Link
			links[i].Link.Lanes = link.Link.Lanes
		}
	}
	return links
}

func aboutGPU(gpu host.GPU, check Check) Check {
	if check != notApplicable {
		check.Evidence = "GPU " + gpu.PCI.Address + ": " + check.Evidence
	}
	return check
}
