package verbs

// #include "queue.h"
import "C"

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"syscall"

	"stride/internal/rdma"
)

const (
	// unicastQKey is perftest's, so that either can be the other's peer.
	unicastQKey = 0x11111111
	// rnrTimer asks a sender to wait 0.64 ms. The default, 0, means 655 ms.
	rnrTimer = 12
	// hopLimit is the largest, so that no router drops a RoCE v2 packet for its age.
	hopLimit = 255
)

func (q *queue) checkPaths(paths []rdma.Path) error {
	if len(paths) != len(q.qps) {
		return fmt.Errorf("%s was given %d paths for %d QPs", q.device.info.Name, len(paths), len(q.qps))
	}
	return nil
}

func (q *queue) Connect(paths []rdma.Path) error {
	if q.device.iWARP() {
		return fmt.Errorf("connecting without rdma_cm is %w (%s is iWARP); use -R",
			rdma.ErrUnsupported, q.device.info.Name)
	}
	if err := q.checkPaths(paths); err != nil {
		return err
	}
	connect := q.connectQP
	switch {
	case q.traits.Datagram:
		connect = q.connectDatagramQP
	case q.config.Connection == rdma.XRC:
		connect = q.connectXRC
	case q.config.Connection == rdma.DC:
		connect = q.connectDC
	}
	for i, path := range paths {
		if err := connect(i, path); err != nil {
			return err
		}
	}
	return nil
}

// The attributes that a connected QP takes at each step. A reliable one adds those of its roles.
const (
	connectedToInit = C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT | C.IBV_QP_ACCESS_FLAGS
	connectedToRTR  = C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_DEST_QPN | C.IBV_QP_RQ_PSN
	responderToRTR  = C.IBV_QP_MAX_DEST_RD_ATOMIC | C.IBV_QP_MIN_RNR_TIMER
	requesterToRTS  = C.IBV_QP_SQ_PSN | C.IBV_QP_MAX_QP_RD_ATOMIC | C.IBV_QP_TIMEOUT | C.IBV_QP_RETRY_CNT |
		C.IBV_QP_RNR_RETRY
)

func (q *queue) connectQP(i int, path rdma.Path) error {
	if !q.traits.Acknowledged {
		attr := q.connectedAttributes(i, path)
		return q.step(q.qps[i].qp, i, path, &attr, connectedToInit, connectedToRTR, C.IBV_QP_SQ_PSN)
	}
	attr := q.reliableAttributes(i, path)
	return q.step(q.qps[i].qp, i, path, &attr, connectedToInit, connectedToRTR|responderToRTR, requesterToRTS)
}

func (q *queue) connectedAttributes(i int, path rdma.Path) C.struct_ibv_qp_attr {
	attr := q.baseAttributes(i)
	attr.qp_access_flags = C.IBV_ACCESS_REMOTE_WRITE
	attr.ah_attr = q.addressVector(path)
	attr.path_mtu = mtuCode(cmp.Or(path.MTU, q.port.MTU))
	attr.dest_qp_num = C.uint32_t(path.Remote.QPN)
	attr.rq_psn = C.uint32_t(path.Remote.PSN % psnCount)
	return attr
}

func (q *queue) reliableAttributes(i int, path rdma.Path) C.struct_ibv_qp_attr {
	attr := q.connectedAttributes(i, path)
	access := q.device.accessFlags(rdma.RemoteWrite | rdma.RemoteRead | rdma.RemoteAtomic)
	attr.qp_access_flags = access &^ C.IBV_ACCESS_LOCAL_WRITE
	attr.max_rd_atomic, attr.max_dest_rd_atomic = q.readDepths(path)
	setRetries(&attr, path)
	return attr
}

func (q *queue) baseAttributes(i int) C.struct_ibv_qp_attr {
	return C.struct_ibv_qp_attr{
		port_num:   C.uint8_t(q.config.Port),
		pkey_index: C.uint16_t(q.config.PKeyIndex),
		sq_psn:     C.uint32_t(q.endpoints[i].PSN),
	}
}

// readDepths never gives 0 where the device has Reads, because a Read would then wait for ever.
func (q *queue) readDepths(path rdma.Path) (issued, accepted C.uint8_t) {
	const most = 254 // to rdma_cm, 255 means the device's limit
	limits := q.device.info.Limits
	issued = C.uint8_t(min(max(path.ReadsIssued, 1), limits.ReadsIssued, most))
	accepted = C.uint8_t(min(max(path.ReadsAccepted, 1), limits.ReadsAccepted, most))
	return issued, accepted
}

func setRetries(attr *C.struct_ibv_qp_attr, path rdma.Path) {
	attr.timeout = C.uint8_t(path.Timeout)
	attr.retry_cnt = C.uint8_t(path.Retries)
	attr.rnr_retry = C.uint8_t(path.RNRRetries)
	attr.min_rnr_timer = rnrTimer
}

