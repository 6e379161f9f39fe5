package ttl

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"stride/internal/inet"
)

// family holds what differs between IPv4 and IPv6.
type family struct {
	domain, level int
	// These are socket options, and the types of control messages.
	ttl, errorQueue, wantTTL, answerTTL int
	// These are in a sock_extended_err. addressAt is an offset in the sockaddr that follows it.
	origin, timeExceeded    uint8
	addressAt, addressBytes int
}

var (
	ipv4 = family{
		domain: unix.AF_INET, level: unix.IPPROTO_IP,
		ttl: unix.IP_TTL, errorQueue: unix.IP_RECVERR,
		wantTTL: unix.IP_RECVTTL, answerTTL: unix.IP_TTL,
		origin: unix.SO_EE_ORIGIN_ICMP, timeExceeded: 11, addressAt: 4, addressBytes: 4,
	}
	ipv6 = family{
		domain: unix.AF_INET6, level: unix.IPPROTO_IPV6,
		ttl: unix.IPV6_UNICAST_HOPS, errorQueue: unix.IPV6_RECVERR,
		wantTTL: unix.IPV6_RECVHOPLIMIT, answerTTL: unix.IPV6_HOPLIMIT,
		origin: unix.SO_EE_ORIGIN_ICMP6, timeExceeded: 3, addressAt: 8, addressBytes: 16,
	}
)

func (p Probe) family() *family {
	if p.Source.Addr().Is4() {
		return &ipv4
	}
	return &ipv6
}

func (p Probe) check() error {
	from := p.Source.Addr()
	to := p.Destination.Addr()
	isOneHost := to.IsGlobalUnicast() || to.IsLoopback()
	if !from.IsValid() || !isOneHost || from.Is4() != to.Is4() || p.TTL < 1 {
		return errors.New("the probe is malformed")
	}
	return nil
}

// send gives the socket on which the answer will come.
func send(p Probe, interfaces map[netip.Addr]string) (int, error) {
	if err := p.check(); err != nil {
		return 0, err
	}
	kind := unix.SOCK_DGRAM
	if p.TCP {
		kind = unix.SOCK_STREAM
	}
	socket, err := unix.Socket(p.family().domain, kind|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	if p.Bound {
		// Before Linux 5.7 only root may. The routing table then chooses, and is right on most hosts.
		_ = unix.BindToDevice(socket, interfaces[p.Source.Addr()])
	}
	if err := transmit(socket, p); err != nil {
		_ = unix.Close(socket)
		return 0, err
	}
	return socket, nil
}

func transmit(socket int, p Probe) error {
	f := p.family()
	err := errors.Join(
		inet.Pin(socket),
		inet.SharePort(socket),
		inet.SetTrafficClass(socket, p.TrafficClass),
		unix.SetsockoptInt(socket, f.level, f.ttl, p.TTL),
		unix.SetsockoptInt(socket, f.level, f.errorQueue, 1),
		unix.SetsockoptInt(socket, f.level, f.wantTTL, 1),
	)
	if err != nil {
		return err
	}
	if err := unix.Bind(socket, inet.Sockaddr(p.Source)); err != nil {
		return err
	}
	err = unix.Connect(socket, inet.Sockaddr(p.Destination))
	if err == nil && !p.TCP {
		var label []byte
		if f == &ipv6 {
			label = flowLabelMessage(p.FlowLabel)
		}
		// The byte tells this probe's answer from a late one to the probe before it.
		return unix.Sendmsg(socket, []byte{byte(p.TTL)}, label, nil, 0)
	}
	if errors.Is(err, unix.EINPROGRESS) {
		return nil
	}
	return err
}

func flowLabelMessage(label uint32) []byte {
	const flowInfo = 11 // IPV6_FLOWINFO
	message := make([]byte, unix.CmsgSpace(4))
	header := (*unix.Cmsghdr)(unsafe.Pointer(&message[0]))
	header.Level = unix.IPPROTO_IPV6
	header.Type = flowInfo
	header.SetLen(unix.CmsgLen(4))
	binary.BigEndian.PutUint32(message[unix.CmsgLen(0):], label)
	return message
}

// interfaceNames gives the interface that has each address, if any probe needs one.
func interfaceNames(probes []Probe) map[netip.Addr]string {
	if !slices.ContainsFunc(probes, func(p Probe) bool { return p.Bound }) {
		return nil
	}
	names := map[netip.Addr]string{}
	links, _ := net.Interfaces() // without them, the routing table chooses
	for _, link := range links {
		addresses, _ := link.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && link.Flags&net.FlagLoopback == 0 {
				names[prefix.Addr()] = link.Name
			}
		}
	}
	return names
}
