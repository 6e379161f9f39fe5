package gpu

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Wanted reports whether an end's choices put its buffers on a GPU.
func Wanted(choices spec.Spec) bool { return spec.GPU.Of(choices) != spec.NoGPU }

// Check says at once why the GPU that choices ask for cannot be had, if it cannot.
func Check(system host.System, choices spec.Spec) error {
	if !Wanted(choices) {
		return nil
	}
	_, err := candidates(system.GPUs(), choices)
	return err
}

// Candidates gives the GPU that choices name, or all of them for the nearest.
func Candidates(choices spec.Spec) ([]Device, error) {
	return candidates(host.System{}.GPUs(), choices)
}

func candidates(onBus []host.GPU, choices spec.Spec) ([]Device, error) {
	if err := spec.CheckOneGPU(choices); err != nil {
		return nil, err
	}
	choice, err := spec.ParseGPU(spec.GPU.Of(choices))
	if err != nil {
		return nil, spec.GPU.Errorf("%v", err)
	}
	gpus, err := firstWithGPUs(librariesFor(onBus, choice))
	if err != nil {
		return nil, fmt.Errorf("cannot use a GPU: %w", err)
	}
	if gpus[0].library != cuda && spec.GPUVia.Of(choices) == spec.DataDirect {
		return nil, spec.GPUVia.Errorf("Data Direct does not reach AMD's GPUs; use %s or %s",
			spec.PeerMemory, spec.DMABuf)
	}
	return pick(gpus, choice)
}

// librariesFor lists the libraries to try, each of which only if the one before shows no GPU. A maker
// whose GPUs the PCI tree rules out is left out, so that an error gives no advice on the wrong driver.
func librariesFor(onBus []host.GPU, choice spec.GPUChoice) []*library {
	if named, found := host.GPUAt(onBus, choice.Address); found {
		onBus = []host.GPU{named}
	}
	var present, others []*library
	for _, l := range []*library{cuda, rocm} {
		switch {
		case choice.Library == l.key:
			return []*library{l}
		case slices.ContainsFunc(onBus, func(gpu host.GPU) bool { return gpu.Maker() == l.maker }):
			present = append(present, l)
		default:
			others = append(others, l)
		}
	}
	switch {
	case len(present) == 0:
		return others
	case len(present) > 1 && present[0].load() == nil:
		// Where CUDA is installed and fails, the GPU of an AMD CPU must not be measured in its place.
		return present[:1]
	}
	return present
}

// firstWithGPUs gives the GPUs of the first library that shows any.
func firstWithGPUs(libraries []*library) ([]Device, error) {
	var missing, failing []string
	for _, l := range libraries {
		if err := l.load(); err != nil {
			missing = append(missing, err.Error())
			continue
		}
		gpus, err := l.list()
		if err != nil {
			failing = append(failing, err.Error())
			continue
		}
		for i := range gpus {
			gpus[i].library = l
		}
		return gpus, nil
	}
	// A library that is installed is the one that the host is meant to use.
	if failing != nil {
		return nil, errors.New(strings.Join(failing, ". Also, "))
	}
	return nil, errors.New(strings.Join(missing, ". There is also "))
}

// pick narrows one library's GPUs to those that a choice allows.
func pick(gpus []Device, choice spec.GPUChoice) ([]Device, error) {
	library := gpus[0].library
	switch {
	case choice.Number != nil && *choice.Number >= len(gpus):
		return nil, spec.GPU.Errorf("there is no GPU %d; %s shows %d, numbered from 0",
			*choice.Number, library.name, len(gpus))
	case choice.Number != nil:
		return gpus[*choice.Number:][:1], nil
	case choice.Address == "":
		return gpus, nil
	}
	var shown []string
	for i, gpu := range gpus {
		if gpu.Address == choice.Address {
			return gpus[i:][:1], nil
		}
		shown = append(shown, gpu.Address)
	}
	return nil, spec.GPU.Errorf("there is no GPU at %s; %s shows %s, and %s can hide others",
		choice.Address, library.name, strings.Join(slices.Compact(shown), ", "), library.hiddenBy)
}

// sysfsAddress respells a library's bus ID. CUDA gives the domain eight digits, and sysfs four.
func sysfsAddress(busID string) string {
	if busID == "" {
		return "an unknown address"
	}
	domain, rest, _ := strings.Cut(strings.ToLower(busID), ":")
	return fmt.Sprintf("%04s:%s", strings.TrimLeft(domain, "0"), rest)
}

// nearest picks the candidate that the inventory pairs with a NIC. guessed is as in inventory.Pair.
func nearest(system host.System, all []host.GPU, candidates []Device, nic string) (device Device, guessed bool) {
	if len(candidates) == 1 {
		return candidates[0], false
	}
	facts := system.Census(nicsOf(system, all)...)
	candidateAt := func(address string) int {
		return slices.IndexFunc(candidates, func(device Device) bool {
			gpu, found := host.GPUAt(all, device.Address)
			return found && gpu.PCI.Address == address
		})
	}
	// A job may be given only some GPUs, and its NIC's own should then still come first.
	given := slices.DeleteFunc(slices.Clone(all), func(gpu host.GPU) bool { return candidateAt(gpu.PCI.Address) < 0 })
	for _, gpus := range [][]host.GPU{all, given} {
		facts.GPUs = gpus
		pair, paired := inventory.PairGPUs(&facts)[nic]
		if i := candidateAt(pair.GPU); paired && i >= 0 {
			return candidates[i], pair.Guessed
		}
	}
	return candidates[0], true
}

// nicsOf lists the host's devices. Opening them all is slow, and only Data Direct needs what verbs adds.
func nicsOf(system host.System, gpus []host.GPU) []rdma.Info {
	onGrace := slices.ContainsFunc(gpus, func(gpu host.GPU) bool { return gpu.PCI.Platform() == host.Grace })
	if onGrace || system.HasDataDirect() {
		infos, _ := devices.List(system) // without them the pairing is a guess, and says so
		return infos
	}
	var infos []rdma.Info
	for _, name := range system.DeviceNames() {
		infos = append(infos, rdma.Info{Name: name})
	}
	return infos
}
