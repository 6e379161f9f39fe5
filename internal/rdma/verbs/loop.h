// The timed loops. The engine's Go loops are their reference, and rdma.Loop explains each field.
#pragma once

#include <endian.h>
#include <sched.h>

#include "placement.h"
#include "queue.h"

// These mirror rdma.QPState and rdma.Meter, which the loops use in place.
struct stride_qp_state {
	uint64_t own, exposed, remote;
	uint32_t remote_key, unsignalled;
	uint64_t posted, completed, limit, received, credited;
	int64_t ended;
};

struct stride_meter {
	uint32_t order;
	uint8_t apart[60];
	uint64_t completed, arrived;
	int64_t started, ended, first_arrival, last_arrival;
	uint64_t first_batch, lost_probes, turns, idle_turns, slept;
};

enum { STRIDE_FINISH = 1, STRIDE_ABORT };
enum { STRIDE_BY_COMPLETION, STRIDE_BY_MESSAGE, STRIDE_BY_MEMORY };
enum { STRIDE_CACHE_LINE = 64 };

struct stride_loop {
	// What all of a kind have in common. A loop fills in the QP, the ID and a message's addresses.
	struct stride_request message, data_receive, credit, credit_receive;
	bool posts, receives, lossy, unordered, yield;
	int64_t nap;
	uint64_t count, ramp_every;
	uint32_t depth, post_list, signal_every;
	uint32_t slots, receive_prefix, receive_depth;
	uint64_t slot_bytes;
	uint32_t credit_worth, credit_depth;
	int64_t clock_offset; // from CLOCK_MONOTONIC to rdma.Now

	uint8_t reply;
	bool use_counter;
	double nanoseconds_per_tick;
	int64_t warm_up, probe_timeout;
	uint64_t warm_up_trips;

	const struct stride_placement *placement; // or NULL
};

enum stride_outcome {
	STRIDE_DONE,
	STRIDE_ABORTED,
	STRIDE_POST_FAILED, // see queue->error and queue->refused
	STRIDE_POLL_FAILED, // see queue->failed, or else queue->error
	STRIDE_NO_MEMORY,
	STRIDE_FINISHED, // only inside a loop: it was told to finish while it waited
};

// Bins hold three digits, as latency.Histogram's do: 1 ns wide up to 2048 ns, then 1024 to each
// doubling, for more than an hour.
enum { STRIDE_BIN_BITS = 10, STRIDE_BINS = 33 << STRIDE_BIN_BITS };

struct stride_samples {
	uint64_t count;
	double min, max, mean, spread;
	uint64_t bins[STRIDE_BINS];
	// trace has room for so many single samples. It mirrors latency.Trace.
	struct stride_sample {
		int64_t end, nanoseconds;
	} *trace;
	uint64_t traced, trace_room;
};

static inline void stride_trace(struct stride_samples *samples, int64_t end, double nanoseconds)
{
	if (samples->traced < samples->trace_room)
		samples->trace[samples->traced++] = (struct stride_sample){end, nanoseconds + 0.5};
}

enum stride_outcome stride_stream(struct stride_queue *queue, const struct stride_loop *loop,
				  struct stride_qp_state *states, struct stride_meter *meter);
enum stride_outcome stride_round_trips(struct stride_queue *queue, const struct stride_loop *loop,
				       struct stride_qp_state *states, struct stride_meter *meter,
				       struct stride_samples *samples);

// The two loops, compiled for one way of posting: see way.h.
struct stride_way {
	__typeof__(stride_stream) *stream;
	__typeof__(stride_round_trips) *round_trips;
};

extern const struct stride_way stride_by_chain, stride_by_wr, stride_by_direct;
extern const struct stride_way stride_placed_by_verbs, stride_placed_by_direct;

static inline uint32_t stride_order(const struct stride_meter *meter)
{
	return __atomic_load_n(&meter->order, __ATOMIC_RELAXED);
}

static inline void stride_publish(uint64_t *counter, uint64_t value)
{
	__atomic_store_n(counter, value, __ATOMIC_RELAXED);
}

// stride_count_sends counts send completions, and returns how many messages they finished.
static inline uint64_t stride_count_sends(const struct stride_loop *loop, struct stride_qp_state *state,
					  uint64_t count, uint64_t last_id)
{
	uint64_t finished = loop->unordered ? count : last_id - state->completed;
	state->completed += finished;
	return finished;
}

static inline enum stride_outcome stride_refused(struct stride_queue *queue, int error, struct stride_request request,
						 uint32_t qp)
{
	queue->error = error;
	queue->refused = request;
	queue->refused.qp = qp;
	return STRIDE_POST_FAILED;
}
