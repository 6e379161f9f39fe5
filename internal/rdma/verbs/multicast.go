package verbs

/*
#include "cm.h"
#include "queue.h"
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// multicastQPN is the destination QP that InfiniBand reserves for multicast.
const multicastQPN = 0xffffff

// membership is how a joined group is addressed.
type membership struct {
	address C.struct_ibv_ah_attr
	qkey    uint32
}

func (q *queue) Join(ctx context.Context, group netip.Addr, receive bool, paths []rdma.Path) error {
	name := q.device.info.Name
	if !q.traits.Multicast || q.device.info.Limits.MulticastGroup == 0 {
		return fmt.Errorf("multicast on %s is %w (%s)", q.config.Connection, rdma.ErrUnsupported, name)
	}
	if err := q.checkPaths(paths); err != nil {
		return err
	}
	group = group.Unmap()
	if !group.IsMulticast() {
		return fmt.Errorf("%s is not a multicast address; try 239.1.1.1", group)
	}
	join := q.joinOnEthernet
	if q.port.Protocol == rdma.InfiniBand {
		join = q.joinOnInfiniBand
	}
	member, err := join(ctx, group, paths[0])
	if err != nil {
		return fmt.Errorf("%s cannot join %s: %w", name, group, err)
	}
	for i, path := range paths {
		if err := q.readyDatagramQP(i, path, member.qkey); err != nil {
			return err
		}
		if err := q.setDestination(i, member.address, multicastQPN, member.qkey); err != nil {
			return err
		}
		if !receive {
			continue
		}
		qp := q.qps[i].qp
		gid := member.address.grh.dgid
		lid := member.address.dlid
		if err := status(C.ibv_attach_mcast(qp, &gid, lid)); err != nil {
			return fmt.Errorf("%s cannot attach QP %d to %s: %w; try fewer --qps", name, i, group, err)
		}
		q.onClose(func() error { return status(C.ibv_detach_mcast(qp, &gid, lid)) })
	}
	return nil
}

// joinOnEthernet keeps the chosen GID, which rdma_cm would not. A socket holds the IGMP or MLD
// membership, without which a snooping switch forwards nothing.
func (q *queue) joinOnEthernet(_ context.Context, group netip.Addr, path rdma.Path) (membership, error) {
	local, ok := q.localGID(path.GIDIndex)
	if !ok || local.Addr.Is4In6() != group.Is4() {
		return membership{}, fmt.Errorf("GID index %d is empty or of another IP version; "+
			"choose another with --gid-index", path.GIDIndex)
	}
	path.RemoteGID = group
	path.RemoteLID = 0
	member := membership{q.addressVector(path), unicastQKey}
	link, err := net.InterfaceByName(local.Netdev)
	if err != nil {
		return member, nil //nolint:nilerr // the interface is in another namespace; a switch that floods still delivers
	}
	family := unix.AF_INET6
	if group.Is4() {
		family = unix.AF_INET
	}
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return member, err
	}
	q.onClose(func() error { return unix.Close(socket) })
	if group.Is4() {
		return member, unix.SetsockoptIPMreqn(socket, unix.IPPROTO_IP, unix.IP_ADD_MEMBERSHIP,
			&unix.IPMreqn{Multiaddr: group.As4(), Ifindex: int32(link.Index)})
	}
	return member, unix.SetsockoptIPv6Mreq(socket, unix.IPPROTO_IPV6, unix.IPV6_JOIN_GROUP,
		&unix.IPv6Mreq{Multiaddr: group.As16(), Interface: uint32(link.Index)})
}

// joinOnInfiniBand asks the subnet manager, through rdma_cm, for the group's LID and a route to it.
func (q *queue) joinOnInfiniBand(ctx context.Context, group netip.Addr, _ rdma.Path) (member membership, err error) {
	var locals []netip.Addr
	if len(q.port.GIDs) > 0 {
		locals = linkAddresses(q.port.GIDs[0].Netdev)
	}
	if len(locals) == 0 {
		return member, errors.New("on InfiniBand that needs an IP address on the port's IPoIB interface; " +
			"load ib_ipoib and give it one")
	}
	q.manager, err = newManager()
	if err != nil {
		return member, err
	}
	id, err := q.manager.newID(C.RDMA_PS_UDP)
	if err != nil {
		return member, err
	}
	if err := q.device.bind(id, netip.AddrPortFrom(locals[0], 0)); err != nil {
		return member, err
	}
	var joined C.struct_stride_cm_event
	err = status(C.stride_cm_join(id, q.device.address(netip.AddrPortFrom(group, 0))))
	if err == nil {
		joined, err = q.manager.await(ctx, id, C.RDMA_CM_EVENT_MULTICAST_JOIN)
	}
	if err != nil {
		return member, fmt.Errorf("%w; check that the subnet manager allows multicast in this partition", err)
	}
	return membership{joined.group, uint32(joined.qkey)}, nil
}
