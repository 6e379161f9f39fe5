// Receive queues, a QP's own and shared ones.
#include "calnic.h"

void open_receive_queue(struct receive_queue *queue, uint32_t depth)
{
	*queue = (struct receive_queue){.depth = depth, .mask = ring_size(depth) - 1};
	queue->ring = shared_alloc((queue->mask + 1) * sizeof *queue->ring);
}

void close_receive_queue(struct receive_queue *queue) { shared_free(queue->ring, (queue->mask + 1) * sizeof *queue->ring); }

bool take_receive(struct receive_queue *queue, struct receive *receive)
{
	lock(&queue->lock);
	bool any = queue->taken != queue->posted;
	if (any)
		*receive = queue->ring[queue->taken++ & queue->mask];
	unlock(&queue->lock);
	return any;
}

// flush_receives needs the inbound lock. A shared queue keeps its receives for the other QPs.
void flush_receives(struct qp *qp)
{
	picos due = MAX(now(), MAX(qp->last_arrival, qp->last_done));
	for (struct receive receive; take_receive(&qp->own_receives, &receive);)
		complete(qp->receive_cq, (struct completion){.due = due, .qp = qp, .received = true, .frees = 1,
							     .wc = {.wr_id = receive.id, .status = IBV_WC_WR_FLUSH_ERR}});
}

static int post(struct receive_queue *queue, struct stats *stats, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int error = 0;
	lock(&queue->lock);
	for (; wr && !error; wr = wr->next) {
		if (wr->num_sge < 0 || wr->num_sge > 1) {
			error = violation(EINVAL, "a receive has %d buffers", wr->num_sge);
		} else if (queue->posted - queue->freed >= queue->depth) {
			error = violation(ENOMEM, "a receive queue of %u entries overflowed", queue->depth);
		} else {
			queue->ring[queue->posted++ & queue->mask] = (struct receive){wr->wr_id, wr->num_sge ? *wr->sg_list : (struct ibv_sge){0}};
			stats->receives++;
		}
		if (error)
			*bad = wr;
	}
	unlock(&queue->lock);
	return error;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = qp_of(ibv);
	if (qp->state == IBV_QPS_RESET || ibv->srq) {
		*bad = wr;
		return violation(EINVAL, "a receive is posted to a QP that is in RESET or has a shared queue");
	}
	int error = post(&qp->own_receives, qp->stats, wr, bad);
	if (qp->state == IBV_QPS_ERR) {
		lock(&qp->inbound);
		flush_receives(qp);
		unlock(&qp->inbound);
	}
	return error;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = (struct srq *)ibv;
	return post(&srq->queue, srq->stats, wr, bad);
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	uint32_t most = device_of(pd->context)->attr.max_srq_wr;
	if (!most || !init->attr.max_wr || init->attr.max_wr > most || init->attr.max_sge > 1)
		return refuse(most ? EINVAL : EOPNOTSUPP);
	struct srq *srq = shared_alloc(sizeof *srq);
	*srq = (struct srq){.ibv = {.context = pd->context, .srq_context = init->srq_context, .pd = pd}, .stats = new_stats()};
	open_receive_queue(&srq->queue, init->attr.max_wr);
	domain_of(pd)->users++;
	return &srq->ibv;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *ibv)
{
	struct srq *srq = (struct srq *)ibv;
	if (srq->users)
		return violation(EBUSY, "a shared receive queue is destroyed before its QPs");
	domain_of(ibv->pd)->users--;
	close_receive_queue(&srq->queue);
	shared_free(srq, sizeof *srq);
	return 0;
}
