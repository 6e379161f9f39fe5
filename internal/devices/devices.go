// Package devices joins the providers, verbs and the built-in iWARP, into one list of the host's devices.
// Commands list and open devices here, and then use them through the interfaces of package rdma.
package devices

import (
	"errors"
	"slices"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/rdma/iwarp"
	"stride/internal/rdma/verbs"
	"stride/internal/spec"
)

// Builtin is the name of the device that every host has.
const Builtin = spec.BuiltinDevice

// NamesBuiltin reports whether the user chose the built-in device.
func NamesBuiltin(choices spec.Spec) bool {
	named := spec.Device.Of(choices)
	return len(named) > 0 && named[0].Name == Builtin
}

// List gives the devices of verbs, then those that only sysfs shows, then the built-in one. A
// device that cannot be used has a Problem.
func List(system host.System) ([]rdma.Info, error) {
	list, verbsErr := verbs.Provider{}.List()
	for _, name := range system.DeviceNames() {
		if slices.ContainsFunc(list, func(info rdma.Info) bool { return info.Name == name }) {
			continue
		}
		problem := "the kernel has it but libibverbs does not: " +
			"install its provider (ibverbs-providers or rdma-core), and in a container pass /dev/infiniband through"
		if verbsErr != nil {
			problem = verbsErr.Error()
		}
		list = append(list, rdma.Info{Name: name, Problem: problem})
	}
	if verbsErr != nil && len(list) == 0 && !errors.Is(verbsErr, rdma.ErrUnsupported) {
		return nil, verbsErr
	}
	builtin, err := iwarp.Provider{}.List()
	return append(list, builtin...), err
}

// Open opens a device of List.
func Open(name string) (rdma.Device, error) { return ProviderOf(name).Open(name) }

// ProviderOf gives the provider of a device of List.
func ProviderOf(name string) rdma.Provider {
	if name == Builtin {
		return iwarp.Provider{}
	}
	return verbs.Provider{}
}
