package diagnose

import (
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

// Memory is where an end's buffers are.
type Memory int

// The places.
const (
	// AsAsked is for buffers that are yet to be made, and goes by the test's options.
	AsAsked Memory = iota
	InHost
	OnGPU
	ThroughDataDirect
)

// GPUMemory is the place of a GPU buffer that an agent has described.
func GPUMemory(description string) Memory {
	if result.IsDataDirect(description) {
		return ThroughDataDirect
	}
	return OnGPU
}

// memory settles AsAsked, on the fastest way that the end may take.
func (e End) memory(test spec.Spec) Memory {
	switch {
	case e.Memory != AsAsked:
		return e.Memory
	case spec.GPU.Of(test) == spec.NoGPU && spec.RemoteGPU.Of(test) == spec.NoGPU:
		return InHost
	case e.device().DataDirect != nil:
		return ThroughDataDirect
	}
	return OnGPU
}

// dataHops lists the PCIe hops that an end's data is sure to cross, and names the function at their start.
func (e End) dataHops(memory Memory) (hops []host.Hop, function string) {
	device := e.device()
	hops = device.PCI.Hops()
	function = e.Device
	// On Grace, and wherever a NIC has Data Direct, its own way to a GPU leads through the CPU.
	throughCPU := device.DataDirect != nil || device.PCI.Platform() == host.Grace
	switch {
	case memory == ThroughDataDirect:
		hops = device.DataDirect.Hops()
		function += "'s Data Direct function"
	case memory == InHost || throughCPU:
		return hops, function
	}
	// The data may turn off at the first switch.
	return hops[:min(1, len(hops))], function
}

// bypassedByDataDirect reports whether a hop is on a way to the CPU that is narrow by design, and as fast
// as its root port allows.
func (e End) bypassedByDataDirect(hops []host.Hop, i int) bool {
	const firstUplink = 2 // the NIC's own link has two ends
	return e.device().DataDirect != nil && i >= firstUplink && !hops[i].Link.Slower(hops[len(hops)-1].MaxLink)
}
