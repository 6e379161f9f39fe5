// The loops with a placement, over a ConnectX's own rings.
#include <errno.h>

#include "way_placed.h"

#include "way_direct.h"

struct poster {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	struct stride_request *receives;
	struct stride_request lone; // what prepare_lone has readied
};

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	*p = (struct poster){queue, loop, new_receives(loop), loop->message};
	return p->receives;
}

static void close_poster(struct poster *p)
{
	free(p->receives);
}

// write_message returns how many blocks the WQE takes, or 0 if they are more than room.
STRIDE_INLINED uint32_t write_message(const struct stride_send_ring *ring, uint32_t counter, uint32_t room,
				      const struct stride_request *message)
{
	if (!stride_goes_inline(message)) {
		if (__builtin_expect(!room, 0))
			return 0;
		write_wqe(ring, counter, message, POINTED_TO);
		return 1;
	}
	const enum payload payload = payload_of(message);
	const uint32_t blocks = blocks_of(message, payload);
	if (__builtin_expect(blocks > room, 0))
		return 0;
	write_wqe(ring, counter, message, payload);
	return blocks;
}

// post_list_of works on copies, which the compiler knows that no store to the ring can change.
STRIDE_INLINED int post_list_of(const struct poster *p, const struct list list, const uint8_t op)
{
	struct stride_direct *direct = p->queue->direct;
	struct stride_direct_qp *qp = &direct->qps[list.qp];
	const struct stride_send_ring ring = qp->ring;
	const struct stride_placement placement = *p->loop->placement;
	struct walk walk = walk_from(&placement, list.qp, list.first);
	struct stride_request message = p->loop->message;
	message.op = op;

	const uint32_t full = qp->freed + ring.mask + 1;
	uint32_t counter = qp->head, blocks = 0, signalled = list.signal_first;
	for (uint32_t i = 0; i < list.count; i++) {
		counter += blocks;
		place_message(&message, next_spot(&placement, &walk));
		message.immediate = list.immediate + i;
		blocks = write_message(&ring, counter, full - counter, &message);
		if (!blocks)
			return ENOMEM;
		if (i == signalled) {
			signal_wqe(&ring, counter, blocks, list.first + i + 1);
			signalled += list.signal_every;
		}
	}
	if (list.signal_last)
		signal_wqe(&ring, counter, blocks, list.first + list.count);
	qp->head = counter + blocks;
	const bool blueflame = list.count == 1 && takes_blueflame(direct, &message, payload_of(&message));
	ring_doorbell(direct, &ring, counter, blocks, blueflame);
	return 0;
}

STRIDE_INLINED int post_list(struct poster *p, const struct list *list)
{
	const uint8_t op = p->loop->message.op;
	if (op == STRIDE_WRITE)
		return post_list_of(p, *list, STRIDE_WRITE);
	if (op == STRIDE_READ)
		return post_list_of(p, *list, STRIDE_READ);
	return post_list_of(p, *list, op);
}

STRIDE_INLINED void prepare_lone(struct poster *p, const struct list *list)
{
	place_message(&p->lone, lone_spot(p->loop, list));
	p->lone.immediate = list->immediate;
}

STRIDE_INLINED int post_lone(struct poster *p, const struct list *list)
{
	struct stride_direct *direct = p->queue->direct;
	struct stride_direct_qp *qp = &direct->qps[list->qp];
	const struct stride_send_ring ring = qp->ring;
	const struct stride_request message = p->lone;
	const uint32_t counter = qp->head;
	const uint32_t blocks = write_message(&ring, counter, qp->freed + ring.mask + 1 - counter, &message);
	if (!blocks)
		return ENOMEM;
	if (list->signal_last)
		signal_wqe(&ring, counter, blocks, list->first + 1);
	qp->head = counter + blocks;
	ring_doorbell(direct, &ring, counter, blocks, takes_blueflame(direct, &message, payload_of(&message)));
	return 0;
}

STRIDE_INLINED int post_receives(struct poster *p, uint32_t qp, uint64_t first, uint32_t count)
{
	return post_placed_receives(p->queue, p->loop, p->receives, qp, first, count);
}

#include "roundtrips.h"
#include "stream.h"

const struct stride_way stride_placed_by_direct = {stream, round_trips};
