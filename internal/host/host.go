// Package host reads facts about a machine and its RDMA devices, and judges nothing. The facts are
// plain data and cross the control connection. Whatever cannot be read is left out, so nothing
// here fails: sysfs may be missing, and one odd file must not hide a device.
//
// Facts, Census and Survey read ever more, and take ever longer. Package inventory gives the ports in
// them their roles, and package diagnose checks them. Counters are read apart, before and after traffic.
package host

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"stride/internal/rdma"
	"stride/internal/result"
)

// System says where facts come from. The zero value is this machine.
type System struct {
	// Sysfs stands in for /sys. Its netdevs are not this kernel's, so netlink and ethtool stay unasked.
	Sysfs string
	// Root stands in for / where /proc, /etc and /dev are read.
	Root string
}

func (s System) sys(parts ...string) dir { return dir(cmp.Or(s.Sysfs, "/sys")).at(parts...) }

func (s System) root(parts ...string) dir { return dir(cmp.Or(s.Root, "/")).at(parts...) }

func (s System) rdmaDevice(name string) dir { return s.sys("class/infiniband", filepath.Base(name)) }

// Facts describes a host and some of its devices.
type Facts struct {
	Name string `json:"name"`
	// BootID is equal for two processes on one running kernel.
	BootID string `json:"boot_id,omitempty"`
	result.Platform
	Devices []Device `json:"devices"`
	// TCP is present where a device runs over the kernel's TCP.
	TCP *result.TCP `json:"tcp,omitempty"`
	// GPUs and Setup are present in a Survey, and part of Setup in a Census.
	GPUs  []GPU  `json:"gpus,omitempty"`
	Setup *Setup `json:"setup,omitempty"`
}

// Device returns the device with the given name, or nil.
func (f *Facts) Device(name string) *Device {
	if i := slices.IndexFunc(f.Devices, func(d Device) bool { return d.Name == name }); i >= 0 {
		return &f.Devices[i]
	}
	return nil
}

// DeviceNames lists the RDMA devices that sysfs shows, whether or not verbs can open them.
func (s System) DeviceNames() []string {
	notDevice := func(name string) bool { return !s.rdmaDevice(name).isDir() }
	names := slices.DeleteFunc(s.sys("class/infiniband").names(), notDevice)
	// mlx5_2 comes before mlx5_10.
	slices.SortStableFunc(names, func(a, b string) int { return len(a) - len(b) })
	return names
}

// Facts describes the host and the given devices. An Info may hold no more than a name.
func (s System) Facts(infos ...rdma.Info) Facts {
	facts := Facts{
		BootID:   s.root("proc/sys/kernel").text("random/boot_id"),
		Platform: s.platform(),
		Devices:  make([]Device, len(infos)),
	}
	facts.Name, _ = os.Hostname()
	buses := new(pciReader)
	readEach(len(infos), func(i int) { facts.Devices[i] = s.device(infos[i], buses) })
	s.markSocketDirect(facts.Devices)
	if slices.ContainsFunc(facts.Devices, func(d Device) bool { return d.Family.OverTCP() }) {
		facts.TCP = s.tcp()
	}
	return facts
}

// readEach calls read for 0 to count-1. Many sysfs reads wait for a NIC's firmware, so they overlap even on one core.
func readEach(count int, read func(i int)) {
	const fewestReaders = 8
	var readers errgroup.Group
	readers.SetLimit(max(runtime.GOMAXPROCS(0), fewestReaders))
	for i := range count {
		readers.Go(func() error {
			read(i)
			return nil
		})
	}
	_ = readers.Wait() // no reader fails
}

// Locality gives a device's NUMA node, or -1, and the CPUs on that node.
func (s System) Locality(device string) (node int, cpus []int) {
	place := locality(s.rdmaDevice(device).pciFunction())
	if place.NUMANode == nil {
		return -1, nil
	}
	return *place.NUMANode, ParseCPUs(place.LocalCPUs)
}

// Siblings lists the other hardware threads of a CPU's core.
func (s System) Siblings(cpu int) []int {
	core := ParseCPUs(s.sys("devices/system/cpu", "cpu"+strconv.Itoa(cpu), "topology").text("thread_siblings_list"))
	return slices.DeleteFunc(core, func(other int) bool { return other == cpu })
}
