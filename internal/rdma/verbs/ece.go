package verbs

// #include "cm.h"
import "C"

import (
	"fmt"
	"syscall"

	"stride/internal/rdma"
)

// Enhanced connection establishment (ECE) lets two NICs agree on their vendor's options, such as
// selective repeat. librdmacm negotiates it only for QPs of its own making, so these follow its steps:
// the dialler offers, the other end adopts and offers what its QP took, and the dialler adopts that.

// ownECE is the zero value where the device or its library has no ECE.
func (q *queue) ownECE(i int) (C.struct_stride_ece, error) {
	var own C.struct_stride_ece
	err := eceError(status(C.stride_query_ece(q.qps[i].qp, &own)))
	return own, err
}

// offerECE has id's next message carry the options of QP i.
func (q *queue) offerECE(id connectionID, i int) error {
	own, err := q.ownECE(i)
	if err != nil || own.vendor == 0 {
		return err
	}
	return eceError(status(C.stride_cm_set_local_ece(id, own)))
}

// adoptECE gives QP i the peer's options, or none if the peer is another vendor's. They take effect at
// its next change of state.
func (q *queue) adoptECE(id connectionID, i int) error {
	own, err := q.ownECE(i)
	if err != nil || own.vendor == 0 {
		return err
	}
	var peer C.struct_stride_ece
	if err := status(C.stride_cm_get_remote_ece(id, &peer)); err != nil {
		return eceError(err)
	}
	if peer.vendor != own.vendor {
		peer = C.struct_stride_ece{vendor: own.vendor}
	}
	return eceError(status(C.stride_set_ece(q.qps[i].qp, peer)))
}

// connectWithECE takes QP i to RTS with the peer's options, and notes those that it took.
func (q *queue) connectWithECE(id connectionID, i int, path rdma.Path, accepting *C.struct_rdma_conn_param) error {
	if err := q.adoptECE(id, i); err != nil {
		return err
	}
	if err := q.follow(id, i, path, accepting, C.IBV_QPS_INIT, C.IBV_QPS_RTR, C.IBV_QPS_RTS); err != nil {
		return err
	}
	agreed, err := q.ownECE(i)
	q.route.ECE = uint32(agreed.options)
	return err
}

func eceError(err error) error {
	if err == nil || isAny(err, syscall.EOPNOTSUPP, syscall.ENOSYS) {
		return nil
	}
	return fmt.Errorf("cannot negotiate ECE: %w; connect without -R, or %s", err, askKernel)
}
