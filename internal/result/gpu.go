package result

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// The names of settings that only a test with buffers on a GPU has.
const (
	// GPUMemory describes the buffers where the test has no client and server.
	GPUMemory = "memory"
	// GPUBytes follows "client" or "server".
	GPUBytes = "_gpu_bytes"
)

// OnGPU reports whether any end had its buffers on a GPU, or was to. A server may choose that by itself.
func (t *Test) OnGPU() bool {
	if t.Settings == nil {
		return spec.GPU.Of(t.Spec) != spec.NoGPU || spec.RemoteGPU.Of(t.Spec) != spec.NoGPU
	}
	return slices.ContainsFunc(t.Settings, func(s Setting) bool {
		return s.Name == GPUMemory || strings.HasSuffix(s.Name, GPUBytes)
	})
}
