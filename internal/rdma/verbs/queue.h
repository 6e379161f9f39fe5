// The data path of a queue. Go fills in struct stride_queue, and owns what it points to.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

#define STRIDE_INLINED static inline __attribute__((always_inline))

// These mirror rdma.Op, rdma.Flags, rdma.Request and rdma.Completion.
enum {
	STRIDE_SEND,
	STRIDE_SEND_IMMEDIATE,
	STRIDE_WRITE,
	STRIDE_WRITE_IMMEDIATE,
	STRIDE_READ,
	STRIDE_FETCH_ADD,
	STRIDE_COMPARE_SWAP,
	STRIDE_RECEIVE,
};

enum { STRIDE_SIGNALLED = 1, STRIDE_INLINE = 2 };

struct stride_request {
	uint64_t id, addr, remote_addr, operand, swap;
	uint32_t length, local_key, remote_key, immediate, qp, destination;
	uint8_t op, flags;
};

static inline bool stride_has_immediate(uint8_t op)
{
	return op == STRIDE_SEND_IMMEDIATE || op == STRIDE_WRITE_IMMEDIATE;
}

static inline bool stride_goes_inline(const struct stride_request *request)
{
	return request->flags & STRIDE_INLINE && request->op < STRIDE_READ;
}

struct stride_completion {
	uint64_t id;
	uint32_t qp, length, immediate;
	bool received;
};

enum {
	STRIDE_CHAIN = 512, // requests behind one doorbell, at most
	STRIDE_REAP = 64,   // completions taken in one call
};

// The DC key is perftest's, so that either can be the other's peer.
#define STRIDE_DC_KEY 0xffeeddccu

// The head of struct mlx5dv_qp_ex.
struct stride_dc_qp {
	uint64_t comp_mask;
	void (*set_address)(struct stride_dc_qp *qp, struct ibv_ah *ah, uint32_t target, uint64_t key);
};

enum stride_destination_kind { STRIDE_TO_NOWHERE, STRIDE_TO_DATAGRAM_QP, STRIDE_TO_XRC_SRQ, STRIDE_TO_DC_TARGET };

struct stride_destination {
	enum stride_destination_kind kind;
	uint32_t qpn; // the number of the QP, the SRQ or the target
	uint32_t qkey;
	struct ibv_ah *ah;
	struct stride_dc_qp *dc; // the initiator that posts to this target
};

// An SRD Read or Write needs both wr.rdma and wr.ud, which overlap, so the destination is apart.
struct stride_send {
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	const struct stride_destination *to;
};

struct stride_receive {
	struct ibv_recv_wr wr;
	struct ibv_sge sge;
};

struct stride_qp {
	struct ibv_qp *qp;
	struct ibv_qp_ex *extended; // set where requests go through ibv_wr_*
	bool posts_singly;          // bnxt_re's ibv_wr_complete finishes only the last request of a batch
};

struct stride_numbered {
	uint32_t number;
	uint32_t ordinal; // the QP's index + 1, or 0 in an empty slot
};

struct stride_queue {
	struct stride_direct *direct; // NULL where requests and completions go through verbs
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct stride_qp *qps;
	uint32_t qp_count;
	uint32_t allowed_ops; // a bit for each operation

	// Each QP's own peer, then on UD and SRD those added. RC and UC have none.
	struct stride_destination *destinations;
	uint32_t destination_count;

	// An open-addressed table, at most half full.
	struct stride_numbered *by_number;
	uint32_t by_number_mask;

	struct ibv_comp_channel *channel; // NULL where the device has no completion events
	int wake_fd;
	bool armed;
	bool holding; // stride_wait found a completion, and keeps it for the next stride_reap
	struct ibv_wc held;

	int error;                     // the errno of the last post or poll
	struct stride_request refused; // what that post did not take
	struct ibv_wc failed;          // the first failed completion, once its status is set

	struct stride_send sends[STRIDE_CHAIN];
	struct stride_receive receives[STRIDE_CHAIN];

	uint64_t received_bytes; // counted only through verbs, by loops with a placement
};

