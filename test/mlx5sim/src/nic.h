// The ConnectX. Each process serves its own send rings (requester.c) and plays the responder too
// (responder.c), reaching into the peer's memory.
#pragma once
#include "sim.h"

#include <time.h>

// An outcome is a CQE's syndrome, or one of these.
enum { DONE = 0, NO_ANSWER = -1, NOT_READY = -2 };
#define SYNDROME(name) MLX5_CQE_SYNDROME_##name##_ERR

// A send WQE, taken apart. The segments that it lacks are NULL.
struct request {
	uint8_t opcode;
	__be32 immediate;
	const struct mlx5_wqe_av *address; // UD and DC
	const __be32 *srq_number;	   // XRC
	const struct mlx5_wqe_raddr_seg *remote;
	const struct mlx5_wqe_atomic_seg *atomic;
	struct pieces local;
};

// Where a completion goes, and what it says of the WQE.
struct completion {
	uint32_t cq, user_index;
	uint8_t opcode; // of a send
	uint16_t counter;
};

static inline int64_t now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000ll + t.tv_nsec;
}

static inline bool add_segment(struct pieces *to, const struct object *user, const struct mlx5_wqe_data_seg *segment,
			       uint32_t access)
{
	const uint64_t bytes = be32toh(segment->byte_count) ?: 1ull << 31;
	return add_piece(to, user, be32toh(segment->lkey), be64toh(segment->addr), bytes, access);
}

#pragma GCC visibility push(hidden)

// nic.c
extern bool sink;
uint32_t doorbell(const struct object *o, uint64_t record, int index);
void complete(struct object *qp, struct completion where, uint8_t kind, struct mlx5_cqe64 *cqe);
void fail(struct object *qp, struct completion where, uint8_t kind, uint8_t syndrome);

// requester.c
bool serve_qp(struct object *qp);

// responder.c
int deliver(const struct object *qp, struct request *request);

#pragma GCC visibility pop
