package compare

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

func TestWaysToTheGPULineUpOnlyWithTheirLike(t *testing.T) {
	const direct, own = "GPU 0 through Data Direct", "GPU 0 through dma-buf"
	through := func(client, server string) *result.Run {
		run := runOf(t, "write bw", 9, 9, 9)
		run.Tests[0].Settings = []result.Setting{
			{Name: "client_memory", Value: client}, {Name: "client_gpu_bytes", Value: "1"},
			{Name: "server_memory", Value: server}, {Name: "server_gpu_bytes", Value: "1"},
		}
		return run
	}
	for _, c := range []struct {
		client, server string
		ignore         []*spec.Option
		want           Verdict
	}{
		{direct, direct, nil, Same},
		{direct, own, nil, Refused},
		{own + " and " + direct, direct, nil, Refused},
		{own, own, nil, Refused},
		{own, own, []*spec.Option{spec.GPUVia.Option}, Same},
		{own, own, []*spec.Option{spec.GPU.Option}, Same},
	} {
		got := verdicts(two(through(direct, direct), through(c.client, c.server), c.ignore...))
		if len(got) != 1 || got[0] != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAScanInGPUMemoryIsNoBaselineForOneInHostMemory(t *testing.T) {
	sides := []Side{scanOf(level, nil), scanOf(level, nil)}
	sides[0].Runs[0].Tests[0].Settings = []result.Setting{{Name: result.GPUMemory, Value: "GPU 0 through dma-buf"}}
	if c := Sides(sides, gate5); c.Passes || !strings.Contains(c.Scans[0].Note, "in GPU memory") {
		t.Errorf("got %+v", c.Scans[0])
	}
	ignoring := gate5
	ignoring.Ignore = []*spec.Option{spec.GPU.Option}
	if c := Sides(sides, ignoring); !c.Passes {
		t.Errorf("with the GPU ignored, got %+v", c.Scans[0])
	}
}
