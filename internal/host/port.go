package host

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"stride/internal/rdma"
)

// Port is a port as verbs reports it, or else as sysfs does, and its link.
type Port struct {
	rdma.Port
	PhysicalState string `json:"physical_state,omitempty"`
	LinkLayer     string `json:"link_layer,omitempty"`
	Speed
	// Netdevs starts with the port's own, then has those of its other GIDs, such as VLANs.
	Netdevs []Netdev `json:"netdevs,omitempty"`
	QoS     QoS      `json:"qos,omitzero"`
	// History is read for a port that is not active, and in a Survey for all.
	History *History `json:"history,omitempty"`
	// LAG lists the bond members that the port serves under hardware LAG. Without that it is empty.
	LAG []Member `json:"lag,omitempty"`
}

// Netdev is the port's own netdev, or the zero value.
func (p *Port) Netdev() Netdev {
	if len(p.Netdevs) == 0 {
		return Netdev{}
	}
	return p.Netdevs[0]
}

// Speed is a link's rate, as it is sold. The zero value is unknown.
type Speed struct {
	SpeedName string  `json:"speed,omitempty"`
	LaneGbps  float64 `json:"lane_gbps,omitempty"`
	Lanes     int     `json:"lanes,omitempty"`
	RateGbps  float64 `json:"rate_gbps,omitempty"`
	// DataGbps is what line coding leaves of the rate.
	DataGbps float64 `json:"data_gbps,omitempty"`
}

// Text reads as "HDR 50 Gb/s x 4 = 200 Gb/s".
func (s Speed) Text() string {
	switch {
	case s.RateGbps == 0:
		return ""
	case s.Lanes == 0:
		return fmt.Sprintf("%g Gb/s", s.RateGbps)
	}
	return strings.TrimSpace(fmt.Sprintf("%s %g Gb/s x %d = %g Gb/s", s.SpeedName, s.LaneGbps, s.Lanes, s.RateGbps))
}

// Phrase is Text for a sentence, and reads as "200 Gb/s (4X HDR)" or "100 Gb/s (4 lanes)".
func (p *Port) Phrase() string {
	rate := fmt.Sprintf("%g Gb/s", p.RateGbps)
	switch {
	case p.Lanes > 0 && p.Protocol == rdma.InfiniBand:
		return fmt.Sprintf("%s (%dX %s)", rate, p.Lanes, p.SpeedName)
	case p.Lanes > 1:
		return fmt.Sprintf("%s (%d lanes)", rate, p.Lanes)
	}
	return rate
}

// laneSpeed is one InfiniBand lane: verbs' code for it, and its Gb/s as sold and after line coding.
type laneSpeed struct {
	code        int
	name        string
	shown, data float64
}

var laneSpeeds = []laneSpeed{
	{1, "SDR", 2.5, 2}, {2, "DDR", 5, 4}, {4, "QDR", 10, 8}, {8, "FDR10", 10, 10}, {16, "FDR", 14, 14.0625 * 64 / 66},
	{32, "EDR", 25, 25}, {64, "HDR", 50, 50}, {128, "NDR", 100, 100}, {256, "XDR", 200, 200},
}

var lanesOfWidthCode = map[int]int{1: 1, 2: 4, 4: 8, 8: 12, 16: 2}

func speedOf(lanes int, matches func(laneSpeed) bool) Speed {
	i := slices.IndexFunc(laneSpeeds, matches)
	if i < 0 || lanes == 0 {
		return Speed{}
	}
	lane := laneSpeeds[i]
	return Speed{lane.name, lane.shown, lanes, lane.shown * float64(lanes), lane.data * float64(lanes)}
}

// parseRate reads "200 Gb/sec (4X HDR)". Old kernels leave SDR unnamed.
func parseRate(text string) Speed {
	total := leadingNumber(text)
	_, detail, _ := strings.Cut(strings.TrimSuffix(text, ")"), "(")
	width, name, _ := strings.Cut(detail, " ")
	lanes := int(leadingNumber(width))
	known := speedOf(lanes, func(lane laneSpeed) bool {
		return lane.shown*float64(lanes) == total && (name == "" || name == lane.name)
	})
	return cmp.Or(known, Speed{RateGbps: total, DataGbps: total})
}

