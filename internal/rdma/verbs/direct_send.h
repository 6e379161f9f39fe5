// The direct path's WQEs and doorbells. They are, byte for byte, those of libmlx5's mlx5_post_send and
// mlx5_post_recv. The writers are inlined, so that a caller's constants remove the branches.
#pragma once

#include <endian.h>

#include "barrier.h"
#include "direct.h"

// How a WQE carries its message.
enum payload {
	NO_PAYLOAD, // to a NIC, a data segment of length 0 is 2 GiB long
	POINTED_TO,
	INLINE_IN_BLOCK,
	INLINE_PAST_BLOCK,
};

enum { INLINE_HEADER = sizeof(__be32) };

// bytes_before_payload counts the control, remote address and atomic segments.
STRIDE_INLINED uint32_t bytes_before_payload(uint8_t op)
{
	return MLX5_SEGMENT * (op >= STRIDE_FETCH_ADD ? 3 : op >= STRIDE_WRITE ? 2 : 1);
}

STRIDE_INLINED enum payload payload_of(const struct stride_request *request)
{
	if (!request->length)
		return NO_PAYLOAD;
	if (!stride_goes_inline(request))
		return POINTED_TO;
	const uint32_t room = MLX5_BLOCK - bytes_before_payload(request->op) - INLINE_HEADER;
	return request->length <= room ? INLINE_IN_BLOCK : INLINE_PAST_BLOCK;
}

STRIDE_INLINED uint32_t segments_of(const struct stride_request *request, enum payload payload)
{
	const uint32_t before = bytes_before_payload(request->op) / MLX5_SEGMENT;
	if (payload >= INLINE_IN_BLOCK)
		return before + (INLINE_HEADER + request->length + MLX5_SEGMENT - 1) / MLX5_SEGMENT;
	return before + (payload == POINTED_TO);
}

STRIDE_INLINED uint32_t blocks_of(const struct stride_request *request, enum payload payload)
{
	if (payload != INLINE_PAST_BLOCK)
		return 1;
	return (segments_of(request, payload) * MLX5_SEGMENT + MLX5_BLOCK - 1) / MLX5_BLOCK;
}

STRIDE_INLINED void *block_at(const struct stride_send_ring *ring, uint32_t counter)
{
	return ring->blocks + (size_t)(counter & ring->mask) * MLX5_BLOCK;
}

STRIDE_INLINED bool has_room(const struct stride_direct_qp *qp, uint32_t blocks)
{
	return qp->head - qp->freed + blocks <= qp->ring.mask + 1;
}

// copy_both_ends copies up to twice step bytes, in two moves that may overlap.
STRIDE_INLINED void copy_both_ends(uint8_t *to, const uint8_t *from, size_t length, const size_t step)
{
	memcpy(to, from, step);
	memcpy(to + length - step, from + length - step, step);
}

// copy_short copies at most 64 bytes, for less than a call to memcpy costs.
STRIDE_INLINED void copy_short(uint8_t *to, const uint8_t *from, size_t length)
{
	if (__builtin_expect(length >= 8 && length <= 16, 1))
		copy_both_ends(to, from, length, 8);
	else if (length > 32)
		copy_both_ends(to, from, length, 32);
	else if (length > 16)
		copy_both_ends(to, from, length, 16);
	else if (length >= 4)
		copy_both_ends(to, from, length, 4);
	else if (length >= 2)
		copy_both_ends(to, from, length, 2);
	else if (length)
		*to = *from;
}

STRIDE_INLINED void copy_around(const struct stride_send_ring *ring, uint8_t *to, const uint8_t *from, size_t length)
{
	const size_t before_end = ring->blocks + ((size_t)ring->mask + 1) * MLX5_BLOCK - to;
	if (length > before_end) {
		memcpy(ring->blocks, from + before_end, length - before_end);
		length = before_end;
	}
	memcpy(to, from, length);
}

STRIDE_INLINED void write_data(struct mlx5_data *data, uint64_t addr, uint32_t length, uint32_t key)
{
	data->length_and_key = htobe64((uint64_t)length << 32 | key);
	data->addr = htobe64(addr);
}

