package view

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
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
}

func gpuDistances(facts *host.Facts, nearest map[string]inventory.Pair) []gpuDistance {
	var pairs []gpuDistance
	for _, nic := range facts.Devices {
		for _, gpu := range facts.GPUs {
			if nic.Kind == rdma.Hardware {
				address := gpu.PCI.Address
				isNearest := nearest[nic.Name].GPU == address
				pairs = append(pairs, gpuDistance{address, nic.Name, gpu.To(nic.Attachment()), isNearest})
			}
		}
	}
	return pairs
}

// gpuTables lists the GPUs, and has a row of distances for each NIC, since NICs may be hundreds.
func gpuTables(facts *host.Facts, pairs []gpuDistance) []report.Table {
	if len(facts.GPUs) == 0 {
		return nil
	}
	list := report.Table{
		Title:   "GPUs",
		Columns: report.Columns("GPU", "Address", "ID", "Driver", "PCIe", ">NUMA"),
		Notes:   []string{"--gpu N counts as CUDA does, which is this order under CUDA_DEVICE_ORDER=PCI_BUS_ID."},
	}
	titles := []string{"Device"}
	for i, gpu := range facts.GPUs {
		name := fmt.Sprintf("GPU%d", i)
		node := ""
		if gpu.NUMANode != nil {
			node = strconv.Itoa(*gpu.NUMANode)
		}
		link := strings.TrimPrefix(gpu.PCI.Link().String(), "PCIe ")
		list.Add(name, gpu.PCI.Address, gpu.PCI.ID, gpu.Driver, link, node)
		titles = append(titles, name)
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
				nearest = titles[1+i]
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
