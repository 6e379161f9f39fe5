// The latency loop. Its steps and their names are those of the engine's roundtrips.go.
// Each way of posting includes it: see way.h.
#include <errno.h>
#include <string.h>

#include "clock.h"
#include "way.h"

#define TRY(step)                                        \
	do {                                             \
		enum stride_outcome outcome_ = (step);   \
		if (__builtin_expect(outcome_, 0))       \
			return outcome_;                 \
	} while (0)

enum {
	MOST_OWED = 16,
	// Watching memory is quicker than polling, so the completion queue gets only some of the turns.
	LOOKS_PER_POLL = 32,
};

struct trips {
	struct stride_queue *queue;
	struct stride_loop loop;
	struct stride_qp_state *states;
	struct stride_meter *meter;
	struct stride_samples *samples;

	int64_t begun, begun_at; // one instant, in ticks and by rdma.Now
	// The last sample, in ticks, until it is recorded.
	bool held;
	int64_t held_start, held_end;

	uint64_t trip; // counts from 1, warm-up included
	bool answered;
	uint32_t arrival_qp, arrival_tag;

	struct poster poster;
	struct list next; // what prepare has readied
	// Receives that wait to be posted outside the timed stretch.
	struct stride_request owed[MOST_OWED + TRIP_REAP];
	int owed_count;
};

STRIDE_INLINED int64_t ticks(const struct trips *t)
{
	return t->loop.use_counter ? stride_counter() : stride_monotonic();
}

STRIDE_INLINED enum stride_outcome post_owed(struct trips *t)
{
	int count = t->owed_count;
	t->owed_count = 0;
	return !count || stride_post(t->queue, t->owed, count) == count ? STRIDE_DONE : STRIDE_POST_FAILED;
}

STRIDE_INLINED void take_receive(struct trips *t, uint32_t qp, uint32_t tag)
{
	const struct stride_loop *loop = &t->loop;
	struct stride_request *receive = &t->owed[t->owed_count++];
	*receive = loop->receives ? loop->data_receive : loop->credit_receive;
	receive->qp = qp;
	if (!loop->receives) {
		t->states[qp].limit += loop->credit_worth;
		return;
	}
	receive->id = t->states[qp].exposed + (t->states[qp].received++ & (loop->slots - 1)) * loop->slot_bytes;
	receive->addr = receive->id - loop->receive_prefix;
	if (PLACED) {
		const uint64_t number = t->states[qp].received - 1 + loop->placement->receives_ahead;
		place_receive(receive, spot_of(loop->placement, qp, number), loop->receive_prefix);
	}
	// A late answer to a probe that was given up is not this trip's.
	if (!loop->lossy || !loop->posts || tag == (uint32_t)t->trip) {
		t->answered = true;
		t->arrival_qp = qp;
		t->arrival_tag = tag;
	}
}

// turn polls once. Unless found is NULL, it gets the time at which the poll returned completions.
STRIDE_INLINED enum stride_outcome turn(struct trips *t, int64_t *found)
{
	struct reaped reaped;
	int count = reap(t->queue, &reaped, TRIP_REAP);
	if (count <= 0) {
		if (count < 0) {
			t->queue->error = EIO;
			return STRIDE_POLL_FAILED;
		}
		if (t->loop.yield)
			sched_yield();
		return stride_order(t->meter) == STRIDE_ABORT ? STRIDE_ABORTED : STRIDE_DONE;
	}
	if (found)
		*found = ticks(t);
	for (int i = 0; i < count; i++) {
		struct run one;
		if (!take_run(t->queue, &reaped, i, count, false, &one))
			return STRIDE_POLL_FAILED;
		if (one.received)
			take_receive(t, one.qp, one.immediate);
		else
			stride_count_sends(&t->loop, &t->states[one.qp], 1, one.id);
	}
	return t->owed_count > MOST_OWED ? post_owed(t) : STRIDE_DONE;
}

STRIDE_INLINED uint8_t *last_byte(const struct trips *t, uint64_t message)
{
	return (uint8_t *)(uintptr_t)message + t->loop.message.length - 1;
}

STRIDE_INLINED uint8_t *last_placed_byte(const struct trips *t, uint32_t qp, uint64_t message, bool own)
{
	const struct spot spot = spot_of(t->loop.placement, qp, message);
	return (uint8_t *)(uintptr_t)(own ? spot.extent->own : spot.extent->exposed) + spot.offset + spot.step->size - 1;
}