// write_wqe writes an unsignalled WQE. All but the bytes of a long inline message lie in its first block.
STRIDE_INLINED void write_wqe(const struct stride_send_ring *ring, uint32_t counter,
			      const struct stride_request *request, enum payload payload)
{
	static const uint8_t opcodes[] = {
		[STRIDE_SEND] = MLX5_SEND,
		[STRIDE_SEND_IMMEDIATE] = MLX5_SEND_IMMEDIATE,
		[STRIDE_WRITE] = MLX5_WRITE,
		[STRIDE_WRITE_IMMEDIATE] = MLX5_WRITE_IMMEDIATE,
		[STRIDE_READ] = MLX5_READ,
		[STRIDE_FETCH_ADD] = MLX5_FETCH_ADD,
		[STRIDE_COMPARE_SWAP] = MLX5_COMPARE_SWAP,
	};
	const uint8_t op = request->op;
	uint8_t *wqe = block_at(ring, counter);

	struct mlx5_control *control = (void *)wqe;
	const uint64_t unchanging = (uint64_t)opcodes[op] << 32 | ring->number << 8 | segments_of(request, payload);
	control->head = htobe64((uint64_t)(uint16_t)counter << 40 | unchanging);
	control->tail = htobe64(stride_has_immediate(op) ? request->immediate : 0);

	if (op >= STRIDE_WRITE) {
		struct mlx5_remote *remote = (void *)(wqe + MLX5_SEGMENT);
		remote->addr = htobe64(request->remote_addr);
		remote->key = htobe64((uint64_t)request->remote_key << 32);
	}
	if (op >= STRIDE_FETCH_ADD) {
		struct mlx5_atomic *atomic = (void *)(wqe + 2 * MLX5_SEGMENT);
		atomic->swap_or_add = htobe64(op == STRIDE_FETCH_ADD ? request->operand : request->swap);
		if (op == STRIDE_COMPARE_SWAP)
			atomic->compare = htobe64(request->operand);
	}

	uint8_t *last = wqe + bytes_before_payload(op);
	const uint8_t *message = (const uint8_t *)(uintptr_t)request->addr;
	if (payload == POINTED_TO) {
		const uint32_t length = op >= STRIDE_FETCH_ADD ? MLX5_ATOMIC_BYTES : request->length;
		write_data((void *)last, request->addr, length, request->local_key);
	} else if (payload != NO_PAYLOAD) {
		const __be32 header = htobe32(MLX5_INLINE | request->length);
		memcpy(last, &header, INLINE_HEADER);
		if (payload == INLINE_IN_BLOCK)
			copy_short(last + INLINE_HEADER, message, request->length);
		else
			copy_around(ring, last + INLINE_HEADER, message, request->length);
	}
}

// signal_wqe asks for the completion of a WQE that is written, and not yet rung.
STRIDE_INLINED void signal_wqe(const struct stride_send_ring *ring, uint32_t counter, uint32_t blocks, uint64_t id)
{
	ring->sent[counter & ring->mask] = (struct stride_sent){id, counter + blocks};
	((struct mlx5_control *)block_at(ring, counter))->flags = MLX5_SIGNALLED;
}

// takes_blueflame reports whether a WQE that is posted alone is copied to the register.
STRIDE_INLINED bool takes_blueflame(const struct stride_direct *direct, const struct stride_request *request,
				    enum payload payload)
{
	const uint32_t most = payload >= INLINE_IN_BLOCK ? direct->blueflame_inline : direct->blueflame_other;
	const uint32_t segments = segments_of(request, payload);
	return segments > 1 && segments <= most;
}

// ring_doorbell hands the NIC every WQE that is written, given the first block and the length of the last.
// It is libmlx5's post_send_db, for a register that needs no lock.
STRIDE_INLINED void ring_doorbell(struct stride_direct *direct, const struct stride_send_ring *ring, uint32_t last,
				  uint32_t blocks, bool blueflame)
{
	uint8_t *buffer = direct->doorbell + direct->buffer_offset;
	const struct mlx5_control *control = block_at(ring, last);

	udma_to_device_barrier(); // post_send_db: the WQEs, then the record
	*(volatile __be32 *)ring->record = htobe32((last + blocks) & 0xffff);

	mmio_wc_start(); // post_send_db: the record, then the register
	if (blueflame) {
		mmio_memcpy_x64(buffer, control); // mlx5_bf_copy, which follows the ring round its end
		for (uint32_t i = 1; i < blocks; i++)
			mmio_memcpy_x64(buffer + i * MLX5_BLOCK, block_at(ring, last + i));
	} else {
		mmio_write64_be(buffer, control->head);
	}

	mmio_flush_writes(); // post_send_db: this doorbell leaves now, and ahead of the next
	direct->buffer_offset ^= direct->buffer_bytes;
}

STRIDE_INLINED bool has_room_to_receive(const struct stride_direct_qp *qp, uint32_t count)
{
	return qp->receive_head - qp->receive_tail + count <= qp->receive_mask + 1;
}

STRIDE_INLINED void write_receive(const struct stride_direct_qp *qp, uint32_t counter,
				  const struct stride_request *request)
{
	const uint32_t slot = counter & qp->receive_mask;
	qp->receive_ids[slot] = request->id;
	if (request->length)
		write_data(&qp->receives[slot], request->addr, request->length, request->local_key);
	else
		write_data(&qp->receives[slot], 0, 0, MLX5_NO_KEY);
}

// add_receives hands the NIC count more receives, which are written. They need no doorbell.
STRIDE_INLINED void add_receives(struct stride_direct_qp *qp, uint32_t count)
{
	qp->receive_head += count;
	udma_to_device_barrier(); // mlx5_post_recv: the WQEs, then the record
	*(volatile __be32 *)qp->receive_record = htobe32(qp->receive_head & 0xffff);
}
