// The bandwidth loop. Its steps and their names are those of the engine's stream.go.
#include <errno.h>
#include <stdlib.h>

#include "clock.h"
#include "loop.h"

struct lane {
	uint64_t goal; // the value of posted at which the QP is done
	bool listed;
};

struct stream {
	struct stride_queue *queue;
	struct stride_loop loop;
	struct stride_qp_state *states;
	struct stride_meter *meter;

	struct lane *lanes;
	uint32_t *ready; // a ring of the QPs that can post
	uint32_t head, tail, ready_mask;
	uint32_t open;
	bool finishing;
	uint64_t completed, arrived;
	uint64_t timed; // the arrivals that last_arrival covers

	// Entry n is built for slot n mod slots of QP 0, so a lone QP's chain starts at its next slot
	// and needs no more work. Several QPs take turns at the first entries.
	struct stride_send *sends;
	struct stride_receive receives[STRIDE_REAP];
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
	uint64_t length = least(s->loop.post_list, least(s->lanes[qp].goal, state->limit) - state->posted);
	return state->posted - state->completed + length > s->loop.depth ? 0 : length;
}

static inline void list(struct stream *s, uint32_t qp)
{
	if (!s->lanes[qp].listed && chain_length(s, qp)) {
		s->lanes[qp].listed = true;
		s->ready[s->tail++ & s->ready_mask] = qp;
	}
}

static void close_lane(struct stream *s)
{
	if (!--s->open)
		s->meter->ended = now(s);
}

static inline void signal_send(struct stride_send *send, uint64_t id)
{
	send->wr.send_flags |= IBV_SEND_SIGNALED;
	send->wr.wr_id = id;
}

static inline enum stride_outcome post_chain(struct stream *s, uint32_t qp, uint32_t length)
{
	const struct stride_loop *loop = &s->loop;
	struct stride_qp_state *state = &s->states[qp];
	const uint64_t posted = state->posted;
	const uint32_t every = loop->signal_every;

	struct stride_send *chain = s->sends;
	if (s->queue->qp_count == 1)
		chain += posted & (loop->slots - 1);
	else
		stride_aim(s->queue, loop, qp, state, posted, chain, length);
	if (loop->message.op == STRIDE_SEND_IMMEDIATE || loop->message.op == STRIDE_WRITE_IMMEDIATE)
		for (uint32_t i = 0; i < length; i++)
			chain[i].wr.imm_data = htobe32(posted + i);

	const uint32_t first = state->unsignalled < every ? every - 1 - state->unsignalled : 0;
	uint32_t unsignalled = state->unsignalled + length;
	for (uint32_t i = first; i < length; i += every) {
		signal_send(&chain[i], posted + i + 1);
		unsignalled = length - 1 - i;
	}
	struct stride_send *last = &chain[length - 1];
	// The last message is signalled, and so is one after which no list would ever fit.
	if (posted + length == s->lanes[qp].goal || unsignalled + loop->post_list > loop->depth) {
		signal_send(last, posted + length);
		unsignalled = 0;
	}
	state->posted = posted + length;
	state->unsignalled = unsignalled;

	struct ibv_send_wr *refused;
	last->wr.next = NULL;
	int error = stride_post_chain(&s->queue->qps[qp], chain, &refused);
	last->wr.next = &last[1].wr;
	last->wr.send_flags &= ~IBV_SEND_SIGNALED;
	for (uint32_t i = first; i < length; i += every)
		chain[i].wr.send_flags &= ~IBV_SEND_SIGNALED;
	return error ? stride_refused(s->queue, error, loop->message, qp) : STRIDE_DONE;
}

