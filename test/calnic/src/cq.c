// Completion queues. Each is a heap by due time, since its QPs run at different paces.
#include "calnic.h"

#define LOOKAHEAD (MICROSECOND / 5)

static bool earlier(const struct completion *a, const struct completion *b)
{
	return a->due != b->due ? a->due < b->due : a->order < b->order;
}

static void push(struct cq *cq, const struct completion *completion)
{
	uint32_t hole = cq->count++;
	for (; hole && earlier(completion, &cq->heap[(hole - 1) / 2]); hole = (hole - 1) / 2)
		cq->heap[hole] = cq->heap[(hole - 1) / 2];
	cq->heap[hole] = *completion;
}

static void pop(struct cq *cq)
{
	const struct completion *last = &cq->heap[--cq->count];
	uint32_t hole = 0;
	for (uint32_t child; (child = 2 * hole + 1) < cq->count; hole = child) {
		child += child + 1 < cq->count && earlier(&cq->heap[child + 1], &cq->heap[child]);
		if (!earlier(&cq->heap[child], last))
			break;
		cq->heap[hole] = cq->heap[child];
	}
	cq->heap[hole] = *last;
}

static void overrun(struct cq *cq)
{
	violation(0, "a completion queue of %d entries overflowed", cq->ibv.cqe);
	cq->overrun = true;
	raise_event(cq->process, (struct async_event){.context = cq->ibv.context, .event = {{.cq = &cq->ibv}, IBV_EVENT_CQ_ERR}});
}

void complete(struct cq *cq, struct completion completion)
{
	lock(&cq->lock);
	completion.order = cq->pushed++;
	completion.wc.qp_num = completion.qp->number;
	if (cq->count < (uint32_t)cq->ibv.cqe)
		push(cq, &completion);
	else if (!cq->overrun)
		overrun(cq);
	atomic_store_explicit(&cq->next_due, cq->overrun ? 0 : cq->heap[0].due, memory_order_release);
	bool sooner = cq->armed && completion.due < cq->notify_at;
	if (sooner)
		cq->notify_at = completion.due;
	unlock(&cq->lock);
	if (sooner && cq->process == self && completion.due <= now())
		notify(cq);
	else if (sooner)
		wake(cq->process);
}

static int poll_cq(struct ibv_cq *ibv, int capacity, struct ibv_wc *wc)
{
	struct cq *cq = (struct cq *)ibv;
	// What is nearly due is fetched now and handed over on time, so that the fetching adds nothing.
	picos due = cq->next_due, time = due == NEVER ? 0 : now() + LOOKAHEAD;
	if (due > time) {
		retry_waiting();
		return 0;
	}
	lock(&cq->lock);
	int filled = 0;
	for (; filled < capacity && cq->count && cq->heap[0].due <= time; pop(cq)) {
		const struct completion *first = &cq->heap[0];
		if (first->qp->number != first->wc.qp_num)
			continue; // its QP was destroyed
		_Atomic uint32_t *freed = first->received ? &first->qp->receives->freed : &first->qp->freed;
		atomic_fetch_add_explicit(freed, first->frees, memory_order_relaxed);
		wc[filled++] = first->wc;
		due = cq->polled_due = first->due;
	}
	bool overrun = cq->overrun;
	atomic_store_explicit(&cq->next_due, overrun ? 0 : cq->count ? cq->heap[0].due : NEVER, memory_order_relaxed);
	unlock(&cq->lock);
	if (due + LOOKAHEAD > time)
		spin_until(due);
	return overrun ? -EOVERFLOW : filled;
}

