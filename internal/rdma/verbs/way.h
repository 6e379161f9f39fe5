// A way of posting is what the timed loops stand on: "post n, reap n". Each way_*.c defines what this
// file declares, and then includes stream.h and roundtrips.h, so that both loops are compiled around it.
#pragma once

#include <stdlib.h>

#include "loop.h"

// PLACED is 1 in the ways for a loop with a placement. In the others, the compiler drops what it guards.
#ifndef PLACED
#define PLACED 0
#endif

// A list is a QP's messages first to first + count - 1, behind one doorbell. Message n has the ID n + 1.
struct list {
	uint32_t qp, count;
	uint64_t first;
	uint32_t immediate; // of the first message; each later one's is one more
	// The messages at these places in the list are signalled: signal_first, and each signal_every after it.
	uint32_t signal_first, signal_every;
	bool signal_last;
};

// A run is completions that follow each other, of one QP and one kind.
struct run {
	uint32_t qp, count;
	bool received;
	uint64_t id;        // of the last, for sends
	uint32_t immediate; // of the last, for receives
};

struct poster; // what a way builds before the loop starts
struct reaped; // where it keeps what one reap found
// It also defines TRIP_REAP: how many completions a round trip reaps at once.

// open_poster returns false if it is out of memory. Close the poster either way.
static bool open_poster(struct poster *poster, struct stride_queue *queue, const struct stride_loop *loop,
			const struct stride_qp_state *states);
static void close_poster(struct poster *poster);

// Those that post return 0 or an errno.
STRIDE_INLINED int post_list(struct poster *poster, const struct list *list);
// A list of one may be posted in two steps, of which a latency sample spans only the second.
STRIDE_INLINED void prepare_lone(struct poster *poster, const struct list *list);
STRIDE_INLINED int post_lone(struct poster *poster, const struct list *list);
// post_receives posts at most STRIDE_REAP: for credit, or for the data from message number first on.
STRIDE_INLINED int post_receives(struct poster *poster, uint32_t qp, uint64_t first, uint32_t count);

// reap returns how many completions it found, or a negative number. All must be taken before the next reap.
STRIDE_INLINED int reap(struct stride_queue *queue, struct reaped *reaped, int room);
// take_run takes the run that starts at completion number at of count, or with merge false just that one.
// If that completion has failed, it sets queue->failed and returns false.
STRIDE_INLINED bool take_run(struct stride_queue *queue, struct reaped *reaped, int at, int count, bool merge,
			     struct run *run);

// new_offsets makes a table in which a list's messages have their slots' offsets side by side, from entry
// first mod slots on. Walking it costs less than wrapping a counter. It returns NULL if it is out of memory.
static inline uint64_t *new_offsets(const struct stride_loop *loop)
{
	const size_t count = (size_t)loop->slots + loop->post_list;
	uint64_t *offsets = malloc(count * sizeof *offsets);
	for (size_t i = 0; offsets && i < count; i++)
		offsets[i] = (i & (loop->slots - 1)) * loop->slot_bytes;
	return offsets;
}
