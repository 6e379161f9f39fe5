package route_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

func nic(name string, port rdma.Port) rdma.Info {
	port.Number = 1
	port.MTU = 4096
	port.WidthCode = 2
	if port.State == "" {
		port.State = rdma.PortActive
	}
	return rdma.Info{Name: name, Kind: rdma.Hardware, Ports: []rdma.Port{port}}
}

// roce takes GIDs as "3=v2/192.0.2.1".
func roce(name string, speedCode int, gids ...string) rdma.Info {
	port := rdma.Port{Protocol: rdma.RoCE, SpeedCode: speedCode}
	for _, text := range gids {
		var gid rdma.GID
		var version int
		var addr string
		_, _ = fmt.Sscanf(text, "%d=v%d/%s", &gid.Index, &version, &addr)
		gid.Addr = netip.AddrFrom16(netip.MustParseAddr(addr).As16())
		gid.Type = rdma.GIDType(fmt.Sprint("RoCE v", version))
		port.GIDs = append(port.GIDs, gid)
	}
	return nic(name, port)
}

func infiniBand(name string, lid uint16, gid string) rdma.Info {
	return nic(name, rdma.Port{
		Protocol: rdma.InfiniBand, SpeedCode: 64, LID: lid, PKeys: []uint16{0xffff, 0x0005, 0x8005},
		GIDs: []rdma.GID{{Addr: netip.MustParseAddr(gid), Type: rdma.GIDInfiniBand}},
	})
}

var soft0 = rdma.Info{
	Name:  "soft0",
	Kind:  rdma.Builtin,
	Ports: []rdma.Port{{Number: 1, State: rdma.PortActive, Protocol: rdma.IWARP}},
}

type end struct {
	choices string
	devices []rdma.Info
}

func on(choices string, devices ...rdma.Info) end { return end{choices, append(devices, soft0)} }

// choose describes the rails, or gives the error.
func choose(t *testing.T, test string, client, server end) string {
	t.Helper()
	var offers [2]route.Offer
	for i, e := range []end{client, server} {
		var err error
		offers[i], err = route.NewOffer(
			host.System{Sysfs: t.TempDir()},
			e.devices,
			spectest.Of(t, e.choices),
			netip.MustParseAddr("127.0.0.1"),
		)
		if err != nil {
			return err.Error()
		}
		// Every IPv4 address of these ports is on a /24.
		for _, candidate := range offers[i].Candidates {
			for n, prefix := range candidate.Addresses {
				if prefix.Addr().Is4() {
					candidate.Addresses[n] = netip.PrefixFrom(prefix.Addr(), 24)
				}
			}
		}
	}
	choice, err := route.Choose(spectest.Of(t, test), &offers[0], &offers[1])
	if err != nil {
		return err.Error()
	}
	describe := func(e route.End) string {
		text := e.Device
		if e.LID != 0 {
			text += fmt.Sprint(" lid ", e.LID)
		}
		if e.GID.Addr.IsValid() {
			text += fmt.Sprint(" gid ", e.GID.Index)
		}
		if e.PKeyIndex != 0 {
			text += fmt.Sprint(" pkey ", e.PKeyIndex)
		}
		return text
	}
	var rails []string
	for _, rail := range choice.Rails {
		rails = append(rails, "<"+describe(rail.Client)+" to "+describe(rail.Server)+">")
	}
	return strings.Join(rails, "") + choice.Alternatives + "; faster: " + cmp.Or(choice.Faster, "none")
}

