// QP state changes, with the attribute masks of the kernel's qp_state_table.
#include "calnic.h"

enum {
	PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
	PEER = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
	RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	RIGHTS = IBV_QP_ACCESS_FLAGS,
};

static const struct transition {
	enum ibv_qp_state from, to;
	int required[4], optional[4]; // by qp_kind
} transitions[] = {
	{IBV_QPS_RESET, IBV_QPS_INIT, {PLACE | RIGHTS, PLACE | RIGHTS, PLACE | IBV_QP_QKEY, PLACE | IBV_QP_QKEY}, {0}},
	{IBV_QPS_INIT, IBV_QPS_INIT, {0}, {PLACE | RIGHTS, PLACE | RIGHTS, PLACE | IBV_QP_QKEY, PLACE | IBV_QP_QKEY}},
	{IBV_QPS_INIT, IBV_QPS_RTR, {PEER | RESPONDER, PEER},
	 {IBV_QP_PKEY_INDEX | RIGHTS, IBV_QP_PKEY_INDEX | RIGHTS, IBV_QP_PKEY_INDEX | IBV_QP_QKEY, IBV_QP_PKEY_INDEX | IBV_QP_QKEY}},
	{IBV_QPS_RTR, IBV_QPS_RTS, {IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN},
	 {RIGHTS | IBV_QP_MIN_RNR_TIMER, RIGHTS, IBV_QP_QKEY, IBV_QP_QKEY | IBV_QP_RNR_RETRY}},
	{IBV_QPS_RTS, IBV_QPS_RTS, {0}, {RIGHTS | IBV_QP_MIN_RNR_TIMER, RIGHTS, IBV_QP_QKEY, IBV_QP_QKEY}},
};

static int check_mask(const struct qp *qp, enum ibv_qp_state to, int mask)
{
	mask &= ~(IBV_QP_STATE | IBV_QP_CUR_STATE);
	if ((to == IBV_QPS_ERR || to == IBV_QPS_RESET) && !mask)
		return 0;
	for (const struct transition *t = transitions; t < transitions + COUNT(transitions); t++) {
		if (t->from != qp->state || t->to != to)
			continue;
		int missing = t->required[qp->kind] & ~mask, extra = mask & ~(t->required[qp->kind] | t->optional[qp->kind]);
		if (missing || extra)
			return violation(EINVAL, "the move from QP state %d to %d lacks attributes %#x and cannot take %#x", t->from, to, missing, extra);
		return 0;
	}
	return violation(EINVAL, "a QP cannot move from state %d to %d with attributes %#x", qp->state, to, mask);
}

static int check_values(const struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	const struct ibv_device_attr *limits = &qp->device->attr;
	const struct port *port = find_port(qp->device, attr->port_num);
	if (!port)
		return violation(EINVAL, "port %d does not exist", attr->port_num);
	if (attr->pkey_index >= MAX_PKEYS || !port->pkeys[attr->pkey_index])
		return violation(EINVAL, "partition key index %d is empty", attr->pkey_index);
	if (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > port->mtu))
		return violation(EINVAL, "path MTU code %d does not suit a port of MTU %u", attr->path_mtu, mtu_bytes(port->mtu));
	if (attr->max_rd_atomic > limits->max_qp_init_rd_atom || attr->max_dest_rd_atomic > limits->max_qp_rd_atom)
		return violation(EINVAL, "the device allows only %d outstanding reads", limits->max_qp_rd_atom);
	if (attr->timeout > 31 || attr->min_rnr_timer > 31 || attr->retry_cnt > 7 || attr->rnr_retry > 7 || attr->dest_qp_num > MULTICAST_QPN)
		return violation(EINVAL, "a timer, retry count or QP number is out of range");
	if (mask & IBV_QP_AV && attr->ah_attr.port_num != attr->port_num)
		return violation(EINVAL, "the address names port %d, and the QP port %d", attr->ah_attr.port_num, attr->port_num);
	return mask & IBV_QP_AV ? check_address(qp->device, &attr->ah_attr) : 0;
}

static struct ibv_qp_attr merge(struct ibv_qp_attr merged, const struct ibv_qp_attr *attr, int mask)
{
#define TAKE(bit, field) if (mask & (bit)) merged.field = attr->field
	TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
	TAKE(IBV_QP_PKEY_INDEX, pkey_index);
	TAKE(IBV_QP_PORT, port_num);
	TAKE(IBV_QP_QKEY, qkey);
	TAKE(IBV_QP_AV, ah_attr);
	TAKE(IBV_QP_PATH_MTU, path_mtu);
	TAKE(IBV_QP_TIMEOUT, timeout);
	TAKE(IBV_QP_RETRY_CNT, retry_cnt);
	TAKE(IBV_QP_RNR_RETRY, rnr_retry);
	TAKE(IBV_QP_RQ_PSN, rq_psn);
	TAKE(IBV_QP_SQ_PSN, sq_psn);
	TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
	TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
	TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
	TAKE(IBV_QP_DEST_QPN, dest_qp_num);
	return merged;
}

// break_qp needs the inbound lock. The send queue is flushed by its owner, when it next runs.
void break_qp(struct qp *qp)
{
	qp->state = IBV_QPS_ERR;
	flush_receives(qp);
}

static void enter(struct qp *qp, enum ibv_qp_state to)
{
	if (qp->ece.wanted)
		qp->ece = (struct qp_ece){.shown = qp->ece.wanted & qp->device->ece, .agreed = qp->ece.wanted & qp->device->ece};
	if (to == IBV_QPS_RTR) {
		int order = qp->device->faults.connected++, chosen = qp->device->faults.qp;
		qp->faulty = chosen < 0 || chosen == order;
		qp->stats->connected[qp->kind]++;
		qp->stats->service_levels += qp->kind == SRD ? qp->efa_level : qp->attr.ah_attr.sl;
		qp->stats->traffic_classes += qp->attr.ah_attr.grh.traffic_class;
		qp->stats->ece_options += qp->ece.agreed;
	}
	if (to == IBV_QPS_RESET) {
		qp->freed = qp->reported = qp->executed = qp->staged = qp->posted;
		qp->own_receives.freed = qp->own_receives.taken = qp->own_receives.posted;
		qp->wait = NOT_WAITING;
	}
	qp->state = qp->ex.qp_base.state = to;
	if (to == IBV_QPS_ERR)
		break_qp(qp);
}

int move_qp(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	lock(&qp->send_lock);
	lock(&qp->inbound);
	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;
	struct ibv_qp_attr merged = merge(qp->attr, attr, mask);
	bool ending = to == IBV_QPS_ERR || to == IBV_QPS_RESET;
	int error = check_mask(qp, to, mask);
	if (!error && !ending && !(error = check_values(qp, &merged, mask))) {
		qp->attr = merged;
		qp->port = qp->device->ports[merged.port_num];
	}
	if (!error)
		enter(qp, to);
	unlock(&qp->inbound);
	run_and_unlock(qp, now());
	return error;
}

EXPORT int ibv_modify_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = qp_of(ibv);
	if (qp->port->link != IWARP || (mask & IBV_QP_STATE && attr->qp_state == IBV_QPS_ERR))
		return move_qp(qp, attr, mask);
	if (mask & PEER)
		return violation(EINVAL, "an iWARP QP connects only through the connection manager");
	struct ibv_qp_attr init = {.qp_state = IBV_QPS_INIT, .port_num = mask & IBV_QP_PORT ? attr->port_num : 1};
	return qp->state == IBV_QPS_RESET ? move_qp(qp, &init, IBV_QP_STATE | PLACE | RIGHTS) : 0;
}