static inline enum stride_outcome post(struct stream *s)
{
	while (s->head != s->tail) {
		const uint32_t qp = s->ready[s->head++ & s->ready_mask];
		const bool alone = s->head == s->tail;
		s->lanes[qp].listed = false;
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
	if (loop->receives) {
		const uint64_t base = state->exposed - loop->receive_prefix, first = state->received;
		const uint64_t step = loop->slot_bytes, mask = loop->slots - 1;
		// Only the Go loop reads a receive's ID, to verify the data.
		for (int i = 0; i < count; i++)
			s->receives[i].sge.addr = base + ((first + i) & mask) * step;
		state->received += count;
		s->arrived += count;
	} else {
		state->limit += (uint64_t)count * loop->credit_worth;
	}
	struct ibv_recv_wr *refused;
	s->receives[count - 1].wr.next = NULL;
	int error = stride_post_receives(s->queue, qp, s->receives, &refused);
	s->receives[count - 1].wr.next = &s->receives[count].wr;
	return error ? stride_refused(s->queue, error, loop->data_receive, qp) : STRIDE_DONE;
}

// take_sends handles count send completions of one QP. Where they are ordered, the last tells all.
static inline void take_sends(struct stream *s, uint32_t qp, int count, uint64_t last_id)
{
	uint64_t finished = stride_count_sends(&s->loop, &s->states[qp], count, last_id);
	if (!s->loop.posts)
		return;
	s->completed += finished;
	if (s->states[qp].completed == s->lanes[qp].goal)
		close_lane(s);
}

// run_length counts the completions at the front that differ only in their ID.
static inline int run_length(const struct ibv_wc *wc, int count)
{
	int run = 1;
	while (run < count && wc[run].qp_num == wc->qp_num && wc[run].status == wc->status && wc[run].opcode == wc->opcode)
		run++;
	return run;
}

// blame prefers a failed completion to a refused post: a failed QP may refuse the receives that
// are posted ahead of its failure's turn.
static enum stride_outcome blame(struct stream *s, const struct ibv_wc *completions, int count)
{
	for (int i = 0; i < count; i++) {
		if (completions[i].status != IBV_WC_SUCCESS) {
			stride_fail(s->queue, &completions[i], count - i);
			return STRIDE_POLL_FAILED;
		}
	}
	return STRIDE_POST_FAILED;
}

static inline enum stride_outcome take(struct stream *s, const struct ibv_wc *completions, int count)
{
	for (int i = 0, run; i < count; i += run) {
		const struct ibv_wc *wc = &completions[i];
		if (__builtin_expect(wc->status != IBV_WC_SUCCESS, 0))
			return blame(s, wc, count - i);
		uint32_t qp = stride_qp_index(s->queue, wc->qp_num);
		run = run_length(wc, count - i);
		if (!(wc->opcode & IBV_WC_RECV))
			take_sends(s, qp, run, wc[run - 1].wr_id);
		else if (take_receives(s, qp, run))
			return blame(s, wc, count - i);
		if (s->loop.posts)
			list(s, qp);
		else if (return_credit(s, qp))
			return blame(s, wc, count - i);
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
		uint64_t *goal = &s->lanes[qp].goal;
		if (state->completed == *goal)
			continue;
		*goal = least(*goal, state->posted + (every - state->unsignalled) % every);
		if (state->completed == *goal)
			close_lane(s);
		list(s, qp);
	}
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
	struct ibv_wc completions[STRIDE_REAP];
	s->meter->started = now(s);
	while (!done(s)) {
		bool posting = s->head != s->tail;
		enum stride_outcome outcome = post(s);
		if (outcome)
			return outcome;
		int count = stride_reap(s->queue, completions, STRIDE_REAP);
		if (count < 0) {
			s->queue->error = EIO;
			return STRIDE_POLL_FAILED;
		}
		if (count && (outcome = take(s, completions, count)))
			return outcome;
		// After a full poll more are probably waiting, so the clock can wait too.
		if (count < STRIDE_REAP || !s->timed)
			time_arrivals(s);
		s->meter->turns++;
		if (!count && !posting) {
			s->meter->idle_turns++;
			if (s->loop.yield)
				sched_yield();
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

static void build(struct stream *s, uint32_t sends)
{
	const struct stride_loop *loop = &s->loop;
	for (int i = 0; i < STRIDE_REAP; i++)
		stride_build_receive(&s->receives[i], loop->receives ? &loop->data_receive : &loop->credit_receive);
	if (!loop->posts)
		return;
	for (uint32_t i = 0; i < sends; i++)
		stride_build_send(s->queue, &s->sends[i], &loop->message);
	stride_aim(s->queue, loop, 0, s->states, 0, s->sends, sends);
	s->open = s->queue->qp_count;
	for (uint32_t qp = 0; qp < s->open; qp++) {
		s->lanes[qp].goal = loop->count ? s->states[qp].posted + loop->count : UINT64_MAX;
		list(s, qp);
	}
}

enum stride_outcome stride_stream(struct stride_queue *queue, const struct stride_loop *loop,
				  struct stride_qp_state *states, struct stride_meter *meter)
{
	const uint32_t sends = loop->slots + loop->post_list;
	struct stream s = {
		.queue = queue,
		.loop = *loop,
		.states = states,
		.meter = meter,
		.lanes = calloc(queue->qp_count, sizeof *s.lanes),
		.ready = calloc(queue->by_number_mask + 1, sizeof *s.ready),
		.ready_mask = queue->by_number_mask,
		.sends = calloc(sends, sizeof *s.sends),
	};
	enum stride_outcome outcome = STRIDE_NO_MEMORY;
	if (s.lanes && s.ready && s.sends) {
		build(&s, sends);
		outcome = run(&s);
		time_arrivals(&s);
	}
	free(s.lanes);
	free(s.ready);
	free(s.sends);
	return outcome;
}
