package host

import (
	"slices"
	"strings"
)

// Platform is the kind of CPU above a PCI function, as far as advice on ACS and the IOMMU depends on it.
type Platform int

// The platforms. A guest's is unknown, whatever its hypervisor runs on.
const (
	UnknownPlatform Platform = iota
	X86
	// Grace stands for NVIDIA's later CPUs too.
	Grace
)

// Platform goes by the maker of the root port, and so holds for a copy of another host's sysfs.
func (p *PCI) Platform() Platform {
	// A guest's VF has no link to show.
	if !p.Visible() || p.Link().Lanes == 0 {
		return UnknownPlatform
	}
	switch maker, _, _ := strings.Cut(p.Chain[len(p.Chain)-1].ID, ":"); maker {
	case "8086", "1022":
		return X86
	case "10de":
		return Grace
	}
	return UnknownPlatform
}

// dataDirectID is the PCI ID of a Data Direct function.
const dataDirectID = "15b3:2100"

// HasDataDirect reports whether any NIC of the host has a Data Direct function.
func (s System) HasDataDirect() bool {
	bus := s.sys("bus/pci/devices")
	isDataDirect := func(address string) bool { return bus.at(address).pciID() == dataDirectID }
	return slices.ContainsFunc(bus.names(), isDataDirect)
}

// DataDirectReaches reports whether a NIC has a Data Direct function under the same root port as a GPU.
// A hypervisor's root port counts too, since it puts the two together only where they belong together.
func (a Attachment) DataDirectReaches(gpu GPU) bool {
	ours := a.DataDirect.Hops()
	theirs := gpu.PCI.Hops()
	if len(ours) < 2 || len(theirs) < 2 || gpu.Maker() != NVIDIA {
		return false
	}
	return ours[len(ours)-1].Address == theirs[len(theirs)-1].Address
}

// dataDirect finds a NIC's Data Direct function at the address that libmlx5 reported, or else, as
// only root can, by the serial number in the VPD of both.
func (s System) dataDirect(device *Device, reported string, function dir, buses *pciReader) *PCI {
	serialOf := func(function dir) string { return vpdKeyword(function.bytes("vpd"), "V3") }
	bus := s.sys("bus/pci/devices")
	if pciAddress().MatchString(reported) && bus.at(reported).isDir() {
		return buses.read(bus.at(reported).resolved(), "", false)
	}
	if device.Family != MLX5 || device.PCI.Platform() != Grace {
		return nil
	}
	buses.findDataDirect.Do(func() {
		buses.dataDirect = map[string]dir{}
		for _, address := range bus.names() {
			if candidate := bus.at(address); candidate.pciID() == dataDirectID {
				buses.dataDirect[serialOf(candidate)] = candidate.resolved()
			}
		}
		delete(buses.dataDirect, "")
	})
	if len(buses.dataDirect) == 0 {
		return nil
	}
	second, found := buses.dataDirect[serialOf(function)]
	if !found {
		return nil
	}
	return buses.read(second, "", false)
}
