package gpu

import (
	"fmt"

	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Findings says what a reader should know of the buffer that an end with these choices registered.
func Findings(buffer rdma.Memory, choices spec.Spec) []result.Finding {
	m, onGPU := buffer.(*memory)
	switch {
	case onGPU:
		return append(m.placeFindings(), m.wayFindings()...)
	case spec.GPUVia.In(choices):
		// It is no error, since a server's next client may ask for a GPU.
		return []result.Finding{{
			ID: "option-ignored", Severity: result.Warning, Fix: "give --gpu at this end, or leave out --gpu-via",
			Message: "--gpu-via has no effect on an end whose buffers are in host memory",
		}}
	}
	return nil
}

func (m *memory) finding(id string, severity result.Severity, fix, format string, args ...any) []result.Finding {
	return []result.Finding{{
		ID: id, Severity: severity, Device: m.nic, Message: fmt.Sprintf(format, args...), Fix: fix,
	}}
}

const useNearest = "use --gpu nearest, or another NIC; stride probe shows every pair"

func (m *memory) placeFindings() []result.Finding {
	switch distance := m.distance(); {
	case m.way == staged:
		return m.finding("gpu-staged", result.Warning, "",
			"the buffers on %s are copied through host memory; this is not GPUDirect", m.device)
	case distance.Far():
		return m.finding("gpu-far", result.Warning, useNearest,
			"traffic to %s crosses %s (%s)", m.device, distance.Meaning(), distance)
	case m.guessed:
		return m.finding("gpu-guessed", result.Info, "name one with --gpu, by its number or its PCI address",
			"the PCI tree does not show which GPU is nearest, so %s is used", m.device)
	}
	return nil
}

func (m *memory) wayFindings() []result.Finding {
	findings := m.dataDirectFindings()
	if err := m.refusals[dmaBuf]; err != nil {
		findings = append(findings, m.finding("gpu-peermem", result.Info, "",
			"%s is registered through %s, because %v", m.device, m.way, err)...)
	}
	if m.refusals[peerMemory] != nil {
		findings = append(findings, m.finding("gpu-dma-buf", result.Info,
			"have jobs use dma-buf too, or "+m.device.library.peerAdvice,
			"%s is registered through dma-buf, because the NIC's driver refused it as peer memory", m.device)...)
	}
	return findings
}

// dataDirectFindings says where a NIC has Data Direct and the test goes through the CPU, unless the user chose that.
func (m *memory) dataDirectFindings() []result.Finding {
	const id = "gpu-no-data-direct"
	function := m.attachment.DataDirect
	allowed := m.via == "" || m.via == spec.DataDirect
	if function == nil || !allowed {
		return nil
	}
	treeTells := len(function.Chain) > 1 && len(m.onBus.PCI.Hops()) > 1
	switch {
	case m.refusals[dataDirect] != nil:
		return m.finding(id, result.Warning, "to have the test fail without it, give --gpu-via data-direct",
			"traffic to %s goes through the CPU and not through Data Direct, because %v",
			m.device, m.refusals[dataDirect])
	case m.attachment.DataDirectReaches(m.onBus):
		return nil
	case treeTells:
		return m.finding(id, result.Warning, useNearest,
			"the Data Direct function %s is not beside %s, so traffic goes through the CPU", function.Address, m.device)
	case m.way != dataDirect:
		return m.finding(id, result.Warning, "if it is, give --gpu-via data-direct",
			"the PCI tree does not show whether the Data Direct function %s is beside %s, so it is not used",
			function.Address, m.device)
	}
	return nil
}
