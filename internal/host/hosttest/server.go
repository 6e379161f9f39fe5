package hosttest

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stride/internal/host"
	"stride/internal/rdma"
)

// Server is a Tree that also knows which devices verbs would list, and calnic's settings for them.
type Server struct {
	*Tree
	// NICs holds the folders of each RDMA device.
	NICs map[string]NIC
	// GPUs holds the GPUs' PCI functions, in the order in which they were added.
	GPUs []Folder

	listed   []string
	settings []string
}

// NewServer writes a host with no NIC.
func NewServer(t testing.TB) *Server { return &Server{Tree: New(t), NICs: map[string]NIC{}} }

// calnicDevices is the most that calnic lists.
const calnicDevices = 16

// Calnic gives the settings, for calnic.Fabric.Host, of the devices that verbs would list, followed
// by more, such as "2_DROP=both" for the third. Its GIDs name no interface, so no test needs one.
func (s *Server) Calnic(more ...string) []string {
	devices := fmt.Sprint("DEVICES=", min(len(s.listed), calnicDevices))
	return slices.Concat([]string{"PAYLOAD=64", devices}, s.settings, more)
}

// Survey reads every device. Those that verbs would not list have a Problem.
func (s *Server) Survey() *host.Facts {
	var infos []rdma.Info
	for _, name := range s.System().DeviceNames() {
		info := rdma.Info{Name: name}
		if !slices.Contains(s.listed, name) {
			info.Problem = "libibverbs does not list it"
		}
		infos = append(infos, info)
	}
	return new(s.System().Survey(infos...))
}

// AsUser hides what only root may read: the VPD, and configuration space past its header.
func (s *Server) AsUser() *Server {
	const header = 64
	s.must(filepath.WalkDir(s.Sys.Path, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "vpd":
			return os.Remove(path)
		case entry.Name() == "config":
			return os.Truncate(path, header)
		}
		return nil
	}))
	return s
}

// PCIe is a link's GT/s and lanes. The zero value is a link that a guest cannot see.
type PCIe struct{ GTs, Lanes int }

// The usual links.
var (
	Gen3x16 = PCIe{8, 16}
	Gen4x16 = PCIe{16, 16}
	Gen5x16 = PCIe{32, 16}
	Gen6x16 = PCIe{64, 16}
)

func (f Folder) writeLink(which string, link PCIe) Folder {
	speed := "Unknown"
	if link.GTs > 0 {
		speed = fmt.Sprintf("%.1f GT/s PCIe", float64(link.GTs))
	}
	return f.Write(which+"_link_speed", speed, which+"_link_width", strconv.Itoa(link.Lanes))
}

// Trained sets the link that a PCI function has now.
func (f Folder) Trained(link PCIe) Folder { return f.writeLink("current", link) }

// Capable sets the best link of a PCI function, and has it run so.
func (f Folder) Capable(link PCIe) Folder { return f.writeLink("max", link).Trained(link) }

// ACS gives a bridge an ACS control register.
func (f Folder) ACS(control byte) Folder {
	config := []byte(Config(256, false))
	config[0x146] = control
	return f.Write("config", string(config))
}

// VPD gives a PCI function vital product data with one keyword.
func (f Folder) VPD(keyword, value string) Folder {
	field := keyword + string([]byte{byte(len(value))}) + value
	return f.Write("vpd", "\x82\x03\x00NIC\x90"+string([]byte{byte(len(field)), 0})+field+"\x78")
}

// The PCI classes.
const (
	bridgeClass     = "0x060400"
	ethernetClass   = "0x020000"
	infiniBandClass = "0x020700"
	gpuClass        = "0x030200"
	dmaClass        = "0x080100"
)

// RootComplex names a root complex such as 0000:80, and puts it on a NUMA node.
func (s *Server) RootComplex(bus string, node int) Folder {
	return s.Sys.At("devices/pci"+bus).Write("numa_node", strconv.Itoa(node))
}

