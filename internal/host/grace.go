package host

import "strings"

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

// dataDirect finds a NIC's Data Direct function at the address that libmlx5 reported, or else, as
// only root can, by the serial number in the VPD of both.
func (s System) dataDirect(device *Device, reported string, function dir, buses *pciReader) *PCI {
	const dataDirectID, serialKeyword = "15b3:2100", "V3"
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
				buses.dataDirect[candidate.vpdKeyword(serialKeyword)] = candidate.resolved()
			}
		}
		delete(buses.dataDirect, "")
	})
	if len(buses.dataDirect) == 0 {
		return nil
	}
	second, found := buses.dataDirect[function.vpdKeyword(serialKeyword)]
	if !found {
		return nil
	}
	return buses.read(second, "", false)
}
