package host

import "slices"

// IdleNIC is a PCI function that could do RDMA, and shows no RDMA device.
type IdleNIC struct {
	Identity
	Address string `json:"address"`
	Driver  string `json:"driver,omitempty"`
	// InfiniBand is set where the function's PCI class says so. It then has no other use than RDMA.
	InfiniBand bool `json:"infiniband,omitempty"`
	// Elsewhere is set where it has a device, which another network namespace holds.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

func (s System) idleNICs() []IdleNIC {
	const infiniBandClass, oldInfiniBandClass = 0x0207, 0x0c06
	bus := s.sys("bus/pci/devices")
	exclusive := s.sys("module/ib_core/parameters").text("netns_mode") == "N"
	var idle []IdleNIC
	for _, address := range bus.names() {
		function := bus.at(address)
		identity, listed := function.identity()
		if !listed || function.at("physfn").exists() || function.hasRDMADevice() {
			continue
		}
		class := function.count("class") >> 8
		nic := IdleNIC{
			Identity:   identity,
			Address:    address,
			Driver:     function.target("driver"),
			InfiniBand: class == infiniBandClass || class == oldInfiniBandClass,
			// Namespaces hide the device, but not its uverbs node.
			Elsewhere: exclusive && len(function.at("infiniband_verbs").names()) > 0,
		}
		if !nic.servedBySibling(function.resolved()) {
			idle = append(idle, nic)
		}
	}
	return idle
}

func (d dir) hasRDMADevice() bool { return len(d.at("infiniband").names()) > 0 }

// servedBySibling reports whether another function of the card has the RDMA device for both.
func (nic IdleNIC) servedBySibling(function dir) bool {
	siblings := slices.DeleteFunc(function.cardFunctions(), func(sibling dir) bool { return !sibling.hasRDMADevice() })
	if len(siblings) == 0 || nic.Driver == "" {
		return false
	}
	// Other vendors' cards may be split into partitions, of which only some do RDMA.
	const usualPorts = 2
	if nic.Family != MLX5 && len(function.cardFunctions()) > usualPorts {
		return true
	}
	interfaces := function.at("net").names()
	// A container sees the folder and not the host's interface in it, which may be a bond's member.
	hidden := function.at("net").isDir() && len(interfaces) == 0 && !nic.InfiniBand
	bonded := slices.ContainsFunc(interfaces, func(name string) bool {
		return function.at("net", name, "master").exists()
	})
	return bonded || hidden || slices.ContainsFunc(siblings, func(sibling dir) bool {
		return len(sibling.at("infiniband", sibling.rdmaName(), "ports").names()) > 1
	})
}
