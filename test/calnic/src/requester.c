// The sending side of the transport: runs a send queue in order, retries, and reports.
#include "calnic.h"

enum { ENDLESS_RNR_RETRIES = 7, INJECTED_VENDOR_CODE = 0xca };

// QPs of this process whose oldest request waits for a retry.
static pthread_mutex_t waiting_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct qp *_Atomic waiting;

static picos rnr_timer(uint8_t code)
{
	// In tens of microseconds: 1, 2, 3, 4, 6, 8, 12 and so on, with code 0 the longest.
	uint64_t tens = code == 0 ? 65536 : code == 1 ? 1 : (2ull + code % 2) << (code / 2 - 1);
	return tens * 10 * MICROSECOND;
}

static picos patience(const struct qp *qp, const struct qp *peer, enum wait wait)
{
	if (wait == WAITING_FOR_RECEIVE) {
		if (qp->port->link == IWARP)
			return 0;
		return qp->attr.rnr_retry == ENDLESS_RNR_RETRIES ? NEVER : qp->attr.rnr_retry * rnr_timer(peer->attr.min_rnr_timer);
	}
	if (qp->kind == SRD || qp->port->link == IWARP)
		return 500 * MILLISECOND;
	if (!qp->attr.timeout || qp->device->retries_forever)
		return NEVER;
	return (qp->attr.retry_cnt + 1) * (4096000ull << qp->attr.timeout);
}

// keep_waiting reports whether the oldest request has retries left.
static bool keep_waiting(struct qp *qp, const struct qp *peer, enum wait wait, picos time)
{
	if (qp->wait != wait) {
		picos limit = patience(qp, peer, wait);
		qp->wait = wait;
		qp->give_up_at = limit == NEVER ? NEVER : time + limit;
		qp->stats->rnr += wait == WAITING_FOR_RECEIVE;
	}
	return time < qp->give_up_at;
}

static int find_data(struct qp *qp, const struct request *request, char **data)
{
	uint32_t length = request->sge.length;
	uint32_t most = qp->kind == UD ? mtu_bytes(qp->port->mtu) : is_send(request->opcode) ? max_send(qp->port) : qp->device->max_message;
	if (length > most || (is_atomic(request->opcode) && length != 8))
		return violation(IBV_WC_LOC_LEN_ERR, "opcode %d cannot carry %u bytes on this QP", request->opcode, length);
	if (qp->kind == RC && is_fetch(request->opcode) && !qp->attr.max_rd_atomic)
		return violation(IBV_WC_LOC_QP_OP_ERR, "a read or atomic is posted to a QP that allows none");
	*data = (char *)(uintptr_t)request->sge.addr;
	if (!length || request->flags & IBV_SEND_INLINE)
		return IBV_WC_SUCCESS;
	if (qp->port->gpu_unreachable && on_gpu(request->sge.lkey))
		return IBV_WC_LOC_PROT_ERR;
	unsigned access = 0;
	if (is_fetch(request->opcode)) // on iWARP, a read's answer is a write
		access = qp->port->link == IWARP ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_LOCAL_WRITE;
	*data = translate(qp->domain, request->sge.lkey, false, request->sge.addr, length, access);
	return *data ? IBV_WC_SUCCESS : violation(IBV_WC_LOC_PROT_ERR, "local key %#x does not cover a request's buffer", request->sge.lkey);
}

static int reach(struct qp *qp, struct qp *peer, uint32_t number, const struct request *request, char *data, picos time, struct timing *timing)
{
	lock(&peer->inbound);
	int outcome = number && peer->number == number ? respond(qp, peer, request, data, time, timing) : UNANSWERED;
	unlock(&peer->inbound);
	return outcome;
}

static void send_unreliably(struct qp *qp, const struct request *request, char *data, picos time, struct timing *timing)
{
	uint64_t loss = qp->faulty ? qp->device->faults.loss_every : 0;
	bool lost = loss && ++qp->messages % loss == 0, delivered = false;
	const struct route *route = &request->route;
	if (!lost && route->qpn != MULTICAST_QPN)
		delivered = !reach(qp, qp_slot(route->qpn), route->qpn, request, data, time, timing);
	for (uint32_t i = 0; !lost && route->qpn == MULTICAST_QPN && i < fabric->member_count; i++) {
		struct membership member = fabric->members[i];
		if (member.qp && !memcmp(&member.group, &route->address.grh.dgid, sizeof member.group))
			delivered |= !reach(qp, member.qp, member.qp->number, request, data, time, timing);
	}
	if (!timing->done)
		*timing = book(qp, NULL, request, time);
	qp->stats->lost += !delivered;
}

