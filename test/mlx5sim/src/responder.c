// The receiving side of a request: which QP it reaches, and what it does there.
#include "nic.h"

enum { CQE_PAYLOAD = 32 };

// A responder is a QP and, if it has one, the SRQ that it takes receives from. On XRC each request names that.
struct responder {
	struct object *qp, *srq;
};

static enum transport peer_transport(enum transport transport)
{
	if (transport == XRC_SEND)
		return XRC_RECV;
	return transport == DCI ? DCT : transport;
}

// find_peer knows one port per device: an address is right if it is that port's own.
static struct object *find_peer(const struct object *o, const struct request *r)
{
	const struct qp_attributes *ours = &o->qp.attr;
	const uint32_t number = r->address ? LOW_24(be32toh(r->address->dqp_dct)) : ours->peer_number;
	const uint16_t lid = r->address ? be16toh(r->address->rlid) : ours->peer_lid;
	struct object *peer = numbered(number, QP);
	if (!peer || peer->device != o->device || peer->qp.transport != peer_transport(o->qp.transport))
		return NULL;
	const bool ready = peer->qp.state == IBV_QPS_RTR || peer->qp.state == IBV_QPS_RTS;
	if (!ready || (o->device == DEVICE_IB && lid != PORT_LID))
		return NULL;
	const struct qp_attributes *theirs = &peer->qp.attr;
	if (o->qp.transport == DCI)
		return peer;
	if (o->qp.transport == UD)
		return be32toh(r->address->key.qkey.qkey) == theirs->qkey ? peer : NULL;
	const bool connected = theirs->peer_number == o->number && LOW_24(theirs->receive_psn) == LOW_24(ours->send_psn);
	return connected ? peer : NULL;
}

static int find_responder(const struct object *o, const struct request *r, struct responder *found)
{
	struct object *peer = find_peer(o, r);
	if (!peer)
		return NO_ANSWER;
	found->qp = peer;
	found->srq = peer->qp.srq ? object_at(peer->qp.srq) : NULL;
	if (peer->qp.transport == DCT && be64toh(r->address->key.dc_key) != peer->qp.dc_key)
		return violation(o, SYNDROME(REMOTE_ACCESS), "bad DC key");
	if (peer->qp.transport == DCT && peer->qp.attr.mtu != o->qp.attr.mtu)
		return violation(o, SYNDROME(REMOTE_INVAL_REQ), "its MTU is not the DCT's");
	if (r->srq_number) {
		found->srq = numbered(LOW_24(be32toh(*r->srq_number)), SRQ);
		if (!found->srq || found->srq->srq.xrcd != peer->qp.xrcd)
			return violation(o, SYNDROME(REMOTE_INVAL_REQ), "no such SRQ is in the target's XRC domain");
	}
	return DONE;
}

// A receive that has been taken from its ring.
struct receive {
	struct mlx5_wqe_data_seg wqe[MAX_WQE_BYTES / SEGMENT];
	int first, end; // the data segments
	struct completion where;
};

static int take_own_receive(struct object *peer, struct receive *into)
{
	struct qp *qp = &peer->qp;
	if (!peek(peer->pid, qp->record, into->wqe, 1))
		return NO_ANSWER; // its process is gone
	if ((uint16_t)doorbell(peer, qp->record, MLX5_RCV_DBR) == qp->received)
		return NOT_READY;
	const size_t bytes = 1 << qp->receive_shift;
	peek(peer->pid, qp->receive_ring + (qp->received & (qp->receives - 1)) * bytes, into->wqe, bytes);
	into->first = 0;
	into->end = bytes / SEGMENT;
	into->where = (struct completion){qp->receive_cq, qp->user_index, .counter = qp->received};
	qp->received++;
	return DONE;
}

