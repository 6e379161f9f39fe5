// What the ways that go through libibverbs share: receives and completions.
#pragma once

#include "way.h"

struct receiver {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	const struct stride_qp_state *states;
	struct stride_receive chain[STRIDE_REAP];
};

static inline void open_receiver(struct receiver *r, struct stride_queue *queue, const struct stride_loop *loop,
			  const struct stride_qp_state *states)
{
	r->queue = queue;
	r->loop = loop;
	r->states = states;
	for (int i = 0; i < STRIDE_REAP; i++)
		stride_build_receive(&r->chain[i], loop->receives ? &loop->data_receive : &loop->credit_receive);
}

STRIDE_INLINED int post_receive_chain(struct receiver *r, uint32_t qp, uint64_t first, uint32_t count)
{
	const struct stride_loop *loop = r->loop;
	if (loop->receives) {
		const uint64_t base = r->states[qp].exposed - loop->receive_prefix;
		const uint64_t step = loop->slot_bytes, mask = loop->slots - 1;
		// Only the Go loop reads a receive's ID, to verify the data.
		for (uint32_t i = 0; i < count; i++)
			r->chain[i].sge.addr = base + ((first + i) & mask) * step;
	}
	struct stride_receive *last = &r->chain[count - 1];
	struct ibv_recv_wr *refused;
	last->wr.next = NULL;
	int error = stride_post_receives(r->queue, qp, r->chain, &refused);
	last->wr.next = &last[1].wr;
	return error;
}

enum { TRIP_REAP = 16 };

struct reaped {
	struct ibv_wc completions[STRIDE_REAP];
};

STRIDE_INLINED int reap(struct stride_queue *queue, struct reaped *reaped, int room)
{
	return stride_reap(queue, reaped->completions, room);
}

STRIDE_INLINED bool are_alike(const struct ibv_wc *a, const struct ibv_wc *b)
{
	return a->qp_num == b->qp_num && a->status == b->status && a->opcode == b->opcode;
}

STRIDE_INLINED bool take_run(struct stride_queue *queue, struct reaped *reaped, int at, int count, bool merge,
			     struct run *run)
{
	const struct ibv_wc *first = &reaped->completions[at], *end = &reaped->completions[count];
	if (__builtin_expect(first->status != IBV_WC_SUCCESS, 0)) {
		stride_fail(queue, first, count - at);
		return false;
	}
	const struct ibv_wc *last = first;
	run->count = 1;
	while (merge && last + 1 < end && are_alike(first, last + 1)) {
		last++;
		run->count++;
	}
	run->qp = queue->qp_count == 1 ? 0 : stride_qp_index(queue, first->qp_num);
	run->received = first->opcode & IBV_WC_RECV;
	if (PLACED && run->received)
		for (const struct ibv_wc *wc = first; wc <= last; wc++)
			queue->received_bytes += wc->byte_len;
	run->id = last->wr_id;
	run->immediate = last->wc_flags & IBV_WC_WITH_IMM ? be32toh(last->imm_data) : 0;
	return true;
}
