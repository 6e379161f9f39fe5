package diagnose

import (
	"math"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// At 256 bytes a packet, a lane carries GT/s x 128/130 x 256/286: 451.2 Gb/s on 5.0 x16, and twice that on 6.0.
func TestTheCeilingFollowsTheWayToTheGPU(t *testing.T) {
	gen5 := host.PCIeLink{Generation: 5, GTs: 32, Lanes: 16}
	gen6 := host.PCIeLink{Generation: 6, GTs: 64, Lanes: 16}
	gen6x12 := host.PCIeLink{Generation: 6, GTs: 64, Lanes: 12}
	const intel, grace = "8086:352a", "10de:22b2"
	for _, c := range []struct {
		root       string
		uplink     host.PCIeLink
		dataDirect bool
		memory     Memory
		gbps       float64
		bound      string
		severity   result.Severity
	}{
		{intel, gen5, false, OnGPU, 902.5, "PCIe 6.0 x16: x", result.Warning},
		{intel, gen5, false, InHost, 451.2, "bridge", result.Warning},
		{grace, gen5, false, OnGPU, 451.2, "bridge", result.Warning},
		{grace, gen5, true, ThroughDataDirect, 676.9, "PCIe 6.0 x12: x's Data Direct function", result.Warning},
		{grace, gen5, true, AsAsked, 676.9, "Data Direct function", result.Warning},
		{grace, gen5, true, OnGPU, 451.2, "bridge", result.Info},
		{grace, gen5, true, InHost, 451.2, "bridge", result.Info},
		{intel, gen5, true, OnGPU, 451.2, "bridge", result.Info},
		{grace, gen4, true, InHost, 225.6, "bridge", result.Warning},
	} {
		device := nic("x", rdma.InfiniBand, 1600,
			host.Hop{Address: "0000:03:00.0", Link: gen6}, host.Hop{Address: "0000:02:00.0", Link: gen6},
			host.Hop{Address: "0000:01:00.0", Link: c.uplink, MaxLink: gen6},
			host.Hop{Address: "0000:00:00.0", ID: c.root, Link: c.uplink, MaxLink: gen5})
		if c.dataDirect {
			device.DataDirect = &host.PCI{Chain: []host.Hop{{Address: "0009:03:00.0", Link: gen6x12}, {Link: gen4}}}
		}
		rails := railsOf([]host.Device{device}, []host.Device{device})
		rails[0].Client.Memory = c.memory
		rails[0].Server.Memory = c.memory
		ceiling := CeilingOf(spectest.Of(t, "write bw", "gpu=0"), 1<<20, rails...)
		findings := Observation{Point: new(result.Point)}.pcieBound(ceiling)
		if math.Abs(ceiling.Gbps-c.gbps) > 0.1 || !strings.Contains(ceiling.Bound, c.bound) ||
			findings[0].Severity != c.severity {
			t.Errorf("%+v: got %+v and %+v", c, ceiling, findings)
		}
	}
}
