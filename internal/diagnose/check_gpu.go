package diagnose

import (
	"slices"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
	"stride/internal/rdma"
)

// checkGPUs judges the pairs that a job would use: each GPU with its nearest NIC or, where the user
// named the NICs, each of those with its nearest GPU. On a large host, most other pairs are far by design.
func (l *checklist) checkGPUs(facts *host.Facts) {
	nics := slices.DeleteFunc(slices.Clone(facts.Devices), func(d host.Device) bool {
		return d.Kind != rdma.Hardware || !slices.ContainsFunc(d.Ports, func(p host.Port) bool { return p.State == rdma.PortActive })
	})
	gpus := slices.DeleteFunc(slices.Clone(facts.GPUs), func(g host.GPU) bool { return g.PCI == nil })
	if len(nics) == 0 || len(gpus) == 0 {
		return
	}
	check := func(nic host.Device, gpu host.GPU) {
		subject := End{Facts: facts, Device: nic.Name}
		distance, bridges := gpu.Way(nic.Attachment())
		l.add("gpu-distance", subject, checkGPUDistance(gpu, distance))
		l.add("gpu-acs", subject, checkGPUBridges(gpu, bridges))
	}
	if facts.Setup.Narrowed {
		for _, nic := range nics {
			check(nic, slices.MinFunc(gpus, func(a, b host.GPU) int { return int(a.To(nic.Attachment()) - b.To(nic.Attachment())) }))
		}
		return
	}
	for _, gpu := range gpus {
		check(slices.MinFunc(nics, func(a, b host.Device) int { return int(gpu.To(a.Attachment()) - gpu.To(b.Attachment())) }), gpu)
	}
}

func checkGPUDistance(gpu host.GPU, distance host.Distance) Check {
	const evidence = "traffic to GPU %s crosses %s (%s)"
	switch {
	case distance == host.UnknownDistance:
		return answer(Unknown, "the bridges on the way to GPU %s are not visible", gpu.PCI.Address)
	case distance.Far():
		return answer(Warn, evidence+", and no pair is nearer", gpu.PCI.Address, distance.Meaning(), distance).
			fixedBy("put the GPU and a NIC under one PCIe switch or host bridge; stride probe shows every pair")
	}
	return answer(Pass, evidence, gpu.PCI.Address, distance.Meaning(), distance)
}

func checkGPUBridges(gpu host.GPU, bridges []host.Hop) Check {
	if len(bridges) == 0 {
		return notApplicable
	}
	for _, hop := range bridges {
		switch {
		case hop.ACSRedirect == nil:
			return answer(Unknown, "only root can read whether ACS redirects traffic to the GPUs").fixedBy("sudo stride doctor")
		case *hop.ACSRedirect:
			return answer(Warn, "ACS on bridge %s redirects traffic to and from GPU %s", hop.Address, gpu.PCI.Address).
				fixedBy("unless guests need the isolation: sudo setpci -s %s ECAP_ACS+6.w=0", shellescape.Quote(hop.Address))
		}
	}
	return answer(Pass, "no bridge on the way to GPU %s redirects traffic", gpu.PCI.Address)
}
