// The minimal mode: no checks, no clock and no locks, so that a run measures its caller.
// One thread at a time may use a completion queue and its QPs.
//
// A request completes as it is posted. Like Sends of one doorbell reach the peer as a single
// arrival, and the peer pairs them with its receives as it polls.
#include "calnic.h"

enum { ARRIVALS = 16384 };

struct done {
	uint64_t id;
	uint32_t qpn, opcode;
};

struct arrival {
	_Atomic uint64_t ticket; // its position plus one, once it is whole
	struct burst burst;
};

struct express_cq {
	uint32_t mask, pushed, popped;
	uint32_t consumed; // messages of the oldest arrival
	uint64_t oldest;
	struct done *ring;
	OWN_LINE _Atomic uint64_t issued; // the senders' line
	_Atomic uint64_t room;
	OWN_LINE _Atomic uint64_t released;
	OWN_LINE struct arrival arrivals[ARRIVALS];
};

struct express_cq *new_express_cq(uint32_t depth)
{
	struct express_cq *cq = memset(shared_alloc(sizeof *cq), 0, sizeof *cq);
	cq->mask = ring_size(depth) - 1;
	cq->ring = shared_alloc((cq->mask + 1) * sizeof *cq->ring);
	return cq;
}

void free_express_cq(struct express_cq *cq)
{
	shared_free(cq->ring, (cq->mask + 1) * sizeof *cq->ring);
	shared_free(cq, sizeof *cq);
}

static const struct burst *oldest_arrival(const struct express_cq *cq)
{
	const struct arrival *arrival = &cq->arrivals[cq->oldest % ARRIVALS];
	return atomic_load_explicit(&arrival->ticket, memory_order_acquire) == cq->oldest + 1 ? &arrival->burst : NULL;
}

bool express_has_work(const struct express_cq *cq) { return cq->pushed != cq->popped || oldest_arrival(cq); }

// A sender that gets far ahead waits here, in place of RNR retries.
static int publish(struct burst *burst)
{
	struct express_cq *cq = burst->to->arrivals;
	if (!burst->to->number || !cq)
		return burst->count = 0; // the peer has gone
	uint64_t position = atomic_fetch_add_explicit(&cq->issued, 1, memory_order_relaxed);
	for (unsigned tries = 0; position >= cq->room; cq->room = cq->released + ARRIVALS)
		if (!back_off(&tries))
			return burst->count = 0, ETIMEDOUT;
	struct arrival *arrival = &cq->arrivals[position % ARRIVALS];
	arrival->burst = *burst;
	atomic_store_explicit(&arrival->ticket, position + 1, memory_order_release);
	return burst->count = 0;
}

static inline void add_message(struct qp *qp, struct qp *to, enum ibv_wr_opcode opcode, uint32_t length, uint32_t immediate)
{
	struct burst *burst = &qp->burst;
	if (burst->count && burst->to == to && burst->opcode == opcode && burst->length == length && burst->immediate == immediate) {
		burst->count++;
		return;
	}
	if (burst->count)
		qp->batch_error |= publish(burst);
	*burst = (struct burst){to, 1, length, immediate, opcode};
}

static inline int finish_batch(struct qp *qp)
{
	qp->stats->doorbells++;
	if (!qp->burst.count)
		return 0;
	return qp->batch_error |= publish(&qp->burst);
}

static inline void add_done(struct qp *qp, uint64_t id, enum ibv_wr_opcode opcode)
{
	struct express_cq *cq = qp->send_cq->express;
	cq->ring[cq->pushed++ & cq->mask] = (struct done){id, qp->ex.qp_base.qp_num, completion_opcode(opcode)};
}

// Only Writes can carry payload here: those within PAYLOAD.
static void write_payload(struct qp *qp, uint32_t rkey, uint64_t addr, uint64_t data, uint32_t length)
{
	if (length > qp->device->max_payload)
		return;
	struct qp *to = qp_slot(qp->attr.dest_qp_num);
	char *target = translate(to->domain, rkey, true, addr, length, 0);
	if (target)
		copy_to(to->port->process, target, (void *)(uintptr_t)data, length);
}

static int express_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = qp_of(ibv);
	const unsigned always = qp->signal_all ? IBV_SEND_SIGNALED : 0;
	const bool writes_land = qp->writes_land;
	uint64_t count = 0;
	for (*bad = wr; wr; wr = wr->next, count++) {
		enum ibv_wr_opcode opcode = wr->opcode;
		if (takes_receive(opcode))
			add_message(qp, qp_slot(is_datagram(qp) ? wr->wr.ud.remote_qpn : qp->attr.dest_qp_num), opcode,
				    wr->num_sge ? wr->sg_list->length : 0, has_immediate(opcode) ? wr->imm_data : 0);
		else if (writes_land && opcode == IBV_WR_RDMA_WRITE && wr->num_sge)
			write_payload(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->sg_list->addr, wr->sg_list->length);
		if ((wr->send_flags | always) & IBV_SEND_SIGNALED)
			add_done(qp, wr->wr_id, opcode);
	}
	qp->stats->requests += count;
	return finish_batch(qp);
}

static int post_receives(struct receive_queue *queue, struct ibv_recv_wr *wr)
{
	uint32_t posted = queue->posted, mask = queue->mask;
	for (uint64_t *ids = (uint64_t *)queue->ring; wr; wr = wr->next)
		ids[posted++ & mask] = wr->wr_id;
	queue->posted = posted;
	return 0;
}

