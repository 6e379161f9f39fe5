package spec

import (
	"net/netip"
	"strings"
)

// Network chooses among a host's addresses. One field is set, or none.
type Network struct {
	Address   netip.Addr
	Subnet    netip.Prefix
	Interface string
}

// IsValid reports whether it chooses anything.
func (n Network) IsValid() bool { return n != Network{} }

// Has reports whether it chooses an address, which the named interface has.
func (n Network) Has(address netip.Addr, netdev string) bool {
	onInterface := n.Interface != "" && n.Interface == netdev
	return onInterface || n.Subnet.Contains(address) || n.Address.WithZone("") == address
}

func (n Network) String() string {
	switch {
	case n.Address.IsValid():
		return n.Address.String()
	case n.Subnet.IsValid():
		return n.Subnet.String()
	}
	return n.Interface
}

var network = syntax[Network]{parse: parseNetwork, format: Network.String}

func parseNetwork(text string) (Network, error) {
	const longestInterfaceName = 15 // the kernel's IFNAMSIZ, less the NUL
	if address, err := netip.ParseAddr(text); err == nil {
		return Network{Address: address.Unmap()}, nil
	}
	if subnet, err := netip.ParsePrefix(text); err == nil {
		return Network{Subnet: subnet.Masked()}, nil
	}
	// A mistyped address is no interface's name.
	isNumeric := strings.Trim(text, "0123456789.") == ""
	if isNumeric || len(text) > longestInterfaceName || strings.ContainsAny(text, "/:, \t\r\n") {
		return Network{}, wrongValue(text, "an IP address, a subnet such as 10.1.0.0/16, or an interface")
	}
	return Network{Interface: text}, nil
}
