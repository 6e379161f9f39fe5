#include "cm.h"

#include <errno.h>

#define FUNCTIONS(F)                                                                                     \
	F(create_event_channel) F(destroy_event_channel) F(create_id) F(destroy_id) F(migrate_id)        \
	F(set_option) F(init_qp_attr) F(bind_addr) F(listen) F(get_src_port) F(resolve_addr)             \
	F(resolve_route) F(join_multicast) F(connect) F(accept) F(reject) F(establish) F(disconnect)     \
	F(get_cm_event) F(ack_cm_event)

#define DECLARE(name) __typeof__(rdma_##name) *name;
static struct {
	FUNCTIONS(DECLARE)
} cm;

#define LOAD(name)                                                       \
	if (!(cm.name = stride_symbol("librdmacm.so.1", "rdma_" #name))) \
		return "rdma_" #name;

const char *stride_cm_load(void)
{
	FUNCTIONS(LOAD)
	return NULL;
}

static int outcome(int failed)
{
	return !failed ? 0 : errno ? errno : EINVAL;
}

int stride_cm_create_channel(struct rdma_event_channel **channel)
{
	*channel = cm.create_event_channel();
	return outcome(!*channel);
}

void stride_cm_destroy_channel(struct rdma_event_channel *channel)
{
	cm.destroy_event_channel(channel);
}

int stride_cm_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, enum rdma_port_space space)
{
	return outcome(cm.create_id(channel, id, NULL, space));
}

int stride_cm_destroy_id(struct rdma_cm_id *id)
{
	return outcome(cm.destroy_id(id));
}

int stride_cm_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	return outcome(cm.migrate_id(id, channel));
}

int stride_cm_set_tos(struct rdma_cm_id *id, uint8_t tos)
{
	return outcome(cm.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, sizeof tos));
}

int stride_cm_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask)
{
	return outcome(cm.init_qp_attr(id, attr, mask));
}

int stride_cm_set_local_ece(struct rdma_cm_id *id, struct stride_ece ece)
{
	int (*set)(struct rdma_cm_id *, struct stride_ece *) = stride_symbol(NULL, "rdma_set_local_ece");
	return outcome(!set || set(id, &ece));
}

int stride_cm_get_remote_ece(struct rdma_cm_id *id, struct stride_ece *ece)
{
	int (*get)(struct rdma_cm_id *, struct stride_ece *) = stride_symbol(NULL, "rdma_get_remote_ece");
	return outcome(!get || get(id, ece));
}

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

static union socket_address socket_address(struct stride_address address)
{
	union socket_address out = {.v6 = {AF_INET6, htons(address.port), .sin6_scope_id = address.scope}};
	memcpy(&out.v6.sin6_addr, address.ip, sizeof address.ip);
	if (IN6_IS_ADDR_V4MAPPED(&out.v6.sin6_addr)) {
		out.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(address.port)};
		memcpy(&out.v4.sin_addr, &address.ip[12], sizeof out.v4.sin_addr);
	}
	return out;
}

int stride_cm_bind(struct rdma_cm_id *id, struct stride_address address)
{
	union socket_address local = socket_address(address);
	return outcome(cm.bind_addr(id, &local.any));
}

int stride_cm_listen(struct rdma_cm_id *id, int backlog, uint16_t *port)
{
	int error = outcome(cm.listen(id, backlog));
	*port = ntohs(cm.get_src_port(id));
	return error;
}

int stride_cm_resolve_address(struct rdma_cm_id *id, struct stride_address from, struct stride_address to,
			      int milliseconds)
{
	union socket_address local = socket_address(from), remote = socket_address(to);
	return outcome(cm.resolve_addr(id, from.valid ? &local.any : NULL, &remote.any, milliseconds));
}

int stride_cm_resolve_route(struct rdma_cm_id *id, int milliseconds)
{
	return outcome(cm.resolve_route(id, milliseconds));
}

int stride_cm_join(struct rdma_cm_id *id, struct stride_address group)
{
	union socket_address address = socket_address(group);
	return outcome(cm.join_multicast(id, &address.any, NULL));
}

int stride_cm_connect(struct rdma_cm_id *id, struct rdma_conn_param offer, const uint8_t *private_data)
{
	offer.private_data = private_data;
	offer.private_data_len = STRIDE_PRIVATE_BYTES;
	return outcome(cm.connect(id, &offer));
}

int stride_cm_accept(struct rdma_cm_id *id, struct rdma_conn_param offer)
{
	return outcome(cm.accept(id, &offer));
}

int stride_cm_reject(struct rdma_cm_id *id)
{
	return outcome(cm.reject(id, NULL, 0));
}

int stride_cm_establish(struct rdma_cm_id *id)
{
	return outcome(cm.establish(id));
}

int stride_cm_disconnect(struct rdma_cm_id *id)
{
	return outcome(cm.disconnect(id));
}

int stride_cm_next_event(struct rdma_event_channel *channel, struct stride_cm_event *copy)
{
	struct rdma_cm_event *event;
	if (cm.get_cm_event(channel, &event))
		return outcome(true);
	*copy = (struct stride_cm_event){.id = event->id, .kind = event->event, .status = event->status};
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		copy->initiator_depth = event->param.conn.initiator_depth;
		copy->has_private_data = event->param.conn.private_data_len >= STRIDE_PRIVATE_BYTES;
		if (copy->has_private_data)
			memcpy(copy->private_data, event->param.conn.private_data, STRIDE_PRIVATE_BYTES);
	} else if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN) {
		copy->group = event->param.ud.ah_attr;
		copy->qkey = event->param.ud.qkey;
	}
	return outcome(cm.ack_cm_event(event));
}
