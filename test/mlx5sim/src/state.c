// A QP's states, and the attributes that each step up requires and allows.
#include "call.h"

enum {
	PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	RIGHTS = IBV_QP_ACCESS_FLAGS,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDING = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTING = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY,
	TIMED = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT,
	AGAIN_AT_RTR = RIGHTS | IBV_QP_PKEY_INDEX,
	AGAIN_AT_RTS = RIGHTS | IBV_QP_MIN_RNR_TIMER,
	NEVER = -1, // no mask has every bit
};

struct step {
	uint32_t required, optional;
};

// The steps to INIT, RTR and RTS, as in the kernel's qp_state_table and, for DC, mlx5_ib's own checks.
// uverbs drops the attributes of an XRC QP's missing half, so here they are optional.
static const struct step steps[TRANSPORTS][3] = {
	[RC] = {{PLACE | RIGHTS}, {PEER | RESPONDING, AGAIN_AT_RTR}, {TIMED | REQUESTING, AGAIN_AT_RTS}},
	[UC] = {{PLACE | RIGHTS}, {PEER, AGAIN_AT_RTR}, {IBV_QP_SQ_PSN, RIGHTS}},
	[UD] = {{PLACE | IBV_QP_QKEY}, {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}, {IBV_QP_SQ_PSN, IBV_QP_QKEY}},
	[SRD] = {{PLACE | IBV_QP_QKEY}, {0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}, {IBV_QP_SQ_PSN, IBV_QP_RNR_RETRY}},
	[XRC_SEND] = {{PLACE | RIGHTS}, {PEER, AGAIN_AT_RTR | RESPONDING}, {TIMED | REQUESTING, AGAIN_AT_RTS}},
	[XRC_RECV] = {{PLACE | RIGHTS}, {PEER | RESPONDING, AGAIN_AT_RTR}, {TIMED, AGAIN_AT_RTS | REQUESTING}},
	[DCI] = {{PLACE}, {IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV}, {TIMED | REQUESTING, IBV_QP_MIN_RNR_TIMER}},
	[DCT] = {{PLACE | RIGHTS}, {IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER}, {NEVER}},
};

static bool may_move(const struct qp *qp, uint8_t to, uint32_t mask)
{
	if (to == qp->state || to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return qp->transport != DCT;
	if (to != qp->state + 1 || to > IBV_QPS_RTS)
		return false;
	const struct step step = steps[qp->transport][to - IBV_QPS_INIT];
	const uint32_t allowed = step.required | step.optional | IBV_QP_STATE;
	return !(step.required & ~mask) && !(mask & ~allowed);
}

static struct qp_attributes updated(struct qp_attributes attr, const struct ib_uverbs_modify_qp *in)
{
#define SET(bit, field, from)             \
	if (in->attr_mask & IBV_QP_##bit) \
	attr.field = in->from
	SET(AV, peer_lid, dest.dlid);
	SET(QKEY, qkey, qkey);
	SET(PORT, port, port_num);
	SET(PATH_MTU, mtu, path_mtu);
	SET(DEST_QPN, peer_number, dest_qp_num);
	SET(ACCESS_FLAGS, access, qp_access_flags);
	SET(MAX_QP_RD_ATOMIC, reads_issued, max_rd_atomic);
	SET(MAX_DEST_RD_ATOMIC, reads_accepted, max_dest_rd_atomic);
	SET(RQ_PSN, receive_psn, rq_psn);
	SET(SQ_PSN, send_psn, sq_psn);
	SET(TIMEOUT, timeout, timeout);
	SET(RETRY_CNT, retries, retry_cnt);
	SET(RNR_RETRY, rnr_retries, rnr_retry);
	return attr;
}

// can_resolve reports whether the kernel could find the MAC behind a RoCE address, as it must for any QP.
static bool can_resolve(const struct ib_uverbs_qp_dest *address)
{
	static const uint8_t no_gid[sizeof address->dgid];
	return address->is_global && memcmp(address->dgid, no_gid, sizeof no_gid);
}

int modify_qp(struct call *c)
{
	TAKE(ib_uverbs_modify_qp, in, UVERBS_ATTR_CORE_IN);
	struct object *o = own(in.qp_handle, QP);
	if (!o)
		return EINVAL;
	struct qp *qp = &o->qp;
	const uint8_t state = in.attr_mask & IBV_QP_STATE ? in.qp_state : qp->state;
	if (!may_move(qp, state, in.attr_mask))
		return violation(o, EINVAL, "it has no such change of state, or not with these attributes");
	const struct qp_attributes attr = updated(qp->attr, &in);
	if (attr.reads_issued > MAX_READS || attr.reads_accepted > MAX_READS)
		return violation(o, EINVAL, "too many outstanding reads");
	if (in.attr_mask & IBV_QP_AV && c->device == DEVICE_ROCE && !can_resolve(&in.dest))
		return violation(o, EINVAL, "a RoCE address has no GID");
	qp->attr = attr;
	qp->state = state;
	if (state == IBV_QPS_RESET) {
		qp->sent = 0;
		qp->received = 0;
		qp->blocked_since = 0;
	}
	if (state == IBV_QPS_ERR && c->device != DEVICE_EFA)
		nic_flush(o);
	if (state == IBV_QPS_RTR && qp->transport == DCT)
		GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_modify_qp_resp,
		     .response_length = sizeof(struct mlx5_ib_modify_qp_resp), .dctn = o->number);
	return GIVE(UVERBS_ATTR_CORE_OUT, struct ib_uverbs_ex_modify_qp_resp,
		    .response_length = sizeof(struct ib_uverbs_ex_modify_qp_resp));
}

int query_qp(struct call *c)
{
	TAKE(ib_uverbs_query_qp, in, UVERBS_ATTR_CORE_IN);
	const struct object *o = own(in.qp_handle, QP);
	if (!o)
		return EINVAL;
	const struct qp *qp = &o->qp;
	const struct ib_uverbs_query_qp_resp answer = {
		.qp_state = qp->state,
		.cur_qp_state = qp->state,
		.dest.dlid = qp->attr.peer_lid,
		.dest_qp_num = qp->attr.peer_number,
		.path_mtu = qp->attr.mtu,
		.qkey = qp->attr.qkey,
		.port_num = qp->attr.port,
		.max_recv_wr = qp->receives,
	};
	return give(c, UVERBS_ATTR_CORE_OUT, &answer, sizeof answer);
}
