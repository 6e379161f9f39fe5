// Posting to a send queue, through ibv_post_send or ibv_wr_*. Requests are staged in the ring,
// checked, and handed over together by the doorbell.
#include "calnic.h"

static struct request *newest(struct qp *qp) { return &qp->ring[(qp->staged - 1) & qp->mask]; }

static int stage(struct qp *qp, unsigned allowed, struct request request)
{
	if (qp->state != IBV_QPS_RTS && qp->state != IBV_QPS_ERR)
		return violation(EINVAL, "a request is posted in QP state %d", qp->state);
	if (request.opcode >= (int)OPCODES || !(allowed & 1 << request.opcode))
		return violation(EINVAL, "this QP cannot post opcode %d in this way", request.opcode);
	if (qp->staged - qp->freed >= qp->attr.cap.max_send_wr)
		return violation(ENOMEM, "a send queue of %u entries overflowed", qp->attr.cap.max_send_wr);
	if (qp->signal_all)
		request.flags |= IBV_SEND_SIGNALED;
	if (qp->port->link == EFA && (!(request.flags & IBV_SEND_SIGNALED) || request.flags & IBV_SEND_FENCE))
		return violation(EINVAL, "EFA takes no unsignalled or fenced request");
	request.routed = !is_datagram(qp);
	request.route = (struct route){qp->attr.ah_attr, qp->attr.dest_qp_num, 0};
	qp->ring[qp->staged++ & qp->mask] = request;
	return 0;
}

static int set_buffer(struct qp *qp, struct ibv_sge sge, bool inlined)
{
	struct request *request = newest(qp);
	request->sge = sge;
	request->flags &= ~IBV_SEND_INLINE;
	if (!inlined)
		return 0;
	uint32_t most = qp->attr.cap.max_inline_data;
	if (is_fetch(request->opcode) || (qp->port->link == EFA && !is_send(request->opcode) && !qp->inline_writes))
		return violation(EINVAL, "opcode %d cannot be inline", request->opcode);
	if (sge.length > most)
		return violation(ENOMEM, "%u bytes are inline on a QP that allows %u", sge.length, most);
	char *copy = qp->inline_data + (request - qp->ring) * most;
	request->sge.addr = (uintptr_t)memcpy(copy, (void *)(uintptr_t)sge.addr, sge.length);
	request->flags |= IBV_SEND_INLINE;
	return 0;
}

static int set_destination(struct qp *qp, struct ibv_ah *handle, uint32_t qpn, uint32_t qkey)
{
	if (!is_datagram(qp) || !handle || domain_of(handle->pd) != qp->domain)
		return violation(EINVAL, "a destination needs a datagram QP and an address handle of its domain");
	newest(qp)->route = (struct route){((struct address_handle *)handle)->attr, qpn, qkey};
	newest(qp)->routed = true;
	return 0;
}

static void ring_doorbell(struct qp *qp, picos time)
{
	struct stats *stats = qp->stats;
	stats->doorbells += qp->posted != qp->staged;
	for (; qp->posted != qp->staged; qp->posted++) {
		struct request *request = &qp->ring[qp->posted & qp->mask];
		stats->requests++;
		stats->posts[request->opcode]++;
		stats->bytes += request->sge.length;
		stats->signalled += !!(request->flags & IBV_SEND_SIGNALED);
		stats->inlined += !!(request->flags & IBV_SEND_INLINE);
		choose_faults(qp, request);
	}
	if (qp->device->doorbell)
		spin_until(time += qp->device->doorbell);
	run_and_unlock(qp, time);
}

