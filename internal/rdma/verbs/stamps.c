#include "stamps.h"

#include <errno.h>

// These calls are inline, and go through the provider's table, so they link no symbol.
struct ibv_cq_ex *stride_create_stamped_cq(struct ibv_context *context, int depth, struct ibv_comp_channel *channel,
					   int vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = depth,
		.channel = channel,
		.comp_vector = vector,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};
	return ibv_create_cq_ex(context, &attr);
}

int stride_poll_stamped(struct stride_queue *queue, struct stride_completion *into, uint64_t *stamps, int room)
{
	struct ibv_cq_ex *cq = (struct ibv_cq_ex *)queue->cq;
	queue->error = 0;
	if (queue->failed.status)
		return 0;
	int outcome = ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
	bool started = !outcome;
	int filled = 0;
	while (!outcome) {
		if (cq->status != IBV_WC_SUCCESS) {
			queue->failed = (struct ibv_wc){
				.status = cq->status,
				.qp_num = ibv_wc_read_qp_num(cq),
				.vendor_err = ibv_wc_read_vendor_err(cq),
			};
			break;
		}
		bool received = ibv_wc_read_opcode(cq) & IBV_WC_RECV;
		into[filled] = (struct stride_completion){
			.id = cq->wr_id,
			.qp = stride_qp_index(queue, ibv_wc_read_qp_num(cq)),
			.length = received ? ibv_wc_read_byte_len(cq) : 0,
			.received = received,
		};
		stamps[filled++] = ibv_wc_read_completion_ts(cq);
		if (filled == room)
			break;
		outcome = ibv_next_poll(cq);
	}
	if (started)
		ibv_end_poll(cq);
	if (outcome && outcome != ENOENT)
		queue->error = EIO;
	return filled;
}

int stride_rearm(struct stride_queue *queue)
{
	struct ibv_cq *cq;
	void *context;
	while (!ibv_get_cq_event(queue->channel, &cq, &context))
		ibv_ack_cq_events(cq, 1);
	if (errno != EAGAIN && errno != EINTR)
		return EIO;
	return ibv_req_notify_cq(queue->cq, 0);
}
