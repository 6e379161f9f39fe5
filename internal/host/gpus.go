package host

import (
	"path/filepath"
	"slices"

	"stride/internal/rdma"
)

// Attachment is where a NIC or a GPU hangs in the PCI tree.
type Attachment struct {
	Place
	PCI *PCI `json:"pci,omitempty"`
}

// Attachment is the device's place in the PCI tree.
func (d *Device) Attachment() Attachment { return Attachment{d.Place, d.PCI} }

// Attachment reads one RDMA device's place in the PCI tree.
func (s System) Attachment(device string) Attachment {
	return new(s.device(rdma.Info{Name: device}, new(pciReader))).Attachment()
}

// GPU is a GPU or another accelerator. Its PCI is never nil.
type GPU struct {
	Attachment
	Driver string `json:"driver,omitempty"`
}

// GPUs lists the host's GPUs by PCI address. It needs no GPU driver.
func (s System) GPUs() []GPU {
	const nvidia, amd, display, accelerator = 0x10de, 0x1002, 0x03, 0x12
	var gpus []GPU
	bus, buses := s.sys("bus/pci/devices"), new(pciReader)
	for _, address := range bus.names() {
		maker, class := bus.at(address).count("vendor"), bus.at(address).count("class")>>16
		if class == accelerator || class == display && (maker == nvidia || maker == amd) {
			function := bus.at(address).resolved()
			gpus = append(gpus, GPU{Attachment{locality(function), buses.read(function, "", false)}, function.target("driver")})
		}
	}
	return gpus
}

// Distance is how much of the PCI tree lies between two functions. Less is nearer.
type Distance int

// The distances.
const (
	OneSwitch Distance = iota
	SeveralSwitches
	OneHostBridge
	OneNode
	AcrossNodes
	UnknownDistance
)

// String is the name that nvidia-smi topo gives the distance.
func (d Distance) String() string {
	return [...]string{"PIX", "PXB", "PHB", "NODE", "SYS", "unknown"}[d]
}

// MarshalText writes the name.
func (d Distance) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Meaning says what traffic crosses.
func (d Distance) Meaning() string {
	return [...]string{"one PCIe switch", "several PCIe switches", "a PCIe host bridge",
		"two host bridges", "the link between NUMA nodes", "bridges that are not visible"}[d]
}

// Far reports whether the two have no root complex in common.
func (d Distance) Far() bool { return d == OneNode || d == AcrossNodes }

// CrossesRootPorts reports whether traffic is known to pass through the CPU.
func (d Distance) CrossesRootPorts() bool { return d == OneHostBridge || d.Far() }

func (a Attachment) visible() bool {
	return a.PCI != nil && len(a.PCI.Chain) > 1 && !slices.ContainsFunc(a.PCI.Chain, func(hop Hop) bool { return hop.Emulated })
}

// Way gives the distance to other, and the bridges that belong to only one of the two.
func (a Attachment) Way(other Attachment) (Distance, []Hop) {
	if !a.visible() || !other.visible() {
		return UnknownDistance, nil
	}
	ours, theirs := a.PCI.Chain[1:], other.PCI.Chain[1:]
	shared := false
	for len(ours) > 0 && len(theirs) > 0 && ours[len(ours)-1].Address == theirs[len(theirs)-1].Address {
		ours, theirs, shared = ours[:len(ours)-1], theirs[:len(theirs)-1], true
	}
	bridges := slices.Concat(ours, theirs)
	switch {
	case shared && len(ours) <= 1 && len(theirs) <= 1:
		return OneSwitch, bridges
	case shared:
		return SeveralSwitches, bridges
	case a.PCI.HostBridge == other.PCI.HostBridge:
		return OneHostBridge, bridges
	case a.NUMANode != nil && other.NUMANode != nil && *a.NUMANode != *other.NUMANode:
		return AcrossNodes, bridges
	}
	return OneNode, bridges
}

// To is the distance to other.
func (a Attachment) To(other Attachment) Distance {
	distance, _ := a.Way(other)
	return distance
}

// HasModule reports whether a kernel module is loaded.
func (s System) HasModule(name string) bool { return s.sys("module", filepath.Base(name)).exists() }
