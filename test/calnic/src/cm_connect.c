// rdma_cm's handshake, and the QP attributes that it yields.
#include "cm.h"

#include <signal.h>

enum { NO_LISTENER = 8, CONSUMER_REJECTED = 28 }; // InfiniBand CM reasons

static struct cm_id *find_listener(const union ibv_gid *address, uint16_t port)
{
	for (struct cm_id *id = fabric->listeners; id; id = id->next_listener)
		if (id->writer >= 0 && id->local_port == port && !memcmp(&id->local, address, sizeof *address) && !kill(id->process->pid, 0))
			return id;
	return NULL;
}

EXPORT int rdma_listen(struct rdma_cm_id *ibv, int backlog)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!id->port)
		return fail(EINVAL);
	lock(&fabric->lock);
	bool taken = find_listener(&id->local, id->local_port);
	if (!taken) {
		id->next_listener = fabric->listeners;
		fabric->listeners = id;
	}
	unlock(&fabric->lock);
	return taken ? fail(EADDRINUSE) : 0;
}

static int reject(struct cm_id *dialler, int reason)
{
	tell_plain(dialler, RDMA_CM_EVENT_REJECTED, dialler->port->link == IWARP ? -ECONNREFUSED : reason);
	return 0;
}

static int keep_offer(struct cm_id *id, const struct rdma_conn_param *offer)
{
	if (!id->port || !offer || offer->private_data_len > sizeof ((struct cm_event *)0)->private_data)
		return fail(EINVAL);
	if (MAX(offer->initiator_depth, offer->responder_resources) > id->port->device->attr.max_qp_rd_atom)
		return fail(violation(EINVAL, "a connection offers more outstanding reads than the device has"));
	id->offer = *offer;
	return 0;
}

EXPORT int rdma_connect(struct rdma_cm_id *ibv, struct rdma_conn_param *offer)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (keep_offer(id, offer))
		return -1;
	struct cm_id *listener = find_listener(&id->remote, id->remote_port);
	if (!listener || listener->port->link != id->port->link)
		return reject(id, NO_LISTENER);
	if (!carries(id->port, listener->port, 0) || !carries(listener->port, id->port, 0)) {
		tell_plain(id, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT);
		return 0;
	}
	struct cm_id *child = memcpy(shared_alloc(sizeof *child), listener, sizeof *child);
	child->peer = id;
	child->tos = id->tos;
	child->remote_ece = id->local_ece;
	child->offer = *offer;
	child->offer.initiator_depth = offer->responder_resources;
	child->offer.responder_resources = offer->initiator_depth;
	id->peer = child;
	struct cm_event event = {.ibv = {.id = &child->ibv, .listen_id = &listener->ibv, .event = RDMA_CM_EVENT_CONNECT_REQUEST, .param.conn = child->offer}};
	memcpy(event.private_data, offer->private_data, offer->private_data_len);
	return tell(child, event) ? 0 : reject(id, NO_LISTENER);
}

EXPORT int rdma_reject(struct rdma_cm_id *ibv, const void *private_data, uint8_t size)
{
	struct cm_id *id = (struct cm_id *)ibv;
	return id->peer ? reject(id->peer, CONSUMER_REJECTED) : fail(EINVAL);
}

// The attributes and mask that the InfiniBand CM gives for a state. Both ends start at one PSN.
static int attributes(const struct cm_id *id, struct ibv_qp_attr *attr)
{
	const struct cm_id *peer = id->peer;
	*attr = (struct ibv_qp_attr){.qp_state = attr->qp_state, .port_num = id->port->number};
	if (attr->qp_state == IBV_QPS_INIT) {
		attr->qp_access_flags = peer ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC : 0;
		return IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	}
	if (!peer)
		return 0;
	if (attr->qp_state == IBV_QPS_RTR) {
		attr->ah_attr = (struct ibv_ah_attr){
			.grh = {.dgid = peer->port->gids[peer->gid_index].address, .sgid_index = id->gid_index, .hop_limit = 64, .traffic_class = id->tos},
			.dlid = peer->port->lid,
			.is_global = id->port->link != INFINIBAND || id->port->grh_required,
			.port_num = id->port->number,
		};
		attr->path_mtu = MIN(id->port->mtu, peer->port->mtu);
		attr->dest_qp_num = peer->offer.qp_num;
		attr->max_dest_rd_atomic = id->offer.responder_resources;
		return IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	}
	attr->timeout = 18;
	attr->retry_cnt = id->offer.retry_count;
	attr->rnr_retry = peer->offer.rnr_retry_count;
	attr->max_rd_atomic = MIN(id->offer.initiator_depth, peer->offer.responder_resources);
	return IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
}

EXPORT int rdma_init_qp_attr(struct rdma_cm_id *ibv, struct ibv_qp_attr *attr, int *mask)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!id->port || !(*mask = attributes(id, attr)))
		return fail(EINVAL);
	if (id->port->link == IWARP)
		*mask &= IBV_QP_STATE | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	return 0;
}

// On iWARP the driver moves the QP, not the caller.
void connect_iwarp(struct cm_id *id)
{
	struct qp *qp = qp_slot(id->offer.qp_num);
	if (qp->number != id->offer.qp_num || qp->state > IBV_QPS_INIT)
		return;
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++) {
		struct ibv_qp_attr attr = {.qp_state = state};
		move_qp(qp, &attr, attributes(id, &attr));
	}
}

EXPORT int rdma_accept(struct rdma_cm_id *ibv, struct rdma_conn_param *offer)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!id->peer || keep_offer(id, offer))
		return fail(EINVAL);
	id->connected = id->peer->connected = true;
	id->peer->remote_ece = (struct ibv_ece){id->remote_ece.vendor_id, id->local_ece.options};
	bool iwarp = id->port->link == IWARP;
	if (iwarp)
		connect_iwarp(id);
	if (!tell_plain(id->peer, iwarp ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, 0))
		reject(id, CONSUMER_REJECTED);
	else if (iwarp)
		tell_plain(id, RDMA_CM_EVENT_ESTABLISHED, 0);
	return 0;
}

EXPORT int rdma_establish(struct rdma_cm_id *ibv)
{
	struct cm_id *id = (struct cm_id *)ibv;
	return id->connected && tell_plain(id->peer, RDMA_CM_EVENT_ESTABLISHED, 0) ? 0 : fail(EINVAL);
}

static void break_connection(const struct cm_id *id)
{
	struct qp *qp = qp_slot(id->offer.qp_num);
	lock(&qp->inbound);
	if (qp->number == id->offer.qp_num)
		break_qp(qp);
	unlock(&qp->inbound);
}

// It sends no DISCONNECTED event. Closing an iWARP connection flushes both QPs.
EXPORT int rdma_disconnect(struct rdma_cm_id *ibv)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!atomic_exchange(&id->connected, false))
		return fail(EINVAL);
	id->peer->connected = false;
	if (id->port->link == IWARP) {
		break_connection(id);
		break_connection(id->peer);
	}
	return 0;
}
