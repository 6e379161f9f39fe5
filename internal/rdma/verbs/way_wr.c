// The loops over ibv_wr_*, which needs no request in memory.
#include "way_verbs.h"

struct poster {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	const struct stride_qp_state *states;
	uint64_t *offsets;
	// call is compiled for the loop's kind of message.
	int (*call)(const struct poster *, const struct list *);
	struct receiver receiver;
};

// The constants that a call is compiled for.
struct kind {
	uint8_t op;
	bool is_inline;
	enum stride_destination_kind to;
};

// add_message adds the message at addr, and counts the request's immediate data on.
STRIDE_INLINED void add_message(struct ibv_qp_ex *qp, const struct kind kind, struct stride_request *request,
				uint64_t addr, uint64_t to_remote, const struct stride_destination *to)
{
	const uint64_t remote = addr + to_remote;
	switch (kind.op) {
	case STRIDE_SEND:
		ibv_wr_send(qp);
		break;
	case STRIDE_SEND_IMMEDIATE:
		ibv_wr_send_imm(qp, htobe32(request->immediate));
		break;
	case STRIDE_WRITE:
		ibv_wr_rdma_write(qp, request->remote_key, remote);
		break;
	case STRIDE_WRITE_IMMEDIATE:
		ibv_wr_rdma_write_imm(qp, request->remote_key, remote, htobe32(request->immediate));
		break;
	case STRIDE_READ:
		ibv_wr_rdma_read(qp, request->remote_key, remote);
		break;
	case STRIDE_FETCH_ADD:
		ibv_wr_atomic_fetch_add(qp, request->remote_key, remote, request->operand);
		break;
	default:
		ibv_wr_atomic_cmp_swp(qp, request->remote_key, remote, request->operand, request->swap);
	}
	if (kind.to != STRIDE_TO_NOWHERE)
		stride_address_wr(qp, to);
	if (kind.is_inline)
		ibv_wr_set_inline_data(qp, (void *)(uintptr_t)addr, request->length);
	else
		ibv_wr_set_sge(qp, request->local_key, addr, request->length);
	request->immediate++;
}

// call_for sets the flags only where they change, so that most messages cost their two calls and little else.
STRIDE_INLINED int call_for(const struct poster *p, const struct list *list, const struct kind kind)
{
	const struct stride_qp_state *state = &p->states[list->qp];
	struct stride_destination to = {0};
	if (kind.to != STRIDE_TO_NOWHERE)
		to = p->queue->destinations[list->qp];
	to.kind = kind.to;
	const unsigned flags = kind.is_inline ? IBV_SEND_INLINE : 0; // rxe needs it here too
	const uint64_t own = state->own, to_remote = state->remote - own;
	const uint64_t *offset = &p->offsets[list->first & (p->loop->slots - 1)];
	struct ibv_qp_ex *qp = p->queue->qps[list->qp].extended;
	struct stride_request request = p->loop->message;
	request.remote_key = state->remote_key;
	request.immediate = list->immediate;

	ibv_wr_start(qp);
	if (list->signal_every == 1 && list->signal_first == 0) {
		qp->wr_flags = flags | IBV_SEND_SIGNALED;
		qp->wr_id = list->first;
		for (const uint64_t *const stop = offset + list->count; offset != stop; offset++) {
			qp->wr_id++;
			add_message(qp, kind, &request, own + *offset, to_remote, &to);
		}
		return ibv_wr_complete(qp);
	}
	uint32_t signalled = list->signal_first;
	for (uint32_t done = 0, end; done < list->count; done = end) {
		// A stretch is one signalled message, or those before the next.
		if (list->signal_last && signalled >= list->count)
			signalled = list->count - 1;
		if (done == signalled) {
			end = done + 1;
			signalled += list->signal_every;
			qp->wr_id = list->first + end;
			qp->wr_flags = flags | IBV_SEND_SIGNALED;
		} else {
			end = signalled < list->count ? signalled : list->count;
			qp->wr_flags = flags;
		}
		const uint64_t *const stop = offset + (end - done);
		do
			add_message(qp, kind, &request, own + *offset, to_remote, &to);
		while (++offset != stop);
	}
	return ibv_wr_complete(qp);
}

static inline struct kind kind_of(const struct poster *p)
{
	const struct stride_request *message = &p->loop->message;
	const struct stride_destination *to = p->queue->destinations; // which are all of one kind
	return (struct kind){message->op, stride_goes_inline(message), to ? to->kind : STRIDE_TO_NOWHERE};
}

static int call_for_any(const struct poster *p, const struct list *list)
{
	return call_for(p, list, kind_of(p));
}

// One kind of message's calls: on a connected QP, on one whose requests carry an address, and on XRC and DC.
struct calls {
	int (*connected)(const struct poster *, const struct list *);
	int (*datagram)(const struct poster *, const struct list *);
	int (*other)(const struct poster *, const struct list *);
};

#define COMPILE_CALL(name, op, is_inline, to)                               \
	static int name(const struct poster *p, const struct list *list)    \
	{                                                                   \
		return call_for(p, list, (struct kind){op, is_inline, to}); \
	}

#define COMPILE_CALLS(name, op, is_inline)                                  \
	COMPILE_CALL(name##_connected, op, is_inline, STRIDE_TO_NOWHERE)    \
	COMPILE_CALL(name##_datagram, op, is_inline, STRIDE_TO_DATAGRAM_QP) \
	COMPILE_CALL(name##_other, op, is_inline, kind_of(p).to)            \
	static const struct calls name = {name##_connected, name##_datagram, name##_other};

COMPILE_CALLS(sends, STRIDE_SEND, false)
COMPILE_CALLS(inline_sends, STRIDE_SEND, true)
COMPILE_CALLS(writes, STRIDE_WRITE, false)
COMPILE_CALLS(inline_writes, STRIDE_WRITE, true)
COMPILE_CALLS(counted_writes, STRIDE_WRITE_IMMEDIATE, false) // as UC's are
COMPILE_CALLS(inline_counted_writes, STRIDE_WRITE_IMMEDIATE, true)
COMPILE_CALLS(reads, STRIDE_READ, false)

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	static const struct calls *const compiled[STRIDE_RECEIVE][2] = {
		[STRIDE_SEND] = {&sends, &inline_sends},
		[STRIDE_WRITE] = {&writes, &inline_writes},
		[STRIDE_WRITE_IMMEDIATE] = {&counted_writes, &inline_counted_writes},
		[STRIDE_READ] = {&reads},
	};
	p->queue = queue;
	p->loop = loop;
	p->states = states;
	p->offsets = new_offsets(loop);
	const struct kind kind = kind_of(p);
	const struct calls *calls = compiled[kind.op][kind.is_inline];
	if (!calls)
		p->call = call_for_any;
	else if (kind.to == STRIDE_TO_NOWHERE)
		p->call = calls->connected;
	else
		p->call = kind.to == STRIDE_TO_DATAGRAM_QP ? calls->datagram : calls->other;
	open_receiver(&p->receiver, queue, loop, states);
	return p->offsets;
}

static void close_poster(struct poster *p)
{
	free(p->offsets);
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
