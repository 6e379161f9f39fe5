// Package diagnose says how fast a path should be and why it is not. Everything here is a pure
// function of package host's facts and of results. A guess is worded as a guess.
//
// It answers four questions:
//   - CeilingOf: the ceiling, which is the most payload that the wires, adapters and PCIe links can carry.
//   - CheckHost and CheckRail: doctor's checks of a host or of two ports, which need no traffic.
//   - Findings and FabricFindings: what a reader should know of a point, which is one test at one size.
//   - Limits: whether a point passes the limits that its test sets.
package diagnose

import (
	"cmp"
	"fmt"

	"stride/internal/host"
	"stride/internal/rdma"
)

// End is one port of one host. The facts must hold the device and the port.
type End struct {
	Facts  *host.Facts
	Device string
	Port   int
	// GID is the address in use. It is the zero value where packets carry none, as in one
	// InfiniBand subnet.
	GID rdma.GID
	// Netdev is the interface that has the end's address, where no GID tells.
	Netdev string
	// Memory decides which PCIe links the data crosses.
	Memory Memory
}

// Rail is a pair of ports that carry a test.
type Rail struct {
	Client, Server End
	// MTU is the path's, or 0 for the smaller of the ports'.
	MTU int
	// QPs is how many carry the rail's traffic each way, or 0 for as many as its ports can use.
	QPs int
}

func (r Rail) ends() [2]End { return [2]End{r.Client, r.Server} }

// onOneHost goes by the kernel's boot ID, or where that is hidden by the device's GUID.
func (r Rail) onOneHost() bool {
	id := func(e End) string { return cmp.Or(e.Facts.BootID, e.device().GUID) }
	return id(r.Client) != "" && id(r.Client) == id(r.Server)
}

func (e End) device() *host.Device {
	if device := e.Facts.Device(e.Device); device != nil {
		return device
	}
	return new(host.Device)
}

func (e End) port() *host.Port {
	if port := e.device().Port(e.Port); port != nil {
		return port
	}
	return new(host.Port)
}

// netdev is the interface that the end's address is on.
func (e End) netdev() host.Netdev {
	for _, netdev := range e.port().Netdevs {
		if netdev.Name == cmp.Or(e.GID.Netdev, e.Netdev) {
			return netdev
		}
	}
	return e.port().Netdev()
}

func (e End) String() string { return fmt.Sprintf("%s %s port %d", e.Facts.Name, e.Device, e.Port) }
