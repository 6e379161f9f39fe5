package gpu

import (
	"fmt"
	"slices"
	"strconv"

	"stride/internal/host"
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
	devices, err := listDevices()
	if err != nil {
		return nil, fmt.Errorf("cannot use a GPU: %w", err)
	}
	number, err := strconv.Atoi(spec.GPU.Of(choices))
	switch named := err == nil; {
	case !named:
		return devices, nil
	case number >= len(devices):
		return nil, spec.GPU.Errorf("there is no GPU %d; CUDA shows %d, numbered from 0", number, len(devices))
	}
	return devices[number : number+1], nil
}

// nearest picks a GPU for a NIC. NICs that have the same GPUs nearest take them in turn.
func nearest(system host.System, candidates []Device, nic string) (Device, host.Distance) {
	places := map[string]host.Attachment{}
	for _, gpu := range system.GPUs() {
		places[gpu.PCI.Address] = gpu.Attachment
	}
	closest := func(nic string) (ties []int, least host.Distance) {
		least = host.UnknownDistance
		from := system.Attachment(nic)
		for i, gpu := range candidates {
			switch distance := from.To(places[gpu.Address]); {
			case distance < least:
				ties, least = []int{i}, distance
			case distance == least:
				ties = append(ties, i)
			}
		}
		return ties, least
	}
	ties, least := closest(nic)
	turn := 0
	if names := system.DeviceNames(); len(ties) > 1 {
		for _, earlier := range names[:max(0, slices.Index(names, nic))] {
			if theirs, _ := closest(earlier); slices.Equal(theirs, ties) {
				turn++
			}
		}
	}
	return candidates[ties[turn%len(ties)]], least
}