func TestChoose(t *testing.T) {
	full := roce("a", 32, "0=v1/fe80::1", "1=v2/fe80::1", "2=v1/192.0.2.1", "3=v2/192.0.2.1", "5=v2/2001:db8::1")
	pod := roce("b", 32, "4=v2/fe80::2", "6=v2/2001:db8::2", "9=v2/192.0.2.2")
	down := nic("down", rdma.Port{State: "DOWN", Protocol: rdma.RoCE})
	ib1 := infiniBand("ib", 7, "fe80::7")
	ib2 := infiniBand("ib", 8, "fe80::8")
	rails := func(host string) []rdma.Info {
		return []rdma.Info{roce("r0", 32, "3=v2/192.0.2."+host), roce("r1", 32, "3=v2/198.51.100."+host)}
	}
	for _, c := range []struct {
		name, test     string
		client, server end
		want           string
	}{
		{"v2 and IPv4, wherever they sit in the table", "", on("", full), on("", pod), "<a gid 3 to b gid 9>"},
		{"IPv6 on request", "ipv6=on", on("", full), on("", pod), "<a gid 5 to b gid 6>"},
		{"one end's index decides the other's", "", on("gid-index=1", full), on("", pod), "<a gid 1 to b gid 4>"},
		{"an empty slot", "", on("gid-index=4", full), on("", pod), "slot 4 of a port 1 is empty; use one of 0 (RoCE v1 fe80::1)"},
		{"different versions", "", on("gid-index=2", full), on("", pod), "need the same RoCE version and address family"},
		{"different families", "", on("gid-index=3", full), on("gid-index=6", pod), "has GID 6 (RoCE v2 2001:db8::2)"},
		{"an empty table", "", on("", roce("a", 32)), on("", pod), "GID table of a port 1 is empty"},
		{"past a port that is down", "", on("", down, full), on("", pod), "<a gid 3 to b gid 9>"},
		{"no fallback from a port that is down", "", on("", down), on("", pod), "down port 1 is DOWN"},
		{"no fallback from a device that cannot be opened", "", on("", rdma.Info{Name: "x", Problem: "no provider"}), on(""), "x cannot be opened: no provider"},
		{"the built-in device where there is no other", "", on(""), on(""), "<soft0 to soft0>"},
		{"the built-in device against RoCE", "", on(""), on("", pod), "shows no RDMA device"},
		{"an unknown device", "", on("device=c", full), on("", pod), `there is no device "c"; use one of a, soft0`},
		{"an unknown port", "", on("device=a:2", full), on("", pod), "--device: a has no port 2; use one of 1"},
		{"an unknown port by its flag", "", on("device=a ib-port=2", full), on("", pod), "--ib-port: a has no port 2"},
		{"the shared subnet", "", on("", rails("1")[1]), on("", rails("2")...), "<r1 gid 3 to r1 gid 3>r1:1 to r0:1"},
		{"the faster port", "", on("", roce("mgmt", 1, "3=v2/203.0.113.1"), full), on("", roce("mgmt", 1, "3=v2/203.0.113.2"), pod), "<a gid 3 to b gid 9>mgmt:1 to mgmt:1"},
		{"equal ports in other subnets are no loss", "", on("", rails("1")[1]), on("", rails("2")...), "faster: none"},
		{"a slow subnet beside fast routed ports", "", on("", roce("mgmt", 1, "3=v2/203.0.113.1"), rails("1")[0]),
			on("", roce("mgmt", 1, "3=v2/203.0.113.2"), rails("2")[1]), "faster: r0:1 to r1:1 at 100 Gb/s"},
		{"each named device finds its rail", "", on("device=r1,r0", rails("1")...), on("", rails("2")...), "<r1 gid 3 to r1 gid 3><r0 gid 3 to r0 gid 3>"},
		{"uneven lists", "", on("device=r1,r0", rails("1")...), on("device=r0,r1,r0", rails("2")...), "names 2 devices and the server 3"},
		{"InfiniBand by LID alone", "", on("", ib1), on("", ib2), "<ib lid 7 to ib lid 8>"},
		{"InfiniBand across subnets", "", on("", ib1), on("", infiniBand("ib", 8, "fec0::8")), "<ib lid 7 gid 0 to ib lid 8 gid 0>"},
		{"InfiniBand with a header for the label", "flow-label=7", on("", ib1), on("", ib2), "<ib lid 7 gid 0 to ib lid 8 gid 0>"},
		{"InfiniBand with a header for the class", "tclass=96", on("", ib1), on("", ib2), "<ib lid 7 gid 0 to ib lid 8 gid 0>"},
		{"source ports on RoCE v1", "paths=4", on("gid-index=2", full), on("", full), "--paths: has no effect with GID 2 (RoCE v1 192.0.2.1)"},
		{"one path on RoCE v1", "paths=1", on("gid-index=2", full), on("", full), "<a gid 2 to a gid 2>"},
		{"full membership of a partition first", "pkey=5", on("", ib1), on("", ib2), "<ib lid 7 pkey 2 to ib lid 8 pkey 2>"},
		{"a partition that the port is not in", "pkey=0x8009", on("", ib1), on("", ib2), "its keys are 0xffff, 0x5, 0x8005"},
		{"an address of another device", "", on("data-addr=203.0.113.9", full), on("", pod), "203.0.113.9 is not an address of a port 1"},
	} {
		if got := choose(t, c.test, c.client, c.server); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestEveryFlowLabelGivesItsSourcePort(t *testing.T) {
	for port := 49152; port <= 65535; port++ {
		// The kernel's rdma_flow_label_to_udp_sport.
		if label := route.FlowLabel(port); label == 0 || int(0xC000|(label&0x3FFF^label>>14)) != port {
			t.Fatalf("port %d has label %#x", port, label)
		}
	}
}