static int take_shared_receive(const struct responder *responder, struct receive *into)
{
	const struct object *peer = responder->qp;
	struct srq *srq = &responder->srq->srq;
	if (!peek(peer->pid, srq->record, into->wqe, 1))
		return NO_ANSWER;
	if ((uint16_t)doorbell(peer, srq->record, MLX5_RCV_DBR) == srq->consumed)
		return NOT_READY;
	const size_t bytes = 1 << srq->shift;
	peek(peer->pid, srq->ring + srq->next * bytes, into->wqe, bytes);
	into->first = 1; // the link to the next WQE comes before them
	into->end = bytes / SEGMENT;
	if (srq->xrcd)
		into->where = (struct completion){srq->cq, srq->user_index, .counter = srq->next};
	else
		into->where = (struct completion){peer->qp.receive_cq, peer->qp.user_index, .counter = srq->next};
	srq->next = be16toh(((struct mlx5_wqe_srq_next_seg *)into->wqe)->next_wqe_index);
	srq->consumed++;
	return DONE;
}

static int take_receive(const struct responder *responder, struct receive *into)
{
	return responder->srq ? take_shared_receive(responder, into) : take_own_receive(responder->qp, into);
}

static struct mlx5_cqe64 receive_entry(const struct object *sender, const struct request *r)
{
	const bool has_grh = sender->qp.transport == UD &&
			     (sender->device == DEVICE_ROCE || be32toh(r->address->grh_gid_fl) >> 30);
	return (struct mlx5_cqe64){
		.imm_inval_pkey = r->immediate,
		.timestamp = htobe64(now()),
		.flags_rqpn = htobe32(has_grh << 28 | sender->number),
		.slid = htobe16(PORT_LID),
		.byte_cnt = htobe32(r->local.bytes),
	};
}

// buffers_of checks that a receive can hold so many bytes, and says where they go.
static int buffers_of(const struct responder *responder, const struct receive *receive, uint64_t bytes,
		      struct pieces *to)
{
	const struct object *user = responder->srq ?: responder->qp;
	for (int i = receive->first; i < receive->end && be32toh(receive->wqe[i].lkey) != MLX5_INVALID_LKEY; i++)
		if (!add_segment(to, user, &receive->wqe[i], IBV_ACCESS_LOCAL_WRITE))
			return violation(responder->qp, SYNDROME(LOCAL_PROT), "bad lkey, range or access in a receive");
	if (to->bytes < bytes)
		return violation(responder->qp, SYNDROME(LOCAL_LENGTH), "the receive is too short");
	return DONE;
}

static void prepend_grh(struct pieces *message)
{
	static uint8_t header[GRH_BYTES];
	memmove(message->at + 1, message->at, message->count * sizeof *message->at);
	message->at[0] = (struct iovec){header, GRH_BYTES};
	message->count++;
	message->bytes += GRH_BYTES;
}

static int deliver_send(const struct object *o, const struct responder *responder, struct request *r)
{
	struct object *peer = responder->qp;
	struct receive receive;
	const int outcome = take_receive(responder, &receive);
	if (outcome != DONE)
		return outcome;
	if (peer->qp.transport == UD)
		prepend_grh(&r->local);
	struct pieces to = {.count = 0};
	const int syndrome = buffers_of(responder, &receive, r->local.bytes, &to);
	if (syndrome) {
		fail(peer, receive.where, MLX5_CQE_RESP_ERR, syndrome);
		return syndrome == SYNDROME(LOCAL_LENGTH) ? SYNDROME(REMOTE_INVAL_REQ) : SYNDROME(REMOTE_OP);
	}
	struct mlx5_cqe64 cqe = receive_entry(o, r);
	const bool scatters = peer->qp.transport != UD && peer->qp.flags & MLX5_QP_FLAG_SCATTER_CQE;
	const bool has_wide_entries = object_at(receive.where.cq)->cq.entry_bytes > sizeof cqe;
	if (scatters && has_wide_entries && r->local.bytes > CQE_PAYLOAD && r->local.bytes <= sizeof cqe) {
		const struct cq *cq = &object_at(receive.where.cq)->cq;
		struct pieces first_half = {.count = 0};
		append(&first_half, (void *)(cq->ring + (cq->produced & (cq->entries - 1)) * cq->entry_bytes), sizeof cqe);
		put(peer->pid, &r->local, &first_half);
		cqe.op_own = MLX5_INLINE_SCATTER_64;
	} else if (scatters && r->local.bytes && r->local.bytes <= CQE_PAYLOAD) {
		// The provider copies it to the buffer when it polls.
		struct pieces entry = {.count = 0};
		append(&entry, &cqe, CQE_PAYLOAD);
		put(self, &r->local, &entry);
		cqe.op_own = MLX5_INLINE_SCATTER_32;
	} else if (!put(peer->pid, &r->local, &to)) {
		return SYNDROME(REMOTE_OP);
	}
	complete(peer, receive.where, r->opcode == MLX5_OPCODE_SEND ? MLX5_CQE_RESP_SEND : MLX5_CQE_RESP_SEND_IMM, &cqe);
	return DONE;
}