// As the specification has it, a completion that is already there raises no event.
static int req_notify_cq(struct ibv_cq *ibv, int solicited_only)
{
	struct cq *cq = (struct cq *)ibv;
	if (!ibv->channel)
		return 0;
	lock(&cq->lock);
	picos time = now(), first = cq->notify_at;
	for (uint32_t i = 0; i < cq->count; i++)
		if (cq->heap[i].due > time)
			first = MIN(first, cq->heap[i].due);
	cq->armed = true;
	cq->notify_at = first;
	unlock(&cq->lock);
	if (first != NEVER || cq->express)
		wake(self);
	return 0;
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int depth, void *user, struct ibv_comp_channel *channel, int vector)
{
	struct device *device = device_of(context);
	if (depth < 1 || depth > device->attr.max_cqe || vector < 0 || vector >= context->num_comp_vectors)
		return refuse(EINVAL);
	struct cq *cq = memset(shared_alloc(sizeof *cq), 0, sizeof *cq);
	cq->ibv = (struct ibv_cq){.context = context, .channel = channel, .cq_context = user, .cqe = depth};
	cq->process = self;
	cq->next_due = cq->notify_at = NEVER;
	cq->heap = shared_alloc(depth * sizeof *cq->heap);
	if (device->minimal)
		cq->express = new_express_cq(depth);
	if (channel)
		watch_cq(cq);
	return &cq->ibv;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *ibv)
{
	struct cq *cq = (struct cq *)ibv;
	if (cq->users)
		return violation(EBUSY, "a completion queue is destroyed before its QPs");
	if (cq->events != ibv->comp_events_completed)
		return violation(EBUSY, "a completion queue is destroyed with events not acknowledged, which hangs libibverbs");
	if (ibv->channel)
		forget_cq(cq);
	if (cq->express)
		free_express_cq(cq->express);
	shared_free(cq->heap, ibv->cqe * sizeof *cq->heap);
	shared_free(cq, sizeof *cq);
	return 0;
}

static struct ibv_wc *current(struct ibv_cq_ex *ex) { return &((struct cq *)ex)->current; }

static int next_poll(struct ibv_cq_ex *ex)
{
	int filled = ibv_poll_cq(ibv_cq_ex_to_cq(ex), 1, current(ex));
	if (filled <= 0)
		return filled ? -filled : ENOENT;
	ex->wr_id = current(ex)->wr_id;
	ex->status = current(ex)->status;
	return 0;
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr) { return next_poll(ex); }
static void end_poll(struct ibv_cq_ex *ex) {}
static enum ibv_wc_opcode read_opcode(struct ibv_cq_ex *ex) { return current(ex)->opcode; }
static uint32_t read_vendor_err(struct ibv_cq_ex *ex) { return current(ex)->vendor_err; }
static uint32_t read_byte_len(struct ibv_cq_ex *ex) { return current(ex)->byte_len; }
static __be32 read_imm_data(struct ibv_cq_ex *ex) { return current(ex)->imm_data; }
static uint32_t read_qp_num(struct ibv_cq_ex *ex) { return current(ex)->qp_num; }
static uint32_t read_src_qp(struct ibv_cq_ex *ex) { return current(ex)->src_qp; }
static unsigned read_wc_flags(struct ibv_cq_ex *ex) { return current(ex)->wc_flags; }

// Each host's clock has a start of its own, so times of two hosts cannot be compared.
static uint64_t read_completion_ts(struct ibv_cq_ex *ex)
{
	const struct device *device = device_of(ex->context);
	uint64_t ticks = (unsigned __int128)((struct cq *)ex)->polled_due * device->clock_khz / MILLISECOND;
	return (ticks + device->attr.node_guid) & device->clock_mask;
}

// As on mlx5, a field that was not asked for has no reader.
static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *init)
{
	uint64_t fields = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_SRC_QP;
	if (device_of(context)->clock_khz)
		fields |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	if (init->wc_flags & ~fields)
		return refuse(EOPNOTSUPP);
	struct ibv_cq_ex *ex = (struct ibv_cq_ex *)ibv_create_cq(context, init->cqe, init->cq_context, init->channel, init->comp_vector);
	if (!ex)
		return NULL;
	ex->start_poll = start_poll;
	ex->next_poll = next_poll;
	ex->end_poll = end_poll;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_wc_flags = read_wc_flags;
	ex->read_byte_len = init->wc_flags & IBV_WC_EX_WITH_BYTE_LEN ? read_byte_len : NULL;
	ex->read_imm_data = init->wc_flags & IBV_WC_EX_WITH_IMM ? read_imm_data : NULL;
	ex->read_qp_num = init->wc_flags & IBV_WC_EX_WITH_QP_NUM ? read_qp_num : NULL;
	ex->read_src_qp = init->wc_flags & IBV_WC_EX_WITH_SRC_QP ? read_src_qp : NULL;
	ex->read_completion_ts = init->wc_flags & IBV_WC_EX_WITH_COMPLETION_TIMESTAMP ? read_completion_ts : NULL;
	return ex;
}

void add_cq_ops(struct verbs_context *verbs)
{
	verbs->context.ops.poll_cq = poll_cq;
	verbs->context.ops.req_notify_cq = req_notify_cq;
	if (device_of(&verbs->context)->extended_post)
		verbs->create_cq_ex = create_cq_ex;
}
