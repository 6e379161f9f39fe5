package view

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/report"
)

// gpuDistance is how far one GPU is from one NIC.
type gpuDistance struct {
	GPU      string        `json:"gpu"`
	Device   string        `json:"device"`
	Distance host.Distance `json:"distance"`
	// Nearest marks the GPU that --gpu nearest takes for the NIC.
	Nearest bool `json:"nearest,omitempty"`
	// DataDirect is set where the NIC reaches the GPU through Data Direct. Distance is then that function's.
	DataDirect bool `json:"data_direct,omitempty"`
}

func gpuDistances(facts *host.Facts, nearest map[string]inventory.Pair) []gpuDistance {
	var pairs []gpuDistance
	for _, nic := range facts.Devices {
		for _, gpu := range facts.GPUs {
			if nic.Kind == rdma.Hardware {
				address := gpu.PCI.Address
				pairs = append(pairs, gpuDistance{
					GPU:        address,
					Device:     nic.Name,
					Distance:   gpu.To(nic.Attachment()),
					Nearest:    nearest[nic.Name].GPU == address,
					DataDirect: nic.Attachment().DataDirectReaches(gpu),
				})
			}
		}
	}
	return pairs
}

func gpuLabel(index int) string { return fmt.Sprintf("GPU%d", index) }

func gpuList(gpus []host.GPU) report.Table {
	has := func(maker host.Maker) bool {
		return slices.ContainsFunc(gpus, func(gpu host.GPU) bool { return gpu.Maker() == maker })
	}
	titles := []string{"GPU", "Address", "ID", "Driver", "PCIe", ">NUMA"}
	list := report.Table{Title: "GPUs"}
	if has(host.NVIDIA) {
		list.Notes = append(list.Notes,
			"--gpu takes an address, or counts as CUDA does, which is this order under CUDA_DEVICE_ORDER=PCI_BUS_ID.")
	}
	if has(host.AMD) {
		titles = append(titles, "ROCm")
		list.Notes = append(list.Notes, "--gpu takes an address, or the number under ROCm, "+
			"which ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES change.")
	}
	list.Columns = report.Columns(titles...)
	for i, gpu := range gpus {
		link := strings.TrimPrefix(gpu.PCI.Link().String(), "PCIe ")
		cells := []string{gpuLabel(i), gpu.PCI.Address, gpu.PCI.ID, gpu.Driver, link, nodeCell(gpu.NUMANode)}
		if has(host.AMD) {
			cells = append(cells, strings.Trim(fmt.Sprint(gpu.ROCmNumbers), "[]"))
		}
		list.Add(cells...)
	}
	return list
}

// gpuTables lists the GPUs, and has a row of distances for each NIC, since NICs may be hundreds.
func gpuTables(facts *host.Facts, pairs []gpuDistance) []report.Table {
	if len(facts.GPUs) == 0 {
		return nil
	}
	list := gpuList(facts.GPUs)
	titles := []string{"Device"}
	for i := range facts.GPUs {
		titles = append(titles, gpuLabel(i))
	}
	matrix := report.Table{Title: "GPU to NIC", Columns: report.Columns(append(titles, "Nearest")...)}
	if len(pairs) == 0 {
		return []report.Table{list}
	}
	shown := map[host.Distance]bool{}
	for ofNIC := range slices.Chunk(pairs, len(facts.GPUs)) {
		cells := []string{ofNIC[0].Device}
		nearest := ""
		for i, pair := range ofNIC {
			cells = append(cells, pair.Distance.String())
			shown[pair.Distance] = true
			if pair.Nearest {
				nearest = gpuLabel(i)
			}
			if pair.Nearest && pair.DataDirect {
				nearest += ", through Data Direct"
			}
		}
		matrix.Add(append(cells, nearest)...)
	}
	var legend []string
	for _, distance := range slices.Sorted(maps.Keys(shown)) {
		legend = append(legend, fmt.Sprintf("%s %s", distance, distance.Meaning()))
	}
	matrix.Notes = []string{"Traffic crosses: " + strings.Join(legend, "; ") + "."}
	if shown[host.UnknownDistance] {
		matrix.Notes = append(matrix.Notes, "Where bridges are not visible, the fabric NICs and the GPUs of a "+
			"NUMA node pair in the order of their addresses.")
	}
	return []report.Table{list, matrix}
}