// stride_index_qp has completions with this QP number count for the QP at index.
void stride_index_qp(struct stride_queue *queue, uint32_t number, uint32_t index);

static inline uint32_t stride_qp_slot(uint32_t number)
{
	return number * 0x9e3779b1u >> 12;
}

static inline uint32_t stride_qp_index(const struct stride_queue *queue, uint32_t number)
{
	for (uint32_t slot = stride_qp_slot(number);; slot++) {
		struct stride_numbered entry = queue->by_number[slot & queue->by_number_mask];
		if (!entry.ordinal)
			return 0;
		if (entry.number == number)
			return entry.ordinal - 1;
	}
}

// stride_check returns an errno for a request that would crash a provider, which trusts its caller.
int stride_check(const struct stride_queue *queue, const struct stride_request *request);

static inline void stride_address_send(struct stride_send *send, const struct stride_destination *to)
{
	send->to = to;
	if (to->kind == STRIDE_TO_XRC_SRQ) {
		send->wr.qp_type.xrc.remote_srqn = to->qpn;
	} else if (send->wr.opcode == IBV_WR_SEND || send->wr.opcode == IBV_WR_SEND_WITH_IMM) {
		send->wr.wr.ud.ah = to->ah;
		send->wr.wr.ud.remote_qpn = to->qpn;
		send->wr.wr.ud.remote_qkey = to->qkey;
	}
}

// stride_address_wr comes between a request's operation and its data.
static inline void stride_address_wr(struct ibv_qp_ex *qp, const struct stride_destination *to)
{
	if (to->kind == STRIDE_TO_DATAGRAM_QP)
		ibv_wr_set_ud_addr(qp, to->ah, to->qpn, to->qkey);
	else if (to->kind == STRIDE_TO_XRC_SRQ)
		ibv_wr_set_xrc_srqn(qp, to->qpn);
	else
		to->dc->set_address(to->dc, to->ah, to->qpn, STRIDE_DC_KEY);
}

// A built request is linked to the next in its array.
void stride_build_send(const struct stride_queue *queue, struct stride_send *send,
		       const struct stride_request *request);
void stride_build_receive(struct stride_receive *receive, const struct stride_request *request);
int stride_post_extended(struct ibv_qp_ex *qp, struct stride_send *chain);
int stride_post_singly(struct ibv_qp_ex *qp, struct stride_send *chain, struct ibv_send_wr **refused);

// stride_post_chain rings one doorbell. On failure it returns an errno and the first request not taken.
static inline int stride_post_chain(const struct stride_qp *qp, struct stride_send *chain, struct ibv_send_wr **refused)
{
	*refused = &chain->wr;
	if (!qp->extended)
		return ibv_post_send(qp->qp, &chain->wr, refused);
	if (qp->posts_singly)
		return stride_post_singly(qp->extended, chain, refused);
	return stride_post_extended(qp->extended, chain);
}

static inline int stride_post_receives(const struct stride_queue *queue, uint32_t qp, struct stride_receive *chain,
				       struct ibv_recv_wr **refused)
{
	*refused = &chain->wr;
	return queue->srq ? ibv_post_srq_recv(queue->srq, &chain->wr, refused)
			  : ibv_post_recv(queue->qps[qp].qp, &chain->wr, refused);
}

static inline int stride_reap(struct stride_queue *queue, struct ibv_wc *into, int room)
{
	if (__builtin_expect(queue->holding, 0)) {
		queue->holding = false;
		*into = queue->held;
		return 1;
	}
	return ibv_poll_cq(queue->cq, room, into);
}

// stride_fail records the cause of failure, given completions of which the first has failed.
void stride_fail(struct stride_queue *queue, const struct ibv_wc *completions, int count);

// These return how many they handled. A failure is left in queue->error or queue->failed.
int stride_post(struct stride_queue *queue, const struct stride_request *batch, int count);
int stride_poll(struct stride_queue *queue, struct stride_completion *into, int room);

// stride_wait returns 0 or an errno.
int stride_wait(struct stride_queue *queue, int64_t nanoseconds);