static int deliver_write_with_immediate(const struct object *o, const struct responder *responder,
					const struct request *r, const struct pieces *far)
{
	struct receive receive;
	const int outcome = take_receive(responder, &receive);
	if (outcome != DONE)
		return outcome;
	put(responder->qp->pid, &r->local, far);
	struct mlx5_cqe64 cqe = receive_entry(o, r);
	complete(responder->qp, receive.where, MLX5_CQE_RESP_WR_IMM, &cqe);
	return DONE;
}

static int deliver_atomic(const struct object *o, pid_t peer, const struct request *r, const struct pieces *far)
{
	uint64_t old;
	if (be64toh(r->remote->raddr) % sizeof old)
		return violation(o, SYNDROME(REMOTE_INVAL_REQ), "a misaligned atomic");
	if (!peek(peer, (uint64_t)far->at[0].iov_base, &old, sizeof old))
		return NO_ANSWER;
	uint64_t new = be64toh(r->atomic->swap_add);
	if (r->opcode == MLX5_OPCODE_ATOMIC_FA)
		new += old;
	else if (old != be64toh(r->atomic->compare))
		new = old;
	struct pieces stored = {.count = 0}, fetched = {.count = 0};
	append(&stored, &new, sizeof new);
	append(&fetched, &old, sizeof old);
	return put(peer, &stored, far) && put(self, &fetched, &r->local) ? DONE : NO_ANSWER;
}

// remote_memory checks a one-sided request's rights, and says where it goes.
static bool remote_memory(const struct responder *responder, const struct request *r, struct pieces *far)
{
	const struct qp *qp = &responder->qp->qp;
	uint32_t access = IBV_ACCESS_REMOTE_WRITE;
	if (r->atomic)
		access = IBV_ACCESS_REMOTE_ATOMIC;
	else if (r->opcode == MLX5_OPCODE_RDMA_READ)
		access = IBV_ACCESS_REMOTE_READ;
	const bool accepts_reads = qp->attr.reads_accepted || qp->transport == DCT; // a DCT has no such attribute
	if (!(qp->attr.access & access) || (access != IBV_ACCESS_REMOTE_WRITE && !accepts_reads))
		return false;
	// An XRC target has no PD, so the SRQ's stands in.
	const struct object *user = qp->transport == XRC_RECV ? responder->srq : responder->qp;
	return !r->local.bytes ||
	       add_piece(far, user, be32toh(r->remote->rkey), be64toh(r->remote->raddr), r->local.bytes, access);
}

int deliver(const struct object *o, struct request *r)
{
	struct responder responder;
	const int outcome = find_responder(o, r, &responder);
	if (outcome != DONE)
		return outcome;
	if (!r->remote)
		return deliver_send(o, &responder, r);
	struct object *peer = responder.qp;
	struct pieces far = {.count = 0};
	if (!remote_memory(&responder, r, &far)) {
		if (peer->qp.transport != DCT)
			peer->qp.state = IBV_QPS_ERR;
		return violation(o, SYNDROME(REMOTE_ACCESS), "bad rkey, range or access");
	}
	switch (r->opcode) {
	case MLX5_OPCODE_RDMA_WRITE:
		return put(peer->pid, &r->local, &far) ? DONE : NO_ANSWER;
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return deliver_write_with_immediate(o, &responder, r, &far);
	case MLX5_OPCODE_RDMA_READ:
		return get(peer->pid, &far, &r->local) ? DONE : NO_ANSWER;
	}
	return deliver_atomic(o, peer->pid, r, &far);
}
