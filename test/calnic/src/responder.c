// The receiving side of the transport. It runs in the sender's thread, under the target's inbound lock.
#include "calnic.h"

static bool answers(const struct qp *from, const struct qp *to, const struct route *route)
{
	if ((to->state != IBV_QPS_RTR && to->state != IBV_QPS_RTS) || to->kind != from->kind || !same_partition(from, to))
		return false;
	if (route->qpn != MULTICAST_QPN && !addresses(from->port, &route->address, to->port))
		return false;
	return is_datagram(from) ? route->qkey == to->attr.qkey : !((from->attr.sq_psn ^ to->attr.rq_psn) & 0xffffff);
}

static bool acknowledges(const struct qp *from, const struct qp *to, uint32_t packet)
{
	if (from->kind == RC && (to->attr.dest_qp_num != from->number || !addresses(to->port, &to->attr.ah_attr, from->port)))
		return false;
	return carries(to->port, from->port, packet);
}

// reject ends a reliable connection at the responder too, which hears of it by an event.
static int reject(struct qp *to, enum ibv_wc_status status)
{
	if (to->kind == RC) {
		enum ibv_event_type type = status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR;
		raise_event(to->port->process, (struct async_event){.context = to->ex.qp_base.context, .event = {{.qp = &to->ex.qp_base}, type}});
		break_qp(to);
	}
	return status;
}

static int check_request(const struct qp *from, const struct qp *to, const struct request *request, char **target)
{
	enum ibv_wr_opcode opcode = request->opcode;
	uint32_t length = request->sge.length;
	if (!is_datagram(from) && from->attr.path_mtu != to->attr.path_mtu && length > mtu_bytes(MIN(from->attr.path_mtu, to->attr.path_mtu)))
		return violation(IBV_WC_REM_INV_REQ_ERR, "the ends of a connection have different path MTUs");
	if (is_send(opcode))
		return IBV_WC_SUCCESS;
	if (from->kind == RC && is_fetch(opcode) && from->attr.max_rd_atomic > to->attr.max_dest_rd_atomic)
		return violation(IBV_WC_REM_INV_REQ_ERR, "a QP issues %d reads at once to one that accepts %d", from->attr.max_rd_atomic, to->attr.max_dest_rd_atomic);
	if (is_atomic(opcode) && request->remote_addr % 8)
		return violation(IBV_WC_REM_INV_REQ_ERR, "an atomic is not aligned");
	unsigned access = is_atomic(opcode) ? IBV_ACCESS_REMOTE_ATOMIC : is_fetch(opcode) ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
	if (from->kind != SRD && !(to->attr.qp_access_flags & access))
		return violation(IBV_WC_REM_ACCESS_ERR, "the peer's QP does not allow opcode %d", opcode);
	if (length && !(*target = translate(to->domain, request->rkey, true, request->remote_addr, length, access)))
		return violation(IBV_WC_REM_ACCESS_ERR, "remote key %#x does not allow opcode %d on that range", request->rkey, opcode);
	if (length && to->port->gpu_unreachable && on_gpu(request->rkey))
		return IBV_WC_REM_ACCESS_ERR;
	return IBV_WC_SUCCESS;
}

static bool apply_atomic(const struct process *peer, const struct request *request, char *data, char *target)
{
	uint64_t before = 0;
	lock(&fabric->atomics);
	bool alive = copy_from(peer, &before, target, 8);
	uint64_t after = request->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? before + request->operand : before == request->operand ? request->swap : before;
	alive = alive && copy_to(peer, target, &after, 8);
	unlock(&fabric->atomics);
	before ^= request->damage != INTACT;
	memcpy(data, &before, 8);
	return alive;
}

// A sender that puts new data in its buffer means to check it. One that only times the link does not.
static bool is_rewritten(struct qp *from, const char *data, size_t length)
{
	enum { SHORTEST = 4096 }; // benchmarks spread shorter messages over a page
	uint64_t head;
	if (length < SHORTEST)
		return false;
	memcpy(&head, data, sizeof head);
	bool differs = head != from->last_head;
	from->last_head = head;
	return differs;
}

// move_payload returns false if the peer's process has gone.
static bool move_payload(struct qp *from, const struct process *peer, const struct request *request, char *data, char *target)
{
	size_t length = request->sge.length, offset = from->device->faults.damage_offset;
	if (!length || request->damage == VANISH)
		return true;
	if (length > from->device->max_payload && !is_rewritten(from, data, length))
		return true;
	if (is_atomic(request->opcode))
		return apply_atomic(peer, request, data, target);
	if (request->damage == STALE)
		length = offset;
	if (is_fetch(request->opcode)) {
		bool alive = copy_from(peer, data, target, length);
		if (request->damage == CORRUPT)
			data[offset] ^= 0xff;
		return alive;
	}
	if (request->damage != CORRUPT)
		return copy_to(peer, target, data, length);
	char *spoilt = memcpy(malloc(length), data, length);
	spoilt[offset] ^= 0xff;
	bool alive = copy_to(peer, target, spoilt, length);
	free(spoilt);
	return alive;
}

