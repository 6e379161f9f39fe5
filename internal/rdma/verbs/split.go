package verbs

// #include "split.h"
import "C"

import (
	"fmt"

	"stride/internal/rdma"
)

// On XRC and DC, what the queue's user knows as QP i is two: q.qps[i], which posts, and q.targets[i], which
// the peer's requests reach. All targets share the queue's SRQ. A completion of either half counts for QP i.

// createXRCSRQ makes the SRQ within a new XRC domain, which the targets then join.
func (q *queue) createXRCSRQ(size C.struct_ibv_srq_attr) (*C.struct_ibv_srq, error) {
	domain, err := C.stride_open_xrc_domain(q.device.context)
	if domain == nil {
		return nil, err
	}
	q.xrcDomain = domain
	q.onClose(func() error { return status(C.ibv_close_xrcd(domain)) })
	const members = C.IBV_SRQ_INIT_ATTR_TYPE | C.IBV_SRQ_INIT_ATTR_PD |
		C.IBV_SRQ_INIT_ATTR_XRCD | C.IBV_SRQ_INIT_ATTR_CQ
	attr := C.struct_ibv_srq_init_attr_ex{
		attr:      size,
		comp_mask: members,
		srq_type:  C.IBV_SRQT_XRC,
		pd:        q.device.pd,
		xrcd:      domain,
		cq:        q.c.cq,
	}
	srq, err := C.ibv_create_srq_ex(q.device.context, &attr)
	return srq, err
}

func (q *queue) createTargets() error {
	if !q.traits.Split {
		return nil
	}
	var srqNumber C.uint32_t
	if err := status(C.ibv_get_srq_num(q.c.srq, &srqNumber)); err != nil {
		return q.createError("a numbered shared receive queue", err)
	}
	for i := range q.qps {
		target, err := q.createTarget()
		if target == nil {
			return q.createError(fmt.Sprintf("%s target %d of %d", q.config.Connection, i+1, len(q.qps)), err)
		}
		q.onClose(func() error { return status(C.ibv_destroy_qp(target)) })
		q.targets = append(q.targets, target)
		q.endpoints[i].SRQ = uint32(srqNumber)
		if q.config.Connection == rdma.XRC {
			q.publishTarget(i)
		}
	}
	return nil
}

func (q *queue) createTarget() (target *C.struct_ibv_qp, err error) {
	if q.config.Connection == rdma.XRC {
		target, err = C.stride_create_xrc_target(q.xrcDomain)
	} else {
		target, err = C.stride_create_dc_target(q.device.pd, q.c.cq, q.c.srq, C.bool(q.config.NoScatter))
	}
	return target, err
}

// publishTarget makes a target's number known to the peer, and to the completions that will carry it.
func (q *queue) publishTarget(i int) {
	number := q.targets[i].qp_num
	q.endpoints[i].Target = uint32(number)
	C.stride_index_qp(q.c, number, C.uint32_t(i))
}

// Prepare readies DC's targets, which get their numbers only on reaching RTR, and go no further.
func (q *queue) Prepare(paths []rdma.Path) error {
	const toRTR = C.IBV_QP_AV | C.IBV_QP_PATH_MTU | C.IBV_QP_MIN_RNR_TIMER
	if q.config.Connection != rdma.DC {
		return nil
	}
	if err := q.checkPaths(paths); err != nil {
		return err
	}
	for i, path := range paths {
		attr := q.reliableAttributes(i, path)
		// The kernel refuses a right that DC lacks on this NIC, though RC has it.
		attr.qp_access_flags &= remoteRights(q.sendOps())
		if err := q.step(q.targets[i], i, path, &attr, connectedToInit, toRTR); err != nil {
			return err
		}
		q.publishTarget(i)
	}
	return nil
}

func remoteRights(ops []rdma.Op) (rights C.uint) {
	for _, op := range ops {
		switch {
		case op.Atomic():
			rights |= C.IBV_ACCESS_REMOTE_ATOMIC
		case op == rdma.Read:
			rights |= C.IBV_ACCESS_REMOTE_READ
		default: // perftest gives a Send's target this right too
			rights |= C.IBV_ACCESS_REMOTE_WRITE
		}
	}
	return rights
}

// connectXRC connects each half to the peer's other half. A stock perftest that sends one way has only one.
func (q *queue) connectXRC(i int, path rdma.Path) error {
	attr := q.reliableAttributes(i, path)
	if path.Remote.QPN != 0 {
		// The target posts nothing, but libmlx5 tells whether Writes land in order only of a QP in RTS.
		const toRTS = C.IBV_QP_SQ_PSN | C.IBV_QP_TIMEOUT
		err := q.step(q.targets[i], i, path, &attr, connectedToInit, connectedToRTR|responderToRTR, toRTS)
		if err != nil {
			return err
		}
	}
	if path.Remote.Target == 0 {
		return nil
	}
	attr.dest_qp_num = C.uint32_t(path.Remote.Target)
	q.destinations[i] = C.struct_stride_destination{kind: C.STRIDE_TO_XRC_SRQ, qpn: C.uint32_t(path.Remote.SRQ)}
	return q.step(q.qps[i].qp, i, path, &attr, connectedToInit, connectedToRTR, requesterToRTS)
}

// connectDC readies an initiator, which has no peer: each request names the target.
func (q *queue) connectDC(i int, path rdma.Path) error {
	const (
		toInit = C.IBV_QP_PKEY_INDEX | C.IBV_QP_PORT
		toRTR  = C.IBV_QP_AV | C.IBV_QP_PATH_MTU
	)
	if path.Remote.Target == 0 {
		return nil
	}
	attr := q.reliableAttributes(i, path)
	if err := q.step(q.qps[i].qp, i, path, &attr, toInit, toRTR, requesterToRTS); err != nil {
		return err
	}
	handle, err := q.addressHandle(attr.ah_attr)
	if err != nil {
		return err
	}
	q.destinations[i] = C.struct_stride_destination{
		kind: C.STRIDE_TO_DC_TARGET,
		ah:   handle,
		qpn:  C.uint32_t(path.Remote.Target),
		dc:   C.stride_dc_qp_of(q.qps[i].extended),
	}
	return nil
}

// responder is the QP on which the peer's requests for QP i arrive.
func (q *queue) responder(i int) *C.struct_ibv_qp {
	if q.traits.Split {
		return q.targets[i]
	}
	return q.qps[i].qp
}
