package diagnose

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

var (
	gen3 = host.PCIeLink{Generation: 3, GTs: 8, Lanes: 16}
	gen4 = host.PCIeLink{Generation: 4, GTs: 16, Lanes: 16}
)

// nic is a device with one port, behind the given hops.
func nic(name string, protocol rdma.Protocol, gbps float64, chain ...host.Hop) host.Device {
	port := host.Port{
		Port:  rdma.Port{Number: 1, State: rdma.PortActive, Protocol: protocol, MTU: 4096},
		Speed: host.Speed{RateGbps: gbps, DataGbps: gbps},
	}
	return host.Device{Name: name, Kind: rdma.Hardware, Ports: []host.Port{port}, PCI: &host.PCI{Chain: chain}}
}

// railsOf pairs two hosts' devices in order.
func railsOf(client, server []host.Device) []Rail {
	a := &host.Facts{Name: "a", Devices: client}
	b := &host.Facts{Name: "b", Devices: server}
	var rails []Rail
	for i := range client {
		rails = append(
			rails,
			Rail{
				Client: End{Facts: a, Device: client[i].Name, Port: 1},
				Server: End{Facts: b, Device: server[i].Name, Port: 1},
			},
		)
	}
	return rails
}

func twins(devices ...host.Device) []Rail { return railsOf(devices, devices) }

func wantCeiling(t *testing.T, name string, got Ceiling, gbps float64, bound string) {
	t.Helper()
	if math.Abs(got.Gbps-gbps) > 0.001*gbps || !strings.Contains(got.Bound, bound) {
		t.Errorf("%s: %.3f Gb/s, %q; want %.3f, %q", name, got.Gbps, got.Bound, gbps, bound)
	}
}

func TestWireEfficiency(t *testing.T) {
	v6 := rdma.GID{Addr: netip.MustParseAddr("2001:db8::1"), Type: rdma.GIDRoCEv2}
	for _, c := range []struct {
		protocol rdma.Protocol
		gid      rdma.GID
		mtu      int
		test     spec.Spec
		size     uint64
		percent  float64
	}{
		{rdma.InfiniBand, rdma.GID{}, 1024, spectest.Of(t, "write bw"), 8 << 20, 97.5},
		{rdma.InfiniBand, rdma.GID{}, 4096, spectest.Of(t, "write bw"), 8 << 20, 99.4},
		{rdma.InfiniBand, v6, 4096, spectest.Of(t, "send bw"), 4096, 100 * 4096.0 / 4162},
		{rdma.RoCE, rdma.GID{}, 1024, spectest.Of(t, "write bw"), 8 << 20, 92.6},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "write bw"), 64 << 10, 98.0},
		{rdma.RoCE, v6, 2048, spectest.Of(t, "read bw"), 8 << 20, 95.3},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "write bw"), 2, 100 * 2.0 / 102},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "read bw"), 4, 100 * 4.0 / 98},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "atomic bw"), 8, 100 * 8.0 / 110},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "send bw", "connection=UD", "immediate=true"), 64, 100 * 64.0 / 158},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "read bw", "bidirectional=true"), 1024, 200 * 1024.0 / (1110 + 98)},
		// XRC has 4 more bytes in each request packet, and none in an answer.
		{rdma.RoCE, rdma.GID{}, 1024, spectest.Of(t, "write bw", "connection=XRC"), 2048, 100 * 2048.0 / (2048 + 2*86 + 16)},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "read bw", "connection=XRC"), 4, 100 * 4.0 / 102},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "read bw", "connection=XRC"), 1024, 100 * 1024.0 / 1110},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "atomic bw", "connection=XRC"), 8, 100 * 8.0 / 114},
		{rdma.RoCE, rdma.GID{}, 4096, spectest.Of(t, "write bw", "connection=DC"), 2, 100 * 2.0 / 102},
		{rdma.IWARP, rdma.GID{}, 1024, spectest.Of(t, "write bw"), 8 << 20, 93.6},
		{rdma.IWARP, rdma.GID{}, 4096, spectest.Of(t, "write bw"), 8 << 20, 98.9},
	} {
		rail := twins(nic("x", c.protocol, 400))[0]
		rail.MTU = c.mtu
		rail.Client.GID = c.gid
		rail.Server.GID = c.gid
		wantCeiling(
			t,
			fmt.Sprint(c.protocol, c.test.Args(), c.size, c.mtu),
			CeilingOf(c.test, c.size, rail),
			4*c.percent,
			"wire: 400 Gb/s",
		)
	}
}

