// librdmacm, loaded on first use. Each call returns 0 or an errno.
#pragma once

#include <rdma/rdma_cma.h>
#include <stdbool.h>

#include "optional.h"

// stride_cm_load returns NULL, or the name of the first function that is missing.
const char *stride_cm_load(void);

int stride_cm_create_channel(struct rdma_event_channel **channel);
void stride_cm_destroy_channel(struct rdma_event_channel *channel);
int stride_cm_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **id, enum rdma_port_space space);
int stride_cm_destroy_id(struct rdma_cm_id *id);
int stride_cm_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel);
int stride_cm_set_tos(struct rdma_cm_id *id, uint8_t tos);
int stride_cm_init_qp_attr(struct rdma_cm_id *id, struct ibv_qp_attr *attr, int *mask);

// These fail with ENOSYS before rdma-core 31.
int stride_cm_set_local_ece(struct rdma_cm_id *id, struct stride_ece ece);
int stride_cm_get_remote_ece(struct rdma_cm_id *id, struct stride_ece *ece);

// An address as Go has it. IPv4 is mapped into IPv6.
struct stride_address {
	uint8_t ip[16];
	uint32_t scope;
	uint16_t port;
	bool valid;
};

int stride_cm_bind(struct rdma_cm_id *id, struct stride_address address);
int stride_cm_listen(struct rdma_cm_id *id, int backlog, uint16_t *port);
int stride_cm_resolve_address(struct rdma_cm_id *id, struct stride_address from, struct stride_address to,
			      int milliseconds);
int stride_cm_resolve_route(struct rdma_cm_id *id, int milliseconds);
int stride_cm_join(struct rdma_cm_id *id, struct stride_address group);

// The nonce, then the QP's index.
enum { STRIDE_PRIVATE_BYTES = 20 };

int stride_cm_connect(struct rdma_cm_id *id, struct rdma_conn_param offer, const uint8_t *private_data);
int stride_cm_accept(struct rdma_cm_id *id, struct rdma_conn_param offer);
int stride_cm_reject(struct rdma_cm_id *id);
int stride_cm_establish(struct rdma_cm_id *id);
int stride_cm_disconnect(struct rdma_cm_id *id);

// A copy of an event, which has been acknowledged.
struct stride_cm_event {
	struct rdma_cm_id *id;
	enum rdma_cm_event_type kind;
	int status;
	// of a connection request
	uint8_t private_data[STRIDE_PRIVATE_BYTES];
	bool has_private_data;
	uint8_t initiator_depth;
	// of a multicast join
	struct ibv_ah_attr group;
	uint32_t qkey;
};

int stride_cm_next_event(struct rdma_event_channel *channel, struct stride_cm_event *event);
