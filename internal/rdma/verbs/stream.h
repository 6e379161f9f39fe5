// The bandwidth loop. Its steps and their names are those of the engine's stream.go.
// Each way of posting includes it: see way.h.
#include <errno.h>
#include <stdlib.h>

#include "clock.h"
#include "way.h"

struct stream_qp {
	uint64_t goal; // the value of posted at which the QP is done
	bool listed;
};

struct stream {
	struct stride_queue *queue;
	struct stride_loop loop; // a copy, whose depth and lists a ramp changes
	const struct stride_loop *asked;
	struct stride_qp_state *states;
	struct stride_meter *meter;

	struct stream_qp *qps;
	uint32_t *ready; // a ring of the QPs that can post
	uint32_t head, tail, ready_mask;
	uint32_t open;
	bool finishing;
	uint64_t completed, arrived;
	uint64_t timed; // the arrivals that last_arrival covers

	struct poster poster;
};

static inline uint64_t least(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static int64_t now(const struct stream *s)
{
	return stride_monotonic() + s->loop.clock_offset;
}

static inline uint32_t chain_length(const struct stream *s, uint32_t qp)
{
	const struct stride_qp_state *state = &s->states[qp];
	uint64_t length = least(s->loop.post_list, least(s->qps[qp].goal, state->limit) - state->posted);
	return state->posted - state->completed + length > s->loop.depth ? 0 : length;
}

static inline void list(struct stream *s, uint32_t qp)
{
	if (!s->qps[qp].listed && chain_length(s, qp)) {
		s->qps[qp].listed = true;
		s->ready[s->tail++ & s->ready_mask] = qp;
	}
}

static void close_qp(struct stream *s, uint32_t qp)
{
	s->states[qp].ended = now(s);
	if (!--s->open)
		s->meter->ended = s->states[qp].ended;
}

static inline enum stride_outcome post_chain(struct stream *s, uint32_t qp, uint32_t length)
{
	const struct stride_loop *loop = &s->loop;
	struct stride_qp_state *state = &s->states[qp];
	const uint32_t every = loop->signal_every;
	struct list chain = {
		.qp = qp,
		.count = length,
		.first = state->posted,
		.immediate = state->posted,
		.signal_first = state->unsignalled < every ? every - 1 - state->unsignalled : 0,
		.signal_every = every,
	};
	uint32_t unsignalled = state->unsignalled + length;
	if (chain.signal_first < length) {
		unsignalled = length - 1 - chain.signal_first;
		if (unsignalled >= every) // a division is slow, and seldom needed
			unsignalled %= every;
	}
	state->posted += length;
	// The last message is signalled, and so is one after which no list would ever fit.
	chain.signal_last = state->posted == s->qps[qp].goal || unsignalled + loop->post_list > loop->depth;
	state->unsignalled = chain.signal_last ? 0 : unsignalled;

	int error = post_list(&s->poster, &chain);
	return error ? stride_refused(s->queue, error, loop->message, qp) : STRIDE_DONE;
}

static inline enum stride_outcome post(struct stream *s)
{
	while (s->head != s->tail) {
		const uint32_t qp = s->ready[s->head++ & s->ready_mask];
		const bool alone = s->head == s->tail;
		s->qps[qp].listed = false;
		for (uint32_t length; (length = chain_length(s, qp));) {
			if (post_chain(s, qp, length))
				return STRIDE_POST_FAILED;
			if (!alone) {
				list(s, qp);
				break;
			}
		}
	}
	return STRIDE_DONE;
}

static inline enum stride_outcome return_credit(struct stream *s, uint32_t qp)
{
	struct stride_loop *loop = &s->loop;
	struct stride_qp_state *state = &s->states[qp];
	while (loop->credit_worth && state->received - state->credited >= loop->credit_worth &&
	       state->posted - state->completed < loop->credit_depth) {
		state->credited += loop->credit_worth;
		loop->credit.id = ++state->posted;
		loop->credit.qp = qp;
		if (!stride_post(s->queue, &loop->credit, 1))
			return STRIDE_POST_FAILED;
	}
	return STRIDE_DONE;
}

// take_receives handles count receives of one QP, and replaces them behind one doorbell.
static inline enum stride_outcome take_receives(struct stream *s, uint32_t qp, int count)
{
	const struct stride_loop *loop = &s->loop;
	struct stride_qp_state *state = &s->states[qp];
	const uint64_t first = state->received;
	if (loop->receives) {
		state->received += count;
		s->arrived += count;
	} else {
		state->limit += (uint64_t)count * loop->credit_worth;
	}
	int error = post_receives(&s->poster, qp, first, count);
	return error ? stride_refused(s->queue, error, loop->data_receive, qp) : STRIDE_DONE;
}

// take_sends handles count send completions of one QP. Where they are ordered, the last tells all.
static inline void take_sends(struct stream *s, uint32_t qp, int count, uint64_t last_id)
{
	uint64_t finished = stride_count_sends(&s->loop, &s->states[qp], count, last_id);
	if (!s->loop.posts)
		return;
	s->completed += finished;
	if (s->states[qp].completed == s->qps[qp].goal)
		close_qp(s, qp);
}

// failure_behind follows a refused post, and looks for a failed completion among those still to be taken.
// That says more, since a QP that has failed may refuse receives.
static enum stride_outcome failure_behind(struct stream *s, struct reaped *reaped, int at, int count)
{
	for (struct run run; at < count; at += run.count)
		if (!take_run(s->queue, reaped, at, count, true, &run))
			return STRIDE_POLL_FAILED;
	return STRIDE_POST_FAILED;
}

static inline enum stride_outcome take(struct stream *s, struct reaped *reaped, int count)
{
	for (int at = 0; at < count;) {
		struct run run;
		if (!take_run(s->queue, reaped, at, count, true, &run))
			return STRIDE_POLL_FAILED;
		at += run.count;
		if (!run.received)
			take_sends(s, run.qp, run.count, run.id);
		else if (take_receives(s, run.qp, run.count))
			return failure_behind(s, reaped, at, count);
		if (s->loop.posts)
			list(s, run.qp);
		else if (return_credit(s, run.qp))
			return failure_behind(s, reaped, at, count);
	}
	stride_publish(&s->meter->completed, s->completed);
	stride_publish(&s->meter->arrived, s->arrived);
	return STRIDE_DONE;
}

static inline void time_arrivals(struct stream *s)
{
	if (s->timed == s->arrived)
		return;
	s->meter->last_arrival = now(s);
	if (!s->timed) {
		s->meter->first_arrival = s->meter->last_arrival;
		s->meter->first_batch = s->arrived;
	}
	s->timed = s->arrived;
}

// finish moves every goal to the QP's next signalled request.
static void finish(struct stream *s)
{
	const uint32_t every = s->loop.signal_every;
	s->finishing = true;
	for (uint32_t qp = 0; s->loop.posts && qp < s->queue->qp_count; qp++) {
		const struct stride_qp_state *state = &s->states[qp];
		uint64_t *goal = &s->qps[qp].goal;
		if (state->completed == *goal)
			continue;
		uint32_t until_signalled = (every - state->unsignalled) % every;
		// A QP that has waited for credit all this time still sends, or its path would seem dead.
		if (!s->completed && state->posted == state->completed)
			until_signalled = every - state->unsignalled;
		*goal = least(*goal, state->posted + until_signalled);
		if (state->completed == *goal)
			close_qp(s, qp);
		list(s, qp);
	}
}

// ramp sets the depth that the completed messages have earned. It is the engine's probeWindow and chainOf.
static void ramp(struct stream *s)
{
	struct stride_loop *loop = &s->loop;
	loop->depth = least(1 + s->completed / loop->ramp_every, s->asked->depth);
	loop->post_list = least(loop->depth < 4 ? 1 : loop->depth / 4, s->asked->post_list);
	loop->signal_every = least(loop->post_list, s->asked->signal_every);
	if (loop->depth == s->asked->depth) {
		*loop = *s->asked;
		loop->ramp_every = 0;
	}
}

// idle passes a turn that found no work. It returns 0 or an errno.
static inline int idle(struct stream *s)
{
	s->meter->idle_turns++;
	if (s->loop.yield)
		sched_yield();
	if (!s->loop.nap)
		return 0;
	const int64_t began = now(s);
	const int error = stride_wait(s->queue, s->loop.nap);
	stride_publish(&s->meter->slept, s->meter->slept + least(now(s) - began, s->loop.nap));
	return error;
}

static inline bool done(const struct stream *s)
{
	if (s->open)
		return false;
	if (s->finishing)
		return true;
	if (s->loop.receives)
		return s->loop.count && s->arrived >= s->loop.count * s->queue->qp_count;
	return s->loop.posts;
}

static enum stride_outcome run(struct stream *s)
{
	struct reaped reaped;
	s->meter->started = now(s);
	while (!done(s)) {
		bool posting = s->head != s->tail;
		enum stride_outcome outcome = post(s);
		if (outcome)
			return outcome;
		int count = reap(s->queue, &reaped, STRIDE_REAP);
		if (count < 0) {
			s->queue->error = EIO;
			return STRIDE_POLL_FAILED;
		}
		if (count && (outcome = take(s, &reaped, count)))
			return outcome;
		// After a full poll more are probably waiting, so the clock can wait too.
		if (count < STRIDE_REAP || !s->timed)
			time_arrivals(s);
		s->meter->turns++;
		if (!count && !posting) {
			s->queue->error = idle(s);
			if (s->queue->error)
				return STRIDE_POLL_FAILED;
		} else if (s->loop.ramp_every) {
			ramp(s);
		}
		uint32_t order = stride_order(s->meter);
		if (order == STRIDE_ABORT)
			return STRIDE_ABORTED;
		if (order == STRIDE_FINISH && !s->finishing)
			finish(s);
	}
	if (s->meter->ended < s->meter->started)
		s->meter->ended = s->meter->started;
	return STRIDE_DONE;
}

static void open_qps(struct stream *s)
{
	const struct stride_loop *loop = &s->loop;
	if (!loop->posts)
		return;
	if (loop->ramp_every)
		ramp(s);
	s->open = s->queue->qp_count;
	for (uint32_t qp = 0; qp < s->open; qp++) {
		s->qps[qp].goal = loop->count ? s->states[qp].posted + loop->count : UINT64_MAX;
		list(s, qp);
	}
}

static enum stride_outcome stream(struct stride_queue *queue, const struct stride_loop *loop,
				  struct stride_qp_state *states, struct stride_meter *meter)
{
	struct stream s = {
		.queue = queue,
		.loop = *loop,
		.asked = loop,
		.states = states,
		.meter = meter,
		.qps = calloc(queue->qp_count, sizeof *s.qps),
		.ready = calloc(queue->by_number_mask + 1, sizeof *s.ready),
		.ready_mask = queue->by_number_mask,
	};
	enum stride_outcome outcome = STRIDE_NO_MEMORY;
	if (open_poster(&s.poster, queue, &s.loop, states) && s.qps && s.ready) {
		open_qps(&s);
		outcome = run(&s);
		time_arrivals(&s);
	}
	free(s.qps);
	free(s.ready);
	close_poster(&s.poster);
	return outcome;
}
