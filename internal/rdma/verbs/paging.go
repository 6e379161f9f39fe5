package verbs

// #include "split.h"
import "C"

import (
	"cmp"

	"stride/internal/rdma"
)

var pagingBits = []struct {
	bit C.uint32_t
	use rdma.Paging
}{
	{C.IBV_ODP_SUPPORT_SEND, rdma.PagesSend},
	{C.IBV_ODP_SUPPORT_RECV, rdma.PagesReceive},
	{C.IBV_ODP_SUPPORT_SRQ_RECV, rdma.PagesSharedReceive},
	{C.IBV_ODP_SUPPORT_WRITE, rdma.PagesWrite},
	{C.IBV_ODP_SUPPORT_READ, rdma.PagesRead},
	{C.IBV_ODP_SUPPORT_ATOMIC, rdma.PagesAtomic},
}

// describePaging reads odp_caps. A registration proves nothing: rxe accepts the flag, and pins the pages.
func (d *device) describePaging() map[rdma.Connection][]rdma.Paging {
	var attr C.struct_ibv_device_attr_ex
	if C.ibv_query_device_ex(d.context, nil, &attr) != 0 || attr.odp_caps.general_caps&C.IBV_ODP_SUPPORT == 0 {
		return nil
	}
	reported := attr.odp_caps.per_transport_caps
	caps := map[rdma.Connection]C.uint32_t{
		rdma.RC:  reported.rc_odp_caps,
		rdma.UD:  reported.ud_odp_caps,
		rdma.XRC: attr.xrc_odp_caps,
	}
	if d.info.VendorID == vendorNVIDIA && caps[rdma.UD]&C.IBV_ODP_SUPPORT_SEND != 0 {
		caps[rdma.UD] |= C.IBV_ODP_SUPPORT_RECV // the NIC has it, and mlx5_ib never reports it
	}
	if d.info.Ops[rdma.DC] != nil {
		// libmlx5 needs DEVX to learn DC's own. Without it, RC's are the nearest that the device reports.
		caps[rdma.DC] = cmp.Or(C.stride_dc_paging(d.context), caps[rdma.RC])
	}
	paging := map[rdma.Connection][]rdma.Paging{}
	for connection, bits := range caps {
		for _, known := range pagingBits {
			if bits&known.bit != 0 && d.info.Ops[connection] != nil {
				paging[connection] = append(paging[connection], known.use)
			}
		}
	}
	return paging
}
