#include "split.h"

#include <errno.h>
#include <fcntl.h>

#include "optional.h"

bool stride_has_dc(struct ibv_context *context)
{
	return stride_is_mlx5(context) && stride_symbol(NULL, "mlx5dv_qp_ex_from_ibv_qp_ex");
}

uint32_t stride_dc_paging(struct ibv_context *context)
{
	enum { HAS_DC_ODP_CAPS = 1 << 7 };
	// The head of struct mlx5dv_context. libmlx5 fills in only the members that the mask asks for.
	struct {
		uint8_t version;
		uint64_t flags, comp_mask;
		uint8_t others[60];
		uint32_t dc_odp_caps;
	} attr = {.comp_mask = HAS_DC_ODP_CAPS};
	int (*query)(struct ibv_context *, void *) = stride_symbol(NULL, "mlx5dv_query_device");
	return query && !query(context, &attr) ? attr.dc_odp_caps : 0;
}

struct ibv_qp *stride_create_dc_initiator(struct ibv_qp_init_attr_ex *attr)
{
	struct stride_mlx5_qp_attr mlx5 = {.comp_mask = STRIDE_MLX5_HAS_DC, .dc_type = STRIDE_MLX5_DC_INITIATOR};
	return stride_create_mlx5_qp(attr, mlx5, true);
}

struct ibv_qp *stride_create_dc_target(struct ibv_pd *pd, struct ibv_cq *cq, struct ibv_srq *srq, bool no_scatter)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_DRIVER,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = pd,
		.send_cq = cq,
		.recv_cq = cq,
		.srq = srq,
	};
	struct stride_mlx5_qp_attr mlx5 = {
		.comp_mask = STRIDE_MLX5_HAS_DC,
		.dc_type = STRIDE_MLX5_DC_TARGET,
		.dc_key = STRIDE_DC_KEY,
	};
	return stride_create_mlx5_qp(&attr, mlx5, no_scatter);
}

struct stride_dc_qp *stride_dc_qp_of(struct ibv_qp_ex *initiator)
{
	struct stride_dc_qp *(*of)(struct ibv_qp_ex *) = stride_symbol(NULL, "mlx5dv_qp_ex_from_ibv_qp_ex");
	return of(initiator); // stride_has_dc has found it
}

struct ibv_xrcd *stride_open_xrc_domain(struct ibv_context *context)
{
	struct ibv_xrcd_init_attr attr = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1, // a private domain needs no file
		.oflags = O_CREAT,
	};
	errno = 0;
	return ibv_open_xrcd(context, &attr);
}

struct ibv_qp *stride_create_xrc_target(struct ibv_xrcd *domain)
{
	struct ibv_qp_init_attr_ex attr = {.qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain};
	errno = 0;
	return ibv_create_qp_ex(domain->context, &attr);
}
