package view

import (
	"fmt"
	"strconv"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/report"
)

// gpuDistance is how far one GPU is from one NIC.
type gpuDistance struct {
	GPU      string        `json:"gpu"`
	Device   string        `json:"device"`
	Distance host.Distance `json:"distance"`
}

func gpuDistances(facts *host.Facts) []gpuDistance {
	var pairs []gpuDistance
	for _, nic := range facts.Devices {
		for _, gpu := range facts.GPUs {
			if nic.Kind == rdma.Hardware {
				pairs = append(pairs, gpuDistance{gpu.PCI.Address, nic.Name, gpu.To(nic.Attachment())})
			}
		}
	}
	return pairs
}

// gpuTables lists the GPUs, and has a row of distances for each NIC, since NICs may be hundreds.
func gpuTables(facts *host.Facts) []report.Table {
	if len(facts.GPUs) == 0 {
		return nil
	}
	list := report.Table{Title: "GPUs", Columns: report.Columns("GPU", "Address", "ID", "Driver", "PCIe", ">NUMA"),
		Notes: []string{"--gpu N counts as CUDA does, which is this order under CUDA_DEVICE_ORDER=PCI_BUS_ID."}}
	titles := []string{"Device"}
	for i, gpu := range facts.GPUs {
		name, node := fmt.Sprintf("GPU%d", i), ""
		if gpu.NUMANode != nil {
			node = strconv.Itoa(*gpu.NUMANode)
		}
		list.Add(name, gpu.PCI.Address, gpu.PCI.ID, gpu.Driver, strings.TrimPrefix(gpu.PCI.Link().String(), "PCIe "), node)
		titles = append(titles, name)
	}
	matrix := report.Table{Title: "GPU to NIC", Columns: report.Columns(titles...)}
	pairs := gpuDistances(facts)
	if len(pairs) == 0 {
		return []report.Table{list}
	}
	for ; len(pairs) > 0; pairs = pairs[len(facts.GPUs):] {
		cells := []string{pairs[0].Device}
		for _, pair := range pairs[:len(facts.GPUs)] {
			cells = append(cells, pair.Distance.String())
		}
		matrix.Add(cells...)
	}
	var legend []string
	for distance := range host.UnknownDistance {
		legend = append(legend, fmt.Sprintf("%s %s", distance, distance.Meaning()))
	}
	matrix.Notes = []string{"Traffic crosses: " + strings.Join(legend, "; ") + "."}
	return []report.Table{list, matrix}
}
