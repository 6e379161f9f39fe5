package diagnose

import (
	"fmt"
	"slices"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/host"
)

// What is right for ACS and the IOMMU depends on the platform. Grace needs ACS on, and a guest needs
// it on for a NIC with ATS, so commands are printed only for an x86 machine's own bridges.

func translates(pci *host.PCI) bool { return pci.IOMMU != "" && pci.IOMMU != "identity" }

func checkIOMMU(facts *host.Facts, device *host.Device) Check {
	switch {
	case device.PCI == nil || device.PCI.IOMMU == "unknown":
		return answer(Unknown, "the kernel does not show the IOMMU's mode")
	case device.PCI.IOMMU == "":
		return answer(Pass, "no IOMMU translates the device's DMA")
	case device.PCI.IOMMU == "identity":
		return answer(Pass, "the IOMMU passes the device's DMA through")
	}
	check := answer(Warn, "the IOMMU translates the device's DMA (%s), which may cost throughput", device.PCI.IOMMU)
	switch device.PCI.Platform() {
	case host.X86:
		return check.fixedBy("where the isolation is not needed, add iommu=pt to the kernel's command line")
	case host.Grace:
		check = answer(Pass, "the IOMMU translates the device's DMA (%s), which Grace is built for", device.PCI.IOMMU)
		// Before Linux 6.11, passing DMA through stops CUDA. A copy of sysfs does not tell its kernel.
		if !facts.Setup.Copied && kernelAtLeast(facts.Kernel, 6, 11) {
			check.Evidence += "; from Linux 6.11, NVIDIA recommends passing it through"
		}
		return check
	case host.UnknownPlatform:
	}
	return check.fixedBy("ask the platform's vendor whether DMA may be passed through; on some that stops the GPUs")
}

func kernelAtLeast(release string, major, minor int) bool {
	var own [2]int
	_, err := fmt.Sscanf(release, "%d.%d", &own[0], &own[1])
	return err == nil && slices.Compare(own[:], []int{major, minor}) >= 0
}

// turnACSOff gives the fix for a bridge above a function that redirects peer-to-peer traffic.
func turnACSOff(check Check, bridge host.Hop, below *host.PCI) Check {
	switch {
	case below.Platform() != host.X86:
		return check.fixedBy("ask the platform's vendor: some platforms and most guests need ACS on")
	case translates(below):
		return check.fixedBy("unless guests need the isolation, " +
			"turn off both the IOMMU's translation and ACS in the firmware")
	}
	return check.fixedBy("unless guests need the isolation, run sudo setpci -s %s ECAP_ACS+6.w=0",
		shellescape.Quote(bridge.Address))
}

func checkACS(facts *host.Facts, device *host.Device) Check {
	if showsBridges(device) && len(facts.GPUs) == 0 {
		return answer(Pass, "the host shows no GPU, so it has no peer-to-peer traffic for ACS to slow")
	}
	return checkACSAbove(device)
}

func showsBridges(device *host.Device) bool { return device.PCI != nil && len(device.PCI.Chain) > 1 }

// checkACSAbove is for a device that is known to work with a GPU.
func checkACSAbove(device *host.Device) Check {
	if !showsBridges(device) {
		return answer(Unknown, "the bridges above the device are not visible")
	}
	bridges := device.PCI.Chain[1:]
	for i, hop := range bridges {
		switch isRootPort := i == len(bridges)-1; {
		case hop.Emulated:
			return answer(Unknown, "a hypervisor hides the bridges above the device")
		case hop.ACSRedirect == nil:
			return answer(Unknown, "only root can read whether ACS redirects peer-to-peer (GPU) traffic").
				fixedBy("run sudo stride doctor")
		case device.PCI.Platform() == host.Grace:
			return checkGraceACS(device, bridges)
		case *hop.ACSRedirect && (!isRootPort || len(bridges) == 1):
			check := answer(Warn, "ACS on bridge %s sends peer-to-peer (GPU) traffic through the CPU", hop.Address)
			return turnACSOff(check, hop, device.PCI)
		}
	}
	return answer(Pass, "no switch above the device redirects peer-to-peer traffic")
}

// checkGraceACS looks for what no layout of rdma-core's rdma_topo allows: a bridge that redirects
// nothing, or one that keeps a Data Direct function from its GPU.
func checkGraceACS(device *host.Device, bridges []host.Hop) Check {
	const fix = "run rdma_topo check, from rdma-core, to see the ACS values that this platform needs"
	for _, hop := range bridges {
		if hop.ACSControl != nil && *hop.ACSControl&(host.ACSRequestRedirect|host.ACSCompletionRedirect) == 0 {
			return answer(Warn, "ACS is off on bridge %s, and Grace needs it on", hop.Address).fixedBy(fix)
		}
	}
	if device.DataDirect.Visible() {
		hop := device.DataDirect.Chain[1]
		if hop.ACSControl != nil && *hop.ACSControl&host.ACSRequestRedirect != 0 {
			return answer(Warn, "ACS on bridge %s stops the Data Direct function from reaching its GPU", hop.Address).
				fixedBy(fix)
		}
	}
	return answer(Pass, "ACS is on, as Grace needs it; rdma_topo check verifies each value")
}

func checkGPUBridges(gpu host.GPU, nic *host.Device, bridges []host.Hop) Check {
	if len(bridges) == 0 {
		return notApplicable
	}
	for _, hop := range bridges {
		switch {
		case hop.ACSRedirect == nil:
			return answer(Unknown, "only root can read whether ACS redirects traffic to the GPUs").
				fixedBy("run sudo stride doctor")
		case gpu.PCI.Platform() == host.Grace:
			return checkGraceACS(new(host.Device), bridges)
		case *hop.ACSRedirect:
			check := answer(Warn, "ACS on bridge %s redirects traffic to and from GPU %s", hop.Address, gpu.PCI.Address)
			return turnACSOff(check, hop, nic.PCI)
		}
	}
	return answer(Pass, "no bridge on the way to GPU %s redirects traffic", gpu.PCI.Address)
}
