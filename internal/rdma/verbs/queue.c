#define _GNU_SOURCE
#include "direct.h"

#include <endian.h>
#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>

void stride_index_qp(struct stride_queue *queue, uint32_t number, uint32_t index)
{
	uint32_t slot = stride_qp_slot(number);
	while (queue->by_number[slot & queue->by_number_mask].ordinal)
		slot++;
	queue->by_number[slot & queue->by_number_mask] = (struct stride_numbered){number, index + 1};
}

void stride_build_send(const struct stride_queue *queue, struct stride_send *send, const struct stride_request *request)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[STRIDE_SEND] = IBV_WR_SEND,
		[STRIDE_SEND_IMMEDIATE] = IBV_WR_SEND_WITH_IMM,
		[STRIDE_WRITE] = IBV_WR_RDMA_WRITE,
		[STRIDE_WRITE_IMMEDIATE] = IBV_WR_RDMA_WRITE_WITH_IMM,
		[STRIDE_READ] = IBV_WR_RDMA_READ,
		[STRIDE_FETCH_ADD] = IBV_WR_ATOMIC_FETCH_AND_ADD,
		[STRIDE_COMPARE_SWAP] = IBV_WR_ATOMIC_CMP_AND_SWP,
	};
	struct ibv_send_wr *wr = &send->wr;
	send->sge = (struct ibv_sge){request->addr, request->length, request->local_key};
	wr->wr_id = request->id;
	wr->next = &send[1].wr;
	wr->sg_list = &send->sge;
	wr->num_sge = request->length != 0; // to a NIC, an element of length 0 is 2 GiB long
	wr->opcode = opcodes[request->op];
	wr->send_flags = (request->flags & STRIDE_SIGNALLED ? IBV_SEND_SIGNALED : 0) |
			 (stride_goes_inline(request) ? IBV_SEND_INLINE : 0);
	wr->imm_data = htobe32(request->immediate);

	send->to = NULL;
	if (queue->destinations)
		stride_address_send(send, &queue->destinations[request->destination ? request->destination : request->qp]);
	if (request->op >= STRIDE_FETCH_ADD) {
		wr->wr.atomic.remote_addr = request->remote_addr;
		wr->wr.atomic.compare_add = request->operand;
		wr->wr.atomic.swap = request->swap;
		wr->wr.atomic.rkey = request->remote_key;
	} else if (request->op >= STRIDE_WRITE) {
		wr->wr.rdma.remote_addr = request->remote_addr;
		wr->wr.rdma.rkey = request->remote_key;
	}
}

void stride_build_receive(struct stride_receive *receive, const struct stride_request *request)
{
	receive->sge = (struct ibv_sge){request->addr, request->length, request->local_key};
	receive->wr = (struct ibv_recv_wr){request->id, &receive[1].wr, &receive->sge, request->length != 0};
}

int stride_post_extended(struct ibv_qp_ex *qp, struct stride_send *chain)
{
	ibv_wr_start(qp);
	for (struct stride_send *send = chain; send; send = (struct stride_send *)send->wr.next) {
		const struct ibv_send_wr *wr = &send->wr;
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags; // rxe needs IBV_SEND_INLINE here too
		switch (wr->opcode) {
		case IBV_WR_RDMA_WRITE:
			ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
			break;
		case IBV_WR_RDMA_WRITE_WITH_IMM:
			ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
			break;
		case IBV_WR_RDMA_READ:
			ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
			break;
		case IBV_WR_ATOMIC_FETCH_AND_ADD:
			ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add);
			break;
		case IBV_WR_ATOMIC_CMP_AND_SWP:
			ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr, wr->wr.atomic.compare_add,
					      wr->wr.atomic.swap);
			break;
		case IBV_WR_SEND_WITH_IMM:
			ibv_wr_send_imm(qp, wr->imm_data);
			break;
		default:
			ibv_wr_send(qp);
		}
		if (send->to)
			stride_address_wr(qp, send->to);
		if (!wr->num_sge)
			ibv_wr_set_sge_list(qp, 0, &send->sge);
		else if (wr->send_flags & IBV_SEND_INLINE)
			ibv_wr_set_inline_data(qp, (void *)(uintptr_t)send->sge.addr, send->sge.length);
		else
			ibv_wr_set_sge(qp, send->sge.lkey, send->sge.addr, send->sge.length);
	}
	return ibv_wr_complete(qp);
}

int stride_post_singly(struct ibv_qp_ex *qp, struct stride_send *chain, struct ibv_send_wr **refused)
{
	for (struct stride_send *send = chain; send; send = (struct stride_send *)send->wr.next) {
		struct ibv_send_wr *rest = send->wr.next;
		send->wr.next = NULL;
		int error = stride_post_extended(qp, send);
		send->wr.next = rest;
		if (error) {
			*refused = &send->wr;
			return error;
		}
	}
	return 0;
}

int stride_check(const struct stride_queue *queue, const struct stride_request *request)
{
	if (request->op > STRIDE_RECEIVE || !(queue->allowed_ops >> request->op & 1))
		return EOPNOTSUPP;
	if (request->op == STRIDE_RECEIVE)
		return queue->srq || request->qp < queue->qp_count ? 0 : EINVAL;
	if (request->qp >= queue->qp_count)
		return EINVAL;
	if (!queue->destinations)
		return 0;
	uint32_t to = request->destination ? request->destination : request->qp;
	return to < queue->destination_count && queue->destinations[to].kind ? 0 : EDESTADDRREQ;
}

