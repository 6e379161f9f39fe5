package inventory_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/host/hosttest"
	"stride/internal/inventory"
	"stride/internal/rdma"
)

// roles gives a letter for each port, in the inventory's order: Fabric, Management, Spare, Not ours,
// X for missing, and ? for a doubtful spare.
func roles(t *testing.T, facts *host.Facts) string {
	t.Helper()
	letters := map[inventory.Role]string{
		inventory.Fabric:     "F",
		inventory.Management: "M",
		inventory.Spare:      "S",
		inventory.NotOurs:    "N",
		inventory.Missing:    "X",
	}
	var all strings.Builder
	for _, port := range inventory.Of(facts) {
		if port.Reason == "" || strings.Contains(port.Reason, "%!") {
			t.Errorf("badly worded: %+v", port)
		}
		if port.MaybeDead {
			all.WriteString("?")
		} else {
			all.WriteString(letters[port.Role])
		}
	}
	return all.String()
}

func TestRolesOfHealthyHostsForRootAndForAUser(t *testing.T) {
	want := map[string]string{
		"hgx-b200":       "MMMMFFFFFFFF",
		"azure-ndv5":     "FFFFFFFFM",
		"aws-p5":         strings.Repeat("F", 32),
		"gh200":          "F",
		"gb300":          "FF",
		"xdr-smi":        "MF",
		"pod-shared":     "NNFNN",
		"spare-ethernet": "FSS",
		"lag":            "F",
		"bond-no-lag":    "FF",
		"socket-direct":  "FF",
		"iwarp-vlan":     "F",
		"mana":           "F",
		"broadcom":       "F",
		"rails":          "FFFF",
	}
	for name, build := range hosttest.Healthy {
		server := build(t)
		if got := roles(t, server.Survey()); got != want[name] {
			t.Errorf("%s: got %s, want %s", name, got, want[name])
		}
		if got := roles(t, server.AsUser().Survey()); got != want[name] {
			t.Errorf("%s, as a user: got %s, want %s", name, got, want[name])
		}
	}
}

type server = hosttest.Server

func rails(count int) func(testing.TB) *server {
	return func(t testing.TB) *server { return hosttest.Rails(t, count) }
}

// card adds a card whose devices are called prefix0 and on.
func card(s *server, bus int, id, prefix string, ports int, device hosttest.Device) (nics []hosttest.NIC) {
	for n, function := range s.Card(bus, id, ports, hosttest.Gen4x16) {
		device.Name = fmt.Sprint(prefix, n)
		if device.Link == "roce" {
			device.Netdev = "eth_" + device.Name
		}
		nics = append(nics, s.Add(function, device))
	}
	return nics
}

func ib(gbps int) hosttest.Device   { return hosttest.Device{Link: "ib", Gbps: gbps} }
func roce(gbps int) hosttest.Device { return hosttest.Device{Link: "roce", Gbps: gbps} }

func uncabled(device hosttest.Device) hosttest.Device {
	device.NeverLinked = true
	return device
}

func newBoard(s *server) {
	for n := range 4 {
		s.NICs[fmt.Sprint("mlx5_", n)].Device.Write("board_id", "NVD0000000999")
	}
}

