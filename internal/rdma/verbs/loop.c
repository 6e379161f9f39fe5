#include "loop.h"

static const struct stride_way *way_of(const struct stride_queue *queue, const struct stride_loop *loop)
{
	if (loop->placement)
		return queue->direct ? &stride_placed_by_direct : &stride_placed_by_verbs;
	if (queue->direct)
		return &stride_by_direct;
	// A chain can be posted through ibv_wr_* too, one request at a time.
	return queue->qps->extended && !queue->qps->posts_singly ? &stride_by_wr : &stride_by_chain;
}

enum stride_outcome stride_stream(struct stride_queue *queue, const struct stride_loop *loop,
				  struct stride_qp_state *states, struct stride_meter *meter)
{
	return way_of(queue, loop)->stream(queue, loop, states, meter);
}

enum stride_outcome stride_round_trips(struct stride_queue *queue, const struct stride_loop *loop,
				       struct stride_qp_state *states, struct stride_meter *meter,
				       struct stride_samples *samples)
{
	return way_of(queue, loop)->round_trips(queue, loop, states, meter, samples);
}
