// The sending side of a QP: it takes WQEs from the ring, checks them, and completes or retries them.
#include "nic.h"

static const struct mlx5_wqe_ctrl_seg *block(const struct qp *qp, uint32_t counter)
{
	return (void *)(qp->send_ring + (counter & (qp->send_blocks - 1)) * MLX5_SEND_WQE_BB);
}

static int segments_of(const struct mlx5_wqe_ctrl_seg *control)
{
	return be32toh(control->qpn_ds) & 63;
}

static int blocks_of(int segments)
{
	return (segments * SEGMENT + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB ?: 1;
}

static bool is_reliable(const struct qp *qp)
{
	return qp->transport != UC && qp->transport != UD;
}

static bool is_atomic(uint8_t opcode)
{
	return opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA;
}

static bool is_send(uint8_t opcode)
{
	return opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_SEND_IMM;
}

static bool fetches(uint8_t opcode)
{
	return is_atomic(opcode) || opcode == MLX5_OPCODE_RDMA_READ;
}

static bool has_opcode(const struct qp *qp, uint8_t opcode)
{
	if (opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_WRITE_IMM)
		return qp->transport != UD;
	if (fetches(opcode))
		return is_reliable(qp) && qp->attr.reads_issued;
	return is_send(opcode);
}

static const void *next_segment(const uint8_t **at, size_t bytes)
{
	const void *segment = *at;
	*at += bytes;
	return segment;
}

// parse_data reads the data segments and inline data that end a WQE.
static int parse_data(const struct object *o, const uint8_t *at, const uint8_t *end, struct request *r)
{
	while (at < end) {
		const struct mlx5_wqe_data_seg *data = (void *)at;
		const uint32_t word = be32toh(data->byte_count);
		if (!(word & MLX5_INLINE_SEG)) {
			if (!add_segment(&r->local, o, data, fetches(r->opcode) ? IBV_ACCESS_LOCAL_WRITE : 0))
				return violation(o, SYNDROME(LOCAL_PROT), "bad lkey, range or access");
			at += SEGMENT;
			continue;
		}
		if (fetches(r->opcode))
			return violation(o, SYNDROME(LOCAL_QP_OP), "an inline Read or atomic");
		const size_t bytes = word & ~MLX5_INLINE_SEG;
		append(&r->local, at + sizeof word, bytes);
		at += (sizeof word + bytes + SEGMENT - 1) / SEGMENT * SEGMENT;
	}
	if (at != end)
		return violation(o, SYNDROME(LOCAL_QP_OP), "the segments pass the WQE's size");
	const uint64_t longest = o->qp.transport == UD ? PORT_MTU : MAX_MESSAGE;
	if (r->local.bytes > longest || (r->atomic && r->local.bytes != sizeof(uint64_t)))
		return violation(o, SYNDROME(LOCAL_LENGTH), "bad message length");
	return DONE;
}

// parse reads a WQE that has been copied out of its ring.
static int parse(const struct object *o, const uint8_t *wqe, struct request *r)
{
	const struct qp *qp = &o->qp;
	const uint8_t *at = wqe;
	const struct mlx5_wqe_ctrl_seg *control = next_segment(&at, SEGMENT);
	const uint16_t index = be32toh(control->opmod_idx_opcode) >> 8;
	if (be32toh(control->qpn_ds) >> 8 != o->number || index != qp->sent)
		return violation(o, SYNDROME(LOCAL_QP_OP), "the WQE has a wrong QP number or index");
	if (!has_opcode(qp, r->opcode))
		return violation(o, SYNDROME(LOCAL_QP_OP), "the QP does not have this opcode");
	r->immediate = control->imm;
	if (qp->transport == UD || qp->transport == DCI)
		r->address = next_segment(&at, sizeof *r->address);
	if (qp->transport == XRC_SEND)
		r->srq_number = next_segment(&at, SEGMENT);
	if (!is_send(r->opcode))
		r->remote = next_segment(&at, SEGMENT);
	if (is_atomic(r->opcode))
		r->atomic = next_segment(&at, SEGMENT);
	return parse_data(o, at, wqe + segments_of(control) * SEGMENT, r);
}

// give_up_or_wait returns the error of a request that has been retried for as long as its QP allows, or else outcome.
static int give_up_or_wait(struct qp *qp, int outcome)
{
	enum { ENDLESS = 7, RNR_WAIT_NANOSECONDS = 640000 };
	if (!qp->blocked_since) {
		qp->blocked_since = now();
		qp->not_ready += outcome == NOT_READY;
	}
	const int64_t waited = now() - qp->blocked_since;
	const struct qp_attributes *attr = &qp->attr;
	if (outcome == NOT_READY) {
		const bool spent = attr->rnr_retries != ENDLESS && waited >= attr->rnr_retries * RNR_WAIT_NANOSECONDS;
		return spent ? SYNDROME(RNR_RETRY_EXC) : outcome;
	}
	const int64_t each_try = 4096ll << attr->timeout;
	const bool spent = attr->timeout && waited > each_try * (attr->retries + 1);
	return spent ? SYNDROME(TRANSPORT_RETRY_EXC) : outcome;
}

// settle turns a delivery that did not happen into a loss, a wait (still negative) or an error.
static int settle(struct qp *qp, int outcome)
{
	if (!is_reliable(qp)) {
		qp->dropped += outcome != DONE;
		return DONE;
	}
	if (outcome < 0)
		return give_up_or_wait(qp, outcome);
	qp->blocked_since = 0;
	return outcome;
}

static struct completion send_completion(const struct qp *qp, uint8_t opcode, uint16_t counter)
{
	return (struct completion){.cq = qp->send_cq, .user_index = qp->user_index, .opcode = opcode, .counter = counter};
}

// execute carries out the next WQE, unless it has to wait.
static bool execute(struct object *o)
{
	struct qp *qp = &o->qp;
	const struct mlx5_wqe_ctrl_seg *control = block(qp, qp->sent);
	const int blocks = blocks_of(segments_of(control));
	_Alignas(64) uint8_t wqe[MAX_WQE_BYTES];
	for (int i = 0; i < blocks; i++)
		memcpy(wqe + i * MLX5_SEND_WQE_BB, block(qp, qp->sent + i), MLX5_SEND_WQE_BB);

	struct request r = {.opcode = be32toh(control->opmod_idx_opcode)};
	int outcome = qp->state == IBV_QPS_ERR ? SYNDROME(WR_FLUSH) : parse(o, wqe, &r);
	if (outcome == DONE)
		outcome = settle(qp, deliver(o, &r));
	if (outcome < 0)
		return false;
	const struct completion where = send_completion(qp, r.opcode, qp->sent);
	if (outcome != DONE) {
		fail(o, where, MLX5_CQE_REQ_ERR, outcome);
	} else if (control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
		struct mlx5_cqe64 cqe = {.byte_cnt = htobe32(r.local.bytes), .timestamp = htobe64(now())};
		complete(o, where, MLX5_CQE_REQ, &cqe);
	}
	qp->sent += blocks;
	qp->blocks += blocks;
	qp->wqes++;
	return true;
}

// swallow is the sink: it reads only control segments, and completes those that ask for it.
static void swallow(struct object *o, uint16_t posted)
{
	struct qp *qp = &o->qp;
	const struct qp ring = {.send_ring = qp->send_ring, .send_blocks = qp->send_blocks}; // stays in registers
	const uint32_t first = qp->sent;
	const uint32_t end = first + (uint16_t)(posted - first);
	uint32_t wqes = 0;
	for (uint32_t at = first; at < end; wqes++) {
		const struct mlx5_wqe_ctrl_seg *control = block(&ring, at);
		const int segments = segments_of(control);
		if (control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) {
			const uint8_t opcode = be32toh(control->opmod_idx_opcode);
			complete(o, send_completion(qp, opcode, at), MLX5_CQE_REQ, &(struct mlx5_cqe64){0});
		}
		// This is a branch so that no load waits for the last.
		if (__builtin_expect_with_probability(segments <= MLX5_SEND_WQE_BB / SEGMENT, 1, 1.0))
			at++;
		else
			at += blocks_of(segments);
	}
	qp->sent = posted;
	qp->blocks += end - first;
	qp->wqes += wqes;
}

void nic_flush(struct object *o)
{
	struct qp *qp = &o->qp;
	while (qp->send_blocks && qp->sent != (uint16_t)doorbell(o, qp->record, MLX5_SND_DBR))
		execute(o);
	while (qp->receive_cq && qp->receives && qp->received != (uint16_t)doorbell(o, qp->record, MLX5_RCV_DBR)) {
		const struct completion where = {qp->receive_cq, qp->user_index, .counter = qp->received};
		fail(o, where, MLX5_CQE_RESP_ERR, SYNDROME(WR_FLUSH));
		qp->received++;
	}
}

// serve_qp gives a QP one turn, and reports whether it got anything done.
bool serve_qp(struct object *o)
{
	enum { WQES_PER_TURN = 64 };
	struct qp *qp = &o->qp;
	const uint16_t before = qp->sent;
	if (qp->state == IBV_QPS_ERR) {
		nic_flush(o);
		return qp->sent != before;
	}
	if (qp->state != IBV_QPS_RTS || !qp->send_blocks)
		return false;
	const uint16_t posted = doorbell(o, qp->record, MLX5_SND_DBR);
	if (posted == before)
		return false;
	if ((uint16_t)(posted - before) > qp->send_blocks)
		qp->state = violation(o, IBV_QPS_ERR, "the send ring is overrun");
	else if (sink && qp->attr.peer_number != o->number) // a QP that is connected to itself is a test of its data
		swallow(o, posted);
	else
		for (int i = 0; i < WQES_PER_TURN && qp->sent != posted; i++)
			if (!execute(o))
				break;
	return qp->sent != before;
}