// prepare does all that can be done before the clock starts.
STRIDE_INLINED enum stride_outcome prepare(struct trips *t, uint32_t qp, uint32_t tag)
{
	const struct stride_loop *loop = &t->loop;
	struct stride_qp_state *state = &t->states[qp];
	while (state->posted - state->completed >= loop->depth || state->posted >= state->limit) {
		TRY(post_owed(t));
		TRY(turn(t, NULL));
	}
	const bool carries_tag = loop->lossy && loop->reply == STRIDE_BY_MESSAGE;
	state->unsignalled++;
	t->next = (struct list){
		.qp = qp,
		.count = 1,
		.first = state->posted,
		.immediate = carries_tag ? tag : (uint32_t)state->posted,
		.signal_first = 1, // which is past its end
		.signal_every = 1,
		.signal_last = state->unsignalled >= loop->signal_every || loop->reply == STRIDE_BY_COMPLETION,
	};
	state->posted++;
	if (t->next.signal_last)
		state->unsignalled = 0;
	prepare_lone(&t->poster, &t->next);
	if (PLACED && loop->reply == STRIDE_BY_MEMORY)
		*last_placed_byte(t, qp, t->next.first, true) = STRIDE_MARK;
	else if (loop->reply == STRIDE_BY_MEMORY)
		*last_byte(t, state->own) = t->trip;
	return STRIDE_DONE;
}

STRIDE_INLINED enum stride_outcome post_prepared(struct trips *t)
{
	int error = post_lone(&t->poster, &t->next);
	return error ? stride_refused(t->queue, error, t->loop.message, t->next.qp) : STRIDE_DONE;
}

STRIDE_INLINED bool told_to_finish(const struct trips *t)
{
	return stride_order(t->meter) == STRIDE_FINISH;
}

static void record(struct stride_samples *samples, double nanoseconds)
{
	uint64_t whole = nanoseconds + 0.5;
	int shift = 63 - __builtin_clzll(whole | 1 << STRIDE_BIN_BITS) - STRIDE_BIN_BITS;
	uint64_t bin = ((uint64_t)shift << STRIDE_BIN_BITS) + (whole >> shift);
	samples->bins[bin < STRIDE_BINS ? bin : STRIDE_BINS - 1]++;

	double value = whole, gap = value - samples->mean;
	if (!samples->count || value < samples->min)
		samples->min = value;
	if (value > samples->max)
		samples->max = value;
	samples->mean += gap / ++samples->count;
	samples->spread += gap * (value - samples->mean);
}

static int64_t time_of(const struct trips *t, int64_t tick)
{
	return t->begun_at + (int64_t)((tick - t->begun) * t->loop.nanoseconds_per_tick);
}

// record_held is called once the next probe is out and has been found unanswered, when there is nothing to do
// but wait. Between two trips it would be a pause, after which a device may be slower: rxe's worker falls asleep.
STRIDE_INLINED void record_held(struct trips *t)
{
	if (!t->held)
		return;
	t->held = false;
	const int64_t span = t->held_end - t->held_start;
	const double nanoseconds = span > 0 ? span * t->loop.nanoseconds_per_tick : 0;
	t->meter->ended = time_of(t, t->held_end);
	record(t->samples, nanoseconds);
	stride_trace(t->samples, t->meter->ended, nanoseconds);
}

STRIDE_INLINED enum stride_outcome await_memory(struct trips *t, struct stride_qp_state *state, int64_t *end)
{
	uint8_t *watched =
		PLACED ? last_placed_byte(t, state - t->states, state->received, false) : last_byte(t, state->exposed);
	const uint8_t wanted = PLACED ? STRIDE_MARK : t->trip;
	for (;;) {
		TRY(turn(t, NULL));
		for (int look = 0; look < LOOKS_PER_POLL; look++) {
			if (__atomic_load_n(watched, __ATOMIC_ACQUIRE) == wanted) {
				if (end)
					*end = ticks(t);
				if (PLACED)
					*watched = 0;
				state->received++;
				t->answered = true;
				return STRIDE_DONE;
			}
		}
		record_held(t);
		if (!t->loop.posts && told_to_finish(t))
			return STRIDE_FINISHED;
	}
}

// await polls until the trip is answered, or a lossy probe's deadline has passed. Unless end is
// NULL, it gets the time of that, taken before any bookkeeping.
STRIDE_INLINED enum stride_outcome await(struct trips *t, uint32_t qp, int64_t deadline, int64_t *end)
{
	struct stride_qp_state *state = &t->states[qp];
	if (t->loop.reply == STRIDE_BY_COMPLETION) {
		for (;;) {
			TRY(turn(t, end));
			if (state->completed == state->posted)
				break;
			record_held(t);
		}
		t->answered = true;
		return STRIDE_DONE;
	}
	if (t->loop.reply == STRIDE_BY_MEMORY)
		return await_memory(t, state, end);
	for (uint32_t turns = 1; !t->answered; turns++) {
		// Reading the clock on every turn would delay the sight of the answer.
		if (end && t->loop.lossy && (t->loop.yield || turns % 64 == 0) && (*end = ticks(t)) > deadline)
			break;
		if (!t->loop.posts && told_to_finish(t))
			return STRIDE_FINISHED;
		TRY(turn(t, end));
		if (!t->answered)
			record_held(t);
	}
	return STRIDE_DONE;
}

