// Where a message lies in a working set. rdma.Placement is the reference, and explains each field.
#pragma once

#include "queue.h"

// These three mirror rdma.Step, rdma.Pool and rdma.Extent, which the loops use in place.
struct stride_step {
	uint32_t size, pool, rank;
	bool is_inline;
};

struct stride_pool {
	uint64_t blocks, block_bytes, per_cycle, per_qp, spare, shuffle_mask;
	uint32_t shuffle_shift, receive_bytes, first_extent, extents;
};

struct stride_extent {
	uint64_t own, exposed, remote;
	uint32_t own_key, exposed_key, remote_key;
};

struct stride_placement {
	const struct stride_step *steps;
	const struct stride_pool *pools;
	const struct stride_extent *extents;
	uint64_t step_count, qps, receives_ahead;
	uint32_t receive_list;
};

enum { STRIDE_MARK = 1 };

struct spot {
	const struct stride_step *step;
	const struct stride_pool *pool;
	const struct stride_extent *extent;
	uint64_t offset;
};

// A walk goes through one QP's messages in order.
struct walk {
	uint64_t qp, cycle, step;
};

STRIDE_INLINED struct walk walk_from(const struct stride_placement *placement, uint32_t qp, uint64_t message)
{
	return (struct walk){qp, message / placement->step_count, message % placement->step_count};
}

STRIDE_INLINED uint64_t shuffle(const struct stride_pool *pool, uint64_t block)
{
	do {
		block = (block * 0xbf58476d1ce4e5b9 + 0x9e3779b97f4a7c15) & pool->shuffle_mask;
		block ^= block >> pool->shuffle_shift;
		block = block * 0x94d049bb133111eb & pool->shuffle_mask;
		block ^= block >> pool->shuffle_shift;
	} while (block >= pool->blocks);
	return block;
}

STRIDE_INLINED struct spot next_spot(const struct stride_placement *placement, struct walk *walk)
{
	const struct stride_step *step = &placement->steps[walk->step];
	const struct stride_pool *pool = &placement->pools[step->pool];
	const uint64_t visit = walk->cycle * pool->per_cycle + step->rank;
	if (++walk->step == placement->step_count) {
		walk->step = 0;
		walk->cycle++;
	}
	uint64_t block;
	if (__builtin_expect(pool->per_qp, 1))
		block = visit % (pool->per_qp + (walk->qp < pool->spare)) * placement->qps + walk->qp;
	else
		block = walk->qp % pool->blocks;
	if (pool->shuffle_mask)
		block = shuffle(pool, block);
	const struct stride_extent *extent = &placement->extents[pool->first_extent];
	if (pool->extents > 1) {
		extent += block % pool->extents;
		block /= pool->extents;
	}
	return (struct spot){step, pool, extent, block * pool->block_bytes};
}

STRIDE_INLINED struct spot spot_of(const struct stride_placement *placement, uint32_t qp, uint64_t message)
{
	struct walk walk = walk_from(placement, qp, message);
	return next_spot(placement, &walk);
}

STRIDE_INLINED void place_message(struct stride_request *message, struct spot spot)
{
	message->addr = spot.extent->own + spot.offset;
	message->length = spot.step->size;
	message->local_key = spot.extent->own_key;
	message->remote_addr = spot.extent->remote + spot.offset;
	message->remote_key = spot.extent->remote_key;
	message->flags = spot.step->is_inline ? STRIDE_INLINE : 0;
}

STRIDE_INLINED void place_receive(struct stride_request *receive, struct spot spot, uint32_t prefix)
{
	receive->addr = spot.extent->exposed + spot.offset - prefix;
	receive->length = spot.pool->receive_bytes + prefix;
	receive->local_key = spot.extent->exposed_key;
}
