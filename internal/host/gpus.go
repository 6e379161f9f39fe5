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
	// DataDirect is a NIC's second function, beside a GPU.
	DataDirect *PCI `json:"data_direct,omitempty"`
}

// Attachment is the device's place in the PCI tree.
func (d *Device) Attachment() Attachment { return Attachment{d.Place, d.PCI, d.DataDirect} }

// AttachmentOf is Device.Attachment for a NIC of which nothing else is needed.
func (s System) AttachmentOf(info rdma.Info) Attachment {
	device := s.device(info, new(pciReader))
	return device.Attachment()
}

// GPU is a GPU or another accelerator. Its PCI is never nil.
type GPU struct {
	Attachment
	Driver string `json:"driver,omitempty"`
	// ROCmNumbers are an AMD GPU's in ROCm, one for each partition, while no variable hides any.
	ROCmNumbers []int `json:"rocm_numbers,omitempty"`
}

// GPUs lists the host's GPUs by PCI address. It needs no GPU driver.
func (s System) GPUs() []GPU {
	const display, accelerator = 0x03, 0x12 // PCI classes
	var gpus []GPU
	bus := s.sys("bus/pci/devices")
	buses := new(pciReader)
	for _, address := range bus.names() {
		maker := Maker(bus.at(address).count("vendor"))
		class := bus.at(address).count("class") >> 16
		if class == accelerator || class == display && (maker == NVIDIA || maker == AMD) {
			function := bus.at(address).resolved()
			attachment := Attachment{Place: locality(function), PCI: buses.read(function, "", false)}
			gpus = append(gpus, GPU{Attachment: attachment, Driver: function.target("driver")})
		}
	}
	s.numberForROCm(gpus)
	return gpus
}

// BusyLink is the link that the GPU has when it is not saving power.
func (g GPU) BusyLink() PCIeLink {
	if g.PCI.Link().Lanes == 0 {
		return PCIeLink{}
	}
	return g.BusyChain()[0].Link
}

// BusyChain is the GPU's way to the CPU when it is not saving power.
func (g GPU) BusyChain() []Hop {
	chain := slices.Clone(g.PCI.Chain)
	// A chain holds both ends of each link, the lower one first.
	for lower := 0; lower < len(chain); lower += 2 {
		if upper := lower + 1; upper < len(chain) {
			chain[lower].Link = chain[lower].Busy(chain[upper].MaxLink)
			chain[upper].Link = chain[upper].Busy(chain[lower].MaxLink)
		} else {
			chain[lower].Link = chain[lower].Busy(PCIeLink{})
		}
	}
	return chain
}

// Busy is the link of a hop on a GPU's way, once the GPU wakes. An idle GPU drops to PCIe 1.0 or 2.0
// and keeps its lanes. slot is the best link of the hop above, or the zero value.
func (h Hop) Busy(slot PCIeLink) PCIeLink {
	const fastestIdle = 2
	best := h.MaxLink
	if slot.Lanes > 0 && slot.GTs < best.GTs {
		best = slot
	}
	if h.Link.Lanes == 0 || h.Link.Generation > fastestIdle || best.GTs < h.Link.GTs {
		return h.Link
	}
	return PCIeLink{best.Generation, best.GTs, h.Link.Lanes}
}

// Distance is how much of the PCI tree lies between two functions. Less is nearer.
type Distance int

// The distances.
const (
	OneSwitch Distance = iota
	SeveralSwitches
	OneHostBridge
	// OneGrace is the way that a Grace's NICs are meant to reach its GPUs, whatever their root ports.
	OneGrace
	OneNode
	UnknownDistance
	AcrossNodes
)

// String is the name that nvidia-smi topo gives the distance, or for C2C that NCCL does.
func (d Distance) String() string {
	return [...]string{"PIX", "PXB", "PHB", "C2C", "NODE", "unknown", "SYS"}[d]
}

// MarshalText writes the name.
func (d Distance) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// Meaning says what traffic crosses.
func (d Distance) Meaning() string {
	return [...]string{"one PCIe switch", "several PCIe switches", "a PCIe host bridge",
		"one Grace CPU, as designed", "two host bridges", "bridges that are not visible",
		"the link between NUMA nodes"}[d]
}

// Far reports whether the two have no root complex in common, on a platform where that is slow.
func (d Distance) Far() bool { return d == OneNode || d == AcrossNodes }

// CrossesRootPorts reports whether traffic is known to pass through a CPU that is not made for it.
func (d Distance) CrossesRootPorts() bool { return d == OneHostBridge || d.Far() }

// Visible reports whether the bridges above the function are those of the real machine.
func (p *PCI) Visible() bool {
	return p != nil && len(p.Chain) > 1 && !slices.ContainsFunc(p.Chain, func(hop Hop) bool { return hop.Emulated })
}

// Way gives the distance to other, and the bridges that belong to only one of the two. A NIC's way
// to the GPU beside its Data Direct function starts from that function.
func (a Attachment) Way(other Attachment) (Distance, []Hop) {
	nodesDiffer := a.NUMANode != nil && other.NUMANode != nil && *a.NUMANode != *other.NUMANode
	if !a.PCI.Visible() || !other.PCI.Visible() {
		if nodesDiffer {
			return AcrossNodes, nil
		}
		return UnknownDistance, nil
	}
	for _, ends := range [][2]*PCI{{a.DataDirect, other.PCI}, {a.PCI, other.DataDirect}, {a.PCI, other.PCI}} {
		if distance, bridges, shared := wayUnderBridge(ends[0], ends[1]); shared {
			return distance, bridges
		}
	}
	bridges := slices.Concat(a.PCI.Chain[1:], other.PCI.Chain[1:])
	switch {
	case a.PCI.HostBridge == other.PCI.HostBridge:
		return OneHostBridge, bridges
	case nodesDiffer:
		return AcrossNodes, bridges
	case a.PCI.Platform() == Grace:
		return OneGrace, bridges
	}
	return OneNode, bridges
}

// wayUnderBridge is Way for two functions that share a bridge.
func wayUnderBridge(a, b *PCI) (distance Distance, bridges []Hop, shared bool) {
	if !a.Visible() || !b.Visible() {
		return UnknownDistance, nil, false
	}
	ours := a.Chain[1:]
	theirs := b.Chain[1:]
	for len(ours) > 0 && len(theirs) > 0 && ours[len(ours)-1].Address == theirs[len(theirs)-1].Address {
		ours = ours[:len(ours)-1]
		theirs = theirs[:len(theirs)-1]
		shared = true
	}
	distance = SeveralSwitches
	if len(ours) <= 1 && len(theirs) <= 1 {
		distance = OneSwitch
	}
	return distance, slices.Concat(ours, theirs), shared
}

// To is the distance to other.
func (a Attachment) To(other Attachment) Distance {
	distance, _ := a.Way(other)
	return distance
}

// HasModule reports whether a kernel module is loaded.
func (s System) HasModule(name string) bool { return s.sys("module", filepath.Base(name)).exists() }
