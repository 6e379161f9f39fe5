// The modelled link. A request books each thing that limits it (the two ports, its QP, a slow
// path) on that thing's own calendar, and finishes with the last of them. No thread has to run
// on time, so the rate is exact for as long as the sender keeps requests queued.
#include "calnic.h"

bool carries(const struct port *from, const struct port *to, uint32_t packet)
{
	if (from->down || to->down || from->drops_out || to->drops_in)
		return false;
	if (strcmp(from->subnet, to->subnet))
		return false;
	return packet <= MIN(from->max_packet, to->max_packet) && packet <= mtu_bytes(to->mtu);
}

static unsigned packet_overhead(const struct port *port, const struct ibv_ah_attr *address)
{
	const struct gid *source = &port->gids[address->is_global ? address->grh.sgid_index : 0];
	if (port->link == INFINIBAND)
		return address->is_global ? 26 + GRH_BYTES : 26;
	if (port->link == IWARP)
		return 98;
	return source->type == IBV_GID_TYPE_ROCE_V1 ? 94 : gid_is_ipv4(&source->address) ? 82 : 102;
}

static uint64_t wire_bytes(const struct qp *qp, const struct request *request)
{
	uint64_t length = request->sge.length, mtu = mtu_bytes(is_datagram(qp) ? qp->port->mtu : qp->attr.path_mtu);
	if (!qp->port->overhead)
		return length;
	uint64_t packets = length ? (length + mtu - 1) / mtu : 1;
	uint64_t bytes = (length + 3) / 4 * 4 + packets * packet_overhead(qp->port, &request->route.address);
	if (is_fetch(request->opcode))
		return bytes + (packets > 1 ? 8 : 4);
	return bytes + (is_send(request->opcode) ? 0 : 16) + (has_immediate(request->opcode) ? 4 : 0) + (qp->kind == UD ? 8 : 0);
}

static picos duration(uint64_t bytes, double picos_per_byte) { return bytes * picos_per_byte + 0.5; }

picos reserve(_Atomic picos *calendar, picos time, picos length)
{
	if (!length)
		return time;
	picos free_at = *calendar;
	while (!atomic_compare_exchange_weak(calendar, &free_at, MAX(free_at, time) + length))
		continue;
	return MAX(free_at, time) + length;
}

static bool on_slow_path(const struct qp *qp, const struct ibv_ah_attr *address)
{
	uint32_t label = flow_label(qp, address);
	return address->is_global && label && ibv_flow_label_to_udp_sport(label) == qp->port->slow_udp_port;
}

// SRD's packets take different ways, so messages overtake each other.
static picos scatter(struct qp *qp) { return qp->kind == SRD ? (qp->messages++ * 0x9e3779b97f4a7c15 >> 32) % (2 * MICROSECOND) : 0; }

// A QP on a ramp climbs evenly from a tenth of its port's rate to all of it.
static double qp_picos_per_byte(struct qp *qp, picos time)
{
	const struct port *port = qp->port;
	if (!qp->first_sent)
		qp->first_sent = time;
	picos age = MAX(qp->paced_until, time) - qp->first_sent;
	if (age >= port->ramp)
		return port->qp_picos_per_byte;
	return MAX(port->qp_picos_per_byte, port->picos_per_byte / (0.1 + 0.9 * age / port->ramp));
}

// book needs the send lock. The peer is NULL for a message that gets lost.
struct timing book(struct qp *qp, const struct port *peer, const struct request *request, picos time)
{
	const struct port *own = qp->port;
	bool fetch = is_fetch(request->opcode);
	const struct port *source = fetch ? peer : own, *sink = fetch ? own : peer;
	uint64_t bytes = wire_bytes(qp, request);
	picos round_trip = MAX(own->round_trip, peer ? peer->round_trip : 0), on_wire = duration(bytes, source->picos_per_byte);

	picos sent = reserve(&source->wire->out, time, on_wire + request->stall);
	picos taken = sink ? reserve(&sink->wire->in, time, duration(bytes, sink->picos_per_byte)) : 0;
	qp->paced_until = MAX(qp->paced_until, time) + duration(bytes, qp_picos_per_byte(qp, time));
	picos detour = 0;
	if (on_slow_path(qp, &request->route.address))
		detour = reserve(&own->wire->slow_path, time, duration(bytes, own->slow_picos_per_byte));
	if (sink && sink->wire != source->wire) {
		picos crossed = reserve(&source->wire->path, time, duration(bytes, source->path_picos_per_byte));
		detour = MAX(detour, crossed);
	}
	sent = MAX(MAX(sent, taken), MAX(qp->paced_until, detour));
	if (qp->kind != SRD)
		sent = MAX(sent, qp->last_sent);
	if (fetch && qp->kind == RC) {
		// It cannot start until the read that last held its slot is done.
		picos *slot = &qp->read_done[qp->reads++ % qp->attr.max_rd_atomic];
		sent = MAX(sent, *slot + on_wire);
		*slot = sent + round_trip;
	}
	qp->last_sent = sent;
	sent += scatter(qp);
	return (struct timing){sent + round_trip / 2, is_reliable(qp) ? sent + round_trip : sent};
}

static picos cross_gpu(const struct port *port, uint32_t key, bool outward, uint64_t bytes, picos time)
{
	if (!port->gpu_picos_per_byte || !on_gpu(key))
		return 0;
	return reserve(outward ? &port->wire->gpu_out : &port->wire->gpu_in, time, duration(bytes, port->gpu_picos_per_byte));
}

// book_gpus holds a request back until its data has left one GPU and reached the other. peer_key is 0 for none.
void book_gpus(const struct qp *qp, const struct port *peer, const struct request *request, uint32_t peer_key, picos time, struct timing *timing)
{
	bool fetch = is_fetch(request->opcode);
	picos here = cross_gpu(qp->port, request->sge.lkey, !fetch, request->sge.length, time);
	picos there = cross_gpu(peer, peer_key, fetch, request->sge.length, time);
	timing->arrival = MAX(timing->arrival, MAX(here, there));
	timing->done = MAX(timing->done, MAX(here, there));
}
