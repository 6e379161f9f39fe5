// The loops over ibv_post_send. Its requests are built once, and a list changes as little of them as it can.
#include "way_verbs.h"

struct poster {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	const struct stride_qp_state *states;
	// Entry n is built for slot n mod slots of QP 0, so a lone QP's chain starts at its next slot
	// and needs no more work. Several QPs take turns at the first entries.
	struct stride_send *sends;
	// These save each list a walk through the pointers above.
	const struct stride_qp *qps;
	uint32_t slot_mask;
	bool has_one_qp, has_immediate;

	struct stride_send lone;
	struct stride_qp lone_qp;
	struct receiver receiver;
};

// aim points built requests at a QP's messages from number first on.
STRIDE_INLINED void aim(const struct poster *p, uint32_t qp, uint64_t first, struct stride_send *sends, uint32_t count)
{
	const struct stride_qp_state *state = &p->states[qp];
	const uint64_t own = state->own, remote = state->remote, step = p->loop->slot_bytes, mask = p->slot_mask;
	const uint32_t key = state->remote_key;
	const uint8_t op = p->loop->message.op;
	if (op >= STRIDE_FETCH_ADD) {
		for (uint32_t i = 0; i < count; i++) {
			uint64_t offset = ((first + i) & mask) * step;
			sends[i].sge.addr = own + offset;
			sends[i].wr.wr.atomic.remote_addr = remote + offset;
			sends[i].wr.wr.atomic.rkey = key;
		}
	} else if (op >= STRIDE_WRITE) {
		for (uint32_t i = 0; i < count; i++) {
			uint64_t offset = ((first + i) & mask) * step;
			sends[i].sge.addr = own + offset;
			sends[i].wr.wr.rdma.remote_addr = remote + offset;
			sends[i].wr.wr.rdma.rkey = key;
		}
	} else {
		for (uint32_t i = 0; i < count; i++)
			sends[i].sge.addr = own + ((first + i) & mask) * step;
	}
	if (p->queue->destinations)
		for (uint32_t i = 0; i < count; i++)
			stride_address_send(&sends[i], &p->queue->destinations[qp]);
}

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	const uint32_t count = loop->slots + loop->post_list;
	p->queue = queue;
	p->loop = loop;
	p->states = states;
	p->qps = queue->qps;
	p->slot_mask = loop->slots - 1;
	p->has_one_qp = queue->qp_count == 1;
	p->has_immediate = stride_has_immediate(loop->message.op);
	p->sends = calloc(count, sizeof *p->sends);
	if (!p->sends)
		return false;
	for (uint32_t i = 0; i < count; i++)
		stride_build_send(queue, &p->sends[i], &loop->message);
	aim(p, 0, 0, p->sends, count);
	stride_build_send(queue, &p->lone, &loop->message);
	p->lone.wr.next = NULL;
	open_receiver(&p->receiver, queue, loop, states);
	return true;
}

static void close_poster(struct poster *p)
{
	free(p->sends);
}

STRIDE_INLINED void signal_send(struct stride_send *send, uint64_t id)
{
	send->wr.send_flags |= IBV_SEND_SIGNALED;
	send->wr.wr_id = id;
}

STRIDE_INLINED int post_list(struct poster *p, const struct list *list)
{
	struct stride_send *chain = p->sends;
	if (p->has_one_qp)
		chain += list->first & p->slot_mask;
	else
		aim(p, list->qp, list->first, chain, list->count);
	if (p->has_immediate)
		for (uint32_t i = 0; i < list->count; i++)
			chain[i].wr.imm_data = htobe32(list->immediate + i);
	struct stride_send *last = &chain[list->count - 1];
	// Most lists signal only their last message, which needs no loop.
	const bool signals_inside = list->signal_first < list->count - 1;
	if (signals_inside)
		for (uint32_t i = list->signal_first; i < list->count; i += list->signal_every)
			signal_send(&chain[i], list->first + i + 1);
	if (list->signal_first == list->count - 1 || list->signal_last)
		signal_send(last, list->first + list->count);

	struct ibv_send_wr *refused;
	last->wr.next = NULL;
	int error = stride_post_chain(&p->qps[list->qp], chain, &refused);
	last->wr.next = &last[1].wr;
	last->wr.send_flags &= ~IBV_SEND_SIGNALED;
	if (signals_inside)
		for (uint32_t i = list->signal_first; i < list->count; i += list->signal_every)
			chain[i].wr.send_flags &= ~IBV_SEND_SIGNALED;
	return error;
}

STRIDE_INLINED void prepare_lone(struct poster *p, const struct list *list)
{
	aim(p, list->qp, list->first, &p->lone, 1);
	p->lone.wr.imm_data = htobe32(list->immediate);
	p->lone.wr.send_flags &= ~IBV_SEND_SIGNALED;
	if (list->signal_last)
		signal_send(&p->lone, list->first + 1);
	p->lone_qp = p->qps[list->qp];
}

STRIDE_INLINED int post_lone(struct poster *p, const struct list *list)
{
	struct ibv_send_wr *refused;
	return stride_post_chain(&p->lone_qp, &p->lone, &refused);
}

STRIDE_INLINED int post_receives(struct poster *p, uint32_t qp, uint64_t first, uint32_t count)
{
	return post_receive_chain(&p->receiver, qp, first, count);
}

#include "roundtrips.h"
#include "stream.h"

const struct stride_way stride_by_chain = {stream, round_trips};
