// What a NIC does with addresses: a cache of translations, whose misses take time, and a log of accesses.
#include "calnic.h"

#include <fcntl.h>
#include <stdio.h>

enum { ENTRY_BITS = 16 }; // an entry covers 64 KiB of one region

// look_up returns when the port has the translations for a range, or 0 if it had them all. It fetches one at a time.
static picos look_up(const struct port *port, uint32_t key, uint64_t addr, uint32_t length, picos time)
{
	if (!port->translations || !key || !length)
		return 0;
	picos missed = 0;
	for (uint64_t page = addr >> ENTRY_BITS; page <= (addr + length - 1) >> ENTRY_BITS; page++) {
		uint64_t tag = (page + ((uint64_t)key << 33)) * 0x9e3779b97f4a7c15;
		tag = (tag ^ tag >> 32) * 0xbf58476d1ce4e5b9;
		if (atomic_exchange(&port->wire->translations[(tag >> 32) * port->translations >> 32], tag) != tag)
			missed += port->miss;
	}
	return missed ? reserve(&port->wire->translating, time, missed) : 0;
}

static int access_log = -1;

__attribute__((constructor)) static void open_access_log(void)
{
	const char *path = setting(-1, 0, "ACCESSES");
	if (*path && (access_log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600)) < 0)
		die("cannot write %s: %m", path);
}

// book_translations holds a request back until both ports have its addresses. there is its buffer at the peer.
void book_translations(const struct qp *qp, const struct port *peer, const struct request *request, struct ibv_sge there, picos time, struct timing *timing)
{
	const struct ibv_sge here = request->sge;
	const bool is_inline = request->flags & IBV_SEND_INLINE;
	if (access_log >= 0)
		dprintf(access_log, "%u %d %u %lu %u %lu\n", here.length, is_inline, here.lkey, here.addr, there.lkey, there.addr);
	picos ready = is_inline ? 0 : look_up(qp->port, here.lkey, here.addr, here.length, time);
	picos peer_ready = look_up(peer, there.lkey, there.addr, here.length, time);
	ready = MAX(ready, peer_ready);
	timing->arrival = MAX(timing->arrival, ready);
	timing->done = MAX(timing->done, ready);
}