static int stage_work_request(struct qp *qp, const struct ibv_send_wr *wr)
{
	if (wr->num_sge < 0 || wr->num_sge > 1)
		return violation(EINVAL, "a request has %d buffers", wr->num_sge);
	struct request request = {.id = wr->wr_id, .opcode = wr->opcode, .flags = wr->send_flags, .immediate = wr->imm_data,
				  .remote_addr = wr->wr.rdma.remote_addr, .rkey = wr->wr.rdma.rkey};
	if (is_atomic(wr->opcode)) {
		request.rkey = wr->wr.atomic.rkey;
		request.operand = wr->wr.atomic.compare_add;
		request.swap = wr->wr.atomic.swap;
	}
	// A work request has room for a destination or a remote address, not for both.
	unsigned allowed = is_datagram(qp) ? qp->opcodes & (1 << IBV_WR_SEND | 1 << IBV_WR_SEND_WITH_IMM) : qp->opcodes;
	int error = stage(qp, allowed, request);
	if (error)
		return error;
	error = set_buffer(qp, wr->num_sge ? *wr->sg_list : (struct ibv_sge){0}, wr->send_flags & IBV_SEND_INLINE);
	if (!error && is_datagram(qp))
		error = set_destination(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn, wr->wr.ud.remote_qkey);
	qp->staged -= !!error;
	return error;
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	picos time = now(); // first, so that the checks hide inside the modelled round trip
	struct qp *qp = qp_of(ibv);
	int error = 0;
	lock(&qp->send_lock);
	while (wr && !(error = stage_work_request(qp, wr)))
		wr = wr->next;
	if (error)
		*bad = wr;
	ring_doorbell(qp, time);
	return error;
}

static void wr_start(struct ibv_qp_ex *ex)
{
	picos time = now();
	struct qp *qp = qp_of(ex);
	lock(&qp->send_lock);
	qp->batch_time = time;
	qp->batch_error = 0;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	struct qp *qp = qp_of(ex);
	qp->staged = qp->posted;
	unlock(&qp->send_lock);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct qp *qp = qp_of(ex);
	int error = qp->batch_error;
	uint32_t most = qp->device->max_batch;
	if (!error && most && qp->staged - qp->posted > most)
		error = violation(EINVAL, "ibv_wr_complete ends a batch of %u, and this device takes %u", qp->staged - qp->posted, most);
	for (uint32_t i = qp->posted; i != qp->staged && !error; i++)
		if (!qp->ring[i & qp->mask].routed)
			error = violation(EINVAL, "a datagram has no destination");
	if (error) {
		wr_abort(ex);
		return error;
	}
	qp->stats->extended += qp->staged - qp->posted;
	ring_doorbell(qp, qp->batch_time);
	return 0;
}

static void begin(struct ibv_qp_ex *ex, struct request request)
{
	struct qp *qp = qp_of(ex);
	request.id = ex->wr_id;
	request.flags = ex->wr_flags & ~IBV_SEND_INLINE;
	if (!qp->batch_error)
		qp->batch_error = stage(qp, qp->declared, request);
}

static void wr_send(struct ibv_qp_ex *ex) { begin(ex, (struct request){.opcode = IBV_WR_SEND}); }

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
	begin(ex, (struct request){.opcode = IBV_WR_SEND_WITH_IMM, .immediate = immediate});
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin(ex, (struct request){.opcode = IBV_WR_RDMA_WRITE, .rkey = rkey, .remote_addr = addr});
}

static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 immediate)
{
	begin(ex, (struct request){.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .rkey = rkey, .remote_addr = addr, .immediate = immediate});
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin(ex, (struct request){.opcode = IBV_WR_RDMA_READ, .rkey = rkey, .remote_addr = addr});
}

static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap)
{
	begin(ex, (struct request){.opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .rkey = rkey, .remote_addr = addr, .operand = compare, .swap = swap});
}

static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add)
{
	begin(ex, (struct request){.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .rkey = rkey, .remote_addr = addr, .operand = add});
}

static bool building(struct qp *qp, size_t buffers)
{
	if (!qp->batch_error && (qp->staged == qp->posted || buffers > 1))
		qp->batch_error = violation(EINVAL, "ibv_wr_set_* has no request, or more than one buffer");
	return !qp->batch_error;
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct qp *qp = qp_of(ex);
	if (building(qp, count) && count)
		qp->batch_error = set_buffer(qp, *list, false);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	wr_set_sge_list(ex, 1, &(struct ibv_sge){addr, length, lkey});
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct qp *qp = qp_of(ex);
	if (building(qp, count) && count)
		qp->batch_error = set_buffer(qp, (struct ibv_sge){(uintptr_t)list->addr, list->length, 0}, true);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){addr, length});
}

static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *handle, uint32_t qpn, uint32_t qkey)
{
	struct qp *qp = qp_of(ex);
	if (building(qp, 0))
		qp->batch_error = set_destination(qp, handle, qpn, qkey);
}

void add_extended_post(struct ibv_qp_ex *ex) { SET_WR_FUNCTIONS(ex); }
