package report

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"

	"stride/internal/result"
)

// describePorts gives a line for each device and interface of a fabric test, with its first hosts' addresses.
func describePorts(ports []result.RailEnd) []string {
	const mostLines, mostHosts = 16, 3
	var names []string
	addresses := map[string][]string{}
	for _, port := range ports {
		name := joined(" on ", portName(port), port.Netdev)
		if addresses[name] == nil {
			names = append(names, name)
		}
		addresses[name] = append(addresses[name], joined(" ", port.Host, shortAddress(port)))
	}
	var lines []string
	for _, name := range names {
		lines = append(lines, fmt.Sprintf("%s (%s)", name, strings.Join(Abridged(addresses[name], mostHosts), ", ")))
	}
	return Abridged(lines, mostLines)
}

// shortAddress is the IP address, GID or LID by which peers reach a port.
func shortAddress(port result.RailEnd) string {
	gid, err := netip.ParseAddr(port.GID)
	switch {
	case port.Address == "" && port.LID != 0:
		return fmt.Sprintf("LID 0x%04x", port.LID)
	case err != nil:
		return port.Address
	}
	return cmp.Or(port.Address, gid.Unmap().String())
}