func TestWhatBinds(t *testing.T) {
	on := func(name, address string, link host.PCIeLink, above ...host.Hop) host.Device {
		return nic(name, rdma.RoCE, 200, append([]host.Hop{{Address: address, Link: link}}, above...)...)
	}
	write := spectest.Of(t, "write bw")
	uplink := host.Hop{Address: "0000:00:01.0", Link: gen4}
	ceiling := func(rails []Rail) Ceiling { return CeilingOf(write, 64<<10, rails...) }
	fast := on("x", "0000:01:00.0", gen4)
	slow := on("y", "0000:01:00.0", gen3)
	wantCeiling(t, "gen 4", ceiling(twins(fast)), 196, "wire")
	wantCeiling(
		t,
		"gen 3 at one end",
		ceiling(railsOf([]host.Device{fast}, []host.Device{slow})),
		112.8,
		"PCIe 3.0 x16: y on b",
	)
	wantCeiling(
		t,
		"slower port",
		ceiling(railsOf([]host.Device{fast}, []host.Device{nic("z", rdma.RoCE, 100)})),
		98,
		"wire: 100",
	)
	wantCeiling(
		t,
		"slow bridge",
		ceiling(twins(on("x", "0000:01:00.0", gen4, host.Hop{Address: "0000:00:01.0", Link: gen3}))),
		112.8,
		"bridge 0000:00:01.0",
	)
	wantCeiling(
		t,
		"GPU below a slow bridge",
		CeilingOf(
			spectest.Of(t, "write bw", "gpu=0"),
			64<<10,
			twins(on("x", "0000:01:00.0", gen4, host.Hop{Link: gen3}))...),
		196,
		"wire",
	)
	wantCeiling(t, "two cards", ceiling(twins(fast, on("y", "0000:02:00.0", gen4))), 392, "wire")
	wantCeiling(t, "one card", ceiling(twins(fast, on("y", "0000:01:00.1", gen4))), 225.6, "shared")
	wantCeiling(
		t,
		"one switch",
		ceiling(twins(on("x", "0000:01:00.0", gen4, uplink), on("y", "0000:02:00.0", gen4, uplink))),
		225.6,
		"shared",
	)
	wantCeiling(t, "two VFs", ceiling(twins(fast, on("vf", "0000:01:00.0", gen4))), 196, "wire")
	wantCeiling(
		t,
		"both ways",
		CeilingOf(spectest.Of(t, "write bw", "bidirectional=true"), 64<<10, twins(slow)...),
		225.6,
		"PCIe",
	)
	slow.GUID = "0002:c903:0000:0001"
	wantCeiling(
		t,
		"both ways to itself",
		CeilingOf(spectest.Of(t, "write bw", "bidirectional=true"), 64<<10, twins(slow)...),
		112.8,
		"PCIe",
	)
	looped := func(a, b host.Device) Ceiling {
		rail := railsOf([]host.Device{a}, []host.Device{b})[0]
		rail.Client.Facts.BootID = "one"
		rail.Server.Facts.BootID = "one"
		return CeilingOf(spectest.Of(t, "write bw", "bidirectional=true"), 64<<10, rail)
	}
	wantCeiling(
		t,
		"both ways between a card's ports",
		looped(fast, on("y", "0000:01:00.1", gen4)),
		225.6,
		"shared between directions",
	)
	wantCeiling(t, "both ways between a port's VFs", looped(fast, on("vf", "0000:01:00.0", gen4)), 196, "wire")
	wantCeiling(t, "both ways between a host's cards", looped(fast, on("y", "0000:02:00.0", gen4)), 392, "wire")
	slow.PCI.Chain[0].MaxPayload = 512
	wantCeiling(t, "payload 512", ceiling(twins(slow)), 119.1, "PCIe")
}

func TestNoCeiling(t *testing.T) {
	software := nic("x", rdma.RoCE, 10)
	omniPath := nic("x", rdma.InfiniBand, 100)
	software.Kind = rdma.KernelSoftware
	omniPath.Family = host.Cornelis
	for _, rails := range [][]Rail{
		nil, twins(omniPath), twins(nic("x", rdma.EFA, 100)), twins(nic("x", rdma.RoCE, 0)),
		railsOf([]host.Device{nic("x", rdma.RoCE, 10)}, []host.Device{software}),
	} {
		if got := CeilingOf(spectest.Of(t, "write bw"), 4096, rails...); got != (Ceiling{}) {
			t.Errorf("%v has the ceiling %+v", rails, got)
		}
	}
}

func TestCeilingStaysUnderTheLink(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		protocol := rapid.SampledFrom([]rdma.Protocol{rdma.InfiniBand, rdma.RoCE, rdma.IWARP}).Draw(r, "protocol")
		test := spectest.Of(t, rapid.SampledFrom([]string{"send bw", "write bw", "read bw"}).Draw(r, "test"))
		rail := twins(nic("x", protocol, 200, host.Hop{Link: rapid.SampledFrom([]host.PCIeLink{gen3, gen4, {}}).Draw(r, "slot")}))[0]
		rail.MTU = 256 << rapid.IntRange(0, 4).Draw(r, "mtu")
		c := CeilingOf(test, rapid.Uint64Range(1, spec.MaxMessageBytes).Draw(r, "size"), rail)
		if c.Gbps <= 0 || c.Gbps > c.WireGbps || c.WireGbps >= 200 || c.PossibleGbps < c.Gbps {
			r.Fatalf("%+v", c)
		}
	})
}
