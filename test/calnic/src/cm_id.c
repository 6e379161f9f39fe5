// rdma_cm's channels, identifiers and addresses.
#include "cm.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <unistd.h>

EXPORT struct rdma_event_channel *rdma_create_event_channel(void)
{
	int ends[2];
	if (!nth_device(0))
		return refuse(ENODEV);
	if (pipe2(ends, O_CLOEXEC))
		return NULL;
	struct cm_channel *channel = malloc(sizeof *channel);
	*channel = (struct cm_channel){{ends[0]}, ends[1]};
	return &channel->ibv;
}

EXPORT void rdma_destroy_event_channel(struct rdma_event_channel *channel)
{
	close(((struct cm_channel *)channel)->writer);
	close(channel->fd);
	free(channel);
}

// tell writes straight into the channel's pipe, whichever process has it. It fails if that has gone.
bool tell(struct cm_id *to, struct cm_event event)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%d/fd/%d", to->process->pid, to->writer);
	int pipe = open(path, O_RDWR | O_CLOEXEC);
	if (pipe < 0)
		return false;
	bool told = write(pipe, &event, sizeof event) == sizeof event;
	close(pipe);
	return told;
}

bool tell_plain(struct cm_id *to, enum rdma_cm_event_type type, int status)
{
	return tell(to, (struct cm_event){.ibv = {.id = &to->ibv, .event = type, .status = status}});
}

// Like librdmacm, it opens each device once for itself.
struct ibv_context *cm_context(struct port *port)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static struct ibv_context *contexts[MAX_DEVICES];
	struct ibv_context **context = &contexts[port->device->index];
	pthread_mutex_lock(&mutex);
	if (!*context)
		*context = ibv_open_device(&port->device->ibv);
	pthread_mutex_unlock(&mutex);
	return *context;
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **out)
{
	struct cm_event event;
	struct cm_id *id;
	do {
		if (read(channel->fd, &event, sizeof event) != sizeof event)
			return -1;
		id = (struct cm_id *)event.ibv.id;
	} while (id->writer < 0);
	struct cm_event *copy = memcpy(malloc(sizeof event), &event, sizeof event);
	if (event.ibv.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
		id->ibv.verbs = cm_context(id->port);
		copy->ibv.param.conn.private_data = copy->private_data;
	}
	if (event.ibv.event == RDMA_CM_EVENT_ESTABLISHED && id->port->link == IWARP)
		connect_iwarp(id);
	*out = &copy->ibv;
	return 0;
}

EXPORT int rdma_ack_cm_event(struct rdma_cm_event *event)
{
	free(event);
	return 0;
}

EXPORT int rdma_migrate_id(struct rdma_cm_id *id, struct rdma_event_channel *channel)
{
	id->channel = channel;
	((struct cm_id *)id)->writer = ((struct cm_channel *)channel)->writer;
	return 0;
}

EXPORT int rdma_create_id(struct rdma_event_channel *channel, struct rdma_cm_id **out, void *user, enum rdma_port_space space)
{
	if (!channel)
		return fail(EOPNOTSUPP);
	struct cm_id *id = shared_alloc(sizeof *id);
	*id = (struct cm_id){.ibv = {.context = user, .ps = space}, .process = self};
	*out = &id->ibv;
	return rdma_migrate_id(*out, channel);
}

EXPORT int rdma_destroy_id(struct rdma_cm_id *ibv)
{
	struct cm_id *id = (struct cm_id *)ibv;
	id->writer = -1;
	rdma_disconnect(ibv);
	return 0;
}

EXPORT int rdma_set_option(struct rdma_cm_id *id, int level, int name, void *value, size_t size)
{
	if (level != RDMA_OPTION_ID || name != RDMA_OPTION_ID_TOS || size != 1)
		return fail(ENOSYS);
	((struct cm_id *)id)->tos = *(uint8_t *)value;
	((struct cm_id *)id)->tos_set = true;
	return 0;
}

static union ibv_gid gid_of(const struct sockaddr *address)
{
	union ibv_gid gid = {.raw = {[10] = 0xff, 0xff}};
	if (address->sa_family == AF_INET)
		memcpy(&gid.raw[12], &((const struct sockaddr_in *)address)->sin_addr, 4);
	else if (address->sa_family == AF_INET6)
		memcpy(&gid, &((const struct sockaddr_in6 *)address)->sin6_addr, sizeof gid);
	return gid;
}

static uint16_t port_of(const struct sockaddr *address) { return ntohs(((const struct sockaddr_in *)address)->sin_port); }

static bool listed(const char *list, const char *name)
{
	char all[256], one[IF_NAMESIZE + 2];
	snprintf(all, sizeof all, ",%s,", list);
	snprintf(one, sizeof one, ",%s,", name);
	return strstr(all, one);
}