static int express_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) { return post_receives(&qp_of(qp)->own_receives, wr); }
static int express_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad) { return post_receives(&((struct srq *)srq)->queue, wr); }

static int receive_burst(const struct burst *burst, uint32_t most, struct ibv_wc *wc)
{
	struct qp *qp = burst->to;
	struct receive_queue *queue = qp->receives;
	uint32_t taken = queue->taken, mask = queue->mask, count = MIN(most, queue->posted - taken);
	const uint64_t *ids = (const uint64_t *)queue->ring;
	const enum ibv_wc_opcode opcode = is_send(burst->opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
	const uint32_t length = burst->length + (qp->kind == UD ? GRH_BYTES : 0), immediate = burst->immediate;
	const uint32_t number = qp->ex.qp_base.qp_num, flags = has_immediate(burst->opcode) ? IBV_WC_WITH_IMM : 0;
	// Field by field, as providers do it: copying a template stalls on store forwarding.
	for (uint32_t i = 0; i < count; i++, wc++) {
		wc->wr_id = ids[(taken + i) & mask];
		wc->status = IBV_WC_SUCCESS;
		wc->opcode = opcode;
		wc->byte_len = length;
		wc->imm_data = immediate;
		wc->qp_num = number;
		wc->wc_flags = flags;
	}
	queue->taken += count;
	return count;
}

static int express_poll_cq(struct ibv_cq *ibv, int capacity, struct ibv_wc *wc)
{
	struct express_cq *cq = ((struct cq *)ibv)->express;
	int filled = 0;
	for (; filled < capacity && cq->popped != cq->pushed; filled++) {
		const struct done *done = &cq->ring[cq->popped++ & cq->mask];
		wc[filled] = (struct ibv_wc){.wr_id = done->id, .qp_num = done->qpn, .opcode = done->opcode};
	}
	for (const struct burst *burst; filled < capacity && (burst = oldest_arrival(cq));) {
		if (burst->to->number) {
			int count = receive_burst(burst, MIN((uint32_t)(capacity - filled), burst->count - cq->consumed), wc + filled);
			filled += count;
			if ((cq->consumed += count) < burst->count)
				break;
		}
		cq->consumed = 0;
		if (++cq->oldest % (ARRIVALS / 4) == 0)
			atomic_store_explicit(&cq->released, cq->oldest, memory_order_release);
	}
	return filled;
}

void add_express_ops(struct verbs_context *verbs)
{
	struct ibv_context_ops *ops = &verbs->context.ops;
	ops->post_send = express_post_send;
	ops->post_recv = express_post_recv;
	ops->post_srq_recv = express_post_srq_recv;
	ops->poll_cq = express_poll_cq;
}

// With ibv_wr_*, a message is whole only when the next one begins, or the batch ends.
static inline void finish_message(struct qp *qp)
{
	struct burst *message = &qp->building;
	if (message->count)
		add_message(qp, message->to, message->opcode, message->length, message->immediate);
	message->count = 0;
}

static inline struct qp *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t immediate)
{
	struct qp *qp = qp_of(ex);
	finish_message(qp);
	qp->building.opcode = opcode;
	if (takes_receive(opcode))
		qp->building = (struct burst){qp_slot(qp->attr.dest_qp_num), 1, 0, immediate, opcode};
	if (ex->wr_flags & IBV_SEND_SIGNALED || qp->signal_all)
		add_done(qp, ex->wr_id, opcode);
	qp->stats->requests++;
	return qp;
}

static void wr_start(struct ibv_qp_ex *ex) {}
static void wr_abort(struct ibv_qp_ex *ex) { die("the minimal mode cannot take a request back"); }

static int wr_complete(struct ibv_qp_ex *ex)
{
	finish_message(qp_of(ex));
	return finish_batch(qp_of(ex));
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr)
{
	begin(ex, IBV_WR_RDMA_WRITE, 0)->write_target = (struct ibv_sge){.addr = addr, .lkey = rkey};
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct qp *qp = qp_of(ex);
	qp->building.length = length;
	if (qp->writes_land && qp->building.opcode == IBV_WR_RDMA_WRITE)
		write_payload(qp, qp->write_target.lkey, qp->write_target.addr, addr, length);
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	if (count)
		wr_set_sge(ex, 0, list->addr, list->length);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	if (count)
		wr_set_sge(ex, 0, (uintptr_t)list->addr, list->length);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *addr, size_t length) { wr_set_sge(ex, 0, (uintptr_t)addr, length); }
static void wr_set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *handle, uint32_t qpn, uint32_t qkey) { qp_of(ex)->building.to = qp_slot(qpn); }
static void wr_send(struct ibv_qp_ex *ex) { begin(ex, IBV_WR_SEND, 0); }
static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate) { begin(ex, IBV_WR_SEND_WITH_IMM, immediate); }
static void wr_rdma_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, __be32 immediate) { begin(ex, IBV_WR_RDMA_WRITE_WITH_IMM, immediate); }
static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr) { begin(ex, IBV_WR_RDMA_READ, 0); }
static void wr_atomic_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t add) { begin(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, 0); }
static void wr_atomic_cmp_swp(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t addr, uint64_t compare, uint64_t swap) { begin(ex, IBV_WR_ATOMIC_CMP_AND_SWP, 0); }

void add_express_post(struct ibv_qp_ex *ex) { SET_WR_FUNCTIONS(ex); }
