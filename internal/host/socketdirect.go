package host

import (
	"path/filepath"
	"slices"
	"strings"
)

// markSocketDirect fills in Device.SocketDirect. Only NVIDIA builds such adapters, and other drivers
// give one system image GUID to all of a host's cards.
func (s System) markSocketDirect(devices []Device) {
	var twins map[string][]string
	for i := range devices {
		device := &devices[i]
		// A hypervisor renumbers functions, so that a card's two ports would look like one.
		if device.Family != MLX5 || !device.PCI.Visible() {
			continue
		}
		if twins == nil {
			twins = s.devicesOfOneWire()
		}
		if names := twins[device.PCI.Chain[0].Address]; len(names) > 1 {
			device.SocketDirect = names
		}
	}
}

// devicesOfOneWire gives, by the PCI address of each physical function, the RDMA devices that show
// its port. They have one system image GUID and one function number. The GUID alone is too little,
// since a card's two ports share it.
func (s System) devicesOfOneWire() map[string][]string {
	type wire struct{ guid, function string }
	wires := map[string]wire{}
	devices := map[wire][]string{}
	for _, name := range s.DeviceNames() {
		home := s.rdmaDevice(name)
		function := home.at("device").resolved()
		address := filepath.Base(string(function))
		guid := home.text("sys_image_guid")
		isPhysical := pciAddress().MatchString(address) && !function.at("physfn").exists()
		if strings.Trim(guid, "0:") == "" || !isPhysical || function.leavesOut(name) {
			continue
		}
		own := wire{guid: guid, function: filepath.Ext(address)}
		wires[address] = own
		devices[own] = append(devices[own], name)
	}
	twins := map[string][]string{}
	for address, own := range wires {
		twins[address] = devices[own]
	}
	return twins
}

// leavesOut reports whether a PCI function's uverbs node belongs to another of its devices. The one
// left out is for management packets.
func (d dir) leavesOut(device string) bool {
	nodes := d.at("infiniband_verbs").names()
	opensIt := func(node string) bool { return d.at("infiniband_verbs", node).text("ibdev") == device }
	return len(nodes) > 0 && !slices.ContainsFunc(nodes, opensIt)
}
