package host

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"stride/internal/rdma"
)

// Senders lists the members of a hardware LAG that carry traffic. Each QP keeps to one of them.
func (p *Port) Senders() []Member {
	return slices.DeleteFunc(slices.Clone(p.LAG), func(member Member) bool { return !member.Up || member.Standby })
}

func (d dir) speedGbps() float64 { return float64(d.count("speed")) / 1000 }

// readWires finds which of the interfaces under a port's netdev the port sends on, and gives their
// speed. A bond's own speed will not do: without hardware LAG the GIDs of every member's device name
// the bond, and each device has only its own member.
func (s System) readWires(port *Port, home dir) (gbps float64) {
	netdev := port.Netdev()
	isAnothers := func(name string) bool { return !s.serves(home, port.Number, name) }
	wires := slices.DeleteFunc(slices.Clone(netdev.Lower), isAnothers)
	if len(wires) == 1 {
		return s.netdev(wires[0]).speedGbps()
	}
	port.LAG = s.members(wires)
	if len(port.LAG) == 0 {
		return netdev.SpeedGbps
	}
	for _, member := range port.Senders() {
		gbps += member.SpeedGbps
	}
	return gbps
}

// serves reports whether an RDMA device's port sends on a physical interface. Under hardware LAG the
// card's other functions give up their RDMA devices, and a function's ports merge into one.
func (s System) serves(home dir, port int, netdev string) bool {
	files := s.netdev(netdev)
	own := home.at("device").resolved()
	function := files.at("device").resolved()
	switch {
	case own == "" || function == "":
		return false
	case function == own:
		return len(home.at("ports").numbered()) == 1 || files.count("dev_port") == port-1
	}
	isSameCard := CardOf(filepath.Base(string(function))) == CardOf(filepath.Base(string(own)))
	return isSameCard && len(function.at("infiniband").names()) == 0
}

// withOwnNetdevs gives a RoCE port's GIDs. Where verbs could not vouch for a GID's interface, sysfs's
// name for it counts if that interface lies on the port. In a pod the name may be another namespace's.
func (s System) withOwnNetdevs(port rdma.Port, home dir) []rdma.GID {
	gids := slices.Clone(port.GIDs)
	for i, gid := range gids {
		if gid.Netdev != "" || port.Protocol != rdma.RoCE {
			continue
		}
		name := home.at("ports", strconv.Itoa(port.Number), "gid_attrs/ndevs").text(strconv.Itoa(gid.Index))
		isPorts := func(wire string) bool { return s.serves(home, port.Number, wire) }
		if name != "" && slices.ContainsFunc(append(s.lowest(name, 0), name), isPorts) {
			gids[i].Netdev = name
		}
	}
	return gids
}

// VLANsOn lists the VLANs directly above an interface.
func (s System) VLANsOn(netdev string) []string {
	var vlans []string
	for _, entry := range s.netdev(netdev).names() {
		upper, isUpper := strings.CutPrefix(entry, "upper_")
		if isUpper && s.netdev(upper).fields("uevent", "=")["DEVTYPE"] == "vlan" {
			vlans = append(vlans, upper)
		}
	}
	return vlans
}
