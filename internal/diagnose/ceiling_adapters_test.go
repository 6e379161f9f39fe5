package diagnose

import (
	"fmt"
	"math"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func wantExactly(t *testing.T, name string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-9*want || math.IsNaN(got) {
		t.Errorf("%s: %.9f, want %.9f", name, got, want)
	}
}

func wantBound(t *testing.T, name string, got Ceiling, gbps float64, bound string) {
	t.Helper()
	wantExactly(t, name, got.Gbps, gbps)
	if !strings.HasPrefix(got.Bound, bound) || got.PCIe != strings.HasPrefix(bound, "PCIe") {
		t.Errorf("%s: %+v, want it bound by %q", name, got, bound)
	}
}

// A Write of 64 KiB is 16 packets of 4096 bytes, and 16 bytes of address.
const (
	infiniBandShare = 65536.0 / (65536 + 16*26 + 16)
	roceShare       = 65536.0 / (65536 + 16*82 + 16)
	gen3Gbps        = 8 * 16 * 128.0 / 130 * 256 / 286
)

func TestBytesOnTheWire(t *testing.T) {
	v1 := rdma.GID{Addr: netip.MustParseAddr("fe80::1"), Type: rdma.GIDRoCEv1}
	v4 := rdma.GID{Addr: netip.MustParseAddr("::ffff:192.0.2.1"), Type: rdma.GIDRoCEv2}
	v6 := rdma.GID{Addr: netip.MustParseAddr("2001:db8::1"), Type: rdma.GIDRoCEv2}
	const segment = 1538.0 / 1460 // what a byte of TCP's stream costs at MTU 1500
	for _, c := range []struct {
		protocol rdma.Protocol
		gid      rdma.GID
		vlan     bool
		test     string
		size     uint64
		bytes    float64
	}{
		{rdma.InfiniBand, rdma.GID{}, false, "write", 8, 8 + 26 + 16},
		{rdma.InfiniBand, rdma.GID{}, false, "send", 5, 8 + 26},
		{rdma.InfiniBand, rdma.GID{}, false, "send", 1024, 1024 + 26},
		{rdma.InfiniBand, rdma.GID{}, false, "send", 1025, 1028 + 2*26},
		{rdma.InfiniBand, rdma.GID{}, false, "read", 8, 26 + 16},
		{rdma.InfiniBand, rdma.GID{}, false, "read", 1024, 1024 + 26 + 4},
		{rdma.InfiniBand, rdma.GID{}, false, "read", 3072, 3072 + 3*26 + 8},
		{rdma.InfiniBand, rdma.GID{}, false, "atomic", 8, 26 + 28},
		{rdma.InfiniBand, v6, false, "send", 8, 8 + 66},
		{rdma.RoCE, v1, false, "send", 8, 8 + 94},
		{rdma.RoCE, v4, false, "send", 8, 8 + 82},
		{rdma.RoCE, v4, true, "send", 8, 8 + 86},
		{rdma.RoCE, v6, false, "send", 8, 8 + 102},
		{rdma.IWARP, rdma.GID{}, false, "write", 1440, (1440 + 20) * segment},
		{rdma.IWARP, rdma.GID{}, false, "write", 1444, (1444 + 2*20) * segment},
		{rdma.IWARP, rdma.GID{}, false, "send", 8, (8 + 24) * segment},
		{rdma.IWARP, rdma.GID{}, false, "read", 8, (28 + 24) * segment},
		{rdma.IWARP, rdma.GID{}, false, "atomic", 8, (52 + 24) * segment},
		{rdma.IWARP, rdma.GID{}, true, "write", 1440, 1542},
	} {
		device := nic("x", c.protocol, 100)
		device.Ports[0].Netdevs = []host.Netdev{{MTU: 1500, VLAN: c.vlan}}
		rail := twins(device)[0]
		rail.MTU = 1024
		rail.Client.GID = c.gid
		rail.Server.GID = c.gid
		got := CeilingOf(spectest.Of(t, c.test+" bw"), c.size, rail)
		wantBound(t, fmt.Sprint(c), got, 100*float64(c.size)/c.bytes, "wire: 100 Gb/s")
		wantExactly(t, fmt.Sprint(c, " at best"), got.PossibleGbps, 101*float64(c.size)/c.bytes)
	}
}

func TestBytesOnPCIe(t *testing.T) {
	gen2 := host.PCIeLink{Generation: 2, GTs: 5, Lanes: 8}
	for _, c := range []struct {
		hop          host.Hop
		size         uint64
		gbps, atBest float64
	}{
		{host.Hop{Link: gen3}, 1024, gen3Gbps, 128 * 128.0 / 130 * 1024 / (1024 + 2*20)},
		{host.Hop{Link: gen3}, 257, 128 * 128.0 / 130 * 257 / (257 + 2*30), 128 * 128.0 / 130 * 257 / (257 + 20)},
		{host.Hop{Link: gen3, MaxPayload: 128}, 1024, 128 * 128.0 / 130 * 128 / 158, 128 * 128.0 / 130 * 128 / 148},
		{host.Hop{Link: gen2}, 1024, 32 * 256.0 / 284, 32 * 512.0 / 530},
	} {
		got := CeilingOf(spectest.Of(t, "write bw"), c.size, twins(nic("x", rdma.InfiniBand, 400, c.hop))...)
		wantBound(t, fmt.Sprint(c), got, c.gbps, "PCIe")
		wantExactly(t, fmt.Sprint(c, " at best"), got.PossibleGbps, c.atBest)
	}
}

func TestPublishedMessageRate(t *testing.T) {
	write := spectest.Of(t, "write bw")
	adapter := func(model, name, address string) host.Device {
		device := nic(name, rdma.InfiniBand, 200, host.Hop{Address: address, Link: gen4})
		device.Model = model
		return device
	}
	for model, millions := range map[string]float64{
		"Connect-IB": 137, "ConnectX-4": 150, "ConnectX-5": 200, "ConnectX-5 Ex": 200, "ConnectX-6": 215, "ConnectX-7": 370,
	} {
		got := CeilingOf(write, 8, twins(adapter(model, "x", "0000:01:00.0"))...)
		wantBound(t, model, got, millions*64/1000, fmt.Sprintf("adapter: %g M messages/s", millions))
	}
	// The wire holds 200 Gb/s / (50 bytes x 8) = 500 M Writes of 8 bytes a second.
	wantBound(t, "no figure", CeilingOf(write, 8, twins(adapter("ConnectX-8", "x", "0000:01:00.0"))...), 32, "wire")

	first := adapter("ConnectX-6", "x", "0000:01:00.0")
	small := CeilingOf(write, 8, twins(first)...)
	wantExactly(t, "the wire alone", small.WireGbps, 32)
	wantExactly(t, "the wire and the adapter", small.AdapterGbps, 13.76)
	wantExactly(t, "what is not flagged", small.PossibleGbps, 32*1.01)
	// 215 M messages/s fill the wire at 116.3 bytes each, of which 42 are headers.
	wantBound(t, "72 bytes", CeilingOf(write, 72, twins(first)...), 0.215*72*8, "adapter")
	wantBound(t, "76 bytes", CeilingOf(write, 76, twins(first)...), 200*76.0/118, "wire")

	wantBound(
		t,
		"one card's ports",
		CeilingOf(write, 8, twins(first, adapter("ConnectX-6", "y", "0000:01:00.1"))...),
		13.76,
		"adapter",
	)
	wantBound(
		t,
		"two cards",
		CeilingOf(write, 8, twins(first, adapter("ConnectX-6", "y", "0000:02:00.0"))...),
		27.52,
		"adapter",
	)
	older := railsOf([]host.Device{first}, []host.Device{adapter("ConnectX-4", "y", "0000:01:00.0")})
	wantBound(t, "an older peer", CeilingOf(write, 8, older...), 9.6, "adapter: 150")
	wantBound(
		t,
		"both ways",
		CeilingOf(spectest.Of(t, "write bw", "bidirectional=true"), 8, twins(first)...),
		27.52,
		"adapter",
	)
}

func lagOf(gbps float64, members ...host.Member) host.Device {
	device := nic("x", rdma.RoCE, gbps)
	device.Ports[0].Netdevs = []host.Netdev{{Name: "bond0"}}
	device.Ports[0].LAG = members
	return device
}

func TestEachQPKeepsToOneMemberOfALAG(t *testing.T) {
	fast := host.Member{Up: true, SpeedGbps: 100}
	slow := host.Member{Up: true, SpeedGbps: 25}
	standby := host.Member{Up: true, Standby: true, SpeedGbps: 400}
	for _, c := range []struct {
		device host.Device
		qps    int
		gbps   float64
	}{
		{lagOf(200, fast, fast), 1, 100},
		{lagOf(200, fast, fast), 2, 200},
		{lagOf(200, fast, fast), 0, 200},
		{lagOf(400, fast, fast, fast, fast), 3, 300},
		{lagOf(125, slow, fast, standby), 1, 100},
		{lagOf(100, fast, standby), 1, 100},
	} {
		rail := twins(c.device)[0]
		rail.QPs = c.qps
		got := CeilingOf(spectest.Of(t, "write bw"), 64<<10, rail)
		name := fmt.Sprint(c.qps, " QPs on ", c.device.Ports[0].LAG)
		wantBound(t, name, got, c.gbps*roceShare, "wire")
		wantExactly(t, name+" at best", got.PossibleGbps, 1.01*c.device.Ports[0].RateGbps*roceShare)
	}
}

// socketDirect gives the two devices of one HDR port.
func socketDirect(first, second host.PCIeLink) []host.Device {
	devices := []host.Device{
		nic("x", rdma.InfiniBand, 200, host.Hop{Address: "0000:3b:00.0", Link: first}),
		nic("y", rdma.InfiniBand, 200, host.Hop{Address: "0000:af:00.0", Link: second}),
	}
	for i := range devices {
		devices[i].Model = "ConnectX-6"
		devices[i].SocketDirect = []string{"x", "y"}
	}
	return devices
}

func TestSocketDirectAddsLinksAndNotWires(t *testing.T) {
	write := spectest.Of(t, "write bw")
	narrow := host.PCIeLink{Generation: 3, GTs: 8, Lanes: 8}
	healthy := twins(socketDirect(gen3, gen3)...)
	wantBound(t, "both devices", CeilingOf(write, 64<<10, healthy...), 200*infiniBandShare, "wire: 200 Gb/s")
	wantBound(t, "both, small messages", CeilingOf(write, 8, healthy...), 13.76, "adapter")

	alone := CeilingOf(write, 64<<10, healthy[1])
	wantBound(t, "one device", alone, gen3Gbps, "PCIe 3.0 x16: y")
	if alone.SocketDirect != "x,y" {
		t.Errorf("a link that is narrow by design gives %+v", alone)
	}
	for _, devices := range [][]host.Device{socketDirect(narrow, gen3), socketDirect(gen3, narrow)} {
		degraded := CeilingOf(write, 64<<10, twins(devices...)...)
		wantBound(t, "a link at half its width", degraded, 1.5*gen3Gbps, "PCIe 3.0 x8")
		if degraded.SocketDirect != "" {
			t.Errorf("a link at half its width passes for the design: %+v", degraded)
		}
	}
	// Two links of 112.8 Gb/s are 90% of a wire of 252.3 Gb/s.
	for gbps, byDesign := range map[float64]bool{252: true, 253: false} {
		devices := socketDirect(gen3, gen3)
		devices[0].Ports[0].DataGbps = gbps
		if got := CeilingOf(write, 64<<10, twins(devices...)[0]); (got.SocketDirect != "") != byDesign {
			t.Errorf("on a wire of %g Gb/s: %+v", gbps, got)
		}
	}
}

func TestAdviceOnSlotsAndBonds(t *testing.T) {
	narrow := host.PCIeLink{Generation: 3, GTs: 8, Lanes: 8}
	slot := func(model string, wireGbps float64, link host.PCIeLink) []Rail {
		device := nic("x", rdma.InfiniBand, wireGbps, host.Hop{Link: link})
		device.Model = model
		return twins(device)
	}
	member := host.Member{Up: true, SpeedGbps: 100}
	bond := func(qps int) []Rail {
		rails := twins(lagOf(200, member, member, host.Member{}))
		rails[0].QPs = qps
		return rails
	}
	direct := twins(socketDirect(gen3, gen3)...)
	for name, c := range map[string]struct {
		rails []Rail
		size  uint64
		want  string
	}{
		// PCIe 3.0 x16 carries 90% of the payload of a wire of 126.2 Gb/s.
		"a slot that nearly suffices": {slot("", 126, gen3), 64 << 10, ""},
		"a slot that does not":        {slot("", 127, gen3), 64 << 10, "warning pcie-bound: run stride doctor"},
		// x8 carries 13.3 Gb/s of 8-byte Writes, the adapter 13.8 and the wire 32.
		"the adapter would bind next": {slot("ConnectX-6", 200, narrow), 8, ""},
		"both Socket Direct devices":  {direct, 64 << 10, ""},
		"one Socket Direct device":    {direct[:1], 64 << 10, "info socket-direct: to fill the port, use all its devices at once with -d x,y"},
		"a degraded link of the two":  {twins(socketDirect(gen3, narrow)...), 64 << 10, "warning pcie-bound: run stride doctor"},
		"one QP on two members":       {bond(1), 64 << 10, "info bond-underused: use --qps 4"},
		"a QP for each member":        {bond(2), 64 << 10, ""},
	} {
		o := Observation{Spec: spectest.Of(t, "write bw"), Point: &result.Point{SizeBytes: c.size}, Rails: c.rails}
		got := ""
		for _, finding := range o.againstCeiling(CeilingOf(o.Spec, c.size, c.rails...)) {
			got = fmt.Sprintf("%s %s: %s", finding.Severity, finding.ID, finding.Fix)
		}
		if !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