// step takes qp, which is QP i or its target, up through INIT, RTR and RTS for as long as there are masks.
// Each says which attributes to set at its step.
func (q *queue) step(qp *C.struct_ibv_qp, i int, path rdma.Path, attr *C.struct_ibv_qp_attr, masks ...C.int) error {
	for step, mask := range masks {
		attr.qp_state = C.enum_ibv_qp_state(C.IBV_QPS_INIT + step)
		if err := q.modify(qp, i, path, attr, mask|C.IBV_QP_STATE); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) modify(qp *C.struct_ibv_qp, i int, path rdma.Path, attr *C.struct_ibv_qp_attr, mask C.int) error {
	err := status(C.ibv_modify_qp(qp, attr, mask))
	if err == nil {
		return nil
	}
	state := "RTS"
	advice := "check the QP timeout, the retries and the outstanding reads, and " + askKernel
	switch attr.qp_state {
	case C.IBV_QPS_INIT:
		state = "INIT"
		advice = fmt.Sprintf("check that P_Key index %d is filled (stride probe --detail)", attr.pkey_index)
	case C.IBV_QPS_RTR:
		state = "RTR"
		advice = askKernel
		if mask&C.IBV_QP_AV != 0 {
			state += " " + q.describeAddress(&attr.ah_attr)
			advice = q.addressAdvice(err, &attr.ah_attr, path.MTU)
		}
	}
	if q.config.Connection == rdma.DC && isAny(err, syscall.EOPNOTSUPP) {
		err = rdma.ErrUnsupported
		advice = "this NIC or its firmware lacks DC, or atomics on it; use -c RC"
	}
	return fmt.Errorf("%s port %d cannot move QP %d to %s: %w; %s",
		q.device.info.Name, q.port.Number, i, state, err, advice)
}

func (q *queue) addressVector(path rdma.Path) C.struct_ibv_ah_attr {
	attr := C.struct_ibv_ah_attr{
		dlid:     C.uint16_t(path.RemoteLID),
		sl:       C.uint8_t(path.ServiceLevel),
		port_num: C.uint8_t(q.config.Port),
	}
	if path.RemoteGID.IsValid() {
		attr.is_global = 1
		attr.grh.dgid = path.RemoteGID.As16()
		attr.grh.sgid_index = C.uint8_t(path.GIDIndex)
		attr.grh.hop_limit = hopLimit
		attr.grh.traffic_class = C.uint8_t(path.TrafficClass)
		attr.grh.flow_label = C.uint32_t(path.FlowLabel)
	}
	return attr
}

func (q *queue) localGID(index int) (rdma.GID, bool) {
	at := slices.IndexFunc(q.port.GIDs, func(gid rdma.GID) bool { return gid.Index == index })
	if at < 0 {
		return rdma.GID{}, false
	}
	return q.port.GIDs[at], true
}

func (q *queue) describeAddress(attr *C.struct_ibv_ah_attr) string {
	if attr.is_global == 0 {
		return fmt.Sprintf("towards LID %d", attr.dlid)
	}
	from := fmt.Sprintf("GID index %d", attr.grh.sgid_index)
	if gid, ok := q.localGID(int(attr.grh.sgid_index)); ok {
		from += fmt.Sprintf(" (%s, %s)", gid.Addr.Unmap(), gid.Type)
	}
	return fmt.Sprintf("from %s towards %s", from, netip.AddrFrom16(attr.grh.dgid).Unmap())
}

// addressAdvice gives the likely reason why the kernel refused an address.
func (q *queue) addressAdvice(err error, attr *C.struct_ibv_ah_attr, mtu int) string {
	const choose = "choose another with --gid-index (stride probe --detail lists them)"
	global := attr.is_global != 0
	remote := netip.AddrFrom16(attr.grh.dgid)
	local, filled := q.localGID(int(attr.grh.sgid_index))
	switch {
	case q.port.State != rdma.PortActive:
		return "the port is " + q.port.State + "; check the cable and, on InfiniBand, the subnet manager"
	case !global && q.port.GRHRequired:
		return "this port needs a GID, and the peer gave none; set --gid-index on both ends"
	case global && !filled:
		return "that slot of the GID table is empty; " + choose
	case global && local.Addr.Is4In6() != remote.Is4In6():
		return "one GID is IPv4 and the other IPv6; " + choose
	case isAny(err, syscall.ETIMEDOUT, syscall.ENETUNREACH, syscall.EHOSTUNREACH):
		return fmt.Sprintf("the peer's address has no route or does not answer ARP or neighbour discovery; "+
			"try ping -I %s %s, or %s", cmp.Or(local.Netdev, local.Addr.Unmap().String()), remote.Unmap(), choose)
	case mtu > q.port.MTU:
		return fmt.Sprintf("MTU %d is above the port's %d; lower --mtu", mtu, q.port.MTU)
	case global:
		return "that GID probably cannot reach the peer; " + choose
	}
	return "check --sl and the peer's LID, and " + askKernel
}
