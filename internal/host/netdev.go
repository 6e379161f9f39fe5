package host

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/safchain/ethtool"

	"stride/internal/rdma"
)

// Netdev is a network interface behind a port.
type Netdev struct {
	Name      string  `json:"name"`
	MTU       int     `json:"mtu,omitempty"`
	SpeedGbps float64 `json:"speed_gbps,omitempty"`
	// MaxSpeedGbps is the fastest mode that the NIC supports. Only a Survey asks.
	MaxSpeedGbps float64 `json:"max_speed_gbps,omitempty"`
	VLAN         bool    `json:"vlan,omitempty"`
	// Lower lists the physical interfaces under a VLAN, a bond or the like.
	Lower []string `json:"lower,omitempty"`
	// Members are those of the bond that the interface is, lies on, or belongs to.
	Members []Member `json:"members,omitempty"`
}

// Physical lists the interfaces that have the wire.
func (n Netdev) Physical() []string {
	if len(n.Lower) > 0 || n.Name == "" {
		return n.Lower
	}
	return []string{n.Name}
}

func (s System) netdev(name string) dir { return s.sys("class/net", filepath.Base(name)) }

func (s System) netdevs(home dir, port rdma.Port) []Netdev {
	const most = 32
	var names []string
	for _, gid := range port.GIDs {
		if gid.Netdev != "" && len(names) < most && !slices.Contains(names, gid.Netdev) {
			names = append(names, gid.Netdev)
		}
	}
	if len(names) == 0 {
		names = ownNetdev(home, port.Number)
	}
	if port.Protocol == rdma.IWARP && len(names) > 0 {
		names = append(names, s.VLANsOn(names[0])...) // which have no GIDs of their own
	}
	var netdevs []Netdev
	for _, name := range names {
		files := s.netdev(name)
		netdevs = append(netdevs, Netdev{
			Name: name, MTU: files.count("mtu"), SpeedGbps: files.speedGbps(),
			VLAN: files.fields("uevent", "=")["DEVTYPE"] == "vlan", Lower: s.lowest(name, 0),
			Members: s.bondOf(name),
		})
	}
	return netdevs
}

// ownNetdev finds the netdev of a port whose GIDs name none, as on InfiniBand.
func ownNetdev(home dir, port int) []string {
	if parent := home.text("parent"); parent != "" {
		return []string{parent}
	}
	for _, name := range home.at("device/net").names() {
		files := home.at("device/net", name)
		index, known := files.number("dev_port")
		if !known {
			index, _ = files.number("dev_id") // before Linux 3.15
		}
		if index == uint64(port-1) {
			return []string{name}
		}
	}
	return nil
}

// lowest lists the physical interfaces under one. A copied tree may loop, so the depth is bounded.
func (s System) lowest(name string, depth int) []string {
	const deepest = 4
	var found []string
	for _, entry := range s.netdev(name).names() {
		lower, is := strings.CutPrefix(entry, "lower_")
		if is && depth < deepest {
			found = append(found, Netdev{Name: lower, Lower: s.lowest(lower, depth+1)}.Physical()...)
		}
	}
	return found
}

// askEthtool calls ask unless sysfs is a stand-in or the kernel gives no socket.
func (s System) askEthtool(ask func(*ethtool.Ethtool)) {
	if s.Sysfs != "" {
		return
	}
	if tool, err := ethtool.NewEthtool(); err == nil {
		defer tool.Close()
		ask(tool)
	}
}
