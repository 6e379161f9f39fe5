package verbs

/*
#include "cm.h"
#include "queue.h"
*/
import "C"

import (
	"encoding/binary"
	"unsafe"

	"stride/internal/rdma"
)

// Report has the source port that rdma_cm or the NIC picked, where they tell it. Verbs counts no resends for a QP.
func (q *queue) Report(qp int) rdma.QPReport {
	switch {
	case q.device.info.VendorID == vendorBroadcom && q.manager == nil:
		return rdma.QPReport{SourcePort: q.broadcomPort(qp)}
	case q.device.info.VendorID != vendorBroadcom && q.manager != nil:
		return rdma.QPReport{SourcePort: q.manager.sourcePorts[qp]}
	}
	return rdma.QPReport{}
}

// broadcomPort reads the port that recent drivers give in place of the flow label. Older ones give 0,
// or any label that was asked for.
func (q *queue) broadcomPort(qp int) uint16 {
	const firstPort = 0xC000
	var attr C.struct_ibv_qp_attr
	var created C.struct_ibv_qp_init_attr
	if C.ibv_query_qp(q.qps[qp].qp, &attr, C.IBV_QP_AV, &created) != 0 || attr.ah_attr.grh.flow_label == 0 {
		return 0
	}
	return firstPort | uint16(attr.ah_attr.grh.flow_label)
}

// noteTCPPort is for siw alone. An offload NIC sends from a port that iwpmd gives it, which rdma_cm does not tell.
func (q *queue) noteTCPPort(qp int, id connectionID) {
	if q.device.info.VendorID == vendorSIW {
		source := (*C.struct_sockaddr_in)(unsafe.Pointer(&id.route.addr)) // an IPv6 address has its port there too
		q.manager.sourcePorts[qp] = binary.BigEndian.Uint16((*[2]byte)(unsafe.Pointer(&source.sin_port))[:])
	}
}
