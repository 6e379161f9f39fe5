package inventory

import (
	"fmt"
	"slices"

	"stride/internal/host"
)

// Pair is the GPU that goes with a NIC.
type Pair struct {
	// GPU is its PCI address.
	GPU      string
	Distance host.Distance
	// Guessed is set where several GPUs seem as near, and the tree hides what may tell them apart.
	Guessed bool
}

// PairGPUs gives each NIC its nearest GPU, by device name. Rails that have the same GPUs nearest share
// them out in the order of their addresses, which is how guests that show no bridges are laid out.
func PairGPUs(facts *host.Facts) map[string]Pair {
	pairs := map[string]Pair{}
	if len(facts.GPUs) == 0 {
		return pairs
	}
	// A dead rail, or another container's, keeps its place in the row.
	var rails []*host.Device
	for _, port := range Of(facts).With(Fabric, Missing, NotOurs) {
		if device := facts.Device(port.Device); device != nil && device.PCI != nil && !slices.Contains(rails, device) {
			rails = append(rails, device)
		}
	}
	rows := map[string][]string{}
	for _, device := range rails {
		ties, _ := nearestGPUs(facts.GPUs, device, rails)
		key := fmt.Sprint(ties)
		rows[key] = append(rows[key], device.Name)
	}
	for i := range facts.Devices {
		device := &facts.Devices[i]
		ties, distance := nearestGPUs(facts.GPUs, device, rails)
		row := rows[fmt.Sprint(ties)]
		turn := 0
		if place := slices.Index(row, device.Name); place > 0 {
			turn = place * len(ties) / len(row)
		}
		gpu := facts.GPUs[ties[turn]]
		// On Grace, a GPU behind a switch has a Data Direct function beside it, which a user may not be able to trace.
		behindGraceSwitch := distance == host.OneGrace && len(gpu.PCI.Chain) > 2
		hidden := distance == host.UnknownDistance || behindGraceSwitch
		pairs[device.Name] = Pair{GPU: gpu.PCI.Address, Distance: distance, Guessed: hidden && len(ties) > 1}
	}
	return pairs
}

// nearestGPUs gives the indexes of the GPUs that none is nearer than. If it can, it leaves out those
// that have a nearer rail of their own.
func nearestGPUs(gpus []host.GPU, device *host.Device, rails []*host.Device) (ties []int, least host.Distance) {
	// A guest may hide every distance, and still show which GPU a Data Direct function is beside.
	hasOwnGPU := slices.ContainsFunc(gpus, device.Attachment().DataDirectReaches)
	for i, gpu := range gpus {
		if hasOwnGPU && !device.Attachment().DataDirectReaches(gpu) {
			continue
		}
		distance := gpu.To(device.Attachment())
		switch {
		case ties == nil || distance < least:
			ties = []int{i}
			least = distance
		case distance == least:
			ties = append(ties, i)
		}
	}
	free := slices.DeleteFunc(slices.Clone(ties), func(i int) bool {
		return slices.ContainsFunc(rails, func(rail *host.Device) bool { return gpus[i].To(rail.Attachment()) < least })
	})
	if len(free) > 0 {
		return free, least
	}
	return ties, least
}
