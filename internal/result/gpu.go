package result

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// The names of the settings that describe a test's buffers.
const (
	// GPUMemory describes buffers on a GPU, where the test has no client and server.
	GPUMemory = "memory"
	// EndMemory and GPUBytes follow "client" or "server". Only an end on a GPU has GPUBytes.
	EndMemory = "_memory"
	GPUBytes  = "_gpu_bytes"
)

// DataDirect ends the description of a GPU buffer that the NIC reaches that way.
const DataDirect = "Data Direct"

// IsDataDirect reports whether one buffer's description has it reached through Data Direct.
func IsDataDirect(memory string) bool { return strings.HasSuffix(memory, " through "+DataDirect) }

// OnGPU reports whether any end had its buffers on a GPU, or was to. A server may choose that by itself.
func (t *Test) OnGPU() bool {
	if t.Settings == nil {
		return spec.GPU.Of(t.Spec) != spec.NoGPU || spec.RemoteGPU.Of(t.Spec) != spec.NoGPU
	}
	return slices.ContainsFunc(t.Settings, func(s Setting) bool {
		return s.Name == GPUMemory || strings.HasSuffix(s.Name, GPUBytes)
	})
}

// DataDirectUse says in words how many of a test's GPU buffers were reached through Data Direct. It is
// empty for none.
func (t *Test) DataDirectUse() string {
	var buffers []string
	for _, setting := range t.Settings {
		side, ofEnd := strings.CutSuffix(setting.Name, EndMemory)
		hasBytes := func(s Setting) bool { return s.Name == side+GPUBytes }
		if setting.Name == GPUMemory || ofEnd && slices.ContainsFunc(t.Settings, hasBytes) {
			buffers = append(buffers, strings.Split(setting.Value, " and ")...)
		}
	}
	switch {
	case !slices.ContainsFunc(buffers, IsDataDirect):
		return ""
	case slices.ContainsFunc(buffers, func(buffer string) bool { return !IsDataDirect(buffer) }):
		return "partly through " + DataDirect
	}
	return "through " + DataDirect
}
