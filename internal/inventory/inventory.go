// Package inventory says what each of a host's ports is for, and what a host should have. It is the
// one judgement behind every default choice of ports, and a pure function of a host's facts.
//
// A role is a well-founded guess. Only a message that arrives proves a path, so a fabric port may
// still lead nowhere.
package inventory

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/host"
)

// Role is what a port is for.
type Role string

// The roles.
const (
	// Fabric ports are active and carry the jobs' traffic. Tests use them by default.
	Fabric Role = "fabric"
	// Management ports lead to something else, such as a host's NVSwitches or its front-end network.
	Management Role = "management"
	// Spare ports are not in use.
	Spare Role = "spare"
	// NotOurs ports are visible here, and belong to another container or to a guest.
	NotOurs Role = "not ours"
	// Missing ports should be part of the fabric, and do not work.
	Missing Role = "missing"
)

// Roles lists every role.
var Roles = []Role{Fabric, Management, Spare, NotOurs, Missing}

// Port is one port and its role.
type Port struct {
	// Device is the RDMA device's name. A NIC that has no device goes by its PCI address, and has no Number.
	Device string `json:"device"`
	Number int    `json:"port,omitempty"`
	Role   Role   `json:"role"`
	// Reason is a clause in lower case, such as "it has never had a link".
	Reason string `json:"reason"`
	// MaybeDead marks a spare that might be a rail that has been dead since the host started.
	MaybeDead bool `json:"doubtful,omitempty"`
	// ByRate marks a management port that only its low rate gives away.
	ByRate bool `json:"by_rate,omitempty"`
}

// String is the port as -d would give it.
func (p Port) String() string {
	if p.Number == 0 {
		return p.Device
	}
	return host.PortSource(p.Device, p.Number)
}

// Inventory is a host's ports in the order of their PCI addresses, and then its NICs that have no
// RDMA device. That order is the same on like hosts, whatever their devices are called.
type Inventory []Port

// Find gives the entry of a port. A port that the inventory lacks is taken for a fabric port.
func (inv Inventory) Find(device string, number int) Port {
	for _, port := range inv {
		if port.Device == device && port.Number == number {
			return port
		}
	}
	return Port{Device: device, Number: number, Role: Fabric}
}

// With gives the ports that have one of the roles.
func (inv Inventory) With(roles ...Role) Inventory {
	return slices.DeleteFunc(slices.Clone(inv), func(port Port) bool { return !slices.Contains(roles, port.Role) })
}

// Describe gives a line for each reason, such as "mlx5_0:1, mlx5_1:1 (spare: it has never had a link)".
func (inv Inventory) Describe() []string {
	const mostNamed = 8
	var verdicts []string
	names := map[string][]string{}
	for _, port := range inv {
		verdict := fmt.Sprintf("%s: %s", port.Role, port.Reason)
		if names[verdict] == nil {
			verdicts = append(verdicts, verdict)
		}
		names[verdict] = append(names[verdict], port.String())
	}
	var lines []string
	for _, verdict := range verdicts {
		ports := names[verdict]
		if len(ports) > mostNamed {
			ports = append(ports[:mostNamed], fmt.Sprintf("and %d more", len(ports)-mostNamed))
		}
		lines = append(lines, fmt.Sprintf("%s (%s)", strings.Join(ports, ", "), verdict))
	}
	return lines
}