// next_hdr carries the GID type, for ibv_create_ah_from_wc.
static void leave_header(const struct qp *from, const struct qp *to, const struct ibv_ah_attr *address, char *buffer)
{
	const struct gid *source = &from->port->gids[address->grh.sgid_index];
	struct ibv_grh grh = {.next_hdr = source->type, .hop_limit = address->grh.hop_limit, .sgid = source->address, .dgid = address->grh.dgid};
	if (address->is_global && from->device->max_payload >= GRH_BYTES)
		copy_to(to->port->process, buffer, &grh, GRH_BYTES);
}

static enum ibv_wc_status find_buffer(const struct qp *from, const struct qp *to, const struct request *request, struct ibv_sge sge, char **target)
{
	uint32_t prefix = from->kind == UD ? GRH_BYTES : 0, length = request->sge.length + prefix;
	if (length > sge.length)
		return violation(IBV_WC_LOC_LEN_ERR, "%u bytes arrive for a receive of %u", length, sge.length);
	if (length && !(*target = translate(to->domain, sge.lkey, false, sge.addr, sge.length, IBV_ACCESS_LOCAL_WRITE)))
		return violation(IBV_WC_LOC_PROT_ERR, "local key %#x does not cover a receive's buffer", sge.lkey);
	if (length && to->port->gpu_unreachable && on_gpu(sge.lkey))
		return IBV_WC_LOC_PROT_ERR;
	if (prefix) {
		leave_header(from, to, &request->route.address, *target);
		*target += prefix;
	}
	return IBV_WC_SUCCESS;
}

static void report_receive(const struct qp *from, struct qp *to, const struct request *request, struct ibv_wc wc, picos arrival)
{
	if (to->kind != SRD || to->port->receive_gap || wc.status)
		arrival = MAX(arrival, to->last_arrival + to->port->receive_gap);
	to->last_arrival = MAX(arrival, to->last_arrival);
	if (!wc.status) {
		bool immediate = has_immediate(request->opcode), header = from->kind == UD && request->route.address.is_global;
		wc.opcode = is_send(request->opcode) ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM;
		wc.byte_len = request->sge.length + (from->kind == UD ? GRH_BYTES : 0);
		wc.wc_flags = (immediate ? IBV_WC_WITH_IMM : 0) | (header ? IBV_WC_GRH : 0);
		wc.imm_data = immediate ? request->immediate : 0;
		wc.src_qp = from->number;
		wc.slid = from->port->link == INFINIBAND ? from->port->lid : 0;
		wc.sl = request->route.address.sl;
	}
	complete(to->receive_cq, (struct completion){.due = arrival, .qp = to, .received = true, .frees = 1, .wc = wc});
}

// A Write lands as it is posted, which is too early for a peer that times it by polling memory.
// So a lone Write that answers another one, as in a latency test, holds its sender until it arrives.
static void hold_reply(struct qp *from, struct qp *to, bool idle, picos arrival)
{
	if (from->written_to) {
		from->written_to = false;
		if (idle && from->posted - from->executed == 1)
			spin_until(arrival);
	}
	atomic_store_explicit(&to->written_to, true, memory_order_relaxed);
}

static int deliver(struct qp *from, struct qp *to, const struct request *request, char *data, picos time, struct timing *timing)
{
	char *target = NULL;
	int status = check_request(from, to, request, &target);
	if (status)
		return reject(to, status);
	struct receive receive = {0};
	bool received = takes_receive(request->opcode) && request->damage != VANISH, idle = from->last_sent <= time;
	if (received && !take_receive(to->receives, &receive))
		return NO_RECEIVE;
	if (received && is_send(request->opcode))
		status = find_buffer(from, to, request, receive.sge, &target);
	if (!timing->done) // a multicast crosses the wire once
		*timing = book(from, to->port, request, time);
	book_gpus(from, to->port, request, is_send(request->opcode) ? receive.sge.lkey : request->rkey, time, timing);
	struct ibv_sge there = is_send(request->opcode) ? receive.sge : (struct ibv_sge){request->remote_addr, 0, request->rkey};
	book_translations(from, to->port, request, there, time, timing);
	if (request->opcode == IBV_WR_RDMA_WRITE)
		hold_reply(from, to, idle, timing->arrival);
	if (!status && !move_payload(from, to->port->process, request, data, target))
		return UNACKNOWLEDGED; // so that its retries do not book the link again, far into the future
	if (received)
		report_receive(from, to, request, (struct ibv_wc){.wr_id = receive.id, .status = status}, timing->arrival);
	if (!status)
		return IBV_WC_SUCCESS;
	break_qp(to);
	return status == IBV_WC_LOC_LEN_ERR ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_REM_OP_ERR;
}

int respond(struct qp *from, struct qp *to, const struct request *request, char *data, picos time, struct timing *timing)
{
	uint32_t packet = MIN(request->sge.length, mtu_bytes(is_datagram(from) ? from->port->mtu : from->attr.path_mtu));
	bool fetch = is_fetch(request->opcode);
	if (!answers(from, to, &request->route) || !carries(from->port, to->port, fetch ? 0 : packet))
		return UNANSWERED;
	bool heard = !is_reliable(from) || acknowledges(from, to, fetch ? packet : 0);
	if (fetch && !heard)
		return UNANSWERED;
	int outcome = deliver(from, to, request, data, time, timing);
	if (outcome == IBV_WC_SUCCESS) {
		count_passage(from->port);
		if (to->port != from->port)
			count_passage(to->port);
	}
	return heard || outcome == UNANSWERED ? outcome : outcome == NO_RECEIVE ? UNANSWERED : UNACKNOWLEDGED;
}
