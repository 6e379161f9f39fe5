package host

import (
	"slices"
	"strings"
)

// Mount is a mounted file system.
type Mount struct {
	Path, Type, Source string
	// Drivers lists the kernel modules under its block device, if it has one.
	Drivers []string
}

var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Mounts lists what this process sees mounted, later ones over earlier ones.
func (s System) Mounts() []Mount {
	var mounts []Mount
	for line := range strings.Lines(string(s.root("proc/self").bytes("mountinfo"))) {
		before, after, _ := strings.Cut(line, " - ")
		place := strings.Fields(before)
		kind := strings.Fields(after)
		if len(place) >= 5 && len(kind) >= 2 {
			mounts = append(mounts, Mount{
				Path:    mountEscapes.Replace(place[4]),
				Type:    kind[0],
				Source:  mountEscapes.Replace(kind[1]),
				Drivers: s.blockDrivers(place[2]),
			})
		}
	}
	return mounts
}

// blockDrivers walks from a block device, given as major:minor, up to its bus.
func (s System) blockDrivers(number string) []string {
	var drivers []string
	start := s.sys("dev/block", number).resolved()
	for node := start; strings.Contains(string(node), "/devices/"); node = node.at("..") {
		driver := node.target("driver/module")
		// An NVMe controller on a fabric has a transport in place of a driver.
		if transport := node.text("transport"); transport != "" && transport != "pcie" {
			driver = "nvme_" + transport
		}
		if driver != "" && !slices.Contains(drivers, driver) {
			drivers = append(drivers, driver)
		}
	}
	return drivers
}
