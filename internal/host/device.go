package host

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"stride/internal/rdma"
)

// Device joins what verbs and sysfs say of one RDMA device.
type Device struct {
	Name string    `json:"name"`
	Kind rdma.Kind `json:"kind"`
	Identity
	// Parent is the RDMA device of a VF's or sub-function's parent, or else its PCI address.
	Parent        string `json:"parent,omitempty"`
	Firmware      string `json:"firmware,omitempty"`
	Board         string `json:"board,omitempty"`
	GUID          string `json:"guid,omitempty"`
	Driver        string `json:"driver,omitempty"`
	DriverVersion string `json:"driver_version,omitempty"`
	Marks         Marks  `json:"marks,omitzero"`
	Place
	PCI   *PCI   `json:"pci,omitempty"`
	Ports []Port `json:"ports"`
	// SocketDirect names the devices that show one port on a PCIe link each, this one or its parent among
	// them. Their links add up, and the wire does not. It is empty on other adapters.
	SocketDirect []string `json:"socket_direct,omitempty"`
	// DataDirect is the NIC's second PCI function, beside a GPU.
	DataDirect *PCI `json:"data_direct,omitempty"`
	// DirectPath is set where stride can write the NIC's rings itself.
	DirectPath bool `json:"direct_path,omitempty"`
	// Limits and Ops are known only where verbs opened the device. Otherwise Problem says why not.
	Limits rdma.Limits                   `json:"limits,omitzero"`
	Ops    map[rdma.Connection][]rdma.Op `json:"ops,omitempty"`
	// Paging lists what each QP type can do with on-demand memory.
	Paging  map[rdma.Connection][]rdma.Paging `json:"paging,omitempty"`
	Problem string                            `json:"problem,omitempty"`
}

// Place says where a device is attached.
type Place struct {
	NUMANode  *int   `json:"numa_node,omitempty"`
	LocalCPUs string `json:"local_cpus,omitempty"`
}

// Port returns the port with the given number, or nil.
func (d *Device) Port(number int) *Port {
	if i := slices.IndexFunc(d.Ports, func(p Port) bool { return p.Number == number }); i >= 0 {
		return &d.Ports[i]
	}
	return nil
}

func (s System) device(info rdma.Info, buses *pciReader) Device {
	device := Device{
		Name: info.Name, Kind: info.Kind, Identity: Identify(info), Firmware: info.Firmware, GUID: info.GUID,
		Limits: info.Limits, Ops: info.Ops, Paging: info.Paging, Problem: info.Problem, DirectPath: info.DirectPath,
	}
	var home dir
	if info.Kind != rdma.Builtin {
		home = s.rdmaDevice(info.Name).resolved()
	}
	device.Firmware = cmp.Or(device.Firmware, home.text("fw_ver"))
	device.GUID = cmp.Or(device.GUID, home.text("node_guid"))
	device.Board = home.text("board_id")
	// siw's device link leads to the Ethernet NIC under it, which is not what does the RDMA.
	if software, is := softwareIdentity(home); is {
		device.Identity = software
		device.Kind = rdma.KernelSoftware
	}
	device.Kind = cmp.Or(device.Kind, rdma.Hardware)
	function := home.pciFunction()
	device.Place = locality(function)
	if device.Kind == rdma.Hardware && function != "" {
		device.readPCI(home, function, buses)
	}
	if device.Kind == rdma.KernelSoftware {
		device.Driver = device.Family.Module()
	}
	if device.Driver != "" {
		device.DriverVersion = s.sys("module", device.Driver).text("version")
	}
	device.Ports = s.ports(&device, home, info.Ports)
	if device.PCI != nil {
		device.Marks = readMarks(&device, function)
		device.DataDirect = s.dataDirect(&device, info.DataDirect, function, buses)
	}
	return device
}

func softwareIdentity(home dir) (Identity, bool) {
	description := home.text("node_desc")
	onNetdevOnly := home.at("parent").exists() && !home.at("device").exists()
	switch {
	case description == "rxe" || onNetdevOnly && !isRNIC(home):
		return softRoCE, true
	case strings.HasPrefix(description, "Software iWARP"):
		return softIWARP, true
	}
	return Identity{}, false
}

func isRNIC(home dir) bool { return strings.HasSuffix(home.text("node_type"), "RNIC") }

func (d *Device) readPCI(home, function dir, buses *pciReader) {
	d.Driver = function.target("driver")
	if identity, _ := function.identity(); identity.Vendor != "" {
		d.Identity = identity
	}
	parent := function.at("physfn").resolved()
	switch {
	case home.at("device/sfnum").exists():
		d.Function = SubFunction
		d.Parent = function.rdmaName()
	case parent != "":
		d.Function = Virtual
		d.Parent = parent.rdmaName()
		// Many models share one VF ID.
		if identity, listed := parent.identity(); listed {
			d.Model = identity.Model
		}
	case function.at("sriov_totalvfs").exists():
		d.Function = Physical
	}
	d.PCI = buses.read(function, parent, d.Function == Virtual)
}

func (d dir) identity() (Identity, bool) {
	return identifyPCI(uint32(d.count("vendor")), uint32(d.count("device")))
}

// rdmaName names a PCI function by its RDMA device, or else by its address.
func (d dir) rdmaName() string {
	if names := d.at("infiniband").names(); len(names) > 0 {
		return names[0]
	}
	return filepath.Base(string(d))
}

// pciFunction is the PCI function behind an RDMA device's folder. A sub-function's is one level up.
func (d dir) pciFunction() dir {
	function := d.at("device").resolved()
	if !function.at("vendor").exists() && function.at("../vendor").exists() {
		return function.at("..")
	}
	return function
}

func locality(function dir) Place {
	const maxNodes = 1024 // the kernel's limit; a higher number stands for none
	node, known := function.number("numa_node")
	if !known || node >= maxNodes {
		return Place{}
	}
	return Place{new(int(node)), function.text("local_cpulist")}
}