// transmit returns the request's status, or UNANSWERED while it is still being retried.
static int transmit(struct qp *qp, const struct request *request, picos time, struct timing *timing)
{
	if (qp->state != IBV_QPS_RTS)
		return IBV_WC_WR_FLUSH_ERR;
	char *data;
	int outcome = request->error ? (int)request->error : find_data(qp, request, &data);
	if (outcome)
		return outcome;
	if (!is_reliable(qp)) {
		send_unreliably(qp, request, data, time, timing);
		return IBV_WC_SUCCESS;
	}
	struct qp *peer = qp_slot(request->route.qpn);
	outcome = qp->wait == WAITING_FOR_ACK ? UNACKNOWLEDGED : reach(qp, peer, request->route.qpn, request, data, time, timing);
	if (outcome >= 0)
		return outcome;
	if (outcome == NO_RECEIVE)
		return keep_waiting(qp, peer, WAITING_FOR_RECEIVE, time) ? UNANSWERED : IBV_WC_RNR_RETRY_EXC_ERR;
	return keep_waiting(qp, peer, outcome == UNANSWERED ? WAITING_FOR_PATH : WAITING_FOR_ACK, time) ? UNANSWERED : IBV_WC_RETRY_EXC_ERR;
}

static void report(struct qp *qp, const struct request *request, enum ibv_wc_status status, picos due)
{
	if (qp->kind != SRD || status)
		due = MAX(due, qp->last_done);
	qp->last_done = MAX(due, qp->last_done);
	if (!status && !(request->flags & IBV_SEND_SIGNALED))
		return;
	// As on hardware, a failed completion says nothing of its opcode or length.
	struct ibv_wc wc = {.wr_id = request->id, .status = status, .vendor_err = request->error && status == request->error ? INJECTED_VENDOR_CODE : 0};
	if (!status) {
		wc.opcode = completion_opcode(request->opcode);
		wc.byte_len = is_fetch(request->opcode) ? request->sge.length : 0;
	}
	complete(qp->send_cq, (struct completion){.due = due, .qp = qp, .frees = qp->executed - qp->reported, .wc = wc});
	qp->reported = qp->executed;
}

// run reports whether it emptied the queue.
static bool run(struct qp *qp, picos time)
{
	while (qp->executed != qp->posted) {
		const struct request *request = &qp->ring[qp->executed & qp->mask];
		struct timing timing = {0};
		int status = transmit(qp, request, time, &timing);
		if (status == UNANSWERED)
			return false;
		qp->wait = NOT_WAITING;
		qp->executed++;
		report(qp, request, status, MAX(time, timing.done));
		if (status && qp->state == IBV_QPS_RTS) {
			lock(&qp->inbound);
			break_qp(qp);
			unlock(&qp->inbound);
		}
	}
	return true;
}

void run_and_unlock(struct qp *qp, picos time)
{
	bool enlist = !run(qp, time) && !qp->listed;
	qp->listed |= enlist;
	unlock(&qp->send_lock);
	if (!enlist)
		return;
	pthread_mutex_lock(&waiting_mutex);
	qp->next_waiting = waiting;
	waiting = qp;
	pthread_mutex_unlock(&waiting_mutex);
	schedule_retries();
}

// retry_waiting runs on every empty poll and in the service thread. It reports whether any QP still waits.
bool retry_waiting(void)
{
	if (!waiting || pthread_mutex_trylock(&waiting_mutex))
		return waiting;
	for (struct qp *_Atomic *link = &waiting, *qp; (qp = *link);) {
		bool finished = false;
		if (try_lock(&qp->send_lock)) {
			if ((finished = run(qp, now()))) {
				*link = qp->next_waiting;
				qp->listed = false;
			}
			unlock(&qp->send_lock);
		}
		if (!finished)
			link = &qp->next_waiting;
	}
	pthread_mutex_unlock(&waiting_mutex);
	return waiting;
}

void stop_waiting(struct qp *qp)
{
	pthread_mutex_lock(&waiting_mutex);
	for (struct qp *_Atomic *link = &waiting; *link; link = &(*link)->next_waiting) {
		if (*link == qp) {
			*link = qp->next_waiting;
			break;
		}
	}
	pthread_mutex_unlock(&waiting_mutex);
}
