package host

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Maker is a GPU's PCI vendor.
type Maker uint16

// The makers whose GPUs stride can use.
const (
	NVIDIA Maker = 0x10de
	AMD    Maker = 0x1002
)

// Maker is the GPU's PCI vendor.
func (g GPU) Maker() Maker {
	vendor, _, _ := strings.Cut(g.PCI.ID, ":")
	number, _ := strconv.ParseUint(vendor, 16, 16) // 0 is no maker's
	return Maker(number)
}

// GPUAt finds the GPU that a library shows at an address. ROCm shows each partition of a GPU as a PCI
// function that does not exist, and those belong to function 0.
func GPUAt(gpus []GPU, address string) (GPU, bool) {
	i := gpuIndex(gpus, address)
	if i < 0 {
		return GPU{}, false
	}
	return gpus[i], true
}

func gpuIndex(gpus []GPU, address string) int {
	if i := slices.IndexFunc(gpus, func(gpu GPU) bool { return gpu.PCI.Address == address }); i >= 0 {
		return i
	}
	return slices.IndexFunc(gpus, func(gpu GPU) bool {
		return gpu.Maker() == AMD && gpu.PCI.Address == CardOf(address)+".0"
	})
}

// numberForROCm fills in ROCmNumbers. ROCm counts the KFD's nodes that have compute units and that this
// process may read, which is seldom the order of their addresses.
func (s System) numberForROCm(gpus []GPU) {
	nodes := s.sys("class/kfd/kfd/topology/nodes")
	number := 0
	for id := range len(nodes.names()) {
		properties := nodes.at(strconv.Itoa(id)).fields("properties", " ")
		property := func(name string) int {
			value, _ := strconv.Atoi(properties[name]) // 0 where it is missing
			return value
		}
		if property("simd_count") == 0 {
			continue
		}
		location := property("location_id")
		address := fmt.Sprintf("%04x:%02x:%02x.%d", property("domain"), location>>8, location>>3&0x1f, location&7)
		if i := gpuIndex(gpus, address); i >= 0 {
			gpus[i].ROCmNumbers = append(gpus[i].ROCmNumbers, number)
		}
		number++
	}
}

// GPUHostBytes is how much host memory amdgpu holds a GPU's buffers in. It is 0 for other GPUs.
func (s System) GPUHostBytes(gpu GPU) uint64 {
	if gpu.PCI == nil {
		return 0
	}
	bytes, _ := s.sys("bus/pci/devices", gpu.PCI.Address).number("mem_info_gtt_used")
	return bytes
}
