package hosttest

import "strconv"

// Bridges adds a root complex such as pci0000:80 and bridges, each under the one before, and gives the last.
func (t *Tree) Bridges(root string, addresses ...string) Folder {
	bridge := t.Sys.At("devices/" + root)
	for _, address := range addresses {
		bridge = bridge.At(address).pcie()
	}
	return bridge
}

// GPU adds an NVIDIA GPU under a bridge.
func (t *Tree) GPU(bridge Folder, address string, node int) {
	function := bridge.At(address).pcie()
	function.Write("vendor", "0x10de", "device", "0x2330", "class", gpuClass, "numa_node", strconv.Itoa(node))
	t.Sys.Link("bus/pci/devices/"+address, function)
}
