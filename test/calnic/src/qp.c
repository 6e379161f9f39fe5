// Creating and destroying QPs. A QP gets exactly the depths that it asks for, never more.
#include "calnic.h"

// The bits of ibv_qp_create_send_ops_flags are those of ibv_wr_opcode.
static unsigned opcodes_of(const struct device *device, enum qp_kind kind)
{
	enum { SENDS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM };
	enum { WRITES = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM };
	static const unsigned allowed[] = {[RC] = ~0u, [UC] = SENDS | WRITES, [UD] = SENDS, [SRD] = SENDS | WRITES | IBV_QP_EX_WITH_RDMA_READ};
	return device->opcodes & allowed[kind];
}

static int check_request(struct device *device, const struct ibv_qp_init_attr_ex *init, enum qp_kind kind)
{
	const struct ibv_qp_cap *cap = &init->cap;
	uint32_t depth = device->attr.max_qp_wr;
	if (!(device->qp_types & 1 << kind) || init->comp_mask & ~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS))
		return EOPNOTSUPP;
	if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS && (!device->extended_post || init->send_ops_flags & ~(uint64_t)opcodes_of(device, kind)))
		return EOPNOTSUPP;
	if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->send_cq || !init->recv_cq || (init->srq && kind == UC))
		return EINVAL;
	if (cap->max_send_wr > depth || cap->max_send_sge > 1 || cap->max_inline_data > MAX(device->max_inline, device->max_inline_write))
		return EINVAL;
	if (!init->srq && (cap->max_recv_wr > depth || cap->max_recv_sge > 1))
		return EINVAL;
	return device->qps < device->attr.max_qp ? 0 : ENOMEM;
}

static struct qp *claim_slot(void)
{
	lock(&fabric->lock);
	struct qp *qp = fabric->free_qps;
	if (qp)
		fabric->free_qps = qp->next_free;
	else if (fabric->qp_count < MAX_QPS - 1)
		qp = &fabric->qps[fabric->qp_count++];
	unlock(&fabric->lock);
	if (qp)
		memset(&qp->last_arrival, 0, sizeof *qp - offsetof(struct qp, last_arrival));
	return qp;
}

static size_t ring_bytes(const struct qp *qp) { return (qp->mask + 1) * (sizeof *qp->ring + qp->attr.cap.max_inline_data); }
static size_t read_bytes(const struct qp *qp) { return qp->device->attr.max_qp_init_rd_atom * sizeof *qp->read_done; }

struct ibv_qp *create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *init, enum qp_kind kind)
{
	struct device *device = device_of(context);
	int error = check_request(device, init, kind);
	struct qp *qp = error ? NULL : claim_slot();
	if (!qp)
		return refuse(error ? error : ENOMEM);
	qp->kind = kind;
	qp->device = device;
	qp->domain = domain_of(init->pd);
	qp->port = device->ports[1];
	qp->send_cq = (struct cq *)init->send_cq;
	qp->receive_cq = (struct cq *)init->recv_cq;
	qp->arrivals = qp->receive_cq->express;
	qp->signal_all = init->sq_sig_all;
	qp->writes_land = device->max_payload;
	qp->extended = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	qp->opcodes = opcodes_of(device, kind);
	qp->declared = qp->extended ? init->send_ops_flags : 0;
	qp->attr.cap = init->cap;
	qp->ece.shown = device->ece;
	qp->stats = new_stats();
	qp->mask = ring_size(init->cap.max_send_wr) - 1;
	qp->ring = malloc(ring_bytes(qp));
	qp->inline_data = (char *)(qp->ring + qp->mask + 1);
	qp->read_done = calloc(1, read_bytes(qp));
	open_receive_queue(&qp->own_receives, init->srq ? 0 : init->cap.max_recv_wr);
	qp->receives = init->srq ? &((struct srq *)init->srq)->queue : &qp->own_receives;

	uint32_t number = (qp->generation++ << QP_INDEX_BITS | (qp - fabric->qps)) & MULTICAST_QPN;
	qp->ex.qp_base = (struct ibv_qp){.context = context, .qp_context = init->qp_context, .pd = init->pd, .send_cq = init->send_cq,
					 .recv_cq = init->recv_cq, .srq = init->srq, .qp_num = number, .qp_type = init->qp_type};
	if (qp->extended)
		(device->minimal ? add_express_post : add_extended_post)(&qp->ex);
	device->qps++;
	qp->domain->users++;
	qp->send_cq->users++;
	qp->receive_cq->users++;
	if (init->srq)
		((struct srq *)init->srq)->users++;
	qp->number = number;
	return &qp->ex.qp_base;
}

struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	if (init->qp_type < IBV_QPT_RC || init->qp_type > IBV_QPT_UD)
		return refuse(EOPNOTSUPP);
	return create_qp(context, init, RC + (init->qp_type - IBV_QPT_RC));
}

struct ibv_qp_init_attr_ex extend_init(struct ibv_pd *pd, const struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = {0};
	memcpy(&extended, init, sizeof *init);
	extended.comp_mask = IBV_QP_INIT_ATTR_PD;
	extended.pd = pd;
	return extended;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = extend_init(pd, init);
	return create_qp_ex(pd->context, &extended);
}

EXPORT struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *ibv) { return qp_of(ibv)->extended ? &qp_of(ibv)->ex : NULL; }

EXPORT int ibv_destroy_qp(struct ibv_qp *ibv)
{
	struct qp *qp = qp_of(ibv);
	if (in_any_group(qp))
		return violation(EBUSY, "QP %#x is destroyed while attached to a multicast group", ibv->qp_num);
	stop_waiting(qp);
	lock(&qp->inbound);
	qp->number = 0;
	unlock(&qp->inbound);
	qp->device->qps--;
	qp->domain->users--;
	qp->send_cq->users--;
	qp->receive_cq->users--;
	if (ibv->srq)
		((struct srq *)ibv->srq)->users--;
	close_receive_queue(&qp->own_receives);
	free(qp->ring);
	free(qp->read_done);
	lock(&fabric->lock);
	qp->next_free = fabric->free_qps;
	fabric->free_qps = qp;
	unlock(&fabric->lock);
	return 0;
}

// flow_label gives the label that sets a packet's UDP source port.
uint32_t flow_label(const struct qp *qp, const struct ibv_ah_attr *address)
{
	return qp->device->own_udp_ports ? 0x2000 | (qp->number * 0x9e37 & 0x1fff) : address->grh.flow_label;
}

EXPORT int ibv_query_qp(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	struct qp *qp = qp_of(ibv);
	*attr = qp->attr;
	attr->ah_attr.grh.flow_label = flow_label(qp, &qp->attr.ah_attr);
	attr->qp_state = attr->cur_qp_state = ibv->state = qp->state;
	*init = (struct ibv_qp_init_attr){ibv->qp_context, ibv->send_cq, ibv->recv_cq, ibv->srq, attr->cap, ibv->qp_type, qp->signal_all};
	return 0;
}

EXPORT int ibv_query_qp_data_in_order(struct ibv_qp *ibv, enum ibv_wr_opcode opcode, uint32_t flags)
{
	return !flags && qp_of(ibv)->device->in_order && qp_of(ibv)->state == IBV_QPS_RTS;
}