static int post_sends(struct stride_queue *queue, const struct stride_request *batch, int count)
{
	if (queue->direct)
		return stride_direct_post_sends(queue, batch, count);
	int length = 0;
	do
		stride_build_send(queue, &queue->sends[length], &batch[length]);
	while (++length < count && batch[length].op != STRIDE_RECEIVE && batch[length].qp == batch->qp &&
	       !stride_check(queue, &batch[length]));
	queue->sends[length - 1].wr.next = NULL;
	struct ibv_send_wr *refused;
	queue->error = stride_post_chain(&queue->qps[batch->qp], queue->sends, &refused);
	if (!queue->error)
		return length;
	return refused ? (struct stride_send *)refused - queue->sends : 0;
}

static int post_receives(struct stride_queue *queue, const struct stride_request *batch, int count)
{
	if (queue->direct)
		return stride_direct_post_receives(queue, batch, count);
	int length = 0;
	do
		stride_build_receive(&queue->receives[length], &batch[length]);
	while (++length < count && batch[length].op == STRIDE_RECEIVE && (queue->srq || batch[length].qp == batch->qp));
	queue->receives[length - 1].wr.next = NULL;
	struct ibv_recv_wr *refused;
	queue->error = stride_post_receives(queue, batch->qp, queue->receives, &refused);
	if (!queue->error)
		return length;
	return refused ? (struct stride_receive *)refused - queue->receives : 0;
}

int stride_post(struct stride_queue *queue, const struct stride_request *batch, int count)
{
	int done = 0;
	queue->error = 0;
	while (done < count && !queue->error && !(queue->error = stride_check(queue, &batch[done]))) {
		int most = count - done < STRIDE_CHAIN ? count - done : STRIDE_CHAIN;
		done += (batch[done].op == STRIDE_RECEIVE ? post_receives : post_sends)(queue, &batch[done], most);
	}
	if (done < count)
		queue->refused = batch[done];
	return done;
}

// A QP's receives may be flushed ahead of the send that broke it, so look past the flushes.
void stride_fail(struct stride_queue *queue, const struct ibv_wc *completions, int count)
{
	struct ibv_wc more[STRIDE_REAP];
	queue->failed = *completions;
	for (int left = queue->cq->cqe; count > 0 && left >= 0; left -= count) {
		for (int i = 0; i < count; i++) {
			if (completions[i].status != IBV_WC_SUCCESS && completions[i].status != IBV_WC_WR_FLUSH_ERR) {
				queue->failed = completions[i];
				return;
			}
		}
		completions = more;
		count = stride_reap(queue, more, STRIDE_REAP);
	}
}

int stride_poll(struct stride_queue *queue, struct stride_completion *into, int room)
{
	struct ibv_wc reaped[STRIDE_REAP];
	int filled = 0;
	queue->error = 0;
	if (queue->direct)
		return stride_direct_poll(queue, into, room);
	while (filled < room && !queue->failed.status) {
		int wanted = room - filled < STRIDE_REAP ? room - filled : STRIDE_REAP;
		bool held = queue->holding;
		int count = stride_reap(queue, reaped, wanted);
		if (count < 0)
			queue->error = EIO;
		for (int i = 0; i < count; i++) {
			const struct ibv_wc *wc = &reaped[i];
			if (wc->status != IBV_WC_SUCCESS) {
				stride_fail(queue, wc, count - i);
				break;
			}
			bool received = wc->opcode & IBV_WC_RECV;
			into[filled++] = (struct stride_completion){
				.id = wc->wr_id,
				.qp = stride_qp_index(queue, wc->qp_num),
				.length = received ? wc->byte_len : 0,
				.immediate = received && wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data) : 0,
				.received = received,
			};
		}
		if (count < wanted && !held)
			break;
	}
	return filled;
}

static bool arm(struct stride_queue *queue)
{
	if (!queue->direct)
		return !ibv_req_notify_cq(queue->cq, 0);
	stride_direct_arm(queue->direct);
	return true;
}

// look returns 1 if the next poll has a completion, 0 if it may have none, or a negative number.
static int look(struct stride_queue *queue)
{
	if (queue->direct)
		return stride_direct_has_completion(queue->direct);
	int found = ibv_poll_cq(queue->cq, 1, &queue->held);
	queue->holding = found > 0;
	return found;
}

int stride_wait(struct stride_queue *queue, int64_t nanoseconds)
{
	enum { NAP_WITHOUT_EVENTS = 50000 };
	if (queue->holding || queue->failed.status)
		return 0;
	if (queue->channel && !queue->armed)
		queue->armed = arm(queue);
	// Arming covers only later completions.
	int found = look(queue);
	if (found)
		return found > 0 ? 0 : EIO;
	if (!queue->armed && nanoseconds > NAP_WITHOUT_EVENTS)
		nanoseconds = NAP_WITHOUT_EVENTS;

	struct pollfd fds[] = {{queue->wake_fd, POLLIN, 0}, {queue->armed ? queue->channel->fd : -1, POLLIN, 0}};
	struct timespec timeout = {nanoseconds / 1000000000, nanoseconds % 1000000000};
	if (ppoll(fds, 2, &timeout, NULL) < 0)
		return errno == EINTR ? 0 : errno;
	eventfd_t wakes;
	if (fds[0].revents)
		eventfd_read(queue->wake_fd, &wakes);
	if (fds[1].revents) {
		struct ibv_cq *cq;
		void *context;
		if (ibv_get_cq_event(queue->channel, &cq, &context))
			return errno == EAGAIN || errno == EINTR ? 0 : EIO;
		ibv_ack_cq_events(cq, 1);
		queue->armed = false;
		if (queue->direct)
			queue->direct->events++; // as mlx5_cq_event does
	}
	return 0;
}
