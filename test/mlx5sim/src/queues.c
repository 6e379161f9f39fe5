// The making of CQs, SRQs and QPs. On a ConnectX the provider has made the rings, and says where they are.
#include "call.h"

#include <sys/ioctl.h>

int create_cq(struct call *c)
{
	TAKE(mlx5_ib_create_cq, in, UVERBS_ATTR_UHW_IN);
	const uint32_t depth = value(c, UVERBS_ATTR_CREATE_CQ_CQE); // libmlx5 has made it 2^n - 1
	if (depth > MAX_CQES)
		return EINVAL;
	struct object *o = create_object(c->device, CQ, NULL);
	if (!o)
		return ENOMEM;
	const bool has_events = attribute(c, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL);
	o->cq = (struct cq){
		.ring = in.buf_addr,
		.record = in.db_addr,
		.cookie = value(c, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.entries = depth + 1,
		.entry_bytes = in.cqe_size,
		.channel = has_events ? (int)value(c, UVERBS_ATTR_CREATE_CQ_COMP_CHANNEL) : -1,
	};
	attribute(c, UVERBS_ATTR_CREATE_CQ_HANDLE)->data = slot_of(o);
	GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_create_cq_resp, slot_of(o));
	if (c->device == DEVICE_EFA)
		efa_create_cq(c, &o->cq);
	else
		((uint32_t *)in.db_addr)[1] = NOT_ARMED;
	return GIVE(UVERBS_ATTR_CREATE_CQ_RESP_CQE, uint32_t, depth);
}

// withdraw_events removes a CQ's unread events, and returns how many were read: ibv_destroy_cq waits for as many acks.
uint32_t withdraw_events(const struct cq *cq)
{
	uint32_t read_by_user = cq->events;
	int unread_bytes = 0;
	if (cq->channel >= 0)
		ioctl(cq->channel, FIONREAD, &unread_bytes);
	for (uint64_t cookie; unread_bytes > 0; unread_bytes -= sizeof cookie) {
		if (read(cq->channel, &cookie, sizeof cookie) < 0)
			break;
		// Another CQ's event goes back into the channel.
		if (cookie == cq->cookie || write(writing_end[cq->channel], &cookie, sizeof cookie) < 0)
			read_by_user--;
	}
	return read_by_user;
}

static void count_user(uint32_t slot, int change)
{
	if (slot)
		object_at(slot)->users += change;
}

// count_users keeps what a QP or an SRQ stands on from being destroyed before it.
void count_users(const struct object *o, int change)
{
	if (o->kind == QP) {
		count_user(o->qp.send_cq, change);
		count_user(o->qp.receive_cq, change);
		count_user(o->qp.srq, change);
		count_user(o->qp.xrcd, change);
	} else if (o->kind == SRQ) {
		count_user(o->srq.cq, change);
		count_user(o->srq.xrcd, change);
	}
}

// srq_shift is the size of a WQE as a power of two. It is not passed: the provider and the driver each derive it.
static uint32_t srq_shift(uint32_t pieces)
{
	uint32_t shift = 5;
	while (1u << shift < SEGMENT * (pieces + 1))
		shift++;
	return shift;
}

int create_srq(struct call *c)
{
	TAKE(mlx5_ib_create_srq, in, UVERBS_ATTR_UHW_IN);
	const uint32_t depth = value(c, UVERBS_ATTR_CREATE_SRQ_MAX_WR);
	const uint32_t pieces = value(c, UVERBS_ATTR_CREATE_SRQ_MAX_SGE);
	const uint32_t type = value(c, UVERBS_ATTR_CREATE_SRQ_TYPE);
	const struct srq srq = {
		.ring = in.buf_addr,
		.record = in.db_addr,
		.shift = srq_shift(pieces),
		.cq = value(c, UVERBS_ATTR_CREATE_SRQ_CQ_HANDLE),
		.xrcd = value(c, UVERBS_ATTR_CREATE_SRQ_XRCD_HANDLE),
		.user_index = in.uidx,
	};
	struct object *pd = own(value(c, UVERBS_ATTR_CREATE_SRQ_PD_HANDLE), PD);
	if (type != IB_UVERBS_SRQT_BASIC && type != IB_UVERBS_SRQT_XRC)
		return EOPNOTSUPP;
	if (!pd || depth >= MAX_DEPTH)
		return EINVAL;
	if (type == IB_UVERBS_SRQT_XRC && !(own(srq.cq, CQ) && own(srq.xrcd, XRCD)))
		return EINVAL;
	struct object *o = create_object(c->device, SRQ, pd);
	if (!o)
		return ENOMEM;
	o->srq = srq;
	count_users(o, 1);
	attribute(c, UVERBS_ATTR_CREATE_SRQ_HANDLE)->data = slot_of(o);
	GIVE(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_WR, uint32_t, depth);
	GIVE(UVERBS_ATTR_CREATE_SRQ_RESP_MAX_SGE, uint32_t, pieces);
	GIVE(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM, uint32_t, o->number);
	return GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_create_srq_resp, o->number);
}

