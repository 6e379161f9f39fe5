package devices

import (
	"slices"
	"strings"

	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// Describe reads the facts of the devices and ports that choices names, or else of all. Unlike a
// test, it takes devices that are down or cannot be opened. Facts.Whole gives back the others.
func Describe(list []rdma.Info, choices spec.Spec, read func(...rdma.Info) host.Facts) (host.Facts, error) {
	facts := read(list...)
	named := spec.NamedDevices(choices)
	if len(named) == 0 {
		return facts, nil
	}
	for _, name := range named {
		switch device := facts.Device(name.Name); {
		case device == nil:
			return facts, spec.Device.Errorf("there is no device %q; use one of %s", name.Name, namesOf(list))
		case name.Port != 0 && device.Port(name.Port) == nil:
			return facts, spec.Device.Errorf("%s has no port %d; it has %d", name.Name, name.Port, len(device.Ports))
		}
	}
	if facts.Setup != nil {
		facts.Setup.Narrowed = true
		facts.Setup.All = facts.Devices
	}
	facts.Devices = slices.DeleteFunc(slices.Clone(facts.Devices), func(device host.Device) bool {
		return !slices.ContainsFunc(named, func(name spec.DeviceName) bool { return name.Name == device.Name })
	})
	for i := range facts.Devices {
		device := &facts.Devices[i]
		if slices.Contains(named, spec.DeviceName{Name: device.Name}) {
			continue
		}
		device.Ports = slices.DeleteFunc(slices.Clone(device.Ports), func(port host.Port) bool {
			return !slices.Contains(named, spec.DeviceName{Name: device.Name, Port: port.Number})
		})
	}
	return facts, nil
}

func namesOf(list []rdma.Info) string {
	var names []string
	for _, info := range list {
		names = append(names, info.Name)
	}
	return strings.Join(names, ", ")
}
