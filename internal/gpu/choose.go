package gpu

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Wanted reports whether an end's choices put its buffers on a GPU.
func Wanted(choices spec.Spec) bool { return spec.GPU.Of(choices) != spec.NoGPU }

// Check says at once why the GPU that choices ask for cannot be had, if it cannot.
func Check(choices spec.Spec) error {
	if !Wanted(choices) {
		return nil
	}
	_, err := Candidates(choices)
	return err
}

// Candidates gives the GPU that choices name, or all of them for the nearest.
func Candidates(choices spec.Spec) ([]Device, error) {
	if err := spec.CheckOneGPU(choices); err != nil {
		return nil, err
	}
	gpus, err := listDevices()
	if err != nil {
		return nil, fmt.Errorf("cannot use a GPU: %w", err)
	}
	number, err := strconv.Atoi(spec.GPU.Of(choices))
	switch named := err == nil; {
	case !named:
		return gpus, nil
	case number >= len(gpus):
		return nil, spec.GPU.Errorf("there is no GPU %d; CUDA shows %d, numbered from 0", number, len(gpus))
	}
	return gpus[number : number+1], nil
}

// nearest picks the candidate that the inventory pairs with a NIC.
func nearest(system host.System, candidates []Device, nic string) (Device, inventory.Pair) {
	all := system.GPUs()
	facts := system.Census(nicsOf(system, all)...)
	candidateAt := func(address string) int {
		return slices.IndexFunc(candidates, func(device Device) bool { return device.Address == address })
	}
	// A job may be given only some GPUs, and its NIC's own should then still come first.
	given := slices.DeleteFunc(slices.Clone(all), func(gpu host.GPU) bool { return candidateAt(gpu.PCI.Address) < 0 })
	for _, gpus := range [][]host.GPU{all, given} {
		facts.GPUs = gpus
		pair, paired := inventory.PairGPUs(&facts)[nic]
		if i := candidateAt(pair.GPU); paired && i >= 0 {
			return candidates[i], pair
		}
	}
	return candidates[0], inventory.Pair{Distance: host.UnknownDistance, Guessed: true}
}

// nicsOf lists the host's devices. Opening them all is slow, and only Data Direct needs what verbs adds.
func nicsOf(system host.System, gpus []host.GPU) []rdma.Info {
	if slices.ContainsFunc(gpus, func(gpu host.GPU) bool { return gpu.PCI.Platform() == host.Grace }) {
		infos, _ := devices.List(system) // without them the pairing is a guess, and says so
		return infos
	}
	var infos []rdma.Info
	for _, name := range system.DeviceNames() {
		infos = append(infos, rdma.Info{Name: name})
	}
	return infos
}