func TestRoles(t *testing.T) {
	const cx5, cx6, cx6dx, cx6lx, cx7 = "15b3:1017", "15b3:101b", "15b3:101d", "15b3:101f", "15b3:1021"
	empty := hosttest.NewServer
	uncabledWith := func(pairs ...string) func(*server) {
		return func(s *server) {
			s.NICs["mlx5_1"].NeverLinked()
			s.NICs["mlx5_1"].Port.Write(pairs...)
		}
	}
	dualPorts := func(cabled ...string) func(*server) {
		return func(s *server) {
			for n, ports := range cabled {
				for i, nic := range card(s, 0x11+0x10*n, cx6, fmt.Sprint("c", n, "p"), 2, ib(200)) {
					if ports[i] == '-' {
						nic.NeverLinked()
					}
				}
			}
		}
	}
	cards := func(count int, id string, device hosttest.Device) func(*server) {
		return func(s *server) {
			for n := range count {
				card(s, 0xc1+8*n, id, fmt.Sprint("c", n, "p"), 1, device)
			}
		}
	}
	over := func(fabric hosttest.Device, more func(*server)) func(*server) {
		return func(s *server) {
			card(s, 0x11, cx5, "first", 1, fabric)
			more(s)
		}
	}
	for name, c := range map[string]struct {
		shape  func(testing.TB) *server
		change func(*server)
		want   string
	}{
		"NVSwitch card of a new board, as a user": {hosttest.HGXB200, func(s *server) { newBoard(s.AsUser()) }, "MMMMFFFFFFFF"},
		"NVSwitch card known by its VPD alone": {empty, func(s *server) {
			card(s, 0x11, cx7, "a", 2, ib(100))[1].Function.VPD("VA", "MLX:SMDL=SW_MNG")
		}, "MM"},
		"NVSwitch card known by its board alone": {empty, cards(1, cx7, hosttest.Device{Link: "ib", Gbps: 100, Board: "NVD0000000079"}), "M"},
		"NVSwitch card known by its two lanes": {empty, func(s *server) {
			for _, nic := range card(s, 0x11, cx7, "a", 4, ib(100)) {
				nic.Function.Capable(hosttest.PCIe{GTs: 16, Lanes: 2})
			}
		}, "MMMM"},
		"NVSwitch card known by faster ports": {rails(1), func(s *server) { card(s, 0x31, cx7, "a", 4, ib(100)) }, "FMMMM"},
		"four functions and no other sign":    {empty, func(s *server) { card(s, 0x11, cx7, "a", 4, ib(100)) }, "FFFF"},
		"three functions":                     {rails(1), func(s *server) { card(s, 0x31, cx7, "a", 3, ib(100)) }, "FFFF"},
		"every rail dead beside NVSwitch ports": {hosttest.HGXB200, func(s *server) {
			for n := range 8 {
				s.NICs[fmt.Sprint("mlx5_", n+4)].NeverLinked()
			}
		}, "MMMMXXXXXXXX"},
		"accelerated networking as fast as the fabric": {hosttest.AzureNDv5, func(s *server) {
			s.NICs["mlx5_an0"].Netdev.Write("speed", "400000")
		}, "FFFFFFFFM"},

		"another kind at a quarter of the rate": {empty, over(roce(100), cards(1, cx6lx, roce(25))), "FM"},
		"another kind at just over a quarter":   {empty, over(roce(200), cards(1, cx6lx, roce(56))), "FF"},
		"another kind at half the rate":         {rails(1), cards(1, cx6dx, roce(100)), "FF"},
		"the same kind at a quarter":            {empty, over(ib(400), cards(1, cx5, ib(100))), "FF"},
		"one of a second fabric at a quarter": {empty, over(ib(400), func(s *server) {
			card(s, 0x21, cx6dx, "a", 1, roce(200))
			card(s, 0x31, cx6dx, "b", 1, roce(100))
		}), "FFF"},
		"slow InfiniBand beside Ethernet":   {empty, over(roce(400), cards(1, cx6, ib(100))), "FF"},
		"slow InfiniBand beside InfiniBand": {empty, over(ib(400), cards(1, cx6, ib(100))), "FM"},
		"the fast port has no address": {empty, func(s *server) {
			card(s, 0x11, cx7, "a", 1, roce(400))[0].Port.Remove("gids/1")
			card(s, 0x21, cx6lx, "b", 1, roce(25))
		}, "FF"},
		"a bond's standby": {hosttest.BondWithoutLAG, func(s *server) {
			s.Sys.Write("class/net/ens2/bonding_slave/state", "backup")
			s.NICs["irdma1"].Port.Remove("gids/1")
		}, "FS"},

		"lost its link":       {rails(2), uncabledWith("counters/link_downed", "1"), "FX"},
		"has sent":            {rails(2), uncabledWith("counters/port_xmit_data", "1"), "FX"},
		"has received":        {rails(2), uncabledWith("counters/port_rcv_data", "1"), "FX"},
		"keeps its LID":       {rails(2), uncabledWith("lid", "0x5"), "FX"},
		"no subnet manager":   {rails(2), uncabledWith("state", "2: INIT"), "FX"},
		"one of two, no sign": {rails(2), uncabledWith(), "F?"},
		"one of three":        {rails(3), uncabledWith(), "FXF"},
		"has an address": {hosttest.SpareEthernet, func(s *server) {
			s.NICs["mlx5_2"].Port.Write("gids/1", "::ffff:198.18.9.1")
		}, "FSX"},
		"its interface has received from a switch": {hosttest.SpareEthernet, func(s *server) {
			s.NICs["mlx5_1"].Netdev.Write("statistics/rx_bytes", "900", "flags", "0x1002")
			s.NICs["mlx5_2"].Netdev.Write("statistics/rx_bytes", "900", "flags", "0x1003")
		}, "FSX"},
		"one port of a card has died": {empty, func(s *server) { card(s, 0x11, cx6, "a", 2, ib(200))[1].Died() }, "FX"},
		"second ports never cabled":   {empty, dualPorts("+-", "+-", "+-"), "FSFSFS"},
		"one cable in the other port": {empty, dualPorts("+-", "+-", "-+"), "FSFSSF"},
		"one card with no cable":      {empty, dualPorts("+-", "+-", "--"), "FSFSXS"},
		"one second port is dark":     {empty, dualPorts("++", "++", "+-"), "FFFFFX"},
		"nothing has a link":          {empty, dualPorts("--"), "XX"},

		"four dark cards beside one":          {rails(1), cards(4, cx7, uncabled(roce(400))), "FXXXX"},
		"three dark cards beside one":         {rails(1), cards(3, cx7, uncabled(roce(400))), "FSSS"},
		"four dark cards beside four":         {rails(4), cards(4, cx7, uncabled(roce(400))), "FFFFSSSS"},
		"dark InfiniBand beside 25G Ethernet": {empty, over(roce(25), cards(1, cx6, uncabled(ib(200)))), "FX"},
		"dark InfiniBand beside 100G":         {empty, over(roce(100), cards(1, cx6, uncabled(ib(200)))), "F?"},
		"two dark InfiniBand beside 100G":     {empty, over(roce(100), cards(2, cx6, uncabled(ib(200)))), "FXX"},
		"dark Ethernet beside 25G":            {empty, over(roce(25), cards(1, cx7, uncabled(roce(400)))), "F?"},
		"dark Ethernet beside 100G":           {empty, over(roce(100), cards(1, cx7, uncabled(roce(400)))), "FS"},

		"no device": {rails(3), func(s *server) { s.DropDevice("mlx5_0") }, "FFX"},
		"no device on one function": {empty, func(s *server) {
			card(s, 0x11, cx6dx, "a", 2, roce(100))
			s.DropDevice("a1")
		}, "FX"},
		"plain Ethernet of another model": {rails(1), func(s *server) {
			card(s, 0x31, cx6lx, "a", 1, roce(25))
			s.DropDevice("a0")
		}, "FS"},
		"another model that failed its probe": {rails(1), func(s *server) {
			card(s, 0x31, cx6lx, "a", 1, roce(25))[0].Function.Remove("driver")
			s.DropDevice("a0")
		}, "FX"},
		"InfiniBand of another model": {rails(1), func(s *server) {
			card(s, 0x31, cx7, "a", 1, ib(400))
			s.DropDevice("a0")
		}, "FX"},
		"given to a guest": {rails(2), func(s *server) {
			s.DropDevice("mlx5_1")
			s.Bind(s.NICs["mlx5_1"].Function, "vfio-pci")
		}, "FN"},
		"in another namespace": {rails(2), func(s *server) {
			s.NICs["mlx5_1"].Function.Remove("infiniband/mlx5_1")
			s.Sys.Write("module/ib_core/parameters/netns_mode", "N")
		}, "FN"},
		"nodes missing outside a container": {hosttest.SharedPod, func(s *server) { s.Remove("run") }, "XXFXX"},
	} {
		t.Run(name, func(t *testing.T) {
			server := c.shape(t)
			c.change(server)
			if got := roles(t, server.Survey()); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestVFsAndSoftwareDevicesServeOnlyWhereNothingBetterDoes(t *testing.T) {
	tree := hosttest.New(t)
	parent := tree.RoCE("pf", "15b3:1021")
	tree.VF(parent, "vf", "15b3:101e")
	tree.RoCE("siw", "15b3:101d").Device.Write("node_desc", "Software iWARP stack", "node_type", "4: RNIC")
	soft0 := host.Device{
		Name:  "soft0",
		Kind:  rdma.Builtin,
		Ports: []host.Port{{Port: rdma.Port{Number: 1, State: rdma.PortActive}}},
	}
	withSoft0 := func() string {
		facts := tree.Survey()
		facts.Devices = append(facts.Devices, soft0)
		return roles(t, facts)
	}
	got := []string{withSoft0()}
	parent.Port.Remove("gids/3")
	got = append(got, withSoft0())
	tree.Sys.Remove("class/infiniband/vf")
	got = append(got, withSoft0())
	tree.Sys.Remove("class/infiniband", "bus")
	got = append(got, withSoft0())
	if want := []string{"FSSS", "FFSS", "FFS", "F"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestNamingAPortOverridesItsRole(t *testing.T) {
	server := hosttest.SpareEthernet(t)
	facts := server.Survey()
	facts.Setup.Narrowed = true
	if got := roles(t, facts); got != "FXX" {
		t.Errorf("got %s", got)
	}
}

func TestDescribeGroupsPortsByReason(t *testing.T) {
	inv := inventory.Of(hosttest.SpareEthernet(t).Survey())
	got := inv.With(inventory.Spare, inventory.Missing).Describe()
	if want := []string{"mlx5_1:1, mlx5_2:1 (spare: it has never had a link)"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if role := inv.Find("unknown", 1).Role; role != inventory.Fabric {
		t.Errorf("a port that the inventory lacks is %s", role)
	}
}
