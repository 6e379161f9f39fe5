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
	uint16_t inline_size_ex = device->max_inline_write; // named only by rdma-core 63 and later
	memcpy(&all.inline_buf_size + 1, &inline_size_ex, sizeof inline_size_ex);
	memset(attr, 0, size);
	memcpy(attr, &all, MIN(size, sizeof all));
	return 0;
}

// struct efadv_qp_init_attr, as rdma-core 63 has it. Before, what it lacked was reserved and had to be 0.
struct efa_qp {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl, reserved;
};

enum { INLINE_WRITE = 1 << 1 };

EXPORT struct ibv_qp *efadv_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, struct efadv_qp_init_attr *attr, uint32_t size)
{
	if (!is_efa(context))
		return refuse(EOPNOTSUPP);
	const struct device *device = device_of(context);
	struct efa_qp efa = {0};
	memcpy(&efa, attr, MIN(size, sizeof efa));
	if (size < offsetof(struct efa_qp, flags) || efa.comp_mask || efa.driver_qp_type != EFADV_QP_DRIVER_TYPE_SRD || init->qp_type != IBV_QPT_DRIVER)
		return refuse(EINVAL);
	if (efa.reserved || (efa.sl && !device->efa_levels) || efa.flags & ~(device->max_inline_write ? INLINE_WRITE : 0))
		return refuse(EINVAL);
	struct ibv_qp *qp = create_qp(context, init, SRD);
	if (qp) {
		qp_of(qp)->efa_level = efa.sl;
		qp_of(qp)->inline_writes = efa.flags & INLINE_WRITE;
	}
	return qp;
}

EXPORT struct ibv_qp *efadv_create_driver_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init, uint32_t type)
{
	struct ibv_qp_init_attr_ex extended = extend_init(pd, init);
	struct efadv_qp_init_attr efa = {.driver_qp_type = type};
	return efadv_create_qp_ex(pd->context, &extended, &efa, sizeof efa);
}
