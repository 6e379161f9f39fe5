// Memory regions, on-demand paging, and copies between processes.
#include "call.h"

#include <sys/mman.h>

uint32_t paging_caps(enum transport transport)
{
	enum {
		ONE_SIDED = IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC,
		SHARED = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_SRQ_RECV,
	};
	static const uint32_t caps[TRANSPORTS] = {
		[RC] = SHARED | ONE_SIDED | IBV_ODP_SUPPORT_RECV,
		[UD] = IBV_ODP_SUPPORT_SEND,
		[XRC_SEND] = SHARED | ONE_SIDED,
		[XRC_RECV] = SHARED | ONE_SIDED,
		// DC has less than the others, so that a program which asks about the wrong one is found out.
		[DCI] = (SHARED | ONE_SIDED) & ~IBV_ODP_SUPPORT_ATOMIC,
		[DCT] = (SHARED | ONE_SIDED) & ~IBV_ODP_SUPPORT_ATOMIC,
	};
	return getenv("MLX5SIM_NO_ODP") ? 0 : caps[transport];
}

static bool pin(uint64_t start, uint64_t length, bool writable)
{
	const uint64_t lead = start % getpagesize();
	return !madvise((void *)(start - lead), length + lead, writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

int register_memory(struct call *c)
{
	enum { REMOTE_CHANGES = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC };
	TAKE(ib_uverbs_reg_mr, in, UVERBS_ATTR_CORE_IN);
	struct object *pd = own(in.pd_handle, PD);
	const bool writable = in.access_flags & IBV_ACCESS_LOCAL_WRITE;
	const bool on_demand = in.access_flags & IBV_ACCESS_ON_DEMAND;
	if (!pd || !in.length || (!writable && in.access_flags & REMOTE_CHANGES))
		return EINVAL;
	if (c->device == DEVICE_EFA && (on_demand || in.access_flags & REMOTE_CHANGES))
		return EOPNOTSUPP;
	if (!on_demand && !pin(in.start, in.length, writable))
		return EFAULT;
	struct object *o = create_object(c->device, MR, pd);
	if (!o)
		return ENOMEM;
	o->mr = (struct mr){.start = in.start, .length = in.length, .iova = in.hca_va, .access = in.access_flags};
	return GIVE(UVERBS_ATTR_CORE_OUT, struct ib_uverbs_reg_mr_resp,
		    .mr_handle = slot_of(o), .lkey = o->number, .rkey = o->number);
}

// page_in maps a range of an on-demand region. The whole NIC waits while it does.
static void page_in(struct mr *mr, uint64_t offset, uint64_t bytes)
{
	const uint64_t page = getpagesize();
	const uint64_t chunk_bytes = (mr->length / page / MR_CHUNKS + 1) * page;
	const uint32_t before = mr->faults;
	for (uint64_t chunk = offset / chunk_bytes; chunk * chunk_bytes < offset + bytes; chunk++) {
		const uint8_t bit = 1 << chunk % 8;
		if (!(mr->mapped[chunk / 8] & bit))
			mr->faults++;
		mr->mapped[chunk / 8] |= bit;
	}
	const char *delay = mr->faults > before ? getenv("MLX5SIM_FAULT_US") : NULL;
	if (delay)
		usleep(atoi(delay));
}

void append(struct pieces *to, const void *at, size_t bytes)
{
	to->at[to->count++] = (struct iovec){(void *)at, bytes};
	to->bytes += bytes;
}

bool add_piece(struct pieces *to, const struct object *user, uint32_t key, uint64_t address, uint64_t bytes,
	       uint32_t access)
{
	struct object *o = numbered(key, MR);
	if (!o || o->pid != user->pid || o->pd != user->pd)
		return false;
	struct mr *mr = &o->mr;
	const uint64_t offset = address - mr->iova;
	if (access & ~mr->access || offset > mr->length || bytes > mr->length - offset)
		return false;
	if (mr->access & IBV_ACCESS_ON_DEMAND) {
		const uint32_t caps = paging_caps(user->kind == QP ? user->qp.transport : XRC_RECV);
		const uint32_t needed = access & IBV_ACCESS_REMOTE_ATOMIC ? IBV_ODP_SUPPORT_ATOMIC : IBV_ODP_SUPPORT_SEND;
		if (!(caps & needed))
			return violation(user, false, "it cannot page an on-demand region for this request");
		page_in(mr, offset, bytes);
	}
	append(to, (void *)(mr->start + offset), bytes);
	return true;
}

bool peek(pid_t pid, uint64_t address, void *into, size_t bytes)
{
	if (pid == self)
		return memcpy(into, (void *)address, bytes);
	const struct iovec near = {into, bytes};
	const struct iovec far = {(void *)address, bytes};
	return process_vm_readv(pid, &near, 1, &far, 1, 0) > 0;
}

bool put(pid_t pid, const struct pieces *from, const struct pieces *to)
{
	return !from->bytes || process_vm_writev(pid, from->at, from->count, to->at, to->count, 0) == (ssize_t)from->bytes;
}

bool get(pid_t pid, const struct pieces *from, const struct pieces *to)
{
	return process_vm_readv(pid, to->at, to->count, from->at, from->count, 0) >= 0;
}