// PCI adds a bridge with the ID "vendor:device", on its parent's NUMA node. Adding a device makes it a NIC or a GPU.
func (s *Server) PCI(parent Folder, address, id string, link PCIe) Folder {
	node, err := os.ReadFile(parent.At("numa_node").Path)
	s.must(err)
	vendor, device, _ := strings.Cut(id, ":")
	withoutACS := Config(256, false)[:0x140]
	function := parent.At(address).Capable(link).Write(
		"vendor", "0x"+vendor, "device", "0x"+device, "class", bridgeClass,
		"numa_node", strings.TrimSpace(string(node)), "local_cpulist", "0-1023", "config", withoutACS)
	s.Sys.Link("bus/pci/devices/"+address, function)
	return function
}

// Card adds the functions of a card that has an Intel root port of its own.
func (s *Server) Card(bus int, id string, functions int, link PCIe) []Folder {
	above := fmt.Sprintf("0000:%02x", bus-1)
	port := s.PCI(s.RootComplex(above, bus/0x80), above+":01.0", "8086:352a", link)
	var all []Folder
	for n := range functions {
		all = append(all, s.PCI(port, fmt.Sprintf("0000:%02x:00.%d", bus, n), id, link))
	}
	return all
}

// Bind gives a function a driver.
func (s *Server) Bind(function Folder, driver string) {
	function.Remove("driver")
	function.Link("driver", s.Sys.At("bus/pci/drivers/"+driver))
}

// AddGPU makes a function a GPU.
func (s *Server) AddGPU(function Folder) {
	s.Bind(function.Write("class", gpuClass), "nvidia")
	s.GPUs = append(s.GPUs, function)
}

// Interface adds a network interface to a function, or with the zero Folder a virtual one. At 0 Gb/s it has no link.
func (s *Server) Interface(name string, function Folder, gbps int) Folder {
	netdev := s.Sys.At("devices/virtual/net/" + name)
	if function.Path != "" {
		s.Bind(function.Write("class", ethernetClass), "test_core")
		netdev = function.At("net/" + name)
		netdev.Link("device", function)
	}
	s.Sys.Link("class/net/"+name, netdev)
	return netdev.Write("mtu", "9000", "dev_port", "0", "speed", strconv.Itoa(cmp.Or(gbps*1000, -1)))
}

// Stack puts one interface above another, which it does not enslave.
func Stack(upper, lower Folder) {
	upper.Link("lower_"+filepath.Base(lower.Path), lower)
	lower.Link("upper_"+filepath.Base(upper.Path), upper)
}

// Bond adds an LACP bond of members that are all up.
func (s *Server) Bond(name string, gbps int, members ...Folder) Folder {
	bond := s.Interface(name, Folder{}, gbps)
	var names []string
	for _, member := range members {
		Stack(bond, member)
		member.Link("master", bond)
		member.At("bonding_slave").Write("mii_status", "up", "state", "active", "link_failure_count", "0")
		names = append(names, filepath.Base(member.Path))
	}
	return bond.Write("uevent", "DEVTYPE=bond", "bonding/mode", "802.3ad 4", "bonding/slaves", strings.Join(names, " "))
}

// Device describes an RDMA device with one port.
type Device struct {
	Name string
	// Pose and Link are calnic's settings of those names.
	Pose, Link string
	Gbps       int
	Board      string
	// Netdev is the interface that the GIDs name. It is added, unless it is there.
	Netdev string
	// NeverLinked makes the port down, without an address or any traffic.
	NeverLinked bool
	// Unlisted hides the device from verbs, and from /dev.
	Unlisted bool
	// Calnic holds further settings, such as "RATE=70".
	Calnic []string
}

var linkRates = map[int]string{25: "1X EDR", 100: "4X EDR", 200: "4X HDR", 400: "4X NDR", 800: "4X XDR"}