// transport_of gives TRANSPORTS for a QP type that no device here has.
static enum transport transport_of(struct call *c, uint32_t flags)
{
	switch (value(c, UVERBS_ATTR_CREATE_QP_TYPE)) {
	case IBV_QPT_RC:
		return RC;
	case IBV_QPT_UC:
		return UC;
	case IBV_QPT_UD:
		return UD;
	case IBV_QPT_XRC_SEND:
		return XRC_SEND;
	case IBV_QPT_XRC_RECV:
		return XRC_RECV;
	case IBV_QPT_DRIVER:
		if (c->device == DEVICE_EFA)
			return SRD;
		return flags & MLX5_QP_FLAG_TYPE_DCT ? DCT : DCI;
	}
	return TRANSPORTS;
}

// has_its_objects reports whether a QP names all that its transport needs.
static bool has_its_objects(const struct qp *qp, const struct object *pd)
{
	if (qp->transport == XRC_RECV)
		return own(qp->xrcd, XRCD);
	if (!pd || !own(qp->send_cq, CQ))
		return false;
	if (qp->transport == XRC_SEND)
		return true;
	if (qp->srq || qp->transport == DCT)
		return own(qp->receive_cq, CQ) && own(qp->srq, SRQ);
	return own(qp->receive_cq, CQ);
}

int create_qp(struct call *c)
{
	TAKE(mlx5_ib_create_qp, in, UVERBS_ATTR_UHW_IN);
	TAKE(ib_uverbs_qp_cap, cap, UVERBS_ATTR_CREATE_QP_CAP);
	struct qp qp = {
		.transport = transport_of(c, in.flags),
		.receive_ring = in.buf_addr,
		.send_ring = in.buf_addr + ((uint64_t)in.rq_wqe_count << in.rq_wqe_shift),
		.record = in.db_addr,
		.dc_key = in.access_key,
		.send_blocks = in.sq_wqe_count,
		.receives = in.rq_wqe_count,
		.receive_shift = in.rq_wqe_shift,
		.user_index = in.uidx,
		.flags = in.flags,
		.send_cq = value(c, UVERBS_ATTR_CREATE_QP_SEND_CQ_HANDLE),
		.receive_cq = value(c, UVERBS_ATTR_CREATE_QP_RECV_CQ_HANDLE),
		.srq = value(c, UVERBS_ATTR_CREATE_QP_SRQ_HANDLE),
		.xrcd = value(c, UVERBS_ATTR_CREATE_QP_XRCD_HANDLE),
	};
	struct object *pd = own(value(c, UVERBS_ATTR_CREATE_QP_PD_HANDLE), PD);
	if (!has_its_objects(&qp, pd))
		return EINVAL;
	GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_create_qp_resp, 0);
	if (c->device == DEVICE_EFA) {
		const int error = efa_create_qp(c, &qp);
		if (error)
			return error;
	} else if (qp.transport == TRANSPORTS || in.flags & MLX5_QP_FLAG_SIGNATURE) {
		return EOPNOTSUPP;
	}
	if (qp.transport == XRC_RECV) // its receives complete through an SRQ, which never holds their payload in a CQE
		qp.flags &= ~MLX5_QP_FLAG_SCATTER_CQE;
	struct object *o = create_object(c->device, QP, pd);
	if (!o)
		return ENOMEM;
	o->qp = qp;
	count_users(o, 1);
	attribute(c, UVERBS_ATTR_CREATE_QP_HANDLE)->data = slot_of(o);
	give(c, UVERBS_ATTR_CREATE_QP_RESP_CAP, &cap, sizeof cap);
	// A DCT learns its number on reaching RTR.
	return GIVE(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM, uint32_t, qp.transport == DCT ? 0 : o->number);
}
