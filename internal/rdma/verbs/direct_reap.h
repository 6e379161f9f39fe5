// The direct path's completions, read as libmlx5's mlx5_poll_cq reads them.
#pragma once

#include "direct_send.h"

// cqe_at gives the half that describes the completion, where a CQE has 128 bytes.
STRIDE_INLINED const struct mlx5_cqe *cqe_at(const struct stride_mlx5_cq *cq, uint32_t counter)
{
	const size_t entry = counter & (cq->count - 1);
	return (const struct mlx5_cqe *)((const uint8_t *)cq->start + (entry + 1) * cq->stride) - 1;
}

// is_ready is get_sw_cqe's test: the NIC has written the entry on this lap of the ring.
STRIDE_INLINED bool is_ready(const struct stride_mlx5_cq *cq, uint32_t counter)
{
	const uint8_t state = *(const volatile uint8_t *)&cqe_at(cq, counter)->kind_and_owner;
	return (state & MLX5_CQE_OWNER) == !!(counter & cq->count) && state >> 4 != MLX5_CQE_EMPTY;
}

// count_ready counts the next completions, up to room. Only those may be read.
STRIDE_INLINED int count_ready(const struct stride_direct *direct, int room)
{
	int count = 0;
	while (count < room && is_ready(&direct->cq, direct->consumed + count))
		count++;
	if (count)
		udma_from_device_barrier(); // mlx5_get_next_cqe: every owner bit, then the entries
	return count;
}

// consume gives entries back to the NIC, as update_cons_index does. The release keeps their loads ahead of it.
STRIDE_INLINED void consume(struct stride_direct *direct, uint32_t count)
{
	direct->consumed += count;
	const __be32 record = htobe32(direct->consumed & 0xffffff);
	__atomic_store_n(&direct->cq.records[MLX5_CONSUMED_RECORD], record, __ATOMIC_RELEASE);
}

// is_sent leaves out a CQE with a payload, which only a QP that signals every request gets for a send.
STRIDE_INLINED bool is_sent(const struct mlx5_cqe *cqe)
{
	return (cqe->kind_and_owner & ~(MLX5_CQE_OWNER | MLX5_CQE_SOLICITED)) == MLX5_CQE_SENT << 4;
}

STRIDE_INLINED bool is_received(const struct mlx5_cqe *cqe)
{
	const uint8_t kind = cqe->kind_and_owner >> 4;
	return kind >= MLX5_CQE_WRITE_IMMEDIATE && kind <= MLX5_CQE_SEND_IMMEDIATE;
}

STRIDE_INLINED uint32_t qp_number_of(const struct mlx5_cqe *cqe)
{
	return be32toh(cqe->qp_number) & 0xffffff;
}

STRIDE_INLINED uint32_t qp_index_of(const struct stride_queue *queue, const struct mlx5_cqe *cqe)
{
	return queue->qp_count == 1 ? 0 : stride_qp_index(queue, qp_number_of(cqe));
}

STRIDE_INLINED uint32_t immediate_of(const struct mlx5_cqe *cqe)
{
	return cqe->kind_and_owner >> 4 == MLX5_CQE_SEND ? 0 : be32toh(cqe->immediate);
}

// finish_send frees the completed WQE and all before it, and returns its ID.
STRIDE_INLINED uint64_t finish_send(struct stride_direct_qp *qp, const struct mlx5_cqe *cqe)
{
	const struct stride_sent *sent = &qp->ring.sent[be16toh(cqe->wqe_counter) & qp->ring.mask];
	qp->freed = sent->end;
	return sent->id;
}

// deliver copies a message that came in its CQE to the receive's buffer, as mlx5_copy_to_recv_wqe does.
// It returns false if the message does not fit.
STRIDE_INLINED bool deliver(const struct mlx5_cqe *cqe, const struct mlx5_data *receive)
{
	if (!(cqe->kind_and_owner & (MLX5_CQE_PAYLOAD_32 | MLX5_CQE_PAYLOAD_64)))
		return true;
	const uint32_t length = be32toh(cqe->length);
	if (__builtin_expect(length > be64toh(receive->length_and_key) >> 32, 0))
		return false;
	const struct mlx5_cqe *from = cqe->kind_and_owner & MLX5_CQE_PAYLOAD_32 ? cqe : cqe - 1;
	copy_short((uint8_t *)(uintptr_t)be64toh(receive->addr), (const uint8_t *)from, length);
	return true;
}
