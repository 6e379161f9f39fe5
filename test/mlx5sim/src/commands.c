// Which function answers each command, as uverbs and mlx5_ib would, and the commands that are only bookkeeping.
#include "call.h"

static int allocate_pd(struct call *c)
{
	struct object *pd = create_object(c->device, PD, NULL);
	if (!pd)
		return ENOMEM;
	GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_alloc_pd_resp, slot_of(pd));
	return GIVE(UVERBS_ATTR_CORE_OUT, uint32_t, slot_of(pd));
}

// open_xrcd makes every domain a private one, whatever file names it.
static int open_xrcd(struct call *c)
{
	if (c->device == DEVICE_EFA)
		return EOPNOTSUPP;
	struct object *xrcd = create_object(c->device, XRCD, NULL);
	if (!xrcd)
		return ENOMEM;
	return GIVE(UVERBS_ATTR_CORE_OUT, uint32_t, slot_of(xrcd));
}

static int create_ah(struct call *c)
{
	TAKE(ib_uverbs_create_ah, in, UVERBS_ATTR_CORE_IN);
	struct object *pd = own(in.pd_handle, PD);
	if (!pd)
		return EINVAL;
	struct object *ah = create_object(c->device, AH, pd);
	if (!ah)
		return ENOMEM;
	GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_create_ah_resp,
	     .response_length = sizeof(struct mlx5_ib_create_ah_resp), .dmac = {2, 0, 0, 0, 0, 1});
	return GIVE(UVERBS_ATTR_CORE_OUT, uint32_t, slot_of(ah));
}

static int create_channel(struct call *c)
{
	const int fd = open_event_file();
	return fd < 0 ? errno : GIVE(UVERBS_ATTR_CORE_OUT, uint32_t, fd);
}

static int allocate_async_file(struct call *c)
{
	const int fd = open_event_file();
	c->header->attrs[0].data_s64 = fd;
	return fd < 0 ? errno : 0;
}

static void print_stats(const struct object *o)
{
	const struct qp *qp = &o->qp;
	if (o->kind == QP)
		fprintf(stderr,
			"mlx5sim: QP %#x: ring of %u blocks; %lu WQEs in %lu blocks, %lu CQEs, %lu RNR, %lu dropped\n",
			o->number, qp->send_blocks, qp->wqes, qp->blocks, qp->cqes, qp->not_ready, qp->dropped);
	if (o->kind == MR && o->mr.access & IBV_ACCESS_ON_DEMAND)
		fprintf(stderr, "mlx5sim: MR %#x: %u page faults\n", o->number, o->mr.faults);
}

// destroy serves every kind, since all number their attributes alike.
static int destroy(struct call *c, enum kind kind)
{
	enum { HANDLE, EVENTS_READ };
	struct object *o = own(value(c, HANDLE), kind);
	if (!o)
		return ENOENT;
	if (o->users)
		return violation(o, EBUSY, "it is destroyed while in use");
	GIVE(EVENTS_READ, struct ib_uverbs_destroy_cq_resp, kind == CQ ? withdraw_events(&o->cq) : 0);
	count_users(o, -1);
	if (getenv("MLX5SIM_STATS"))
		print_stats(o);
	if (o->device == DEVICE_EFA)
		efa_destroy(o);
	free_object(o);
	return 0;
}

// old_command serves those that have no method of their own, and come wrapped in one.
static int old_command(struct call *c)
{
	switch (value(c, UVERBS_ATTR_WRITE_CMD) & IB_USER_VERBS_CMD_COMMAND_MASK) {
	case IB_USER_VERBS_CMD_QUERY_DEVICE:
		// With no room for an answer, libibverbs is asking whether the ioctl works.
		return attribute(c, UVERBS_ATTR_CORE_OUT) ? query_device(c) : ENOSPC;
	case IB_USER_VERBS_CMD_ALLOC_PD:
		return allocate_pd(c);
	case IB_USER_VERBS_CMD_OPEN_XRCD:
		return open_xrcd(c);
	case IB_USER_VERBS_CMD_REG_MR:
		return register_memory(c);
	case IB_USER_VERBS_CMD_CREATE_AH:
		return create_ah(c);
	case IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL:
		return create_channel(c);
	case IB_USER_VERBS_CMD_MODIFY_QP:
		return modify_qp(c);
	case IB_USER_VERBS_CMD_QUERY_QP:
		return query_qp(c);
	}
	return EOPNOTSUPP;
}

#define METHOD(object, method) ((object) << 16 | (method))

int run_command(struct call *c)
{
	switch (METHOD(c->header->object_id, c->header->method_id)) {
	case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE):
		return old_command(c);
	case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_GET_CONTEXT):
		return get_context(c);
	case METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT):
		return query_port(c);
	case METHOD(UVERBS_OBJECT_ASYNC_EVENT, UVERBS_METHOD_ASYNC_EVENT_ALLOC):
		return allocate_async_file(c);
	case METHOD(MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_OTHER):
		return query_firmware(c);
	case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_ALLOC):
		return allocate_doorbell_page(c);
	case METHOD(MLX5_IB_OBJECT_UAR, MLX5_IB_METHOD_UAR_OBJ_DESTROY):
		return 0;
	case METHOD(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE):
		return create_cq(c);
	case METHOD(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_CREATE):
		return create_qp(c);
	case METHOD(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_CREATE):
		return create_srq(c);
	case METHOD(UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY):
		return destroy(c, CQ);
	case METHOD(UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY):
		return destroy(c, QP);
	case METHOD(UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY):
		return destroy(c, SRQ);
	case METHOD(UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY):
		return destroy(c, PD);
	case METHOD(UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY):
		return destroy(c, MR);
	case METHOD(UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY):
		return destroy(c, AH);
	case METHOD(UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY):
		return destroy(c, XRCD);
	}
	return EPROTONOSUPPORT; // GIDs then come from sysfs
}
