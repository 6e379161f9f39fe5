// The part of libefa that gives SRD. The library's soname is libefa.so.1, so once it is
// preloaded, dlopen finds it in place of the real one.
#include "calnic.h"

#include <infiniband/efadv.h>

static bool is_efa(struct ibv_context *context) { return device_of(context)->ports[1]->link == EFA; }

EXPORT int efadv_query_device(struct ibv_context *context, struct efadv_device_attr *attr, uint32_t size)
{
	enum { CAPS_RDMA_WRITE = 1 << 3 }; // named only by rdma-core 46 and later
	if (!is_efa(context))
		return EOPNOTSUPP;
	const struct device *device = device_of(context);
	struct efadv_device_attr all = {
		.max_sq_wr = device->attr.max_qp_wr,
		.max_rq_wr = device->attr.max_qp_wr,
		.max_sq_sge = 1,
		.max_rq_sge = 1,
		.inline_buf_size = device->max_inline,
		.max_rdma_size = device->max_message,
		.device_caps = EFADV_DEVICE_ATTR_CAPS_RNR_RETRY |
			       (device->opcodes & 1 << IBV_WR_RDMA_READ ? EFADV_DEVICE_ATTR_CAPS_RDMA_READ : 0) |
			       (device->opcodes & 1 << IBV_WR_RDMA_WRITE ? CAPS_RDMA_WRITE : 0),
	};
	memset(attr, 0, size);
	memcpy(attr, &all, MIN(size, sizeof all));
	return 0;
}

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, struct efadv_qp_init_attr *efa, uint32_t size)
{
	if (!is_efa(context))
		return refuse(EOPNOTSUPP);
	if (size < offsetof(struct efadv_qp_init_attr, reserved) || efa->comp_mask || efa->driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD || init->qp_type != IBV_QPT_DRIVER)
		return refuse(EINVAL);
	return create_qp(context, init, SRD);
}

EXPORT struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, uint32_t type)
{
	struct ibv_qp_init_attr_ex extended = extend_init(pd, init);
	struct efadv_qp_init_attr efa = {.driver_qp_type = type};
	return efadv_create_qp_ex(pd->context, &extended, &efa, sizeof efa);
}
