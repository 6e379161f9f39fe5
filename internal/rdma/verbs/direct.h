// The direct path: a ConnectX's rings, written and read without libmlx5. Verbs still makes and connects
// the QPs, which are RC. Once a queue is attached, libmlx5's counters no longer describe its rings, so nothing
// may post, poll or arm through verbs.
#pragma once

#include "mlx5.h"
#include "queue.h"

// What a signalled WQE's completion means. It is kept by the WQE's first block.
struct stride_sent {
	uint64_t id;
	uint32_t end; // the block after it
};

// What never changes of a QP's send ring.
struct stride_send_ring {
	uint8_t *blocks;
	uint32_t mask;
	uint32_t number; // the QP's
	struct stride_sent *sent;
	__be32 *record;
};

// Counters run on, and are masked where they are used.
struct stride_direct_qp {
	struct stride_send_ring ring;
	uint32_t head, freed; // in blocks

	struct mlx5_data *receives;
	uint32_t receive_mask, receive_head, receive_tail;
	uint64_t *receive_ids;
	__be32 *receive_record;
};

// Go fills this in, and owns what it points to.
struct stride_direct {
	struct stride_direct_qp *qps;
	uint32_t most_inline;

	// All the QPs ring one register, whose two buffers take turns.
	uint8_t *doorbell;
	uint32_t buffer_bytes, buffer_offset;
	// A lone WQE of up to so many segments is copied there whole (BlueFlame): one that is inline, or any other.
	uint32_t blueflame_inline, blueflame_other;

	struct stride_mlx5_cq cq;
	uint32_t consumed;
	uint32_t events; // how many the CQ has raised
};

// stride_direct_offered reports whether libmlx5 drives the device, on a CPU whose barriers are known.
bool stride_direct_offered(struct ibv_context *context);

// These are the direct path's halves of stride_post, stride_poll and stride_wait.
int stride_direct_post_sends(struct stride_queue *queue, const struct stride_request *batch, int count);
int stride_direct_post_receives(struct stride_queue *queue, const struct stride_request *batch, int count);
int stride_direct_poll(struct stride_queue *queue, struct stride_completion *into, int room);
void stride_direct_arm(struct stride_direct *direct);
bool stride_direct_has_completion(const struct stride_direct *direct);

// stride_direct_fail records in queue->failed why the next completion, or one after its flush, has failed.
void stride_direct_fail(struct stride_queue *queue);
