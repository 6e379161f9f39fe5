// One RDMA_VERBS_IOCTL, and the commands that answer it. Each returns 0 or an errno.
#pragma once
#include "sim.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

struct call {
	struct ib_uverbs_ioctl_hdr *header;
	int device;
};

static inline struct ib_uverbs_attr *attribute(struct call *c, uint16_t id)
{
	for (int i = 0; i < c->header->num_attrs; i++)
		if (c->header->attrs[i].attr_id == id)
			return &c->header->attrs[i];
	return NULL;
}

// value is a constant, handle or descriptor, or 0 if absent.
static inline uint64_t value(struct call *c, uint16_t id)
{
	struct ib_uverbs_attr *a = attribute(c, id);
	if (!a)
		return 0;
	return a->len && a->len < 8 ? a->data & ((1ull << a->len * 8) - 1) : a->data;
}

static inline void take(struct call *c, uint16_t id, void *into, size_t room)
{
	struct ib_uverbs_attr *a = attribute(c, id);
	memset(into, 0, room);
	if (a) // up to 8 bytes travel in place of the pointer
		memcpy(into, a->len <= 8 ? (void *)&a->data : (void *)a->data, a->len < room ? a->len : room);
}

static inline int give(struct call *c, uint16_t id, const void *from, size_t bytes)
{
	struct ib_uverbs_attr *a = attribute(c, id);
	if (a) {
		memset((void *)a->data, 0, a->len);
		memcpy((void *)a->data, from, a->len < bytes ? a->len : bytes);
		a->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
	}
	return 0;
}

// TAKE declares a structure and fills it from an attribute. GIVE answers with a value, and is 0.
#define TAKE(type, name, id) \
	struct type name;    \
	take(c, id, &name, sizeof name)
#define GIVE(id, type, ...) give(c, id, &(type){__VA_ARGS__}, sizeof(type))

#pragma GCC visibility push(hidden)

int run_command(struct call *c);

// device.c
int get_context(struct call *c);
int query_device(struct call *c);
int query_port(struct call *c);
int query_firmware(struct call *c);
int allocate_doorbell_page(struct call *c);

// memory.c
int register_memory(struct call *c);

// queues.c
int create_cq(struct call *c);
int create_srq(struct call *c);
int create_qp(struct call *c);
void count_users(const struct object *o, int change);
uint32_t withdraw_events(const struct cq *cq);

// state.c
int modify_qp(struct call *c);
int query_qp(struct call *c);

// efa.c: each replaces the ConnectX's part of an answer.
int efa_get_context(struct call *c);
int efa_query_device(struct call *c);
int efa_query_port(struct call *c);
void efa_create_cq(struct call *c, struct cq *cq);
int efa_create_qp(struct call *c, struct qp *qp);

#pragma GCC visibility pop