// Add gives a function an RDMA device.
func (s *Server) Add(function Folder, d Device) NIC {
	number := len(s.NICs)
	nic := NIC{Bridge: function.At(".."), Function: function, Device: function.At("infiniband/" + d.Name)}
	nic.Port = nic.Device.At("ports/1")
	s.NICs[d.Name] = nic
	s.Bind(function.Write("class", ethernetClass), "test_core")
	s.Sys.Link("class/infiniband/"+d.Name, nic.Device)
	nic.Device.Write("node_type", "1: CA", "fw_ver", "20.39.1002", "board_id", d.Board).Link("device", function)
	nic.Port.Write("state", "4: ACTIVE", "phys_state", "5: LinkUp", "link_layer", "Ethernet", "lid", "0x0",
		"rate", fmt.Sprintf("%d Gb/sec (%s)", d.Gbps, linkRates[d.Gbps]),
		"gids/0", fmt.Sprintf("fe80::ca:%x", number+1),
		"counters/link_downed", "0", "counters/port_xmit_data", "1000000", "counters/port_rcv_data", "1000000")
	switch d.Link {
	case "ib":
		function.Write("class", infiniBandClass)
		nic.Port.Write("link_layer", "InfiniBand", "lid", strconv.Itoa(number+1))
	case "efa":
		nic.Port.Write("link_layer", "Unknown")
	case "iwarp":
		nic.Device.Write("node_type", "4: RNIC")
	case "roce":
		nic.Port.Write("gid_attrs/types/0", "RoCE v2", "gids/1", fmt.Sprintf("::ffff:198.18.%d.1", 4*number),
			"gid_attrs/types/1", "RoCE v2", "gid_attrs/ndevs/1", d.Netdev)
	}
	if d.Netdev != "" {
		nic.Netdev = s.Sys.At("class/net/" + d.Netdev)
		if _, err := os.Stat(nic.Netdev.Path); err != nil {
			nic.Netdev = s.Interface(d.Netdev, function, d.Gbps)
		}
		nic.Port.Write("gid_attrs/ndevs/0", d.Netdev)
		s.NICs[d.Name] = nic
	}
	if d.NeverLinked {
		nic.NeverLinked()
		d.Calnic = append(d.Calnic, "STATE=down", fmt.Sprintf("GIDS=fe80::ca:%x", number+1))
	}
	node := fmt.Sprint("uverbs", number)
	s.Sys.Link("class/infiniband_verbs/"+node, function.At("infiniband_verbs/"+node).Write("ibdev", d.Name))
	if !d.Unlisted {
		s.Write("dev/infiniband/"+node, "")
		s.list(d)
	}
	return nic
}

func (s *Server) list(d Device) {
	index := len(s.listed)
	s.listed = append(s.listed, d.Name)
	if index >= calnicDevices {
		return
	}
	usual := fmt.Sprintf("NAME=%s POSE=%s LINK=%s SPEED=%d RATE=%[4]d OVERHEAD=1", d.Name, d.Pose, d.Link, d.Gbps)
	for _, setting := range slices.Concat(strings.Fields(usual), d.Calnic) {
		s.settings = append(s.settings, fmt.Sprintf("%d_%s", index, setting))
	}
}

// NeverLinked leaves the port as it is after a start with no cable.
func (n NIC) NeverLinked() {
	n.Port.Write("state", "1: DOWN", "phys_state", "2: Polling", "lid", "0xffff",
		"counters/link_downed", "0", "counters/port_xmit_data", "0", "counters/port_rcv_data", "0")
	n.Port.Remove("gids/1")
}

// Died leaves the port as it is when its link is lost. On calnic, STATE=down goes with it.
func (n NIC) Died() {
	n.Port.Write("state", "1: DOWN", "phys_state", "2: Polling", "lid", "0xffff", "counters/link_downed", "1")
}

// DropDevice leaves a NIC on the PCI bus without its RDMA device, as a failed probe does.
func (s *Server) DropDevice(name string) {
	s.NICs[name].Function.Remove("infiniband", "infiniband_verbs")
	s.Sys.Remove("class/infiniband/" + name)
}

// Unplug takes a NIC off the PCI bus.
func (s *Server) Unplug(name string) {
	s.DropDevice(name)
	function := s.NICs[name].Function
	s.Sys.Remove("bus/pci/devices/" + filepath.Base(function.Path))
	function.Remove(".")
}
