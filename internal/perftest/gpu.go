package perftest

import (
	"slices"

	"stride/internal/devices"
	"stride/internal/spec"
)

// gpuFlag is a flag that chooses a GPU or its way, and the value that it gives stride's option.
type gpuFlag struct{ name, value string }

// In each list, the first flag that is given decides. So a bus ID overrides a number, as in perftest.
var (
	gpuChoosers = []gpuFlag{{"use_cuda_bus_id", spec.CUDA}, {"use_cuda", spec.CUDA}, {"use_rocm", spec.ROCm}}
	gpuWays     = []gpuFlag{
		{"use_data_direct", spec.DataDirect},
		{"use_cuda_dmabuf", spec.DMABuf},
		{"use_rocm_dmabuf", spec.DMABuf},
		// perftest takes neither Data Direct nor, on AMD, a dma-buf unasked.
		{"use_cuda_bus_id", spec.NoDataDirect},
		{"use_cuda", spec.NoDataDirect},
		{"use_rocm", spec.PeerMemory},
	}
)

func (c *commandLine) firstOf(list []gpuFlag) (f gpuFlag, given bool) {
	i := slices.IndexFunc(list, func(f gpuFlag) bool { return c.has(f.name) })
	if i < 0 {
		return f, false
	}
	return list[i], true
}

func isWriteLatency(test spec.Spec) bool {
	return spec.Verb.Of(test) == spec.Write && spec.Measure.Of(test) == spec.Latency
}

func (t *translator) readGPU() {
	onCUDA := t.has("use_cuda") || t.has("use_cuda_bus_id")
	if onCUDA && t.has("use_rocm") {
		t.refuse("a buffer is on one GPU; leave out either --use_rocm or the flags for CUDA")
	}
	t.needs(onCUDA, "with --use_cuda or --use_cuda_bus_id", "use_cuda_dmabuf")
	t.needs(t.has("use_cuda_dmabuf"), "with --use_cuda_dmabuf", "use_data_direct")
	t.needs(t.has("use_data_direct"), "with --use_data_direct", "use_cuda_pcie_mapping")
	t.needs(t.has("use_rocm"), "with --use_rocm", "use_rocm_dmabuf")
	t.needs(!isWriteLatency(t.test) || t.has("write_with_imm"),
		"to write latency with --write_with_imm at both ends, since the CPU cannot poll GPU memory",
		"use_cuda", "use_cuda_bus_id")
	chooser, given := t.firstOf(gpuChoosers)
	if !given {
		return
	}
	text := t.values[chooser.name]
	choice, err := spec.ParseGPU(chooser.value + ":" + text)
	switch {
	case chooser.name == "use_cuda_bus_id" && choice.Address == "":
		t.refuse("--%s: %q is not a PCI address such as 0000:3b:00.0", chooser.name, text)
	case err != nil:
		t.refuse("--%s: %q is not a GPU's number", chooser.name, text)
	}
	way, _ := t.firstOf(gpuWays) // each chooser has one
	t.test = spec.GPU.Set(t.test, choice.String())
	t.test = spec.GPUVia.Set(t.test, way.value)
	if devices.NamesBuiltin(t.test) && way.name == chooser.name {
		t.test = t.test.Without(spec.GPUVia.Option) // no way was asked for, and soft0 has only its own
	}
}
