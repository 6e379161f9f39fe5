// What the ways for a loop with a placement share. They are compiled apart, so that it costs other loops nothing.
#pragma once

#define PLACED 1

#include "way.h"

// new_receives makes the requests that post_placed_receives works in. It returns NULL if it is out of memory.
static inline struct stride_request *new_receives(const struct stride_loop *loop)
{
	const size_t count = STRIDE_REAP + loop->placement->receive_list;
	struct stride_request *receives = malloc(count * sizeof *receives);
	for (size_t i = 0; receives && i < count; i++)
		receives[i] = loop->receives ? loop->data_receive : loop->credit_receive;
	return receives;
}

STRIDE_INLINED int replace_receives(struct stride_queue *queue, const struct stride_loop *loop,
				    struct stride_request *receives, uint32_t qp, uint64_t first, uint32_t count)
{
	const struct stride_placement placement = *loop->placement;
	struct walk walk = walk_from(&placement, qp, first + placement.receives_ahead);
	for (uint32_t i = 0; i < count; i++) {
		receives[i].qp = qp;
		if (loop->receives)
			place_receive(&receives[i], next_spot(&placement, &walk), loop->receive_prefix);
	}
	stride_post(queue, receives, count);
	return queue->error;
}

// post_placed_receives is post_receives. With a receive list, it replaces only the lists that are now used up.
static inline int post_placed_receives(struct stride_queue *queue, const struct stride_loop *loop,
				       struct stride_request *receives, uint32_t qp, uint64_t first, uint32_t count)
{
	const uint32_t list = loop->placement->receive_list;
	if (list <= 1 || !loop->receives)
		return replace_receives(queue, loop, receives, qp, first, count);
	int error = 0;
	for (uint64_t from = first - first % list; !error && from + list <= first + count; from += list)
		error = replace_receives(queue, loop, receives, qp, from, list);
	return error;
}

// lone_spot goes by the trip where probes may be lost, since the two ends' counts then part.
STRIDE_INLINED struct spot lone_spot(const struct stride_loop *loop, const struct list *list)
{
	const bool carries_trip = loop->lossy && loop->reply == STRIDE_BY_MESSAGE;
	const uint64_t number = carries_trip ? (list->immediate - 1) / loop->placement->qps : list->first;
	return spot_of(loop->placement, list->qp, number);
}
