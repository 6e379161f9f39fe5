package hosttest

import (
	"fmt"
	"strconv"
	"testing"
)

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

// MI300X is half of a server with AMD's GPUs. Each of four switches holds GPU n and bnxt_reN, two to a
// NUMA node. ROCm counts the GPUs backwards, and shows GPU 0 as two partitions.
func MI300X(t testing.TB) *Server {
	const broadcomSwitch, gpus = "1000:c030", 4
	s := NewServer(t)
	nodes := s.Sys.At("class/kfd/kfd/topology/nodes")
	addNode := func(id, simds, location int) {
		properties := fmt.Sprintf("cpu_cores_count 0\nsimd_count %d\nlocation_id %d\ndomain 0", simds, location)
		nodes.At(strconv.Itoa(id)).Write("properties", properties)
	}
	addNode(0, 0, 0) // a CPU
	for n := range gpus {
		first := 0x10 * n
		at := func(bus, slot int) string { return fmt.Sprintf("0000:%02x:%02x.0", first+bus, slot) }
		root := s.PCI(s.RootComplex(fmt.Sprintf("0000:%02x", first), n/2), at(0, 1), "1022:14ab", Gen5x16)
		upstream := s.PCI(root, at(1, 0), broadcomSwitch, Gen5x16)
		gpu := s.PCI(s.PCI(upstream, at(2, 0), broadcomSwitch, Gen5x16), at(3, 0), "1002:74a1", Gen5x16)
		s.Bind(gpu.Write("class", "0x120000"), "amdgpu")
		s.GPUs = append(s.GPUs, gpu)
		addNode(gpus-n, 1216, (first+3)<<8)
		nic := s.PCI(s.PCI(upstream, at(2, 1), broadcomSwitch, Gen5x16), at(4, 0), "14e4:1760", Gen5x16)
		s.Add(nic, Device{
			Name: fmt.Sprint("bnxt_re", n), Pose: "broadcom", Link: "roce", Gbps: 400, Netdev: fmt.Sprint("rail", n),
		})
	}
	addNode(gpus+1, 1216, 3<<8|1)
	return s
}
