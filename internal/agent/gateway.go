package agent

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"stride/internal/agent/protocol"
)

// checkGateway has the kernel resolve the gateway, by sending its discard port an empty datagram.
func checkGateway(ctx context.Context, request protocol.GatewayRequest) (protocol.GatewayReply, error) {
	const discardPort = 9
	// The kernel gives a neighbour up after three probes, a second apart.
	const (
		looks = 30
		pause = 100 * time.Millisecond
	)
	reply := protocol.GatewayReply{Gateway: request.Gateway}
	own := request.Address.WithZone("")
	link, err := interfaceWith(own)
	if err == nil && !reply.Gateway.IsValid() {
		reply.Gateway, err = gatewayOf(link, own)
	}
	if err != nil || !reply.Gateway.IsValid() {
		return reply, err
	}
	socket, err := net.DialUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(request.Address, 0)),
		net.UDPAddrFromAddrPort(netip.AddrPortFrom(reply.Gateway.WithZone(link.Name), discardPort)))
	if err != nil {
		return reply, err
	}
	defer func() { _ = socket.Close() }()
	if _, err := socket.Write(nil); err != nil {
		return reply, err
	}
	for look := 0; look < looks && ctx.Err() == nil; look++ {
		reply.Answers, err = resolved(link, reply.Gateway)
		if reply.Answers || err != nil {
			break
		}
		time.Sleep(pause)
	}
	return reply, err
}

func interfaceWith(address netip.Addr) (net.Interface, error) {
	links, err := net.Interfaces()
	if err != nil {
		return net.Interface{}, err
	}
	isWanted := func(one net.Addr) bool {
		prefix, err := netip.ParsePrefix(one.String())
		return err == nil && prefix.Addr() == address
	}
	for _, link := range links {
		addresses, _ := link.Addrs() // an interface that has just gone has none
		if slices.ContainsFunc(addresses, isWanted) {
			return link, nil
		}
	}
	return net.Interface{}, fmt.Errorf("no interface that it can see has the address %s", address)
}

// dump calls visit with the fixed header and the attributes of each entry of a kernel table.
func dump(
	table int, like netip.Addr, headerBytes int, visit func(header []byte, attributes map[uint16][]byte),
) error {
	family := unix.AF_INET6
	if like.Is4() {
		family = unix.AF_INET
	}
	raw, err := syscall.NetlinkRIB(table, family)
	if err != nil {
		return err
	}
	messages, err := syscall.ParseNetlinkMessage(raw)
	for _, message := range messages {
		if len(message.Data) < headerBytes {
			continue
		}
		list, err := netlink.UnmarshalAttributes(message.Data[headerBytes:])
		if err != nil {
			return err
		}
		attributes := map[uint16][]byte{}
		for _, attribute := range list {
			attributes[attribute.Type] = attribute.Data
		}
		visit(message.Data[:headerBytes], attributes)
	}
	return err
}

func isIndex(field []byte, link net.Interface) bool {
	return len(field) >= 4 && int(binary.NativeEndian.Uint32(field)) == link.Index
}

// gatewayOf looks in every routing table, since rails often have one each.
func gatewayOf(link net.Interface, like netip.Addr) (gateway netip.Addr, err error) {
	err = dump(unix.RTM_GETROUTE, like, unix.SizeofRtMsg, func(_ []byte, attributes map[uint16][]byte) {
		next, routed := netip.AddrFromSlice(attributes[unix.RTA_GATEWAY])
		if routed && isIndex(attributes[unix.RTA_OIF], link) {
			gateway = next
		}
	})
	return gateway, err
}

func resolved(link net.Interface, neighbour netip.Addr) (known bool, err error) {
	// A stale entry proves nothing, but the kernel takes longer to recheck it than a check can wait.
	const usable = unix.NUD_REACHABLE | unix.NUD_PERMANENT | unix.NUD_STALE | unix.NUD_DELAY
	err = dump(unix.RTM_GETNEIGH, neighbour, unix.SizeofNdMsg, func(header []byte, attributes map[uint16][]byte) {
		address, _ := netip.AddrFromSlice(attributes[unix.NDA_DST])
		// The header is a struct ndmsg.
		onLink := isIndex(header[4:], link)
		state := binary.NativeEndian.Uint16(header[8:])
		known = known || address == neighbour && onLink && state&usable != 0
	})
	return known, err
}
