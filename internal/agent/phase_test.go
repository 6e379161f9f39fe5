package agent

import (
	"testing"

	"stride/internal/rdma"
	"stride/internal/spec"
)

func TestOnlyStreamsYieldToAKernelSoftwareDevice(t *testing.T) {
	for _, c := range []struct {
		kind    rdma.Kind
		measure string
		want    bool
	}{
		{rdma.KernelSoftware, spec.Bandwidth, true},
		{rdma.KernelSoftware, spec.Latency, false},
		{rdma.Hardware, spec.Bandwidth, false},
		{rdma.Builtin, spec.Bandwidth, false},
	} {
		if got := yieldsToDevice(c.kind, spec.Measure.Set(spec.Spec{}, c.measure)); got != c.want {
			t.Errorf("%s on a %s device: yields is %v, want %v", c.measure, c.kind, got, c.want)
		}
	}
}
