package host_test

import (
	"fmt"
	"strings"
	"testing"

	"stride/internal/host/hosttest"
)

// wiredHost is a tree whose functions, interfaces and RDMA devices a test adds one by one.
type wiredHost struct{ *hosttest.Tree }

// function adds a ConnectX-6 function, such as 3b:00.1, under a root port of its bus.
func (h wiredHost) function(address string) hosttest.Folder {
	bus, _, _ := strings.Cut(address, ":")
	bridge := h.Sys.At(fmt.Sprintf("devices/pci0000:00/0000:00:%s.0", bus))
	return bridge.At("0000:"+address).Write("vendor", "0x15b3", "device", "0x101b")
}

// member adds a function's interface. state is its bonding_slave/state, or down.
func (h wiredHost) member(function hosttest.Folder, name string, gbps int, state string) hosttest.Folder {
	files := function.At("net/"+name).
		Write("speed", fmt.Sprint(gbps*1000), "bonding_slave/mii_status", "up", "bonding_slave/state", state)
	if state == "down" {
		files.Write(
			"speed",
			"-1",
			"bonding_slave/mii_status",
			"down",
			"bonding_slave/state",
			"backup",
			"bonding_slave/link_failure_count",
			"3",
		)
	}
	files.Link("device", function)
	h.Sys.Link("class/net/"+name, files)
	return files
}

func (h wiredHost) bond(gbps int, members ...hosttest.Folder) {
	bond := h.Sys.At("class/net/bond0")
	for _, member := range members {
		hosttest.Stack(bond, member)
	}
	bond.Write("speed", fmt.Sprint(gbps*1000))
	h.Sys.At("class/net/bond0.7").Write("speed", fmt.Sprint(gbps*1000)).Link("lower_bond0", bond)
}

// device adds an RDMA device with a port for each netdev that a GID names.
func (h wiredHost) device(function hosttest.Folder, name string, netdevs ...string) hosttest.Folder {
	home := function.At("infiniband/" + name)
	for i, netdev := range netdevs {
		home.At(fmt.Sprint("ports/", i+1)).
			Write("state", "4: ACTIVE", "link_layer", "Ethernet", "rate", "40 Gb/sec (4X QDR)",
				"gids/0", "fe80:0000:0000:0000:0000:0000:0000:0001", "gid_attrs/ndevs/0", netdev)
	}
	home.Link("device", function)
	h.Sys.Link("class/infiniband/"+name, home)
	return home
}

// rates gives each port's rate, and after it the members that it serves under hardware LAG.
func (h wiredHost) rates() string {
	var ports []string
	for _, device := range h.Survey().Devices {
		for _, port := range device.Ports {
			text := fmt.Sprint(port.RateGbps)
			for _, member := range port.LAG {
				text += " " + member.Name
			}
			ports = append(ports, text)
		}
	}
	return strings.Join(ports, ", ")
}

func TestABondedPortHasTheRateOfTheMembersThatItServes(t *testing.T) {
	// The first member runs at 100 Gb/s and the second at 25.
	for name, c := range map[string]struct {
		second, secondState, gidNetdev string
		secondHasDevice                bool
		want                           string
	}{
		"hardware LAG":             {"3b:00.1", "active", "bond0", false, "125 p0 p1"},
		"a VLAN on it":             {"3b:00.1", "active", "bond0.7", false, "125 p0 p1"},
		"a member down":            {"3b:00.1", "down", "bond0", false, "100 p0 p1"},
		"a member on standby":      {"3b:00.1", "backup", "bond0", false, "100 p0 p1"},
		"one card without LAG":     {"3b:00.1", "active", "bond0", true, "100, 25"},
		"two cards":                {"1c:00.0", "active", "bond0", true, "100, 25"},
		"a VLAN on two cards":      {"1c:00.0", "active", "bond0.7", true, "100, 25"},
		"a card that lacks RDMA":   {"1c:00.0", "active", "bond0", false, "100"},
		"a standby with its own":   {"1c:00.0", "backup", "bond0", true, "100, 25"},
		"GIDs that name a member":  {"3b:00.1", "active", "p0", false, "100"},
		"one function's two ports": {"3b:00.0", "active", "bond0", false, "125 p0 p1"},
	} {
		h := wiredHost{hosttest.New(t)}
		first := h.function("3b:00.0")
		second := h.function(c.second)
		h.bond(125, h.member(first, "p0", 100, "active"), h.member(second, "p1", 25, c.secondState))
		h.device(first, "rdma0", c.gidNetdev)
		if c.secondHasDevice {
			h.device(second, "rdma1", c.gidNetdev)
		}
		want(t, name, h.rates(), c.want)
	}
}

func TestEachPortOfAFunctionKeepsItsMember(t *testing.T) {
	h := wiredHost{hosttest.New(t)}
	function := h.function("3b:00.0")
	h.bond(50, h.member(function, "p0", 40, "active"), h.member(function, "p1", 10, "active").Write("dev_port", "1"))
	h.device(function, "mlx4_0", "bond0", "bond0")
	want(t, "rates", h.rates(), "40, 10")
}

func TestSocketDirect(t *testing.T) {
	const one, other, none = "b859:9f03:0000:0001", "b859:9f03:0000:0002", "0000:0000:0000:0000"
	type device struct{ address, guid string }
	build := func(devices ...device) wiredHost {
		h := wiredHost{hosttest.New(t)}
		for i, d := range devices {
			h.device(h.function(d.address), fmt.Sprint("nic", i), "").Write("sys_image_guid", d.guid)
		}
		return h
	}
	twins := func(h wiredHost) string {
		var all [][]string
		for _, device := range h.Survey().Devices {
			all = append(all, device.SocketDirect)
		}
		return fmt.Sprint(all)
	}
	pair := []device{{"1b:00.0", one}, {"1f:00.0", one}}
	want(t, "one port", twins(build(pair...)), "[[nic0 nic1] [nic0 nic1]]")
	want(
		t,
		"two ports",
		twins(build(device{"1b:00.0", one}, device{"1b:00.1", one}, device{"1f:00.0", one}, device{"1f:00.1", one})),
		"[[nic0 nic2] [nic1 nic3] [nic0 nic2] [nic1 nic3]]",
	)
	want(t, "a plain card's two ports", twins(build(device{"1b:00.0", one}, device{"1b:00.1", one})), "[[] []]")
	want(t, "two cards", twins(build(device{"1b:00.0", one}, device{"1f:00.0", other})), "[[] []]")
	want(t, "no GUID", twins(build(device{"1b:00.0", none}, device{"1f:00.0", none})), "[[] []]")

	omniPath := build(pair...)
	guest := build(pair...)
	for _, d := range pair {
		omniPath.function(d.address).Write("vendor", "0x8086", "device", "0x24f0")
		guest.function(d.address).At("..").Write("vendor", "0x1b36", "device", "0x000c")
	}
	want(t, "hfi1 cards", twins(omniPath), "[[] []]")
	want(t, "in a guest", twins(guest), "[[] []]")

	more := build(pair...)
	more.device(more.function("1b:00.0").Write("infiniband_verbs/uverbs0/ibdev", "nic0"), "smi0", "").
		Write("sys_image_guid", one)
	virtual := more.function("1f:01.0")
	virtual.Link("physfn", more.function("1f:00.0"))
	more.device(virtual, "virtual", "").Write("sys_image_guid", one)
	want(t, "beside a management device and a VF", twins(more), "[[nic0 nic1] [nic0 nic1] [nic0 nic1] [nic0 nic1]]")
}
