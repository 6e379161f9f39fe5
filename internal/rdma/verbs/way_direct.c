// The loops over a ConnectX's own rings.
#include <errno.h>

#include "way_direct.h"

struct poster;

// The two ways to write one kind of message, compiled for it.
struct writers {
	void (*list)(const struct poster *, const struct list *);
	void (*lone)(const struct poster *);
};

struct poster {
	struct stride_direct *direct;
	const struct stride_loop *loop;
	const struct stride_qp_state *states;
	uint64_t *offsets;
	struct writers write;
	uint32_t blocks; // of each message
	bool blueflame;  // for a lone one

	// What prepare_lone has readied.
	struct stride_request lone;
	struct stride_direct_qp *lone_qp;
	int lone_error;
};

// write_list works on copies, which the compiler knows that no store to the ring can change.
STRIDE_INLINED void write_list(const struct poster *p, const struct list *list, const uint8_t op,
			       const enum payload payload)
{
	const struct stride_qp_state state = p->states[list->qp];
	const struct stride_send_ring ring = p->direct->qps[list->qp].ring;
	struct stride_request message = p->loop->message;
	message.op = op;
	message.remote_key = state.remote_key;
	message.immediate = list->immediate;

	const uint32_t blocks = blocks_of(&message, payload);
	uint32_t counter = p->direct->qps[list->qp].head;
	const uint64_t *offset = &p->offsets[list->first & (p->loop->slots - 1)];
	const uint64_t *const stop = offset + list->count;
	do {
		message.addr = state.own + *offset;
		message.remote_addr = state.remote + *offset;
		write_wqe(&ring, counter, &message, payload);
		message.immediate++;
		counter += blocks;
	} while (++offset != stop);
}

// write_lone rings the doorbell too.
STRIDE_INLINED void write_lone(const struct poster *p, const uint8_t op, const enum payload payload)
{
	struct stride_direct_qp *qp = p->lone_qp;
	const struct stride_send_ring ring = qp->ring;
	struct stride_request message = p->lone;
	message.op = op;
	const uint32_t counter = qp->head, blocks = blocks_of(&message, payload);
	write_wqe(&ring, counter, &message, payload);
	if (message.flags & STRIDE_SIGNALLED)
		signal_wqe(&ring, counter, blocks, message.id);
	qp->head = counter + blocks;
	ring_doorbell(p->direct, &ring, counter, blocks, p->blueflame);
}

#define COMPILE_WRITERS(name, op, payload)                                       \
	static void name##_list(const struct poster *p, const struct list *list) \
	{                                                                        \
		write_list(p, list, op, payload);                                \
	}                                                                        \
	static void name##_lone(const struct poster *p)                          \
	{                                                                        \
		write_lone(p, op, payload);                                      \
	}                                                                        \
	static const struct writers name = {name##_list, name##_lone};

COMPILE_WRITERS(sends, STRIDE_SEND, POINTED_TO)
COMPILE_WRITERS(short_sends, STRIDE_SEND, INLINE_IN_BLOCK)
COMPILE_WRITERS(writes, STRIDE_WRITE, POINTED_TO)
COMPILE_WRITERS(short_writes, STRIDE_WRITE, INLINE_IN_BLOCK)
COMPILE_WRITERS(reads, STRIDE_READ, POINTED_TO)
COMPILE_WRITERS(fetch_adds, STRIDE_FETCH_ADD, POINTED_TO)
COMPILE_WRITERS(any_kind, p->lone.op, payload_of(&p->lone))

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	static const struct writers *const compiled[STRIDE_RECEIVE][INLINE_PAST_BLOCK + 1] = {
		[STRIDE_SEND] = {[POINTED_TO] = &sends, [INLINE_IN_BLOCK] = &short_sends},
		[STRIDE_WRITE] = {[POINTED_TO] = &writes, [INLINE_IN_BLOCK] = &short_writes},
		[STRIDE_READ] = {[POINTED_TO] = &reads},
		[STRIDE_FETCH_ADD] = {[POINTED_TO] = &fetch_adds},
	};
	const struct stride_request *message = &loop->message;
	const enum payload payload = payload_of(message);
	*p = (struct poster){
		.direct = queue->direct,
		.loop = loop,
		.states = states,
		.offsets = new_offsets(loop),
		.write = compiled[message->op][payload] ? *compiled[message->op][payload] : any_kind,
		.lone = *message,
		.blocks = blocks_of(message, payload),
		.blueflame = takes_blueflame(queue->direct, message, payload),
	};
	return p->offsets;
}

static void close_poster(struct poster *p)
{
	free(p->offsets);
}

STRIDE_INLINED int post_list(struct poster *p, const struct list *list)
{
	struct stride_direct_qp *qp = &p->direct->qps[list->qp];
	const uint32_t blocks = p->blocks, first = qp->head, last = first + (list->count - 1) * blocks;
	if (__builtin_expect(!has_room(qp, list->count * blocks), 0))
		return ENOMEM;
	p->write.list(p, list);
	for (uint32_t i = list->signal_first; i < list->count; i += list->signal_every)
		signal_wqe(&qp->ring, first + i * blocks, blocks, list->first + i + 1);
	if (list->signal_last)
		signal_wqe(&qp->ring, last, blocks, list->first + list->count);
	qp->head = last + blocks;
	ring_doorbell(p->direct, &qp->ring, last, blocks, list->count == 1 && p->blueflame);
	return 0;
}

// prepare_lone leaves the ring alone: a sample includes the writing of its WQE, as it does through verbs.
STRIDE_INLINED void prepare_lone(struct poster *p, const struct list *list)
{
	const struct stride_qp_state *state = &p->states[list->qp];
	const uint64_t offset = p->offsets[list->first & (p->loop->slots - 1)];
	p->lone.id = list->first + 1;
	p->lone.addr = state->own + offset;
	p->lone.remote_addr = state->remote + offset;
	p->lone.remote_key = state->remote_key;
	p->lone.immediate = list->immediate;
	p->lone.flags = p->loop->message.flags | (list->signal_last ? STRIDE_SIGNALLED : 0);
	p->lone_qp = &p->direct->qps[list->qp];
	p->lone_error = has_room(p->lone_qp, p->blocks) ? 0 : ENOMEM;
}

STRIDE_INLINED int post_lone(struct poster *p, const struct list *list)
{
	if (__builtin_expect(p->lone_error, 0))
		return p->lone_error;
	p->write.lone(p);
	return 0;
}

STRIDE_INLINED int post_receives(struct poster *p, uint32_t index, uint64_t first, uint32_t count)
{
	const struct stride_loop *loop = p->loop;
	const struct stride_direct_qp qp = p->direct->qps[index];
	if (__builtin_expect(!has_room_to_receive(&qp, count), 0))
		return ENOMEM;
	struct stride_request receive = loop->receives ? loop->data_receive : loop->credit_receive;
	const uint64_t base = loop->receives ? p->states[index].exposed : receive.addr;
	const uint64_t step = loop->receives ? loop->slot_bytes : 0, mask = loop->slots - 1;
	for (uint32_t i = 0; i < count; i++) {
		receive.addr = base + ((first + i) & mask) * step;
		write_receive(&qp, qp.receive_head + i, &receive);
	}
	add_receives(&p->direct->qps[index], count);
	return 0;
}

#include "roundtrips.h"
#include "stream.h"

const struct stride_way stride_by_direct = {stream, round_trips};
