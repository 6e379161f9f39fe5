// Package inet sets up the sockets of soft0, the monitor's probes and traces. They share it so that switches
// hash all three onto the same cables.
package inet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// Sockaddr is an address as system calls take it.
func Sockaddr(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	address := &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
	if zone := a.Addr().Zone(); zone != "" {
		if link, err := net.InterfaceByName(zone); err == nil {
			address.ZoneId = uint32(link.Index)
		}
	}
	return address
}

// LocalPort is the port that a socket is bound to, or 0.
func LocalPort(socket int) uint16 {
	bound, _ := unix.Getsockname(socket)
	switch address := bound.(type) {
	case *unix.SockaddrInet4:
		return uint16(address.Port)
	case *unix.SockaddrInet6:
		return uint16(address.Port)
	}
	return 0
}

func isIPv6(socket int) bool {
	family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN)
	return family == unix.AF_INET6
}

// SetTrafficClass covers both families, since an IPv6 socket may carry IPv4.
func SetTrafficClass(socket, class int) error {
	err := unix.SetsockoptInt(socket, unix.IPPROTO_IP, unix.IP_TOS, class)
	if err == nil && isIPv6(socket) {
		err = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_TCLASS, class)
	}
	if err != nil {
		return fmt.Errorf("cannot set traffic class %d: %w", class, err)
	}
	return nil
}

// Pin lets a connection be made again at once with the same addresses and ports, and so on the same path.
// The connections that a pinned listener accepts are pinned too.
func Pin(socket int) error {
	return errors.Join(
		// Flows to several peers have one source port.
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
		// Closing with a reset leaves nothing in TIME_WAIT, nor any data to crawl over a bad path.
		unix.SetsockoptLinger(socket, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}),
		DropFlowLabel(socket),
	)
}

// DropFlowLabel keeps Linux from giving each IPv6 connection a random label, which switches hash too.
func DropFlowLabel(socket int) error {
	if !isIPv6(socket) {
		return nil
	}
	return unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_AUTOFLOWLABEL, 0)
}

// SharePort lets a trace of the way back send from a listener's port. A listener calls it only once it
// listens, so that a second listener still finds the port taken.
func SharePort(socket int) error {
	return unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1)
}

// Resends counts the segments that replaced a lost one. It leaves out those that the peer says it got twice,
// which were only late or had their acknowledgement lost.
func Resends(info *unix.TCPInfo) uint64 {
	return uint64(info.Total_retrans - min(info.Dsack_dups, info.Total_retrans))
}
