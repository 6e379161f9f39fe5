// The part of librdmacm that connects RC QPs which the caller made itself and names by number.
#pragma once

#include "calnic.h"

#include <rdma/rdma_cma.h>

struct cm_channel {
	struct rdma_event_channel ibv;
	int writer;
};

// Identifiers are shared and never reused, so a peer's pointer or a late event stays harmless.
struct cm_id {
	struct rdma_cm_id ibv;
	struct process *process;
	_Atomic int writer; // of its channel, or -1 once destroyed
	struct port *port;
	union ibv_gid local, remote;
	uint16_t local_port, remote_port;
	uint8_t gid_index, tos;
	bool tos_set;
	struct ibv_ece local_ece, remote_ece;
	struct rdma_conn_param offer;
	struct cm_id *peer, *next_listener;
	atomic_bool connected;
};

struct cm_event {
	struct rdma_cm_event ibv;
	uint8_t private_data[56];
};

bool tell(struct cm_id *to, struct cm_event event);
bool tell_plain(struct cm_id *to, enum rdma_cm_event_type type, int status);
struct ibv_context *cm_context(struct port *port);
void connect_iwarp(struct cm_id *id);

static inline int fail(int error)
{
	errno = error;
	return -1;
}