func (s System) ports(device *Device, home dir, reported []rdma.Port) []Port {
	if len(reported) == 0 {
		reported = sysfsPorts(device.Family, home)
	}
	ports := make([]Port, len(reported))
	for i, verbs := range reported {
		files := home.at("ports", strconv.Itoa(verbs.Number))
		port := Port{Port: verbs, LinkLayer: linkLayers[verbs.Protocol]}
		port.PhysicalState = stateName(files.text("phys_state"))
		if device.Family == Cornelis {
			port.LinkLayer = "Omni-Path"
		}
		port.GIDs = s.withOwnNetdevs(verbs, home)
		port.Netdevs = s.netdevs(home, port.Port)
		if port.MTU == 0 && port.Protocol == rdma.RoCE {
			port.MTU = roceMTU(port.Netdev().MTU)
		}
		wireGbps := port.Netdev().SpeedGbps
		if device.Kind == rdma.Hardware {
			wireGbps = s.readWires(&port, home)
		}
		if port.State != "DOWN" {
			port.Speed = port.speed(device.Kind, files, wireGbps)
		}
		if port.LinkLayer == ethernet && device.Kind == rdma.Hardware {
			port.QoS = s.qos(home, &port)
		}
		if port.State != rdma.PortActive {
			port.History = s.history(files, &port)
		}
		ports[i] = port
	}
	return ports
}

const ethernet = "Ethernet"

var linkLayers = map[rdma.Protocol]string{
	rdma.InfiniBand: "InfiniBand",
	rdma.RoCE:       ethernet,
	rdma.IWARP:      ethernet,
	rdma.EFA:        "EFA",
}

// speed prefers sysfs to verbs, where an older library shows XDR as NDR. On Ethernet the kernel
// makes up both from the speed of the interfaces, wireGbps, so that outranks them.
func (p *Port) speed(kind rdma.Kind, files dir, wireGbps float64) Speed {
	var speed Speed
	if kind == rdma.Hardware {
		speed = cmp.Or(parseRate(files.text("rate")),
			speedOf(lanesOfWidthCode[p.WidthCode], func(lane laneSpeed) bool { return lane.code == p.SpeedCode }))
	}
	if p.Protocol == rdma.InfiniBand {
		return speed
	}
	if wireGbps != 0 && wireGbps != speed.RateGbps {
		speed = Speed{RateGbps: wireGbps}
	}
	speed.SpeedName = ""
	speed.DataGbps = speed.RateGbps
	if p.LinkLayer == ethernet && speed.RateGbps != 0 {
		speed.SpeedName = fmt.Sprintf("%gGbE", speed.RateGbps)
	}
	return speed
}

// roceMTU is the largest RDMA MTU that the kernel fits in a netdev's.
func roceMTU(netdevMTU int) int {
	const headers = 96
	for mtu := 4096; mtu >= 256; mtu /= 2 {
		if mtu+headers <= netdevMTU {
			return mtu
		}
	}
	return 0
}

// stateName reads the ACTIVE of "4: ACTIVE".
func stateName(text string) string { return strings.TrimLeft(text, "0123456789: ") }

func (d dir) numbered() []int {
	var numbers []int
	for _, name := range d.names() {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func sysfsPorts(family Family, home dir) []rdma.Port {
	var ports []rdma.Port
	for _, number := range home.at("ports").numbered() {
		files := home.at("ports", strconv.Itoa(number))
		port := rdma.Port{Number: number, State: stateName(files.text("state")), LID: uint16(files.count("lid"))}
		switch layer := files.text("link_layer"); {
		case family == EFA:
			port.Protocol = rdma.EFA
		case isRNIC(home):
			port.Protocol = rdma.IWARP
		case layer == ethernet:
			port.Protocol = rdma.RoCE
		case layer == "InfiniBand":
			port.Protocol = rdma.InfiniBand
		}
		port.GIDs = sysfsGIDs(files, port.Protocol)
		ports = append(ports, port)
	}
	return ports
}

// sysfsGIDs stands in for verbs on a device that it cannot open. The kernel fills the lowest free
// slot, so a long gap ends the scan: 256 VFs have 65,536 slots.
func sysfsGIDs(files dir, protocol rdma.Protocol) []rdma.GID {
	const longestGap = 16
	var gids []rdma.GID
	lastFilled := -1
	for index := 0; index <= lastFilled+longestGap; index++ {
		slot := strconv.Itoa(index)
		addr, err := netip.ParseAddr(files.text("gids/" + slot))
		if err != nil || addr.IsUnspecified() || addr == netip.AddrFrom16([16]byte{0xfe, 0x80}) {
			continue
		}
		gid := rdma.GID{Index: index, Addr: addr, Type: rdma.GIDInfiniBand}
		gid.Netdev = files.text("gid_attrs/ndevs/" + slot)
		if protocol == rdma.RoCE {
			gid.Type = rdma.GIDRoCEv1
			if files.text("gid_attrs/types/"+slot) == string(rdma.GIDRoCEv2) {
				gid.Type = rdma.GIDRoCEv2
			}
		}
		gids = append(gids, gid)
		lastFilled = index
	}
	return gids
}
