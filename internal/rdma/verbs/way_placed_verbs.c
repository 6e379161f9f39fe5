// The loops with a placement, over ibv_post_send or ibv_wr_*.
#include "way_placed.h"

#include "way_verbs.h"

struct poster {
	struct stride_queue *queue;
	const struct stride_loop *loop;
	struct stride_send *sends;
	struct stride_request *receives;
};

static bool open_poster(struct poster *p, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states)
{
	*p = (struct poster){queue, loop, calloc(loop->post_list, sizeof *p->sends), new_receives(loop)};
	for (uint32_t i = 0; p->sends && i < loop->post_list; i++)
		stride_build_send(queue, &p->sends[i], &loop->message);
	return p->sends && p->receives;
}

static void close_poster(struct poster *p)
{
	free(p->sends);
	free(p->receives);
}

STRIDE_INLINED void place_send(struct stride_send *send, uint8_t op, struct spot spot)
{
	const struct stride_extent *extent = spot.extent;
	send->sge = (struct ibv_sge){extent->own + spot.offset, spot.step->size, extent->own_key};
	send->wr.send_flags = spot.step->is_inline ? IBV_SEND_INLINE : 0;
	if (op >= STRIDE_FETCH_ADD) {
		send->wr.wr.atomic.remote_addr = extent->remote + spot.offset;
		send->wr.wr.atomic.rkey = extent->remote_key;
	} else if (op >= STRIDE_WRITE) {
		send->wr.wr.rdma.remote_addr = extent->remote + spot.offset;
		send->wr.wr.rdma.rkey = extent->remote_key;
	}
}

STRIDE_INLINED void signal_send(struct stride_send *send, uint64_t id)
{
	send->wr.send_flags |= IBV_SEND_SIGNALED;
	send->wr.wr_id = id;
}

// complete_list adds to placed requests what the QP and their numbers decide.
STRIDE_INLINED void complete_list(struct poster *p, const struct list *list)
{
	if (stride_has_immediate(p->loop->message.op))
		for (uint32_t i = 0; i < list->count; i++)
			p->sends[i].wr.imm_data = htobe32(list->immediate + i);
	if (p->queue->destinations)
		for (uint32_t i = 0; i < list->count; i++)
			stride_address_send(&p->sends[i], &p->queue->destinations[list->qp]);
	for (uint32_t i = list->signal_first; i < list->count; i += list->signal_every)
		signal_send(&p->sends[i], list->first + i + 1);
	if (list->signal_last)
		signal_send(&p->sends[list->count - 1], list->first + list->count);
}

STRIDE_INLINED int post_completed(struct poster *p, const struct list *list)
{
	struct stride_send *last = &p->sends[list->count - 1];
	struct ibv_send_wr *refused;
	last->wr.next = NULL;
	int error = stride_post_chain(&p->queue->qps[list->qp], p->sends, &refused);
	last->wr.next = &last[1].wr;
	return error;
}

STRIDE_INLINED int post_list(struct poster *p, const struct list *list)
{
	const struct stride_placement placement = *p->loop->placement;
	const uint8_t op = p->loop->message.op;
	struct walk walk = walk_from(&placement, list->qp, list->first);
	for (struct stride_send *send = p->sends, *stop = send + list->count; send != stop; send++)
		place_send(send, op, next_spot(&placement, &walk));
	complete_list(p, list);
	return post_completed(p, list);
}

STRIDE_INLINED void prepare_lone(struct poster *p, const struct list *list)
{
	place_send(p->sends, p->loop->message.op, lone_spot(p->loop, list));
	complete_list(p, list);
}

STRIDE_INLINED int post_lone(struct poster *p, const struct list *list)
{
	return post_completed(p, list);
}

STRIDE_INLINED int post_receives(struct poster *p, uint32_t qp, uint64_t first, uint32_t count)
{
	return post_placed_receives(p->queue, p->loop, p->receives, qp, first, count);
}

#include "roundtrips.h"
#include "stream.h"

const struct stride_way stride_placed_by_verbs = {stream, round_trips};
