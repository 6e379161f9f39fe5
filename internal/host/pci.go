package host

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// PCI is a device's way to the CPU.
type PCI struct {
	Address string `json:"address"`
	ID      string `json:"id"`
	// IOMMU is the type of the device's IOMMU group, "unknown" where the kernel does not say,
	// and empty where it is in none.
	IOMMU string `json:"iommu,omitempty"`
	// Chain starts at the physical function and ends at the root port. For a VF in a guest it starts
	// at the VF and has no links, since the hypervisor may have made them up.
	Chain []Hop `json:"chain,omitempty"`
	// HostBridge is the root complex above the chain, such as pci0000:00.
	HostBridge string `json:"host_bridge,omitempty"`
}

// Hop is a NIC or a bridge, and the link that it reports.
type Hop struct {
	Address string   `json:"address"`
	ID      string   `json:"id,omitempty"`
	Link    PCIeLink `json:"link,omitzero"`
	MaxLink PCIeLink `json:"max_link,omitzero"`
	// MaxPayload and ACSRedirect come from configuration space, which only root can read.
	MaxPayload  int   `json:"max_payload,omitempty"`
	ACSRedirect *bool `json:"acs_redirect,omitempty"`
	// ACSControl is the ACS control register, where the hop has one.
	ACSControl *int `json:"acs_control,omitempty"`
	// Emulated marks a hypervisor's bridge, whose link is made up and so left out.
	Emulated bool `json:"emulated,omitempty"`
}

// PCIeLink is a speed and a width. The zero value is unknown.
type PCIeLink struct {
	Generation int     `json:"generation"`
	GTs        float64 `json:"gts"`
	Lanes      int     `json:"lanes"`
}

func (l PCIeLink) String() string {
	if l.Lanes == 0 {
		return ""
	}
	return fmt.Sprintf("PCIe %d.0 x%d", l.Generation, l.Lanes)
}

// Slower reports whether the link carries less than other.
func (l PCIeLink) Slower(other PCIeLink) bool {
	return l.GTs*float64(l.Lanes) < other.GTs*float64(other.Lanes)
}

// Link is the link at the NIC itself.
func (p *PCI) Link() PCIeLink {
	if p == nil || len(p.Chain) == 0 {
		return PCIeLink{}
	}
	return p.Chain[0].Link
}

// Hops is the Chain, or nil for a device that is not on PCI.
func (p *PCI) Hops() []Hop {
	if p == nil {
		return nil
	}
	return p.Chain
}

// Card names the card that a function is on. A VF's is its parent's.
func (p *PCI) Card() string {
	if len(p.Chain) > 0 {
		return CardOf(p.Chain[0].Address)
	}
	return CardOf(p.Address)
}

// CardOf is a PCI address without the function's number.
func CardOf(address string) string {
	card, _, _ := strings.Cut(address, ".")
	return card
}

var pciAddress = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
})

// pciReader reads each hop once, however many VFs sit behind it. It is safe for concurrent use.
type pciReader struct {
	// hops holds, by its dir, a func() Hop that reads the hop on its first call.
	hops sync.Map

	findDataDirect sync.Once
	// dataDirect holds the Data Direct functions by the serial number that each shares with its NIC.
	dataDirect map[string]dir
}

func (r *pciReader) read(function, parent dir, virtual bool) *PCI {
	pci := &PCI{Address: filepath.Base(string(function)), ID: function.pciID()}
	if function.at("iommu_group").exists() {
		pci.IOMMU = cmp.Or(function.text("iommu_group/type"), "unknown")
	}
	node := cmp.Or(parent, function)
	for ; len(pci.Chain) == 0 || pciAddress().MatchString(filepath.Base(string(node))); node = node.at("..") {
		hop, _ := r.hops.LoadOrStore(node, sync.OnceValue(node.hop))
		pci.Chain = append(pci.Chain, hop.(func() Hop)())
	}
	pci.HostBridge = filepath.Base(string(node))
	if inGuest := virtual && parent == ""; inGuest {
		for i := range pci.Chain {
			pci.Chain[i].Link = PCIeLink{}
			pci.Chain[i].MaxLink = PCIeLink{}
		}
	}
	return pci
}

func (d dir) pciID() string { return fmt.Sprintf("%04x:%04x", d.count("vendor"), d.count("device")) }

// emulatedBridges are the root ports and switches of QEMU and VMware.
var emulatedBridges = []string{
	"1b36:000c", "1b36:0001", "1b36:000e", "8086:3420", "104c:8232", "104c:8233", "15ad:07a0", "15ad:0790",
}

// The bits of the ACS control register that send peer-to-peer traffic up to the root complex.
const (
	ACSRequestRedirect    = 4
	ACSCompletionRedirect = 8
)

func (d dir) hop() Hop {
	hop := Hop{Address: filepath.Base(string(d)), ID: d.pciID()}
	hop.Emulated = slices.Contains(emulatedBridges, hop.ID)
	if hop.Emulated {
		return hop
	}
	hop.Link = d.pcieLink("current")
	hop.MaxLink = d.pcieLink("max")
	config := d.bytes("config")
	hop.MaxPayload = maxPayload(config)
	if len(config) > extendedConfig {
		hop.ACSControl = acsControl(config)
		hop.ACSRedirect = new(hop.ACSControl != nil && *hop.ACSControl&(ACSRequestRedirect|ACSCompletionRedirect) != 0)
	}
	return hop
}

func (d dir) pcieLink(which string) PCIeLink {
	speed := leadingNumber(d.text(which + "_link_speed"))
	lanes := d.count(which + "_link_width")
	generation := slices.Index([]float64{2.5, 5, 8, 16, 32, 64, 128}, speed) + 1
	if generation == 0 || lanes == 0 || lanes > 32 {
		return PCIeLink{}
	}
	return PCIeLink{generation, speed, lanes}
}

// mostCapabilities ends the walk of a list that loops.
const mostCapabilities = 512

// maxPayload reads Device Control in the PCI Express capability.
func maxPayload(config []byte) int {
	const listHead, express, deviceControl = 0x34, 0x10, 8
	if len(config) <= listHead {
		return 0
	}
	at := int(config[listHead] &^ 3)
	for range mostCapabilities {
		if at == 0 || at+deviceControl >= len(config) {
			break
		}
		if config[at] == express {
			return 128 << min(config[at+deviceControl]>>5, 5)
		}
		at = int(config[at+1] &^ 3)
	}
	return 0
}

// extendedConfig is where the extended capabilities start.
const extendedConfig = 0x100

// acsControl reads the control register of the ACS capability, or is nil where there is none.
func acsControl(config []byte) *int {
	const acs, control = 0x0d, 6
	at := extendedConfig
	for range mostCapabilities {
		if at < extendedConfig || at+control >= len(config) {
			break
		}
		header := binary.LittleEndian.Uint32(config[at:])
		if header&0xffff == acs {
			return new(int(config[at+control]))
		}
		at = int(header >> 20 &^ 3)
	}
	return nil
}