static const struct sockaddr_ll *link_address(const struct ifaddrs *all, unsigned index)
{
	for (; all; all = all->ifa_next)
		if (all->ifa_addr && all->ifa_addr->sa_family == AF_PACKET && ((struct sockaddr_ll *)all->ifa_addr)->sll_ifindex == (int)index)
			return (struct sockaddr_ll *)all->ifa_addr;
	return NULL;
}

// The kernel finds a device by an interface's hardware address, which a VLAN or a bond takes over, and
// knows a VLAN that has its own.
static bool sends_for(const struct port *port, const struct ifaddrs *all, const char *name)
{
	const struct sockaddr_ll *ours = link_address(all, port->netdev), *theirs = link_address(all, if_nametoindex(name));
	if (ours && theirs && ours->sll_halen && !memcmp(ours->sll_addr, theirs->sll_addr, sizeof ours->sll_addr))
		return true;
	return if_nametoindex(name) == port->netdev || listed(setting(port->device->index, port->number, "VLANS"), name);
}

static bool on_netdev(const struct port *port, const union ibv_gid *address)
{
	struct ifaddrs *all;
	bool found = false;
	if (!port->netdev || getifaddrs(&all))
		return false;
	for (struct ifaddrs *each = all; each && !found; each = each->ifa_next) {
		union ibv_gid gid = each->ifa_addr ? gid_of(each->ifa_addr) : (union ibv_gid){0};
		found = !memcmp(&gid, address, sizeof gid) && sends_for(port, all, each->ifa_name);
	}
	freeifaddrs(all);
	return found;
}

// place finds the port that has an address, or with a shorter prefix, its subnet: among the
// RoCE v2 GIDs, or else on the port's NETDEV.
static bool place(struct cm_id *id, union ibv_gid address, size_t prefix)
{
	struct device *device;
	for (int index = 0; (device = nth_device(index)); index++) {
		for (int number = 1; number <= device->attr.phys_port_cnt; number++) {
			struct port *port = device->ports[number];
			int slot = 0;
			while (slot < MAX_GIDS && (port->gids[slot].type != IBV_GID_TYPE_ROCE_V2 || memcmp(&port->gids[slot].address, &address, prefix)))
				slot++;
			if (slot == MAX_GIDS && (port->link == ROCE || !on_netdev(port, &address)))
				continue;
			id->port = port;
			id->gid_index = slot % MAX_GIDS;
			id->local = slot < MAX_GIDS ? port->gids[slot].address : address;
			id->ibv.verbs = cm_context(port);
			id->ibv.port_num = number;
			return true;
		}
	}
	return false;
}

EXPORT int rdma_bind_addr(struct rdma_cm_id *ibv, struct sockaddr *address)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!place(id, gid_of(address), sizeof id->local))
		return fail(ENODEV);
	id->local_port = port_of(address) ? port_of(address) : 0x8000 | __atomic_fetch_add(&fabric->cm_ports, 1, __ATOMIC_RELAXED);
	return 0;
}

EXPORT __be16 rdma_get_src_port(struct rdma_cm_id *id) { return htons(((struct cm_id *)id)->local_port); }

EXPORT int rdma_resolve_addr(struct rdma_cm_id *ibv, struct sockaddr *from, struct sockaddr *to, int milliseconds)
{
	struct cm_id *id = (struct cm_id *)ibv;
	id->remote = gid_of(to);
	id->remote_port = port_of(to);
	if (!id->port && from && rdma_bind_addr(ibv, from))
		return -1;
	bool placed = id->port || place(id, id->remote, gid_is_ipv4(&id->remote) ? 15 : 8);
	tell_plain(id, placed ? RDMA_CM_EVENT_ADDR_RESOLVED : RDMA_CM_EVENT_ADDR_ERROR, placed ? 0 : -ENODEV);
	return 0;
}

EXPORT int rdma_resolve_route(struct rdma_cm_id *ibv, int milliseconds)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (id->port && id->port->link == ROCE && !id->tos_set)
		id->tos = id->port->default_tos;
	return id->port && tell_plain(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0) ? 0 : fail(EINVAL);
}

// The group's GID is made as IPoIB makes it, from the end of the address.
EXPORT int rdma_join_multicast(struct rdma_cm_id *ibv, struct sockaddr *address, void *user)
{
	struct cm_id *id = (struct cm_id *)ibv;
	if (!id->port || ibv->ps != RDMA_PS_UDP)
		return fail(EINVAL);
	union ibv_gid group = gid_of(address);
	memcpy(group.raw, "\xff\x12\x40\x1b", 4);
	struct rdma_ud_param joined = {
		.ah_attr = {.grh = {.dgid = group, .sgid_index = id->gid_index, .hop_limit = 1}, .dlid = 0xc001, .is_global = 1, .port_num = ibv->port_num},
		.qp_num = MULTICAST_QPN,
		.qkey = RDMA_UDP_QKEY,
	};
	tell(id, (struct cm_event){.ibv = {.id = ibv, .event = RDMA_CM_EVENT_MULTICAST_JOIN, .param.ud = joined}});
	return 0;
}
