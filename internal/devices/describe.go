package devices

import (
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Describe reads the facts of the devices and ports that choices names, or else of all. Unlike a
// test, it takes devices that are down or cannot be opened.
func Describe(list []rdma.Info, choices spec.Spec, read func(...rdma.Info) host.Facts) (host.Facts, error) {
	named := spec.Device.Of(choices)
	if len(named) == 0 {
		return read(list...), nil
	}
	var names []string
	var chosen []rdma.Info
	for _, info := range list {
		names = append(names, info.Name)
		if slices.ContainsFunc(named, func(n spec.DeviceName) bool { return n.Name == info.Name }) {
			chosen = append(chosen, info)
		}
	}
	facts := read(chosen...)
	if facts.Setup != nil {
		facts.Setup.Narrowed = true
	}
	for _, name := range named {
		switch device := facts.Device(name.Name); {
		case device == nil:
			return facts, spec.Device.Errorf("there is no device %q; use one of %s", name.Name, strings.Join(names, ", "))
		case name.Port != 0 && device.Port(name.Port) == nil:
			return facts, spec.Device.Errorf("%s has no port %d; it has %d", name.Name, name.Port, len(device.Ports))
		}
	}
	for i := range facts.Devices {
		device := &facts.Devices[i]
		device.Ports = slices.DeleteFunc(device.Ports, func(port host.Port) bool {
			return !slices.Contains(named, spec.DeviceName{Name: device.Name}) && !slices.Contains(named, spec.DeviceName{Name: device.Name, Port: port.Number})
		})
	}
	return facts, nil
}
