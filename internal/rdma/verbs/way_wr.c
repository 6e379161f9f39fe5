// The loops over ibv_wr_*, which needs no request in memory.
#include "way_verbs.h"

struct poster {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	const struct stride_qp_state *states;
	// call is compiled for the loop's kind of message.
	int (*call)(const struct poster *, const struct list *);
	struct receiver receiver;
};

STRIDE_INLINED int call_for(const struct poster *p, const struct list *list, const uint8_t op, const bool is_inline)
{
	const struct stride_request *message = &p->loop->message;
	const struct stride_qp_state *state = &p->states[list->qp];
	const struct stride_destination *to = p->queue->destinations ? &p->queue->destinations[list->qp] : NULL;
	const unsigned flags = is_inline ? IBV_SEND_INLINE : 0; // rxe needs it here too
	const uint32_t last = list->signal_last ? list->count - 1 : UINT32_MAX;
	const uint64_t step = p->loop->slot_bytes, span = step * p->loop->slots;
	uint64_t offset = slot_offset(p->loop, list->first);
	uint32_t signalled = list->signal_first < last ? list->signal_first : last;
	struct ibv_qp_ex *qp = p->queue->qps[list->qp].extended;

	ibv_wr_start(qp);
	for (uint32_t i = 0; i < list->count; i++) {
		qp->wr_flags = flags;
		if (i == signalled) {
			qp->wr_flags = flags | IBV_SEND_SIGNALED;
			qp->wr_id = list->first + i + 1;
			signalled = i + list->signal_every < last ? i + list->signal_every : last;
		}
		const uint64_t own = state->own + offset, remote = state->remote + offset;
		switch (op) {
		case STRIDE_SEND:
			ibv_wr_send(qp);
			break;
		case STRIDE_SEND_IMMEDIATE:
			ibv_wr_send_imm(qp, htobe32(list->immediate + i));
			break;
		case STRIDE_WRITE:
			ibv_wr_rdma_write(qp, state->remote_key, remote);
			break;
		case STRIDE_WRITE_IMMEDIATE:
			ibv_wr_rdma_write_imm(qp, state->remote_key, remote, htobe32(list->immediate + i));
			break;
		case STRIDE_READ:
			ibv_wr_rdma_read(qp, state->remote_key, remote);
			break;
		case STRIDE_FETCH_ADD:
			ibv_wr_atomic_fetch_add(qp, state->remote_key, remote, message->operand);
			break;
		default:
			ibv_wr_atomic_cmp_swp(qp, state->remote_key, remote, message->operand, message->swap);
		}
		if (to)
			stride_address_wr(qp, to);
		if (is_inline)
			ibv_wr_set_inline_data(qp, (void *)(uintptr_t)own, message->length);
		else
			ibv_wr_set_sge(qp, message->local_key, own, message->length);
		offset = offset + step == span ? 0 : offset + step;
	}
	return ibv_wr_complete(qp);
}

#define COMPILE_CALL(name, op, is_inline)                                \
	static int name(const struct poster *p, const struct list *list) \
	{                                                                \
		return call_for(p, list, op, is_inline);                 \
	}

COMPILE_CALL(call_send, STRIDE_SEND, false)
COMPILE_CALL(call_send_inline, STRIDE_SEND, true)
COMPILE_CALL(call_write, STRIDE_WRITE, false)
COMPILE_CALL(call_write_inline, STRIDE_WRITE, true)
COMPILE_CALL(call_read, STRIDE_READ, false)
COMPILE_CALL(call_other, p->loop->message.op, stride_goes_inline(&p->loop->message))

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	const bool is_inline = stride_goes_inline(&loop->message);
	p->queue = queue;
	p->loop = loop;
	p->states = states;
	switch (loop->message.op) {
	case STRIDE_SEND:
		p->call = is_inline ? call_send_inline : call_send;
		break;
	case STRIDE_WRITE:
		p->call = is_inline ? call_write_inline : call_write;
		break;
	case STRIDE_READ:
		p->call = call_read;
		break;
	default:
		p->call = call_other;
	}
	open_receiver(&p->receiver, queue, loop, states);
	return true;
}

static void close_poster(struct poster *p)
{
}

STRIDE_INLINED int post_list(struct poster *p, const struct list *list)
{
	return p->call(p, list);
}

STRIDE_INLINED void prepare_lone(struct poster *p, const struct list *list)
{
}

STRIDE_INLINED int post_lone(struct poster *p, const struct list *list)
{
	return p->call(p, list);
}

STRIDE_INLINED int post_receives(struct poster *p, uint32_t qp, uint64_t first, uint32_t count)
{
	return post_receive_chain(&p->receiver, qp, first, count);
}

#include "roundtrips.h"
#include "stream.h"

const struct stride_way stride_by_wr = {stream, round_trips};