static enum stride_outcome probe(struct trips *t)
{
	const struct stride_loop *loop = &t->loop;
	const double rate = loop->nanoseconds_per_tick;
	const uint64_t goal = loop->count * t->queue->qp_count;
	const int64_t warm_up = loop->warm_up / rate, timeout = loop->probe_timeout / rate;
	// Every page is touched now, so that no sample waits for the kernel to map one.
	memset(t->samples->bins, 0, sizeof t->samples->bins);
	t->begun_at = stride_monotonic() + loop->clock_offset;
	t->begun = ticks(t);
	uint64_t counted = 0, answered = 0;
	for (uint32_t qp = 0; !goal || counted < goal; qp = qp + 1 < t->queue->qp_count ? qp + 1 : 0) {
		if (stride_order(t->meter) == STRIDE_ABORT)
			return STRIDE_ABORTED;
		if (counted && told_to_finish(t))
			break;
		TRY(prepare(t, qp, ++t->trip));
		TRY(post_owed(t));
		t->answered = false;

		int64_t start = ticks(t), end = start;
		TRY(post_prepared(t));
		TRY(await(t, qp, start + timeout, &end));

		record_held(t); // if this probe had no wait
		if (t->answered)
			stride_publish(&t->meter->completed, ++answered);
		if (!counted && (start - t->begun < warm_up || t->trip <= loop->warm_up_trips))
			continue;
		if (!counted++)
			t->meter->started = time_of(t, start);
		if (!t->answered) {
			t->meter->ended = time_of(t, end);
			t->meter->lost_probes++;
			continue;
		}
		t->held = true;
		t->held_start = start;
		t->held_end = end;
	}
	return STRIDE_DONE;
}

static enum stride_outcome echo(struct trips *t)
{
	const uint64_t goal = t->loop.count ? t->loop.count * t->queue->qp_count + t->loop.warm_up_trips : 0;
	int64_t previous = 0;
	t->begun_at = stride_monotonic() + t->loop.clock_offset;
	t->begun = ticks(t);
	for (uint32_t next = 0; !goal || t->trip < goal; next = next + 1 < t->queue->qp_count ? next + 1 : 0) {
		if (stride_order(t->meter) == STRIDE_ABORT)
			return STRIDE_ABORTED;
		t->arrival_qp = next;
		t->trip++;
		TRY(await(t, next, INT64_MAX, NULL));
		t->answered = false;
		// The echo goes ahead of the receive that replaces the one used, where another is left.
		if (t->owed_count > 1 || t->loop.receive_depth == 1)
			TRY(post_owed(t));
		TRY(prepare(t, t->arrival_qp, t->arrival_tag));
		TRY(post_prepared(t));
		TRY(post_owed(t));
		stride_publish(&t->meter->arrived, t->trip);
		if (t->samples) {
			const int64_t now = ticks(t);
			if (t->trip > 1) {
				const double nanoseconds = (now - previous) * t->loop.nanoseconds_per_tick;
				record(t->samples, nanoseconds);
				stride_trace(t->samples, time_of(t, now), nanoseconds);
			}
			previous = now;
		}
	}
	return STRIDE_DONE;
}

static enum stride_outcome run_trips(struct trips *t)
{
	enum stride_outcome outcome = t->loop.posts ? probe(t) : echo(t);
	record_held(t);
	if (outcome != STRIDE_DONE && outcome != STRIDE_FINISHED)
		return outcome;
	// The last answer must have left before its queue may be closed.
	for (uint32_t qp = 0; qp < t->queue->qp_count; qp++) {
		const struct stride_qp_state *state = &t->states[qp];
		while (state->completed + state->unsignalled < state->posted)
			TRY(turn(t, NULL));
	}
	return post_owed(t);
}

static enum stride_outcome round_trips(struct stride_queue *queue, const struct stride_loop *loop,
				       struct stride_qp_state *states, struct stride_meter *meter,
				       struct stride_samples *samples)
{
	struct trips t = {.queue = queue, .loop = *loop, .states = states, .meter = meter, .samples = samples};
	enum stride_outcome outcome = STRIDE_NO_MEMORY;
	if (open_poster(&t.poster, queue, &t.loop, states))
		outcome = run_trips(&t);
	close_poster(&t.poster);
	return outcome;
}
