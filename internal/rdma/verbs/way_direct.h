// What the ways over a ConnectX's own rings share: completions.
#pragma once

#include "direct_reap.h"
#include "way.h"

enum { TRIP_REAP = 1 }; // a look at the entry after the answer would lengthen the sample

struct reaped {}; // completions stay in the ring until they are taken

STRIDE_INLINED int reap(struct stride_queue *queue, struct reaped *reaped, int room)
{
	return count_ready(queue->direct, room);
}

STRIDE_INLINED bool are_alike(const struct mlx5_cqe *a, const struct mlx5_cqe *b)
{
	return a->qp_number == b->qp_number && a->kind_and_owner == b->kind_and_owner;
}

STRIDE_INLINED bool take_run(struct stride_queue *queue, struct reaped *reaped, int at, int count, bool merge,
			     struct run *run)
{
	struct stride_direct *direct = queue->direct;
	const struct stride_mlx5_cq cq = direct->cq;
	const uint32_t consumed = direct->consumed, most = merge ? count - at : 1;
	const struct mlx5_cqe *first = cqe_at(&cq, consumed);
	*run = (struct run){.qp = qp_index_of(queue, first), .received = is_received(first)};
	struct stride_direct_qp *qp = &direct->qps[run->qp];

	uint32_t taken = 0;
	if (is_sent(first)) {
		for (taken = 1; taken < most && are_alike(first, cqe_at(&cq, consumed + taken));)
			taken++;
		run->id = finish_send(qp, cqe_at(&cq, consumed + taken - 1));
	} else if (run->received) {
		const struct mlx5_data *receives = qp->receives;
		const uint32_t tail = qp->receive_tail, mask = qp->receive_mask;
		for (; taken < most; taken++) {
			const struct mlx5_cqe *cqe = cqe_at(&cq, consumed + taken);
			if (!are_alike(first, cqe) || !deliver(cqe, &receives[(tail + taken) & mask]))
				break;
		}
		qp->receive_tail = tail + taken;
	}
	if (__builtin_expect(!taken, 0)) {
		stride_direct_fail(queue);
		return false;
	}
	run->count = taken;
	run->immediate = immediate_of(cqe_at(&cq, consumed + taken - 1));
	consume(direct, taken);
	return true;
}
