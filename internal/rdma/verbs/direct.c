// A direct queue's plain Post, Poll and Wait, which the engine's Go loops use.
#include <errno.h>

#include "direct_reap.h"

int stride_direct_post_sends(struct stride_queue *queue, const struct stride_request *batch, int count)
{
	struct stride_direct *direct = queue->direct;
	struct stride_direct_qp *qp = &direct->qps[batch->qp];
	uint32_t last = 0;
	int written = 0;
	for (; written < count; written++) {
		const struct stride_request *request = &batch[written];
		if (request->op == STRIDE_RECEIVE || request->qp != batch->qp || stride_check(queue, request))
			break;
		const enum payload payload = payload_of(request);
		const bool too_long = payload >= INLINE_IN_BLOCK && request->length > direct->most_inline;
		const uint32_t blocks = blocks_of(request, payload);
		if (too_long || !has_room(qp, blocks)) {
			queue->error = ENOMEM;
			break;
		}
		last = qp->head;
		write_wqe(&qp->ring, last, request, payload);
		if (request->flags & STRIDE_SIGNALLED)
			signal_wqe(&qp->ring, last, blocks, request->id);
		qp->head += blocks;
	}
	const bool blueflame = written == 1 && takes_blueflame(direct, batch, payload_of(batch));
	if (written)
		ring_doorbell(direct, &qp->ring, last, qp->head - last, blueflame);
	return written;
}

int stride_direct_post_receives(struct stride_queue *queue, const struct stride_request *batch, int count)
{
	struct stride_direct_qp *qp = &queue->direct->qps[batch->qp];
	int written = 0;
	for (; written < count && batch[written].op == STRIDE_RECEIVE && batch[written].qp == batch->qp; written++) {
		if (!has_room_to_receive(qp, written + 1)) {
			queue->error = ENOMEM;
			break;
		}
		write_receive(qp, qp->receive_head + written, &batch[written]);
	}
	add_receives(qp, written);
	return written;
}

// status_of_syndrome is libmlx5's mlx5_handle_error_cqe.
static enum ibv_wc_status status_of_syndrome(uint8_t syndrome)
{
	static const uint8_t statuses[256] = {
		[0x01] = IBV_WC_LOC_LEN_ERR,
		[0x02] = IBV_WC_LOC_QP_OP_ERR,
		[0x04] = IBV_WC_LOC_PROT_ERR,
		[0x05] = IBV_WC_WR_FLUSH_ERR,
		[0x06] = IBV_WC_MW_BIND_ERR,
		[0x10] = IBV_WC_BAD_RESP_ERR,
		[0x11] = IBV_WC_LOC_ACCESS_ERR,
		[0x12] = IBV_WC_REM_INV_REQ_ERR,
		[0x13] = IBV_WC_REM_ACCESS_ERR,
		[0x14] = IBV_WC_REM_OP_ERR,
		[0x15] = IBV_WC_RETRY_EXC_ERR,
		[0x16] = IBV_WC_RNR_RETRY_EXC_ERR,
		[0x22] = IBV_WC_REM_ABORT_ERR,
	};
	return statuses[syndrome] ? statuses[syndrome] : IBV_WC_GENERAL_ERR;
}

static bool is_error(const struct mlx5_cqe *cqe)
{
	const uint8_t kind = cqe->kind_and_owner >> 4;
	return kind == MLX5_CQE_SEND_FAILED || kind == MLX5_CQE_RECEIVE_FAILED;
}

// failure_of describes a CQE that could not be taken.
static struct ibv_wc failure_of(const struct mlx5_cqe *cqe)
{
	struct ibv_wc failure = {.status = IBV_WC_GENERAL_ERR, .qp_num = qp_number_of(cqe)};
	if (is_error(cqe)) {
		failure.status = status_of_syndrome(cqe->syndrome);
		failure.vendor_err = cqe->vendor_syndrome;
	} else if (is_received(cqe)) {
		failure.status = IBV_WC_LOC_LEN_ERR; // deliver refused it
	}
	return failure;
}

// A QP's receives may be flushed ahead of the send that broke it, so look past the flushes.
void stride_direct_fail(struct stride_queue *queue)
{
	const struct stride_direct *direct = queue->direct;
	const int count = count_ready(direct, direct->cq.count);
	queue->failed = failure_of(cqe_at(&direct->cq, direct->consumed));
	for (int i = 1; i < count && queue->failed.status == IBV_WC_WR_FLUSH_ERR; i++) {
		const struct mlx5_cqe *cqe = cqe_at(&direct->cq, direct->consumed + i);
		if (is_error(cqe) && failure_of(cqe).status != IBV_WC_WR_FLUSH_ERR)
			queue->failed = failure_of(cqe);
	}
}

static bool take_one(struct stride_queue *queue, const struct mlx5_cqe *cqe, struct stride_completion *into)
{
	*into = (struct stride_completion){.qp = qp_index_of(queue, cqe)};
	struct stride_direct_qp *qp = &queue->direct->qps[into->qp];
	if (is_sent(cqe)) {
		into->id = finish_send(qp, cqe);
		return true;
	}
	const uint32_t slot = qp->receive_tail & qp->receive_mask;
	if (!is_received(cqe) || !deliver(cqe, &qp->receives[slot]))
		return false;
	qp->receive_tail++;
	into->id = qp->receive_ids[slot];
	into->length = be32toh(cqe->length);
	into->immediate = immediate_of(cqe);
	into->received = true;
	return true;
}

int stride_direct_poll(struct stride_queue *queue, struct stride_completion *into, int room)
{
	struct stride_direct *direct = queue->direct;
	const int count = queue->failed.status ? 0 : count_ready(direct, room);
	int filled = 0;
	while (filled < count && take_one(queue, cqe_at(&direct->cq, direct->consumed + filled), &into[filled]))
		filled++;
	if (filled)
		consume(direct, filled);
	if (filled < count)
		stride_direct_fail(queue);
	return filled;
}

// stride_direct_arm is libmlx5's mlx5_arm_cq. The NIC raises an event as soon as it is past the entries consumed.
void stride_direct_arm(struct stride_direct *direct)
{
	const uint32_t order = (direct->events & 3) << 28 | (direct->consumed & 0xffffff);
	*(volatile __be32 *)&direct->cq.records[MLX5_ARM_RECORD] = htobe32(order);
	mmio_wc_start(); // mlx5_arm_cq: the record, then the register
	mmio_write64_be((uint8_t *)direct->cq.page + MLX5_ARM_REGISTER, htobe64((uint64_t)order << 32 | direct->cq.number));
	mmio_flush_writes(); // mlx5_arm_cq: the order leaves now
}

bool stride_direct_has_completion(const struct stride_direct *direct)
{
	return is_ready(&direct->cq, direct->consumed);
}
