package spec

import "slices"

// AllDevices, in place of a device's name, stands for every fabric port.
const AllDevices = "all"

// BuiltinDevice is the name of the software device that every host has.
const BuiltinDevice = "soft0"

// IsAll reports whether a list of devices is just AllDevices.
func IsAll(names []DeviceName) bool {
	return slices.Equal(names, []DeviceName{{Name: AllDevices}})
}

// NamedDevices lists the devices that -d names. It is empty where -d is absent or all.
func NamedDevices(s Spec) []DeviceName {
	if IsAll(Device.Of(s)) {
		return nil
	}
	return Device.Of(s)
}

// checkAll refuses AllDevices as a part of a list, or with a port.
func (s Spec) checkAll() error {
	isAll := func(name DeviceName) bool { return name.Name == AllDevices }
	misused := func(names []DeviceName) bool { return slices.ContainsFunc(names, isAll) && !IsAll(names) }
	const reason = "all stands for every fabric port, so give it alone, or name the devices"
	switch {
	case misused(Device.Of(s)):
		return Device.Errorf(reason)
	case misused(RemoteDevice.Of(s)):
		return RemoteDevice.Errorf(reason)
	}
	return nil
}
