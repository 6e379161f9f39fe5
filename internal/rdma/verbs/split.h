// XRC and DC, whose QPs come in two halves: an initiator that posts, and a target that the peer reaches.
// Like those of optional.h, libmlx5's calls are looked up at run time, and fail with ENOSYS where it is missing.
#pragma once

#include "queue.h"

bool stride_has_dc(struct ibv_context *context);
// stride_dc_paging gives DC's ibv_odp_transport_cap_bits, or 0 where libmlx5 cannot ask the firmware.
uint32_t stride_dc_paging(struct ibv_context *context);

struct ibv_qp *stride_create_dc_initiator(struct ibv_qp_init_attr_ex *attr);
struct ibv_qp *stride_create_dc_target(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq, bool no_scatter);
struct stride_dc_qp *stride_dc_qp_of(struct ibv_qp_ex *initiator);

struct ibv_xrcd *stride_open_xrc_domain(struct ibv_context *context);
struct ibv_qp *stride_create_xrc_target(struct ibv_xrcd *domain);
