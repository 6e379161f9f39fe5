package logs

import (
	"strings"

	"stride/internal/result"
)

// memory is where a run had its buffer. Each kind says more than the one before.
type memory int

const (
	inHost memory = iota
	onGPU
	throughDataDirect
)

// memoryIn is what a line ahead of a run's title says of its buffer, in perftest's words or in stride's.
func memoryIn(line string) memory {
	says := func(phrase string) bool { return strings.Contains(line, phrase) }
	allocated := says("allocated") && says("GPU buffer")
	switch {
	case says("Using data direct device"), says("Calling mlx5dv_reg_dmabuf_mr"), allocated && result.IsDataDirect(line):
		return throughDataDirect
	case allocated, says("Using ROCm Device"), says("Picking device No."):
		return onGPU
	}
	return inHost
}

func (c command) memory() memory {
	switch {
	case c.has("use_data_direct", "use_d"):
		return throughDataDirect
	case c.has("use_cuda", "use_cuda"), c.has("use_cuda_bus_id", "use_cuda_b"), c.has("use_rocm", "use_r"):
		return onGPU
	}
	return inHost
}

// gpuMemory describes a run's buffer as a result does, or is empty for host memory.
func (t *transcript) gpuMemory() string {
	inSettings := t.settings["use_rocm_memory"] == "ON" || t.settings["cuda_device"] != ""
	switch {
	case t.memory == throughDataDirect:
		return "GPU through " + result.DataDirect
	case t.memory == onGPU || inSettings:
		return "GPU"
	}
	return ""
}
