// Ports, with their GID and partition tables.
#include "calnic.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <stdio.h>

enum { EFA_MAX_SEND = 8928 };

bool gid_is_ipv4(const union ibv_gid *gid) { return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid); }

// Some drivers leave a bare fe80:: in an unused slot.
bool gid_is_empty(const union ibv_gid *gid)
{
	return !gid->global.interface_id && (!gid->global.subnet_prefix || gid->global.subnet_prefix == htobe64(0xfe80ull << 48));
}

static struct gid parse_gid(const char *text, enum link link)
{
	struct gid gid = {.type = link == ROCE ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB};
	if (!strncmp(text, "v1/", 3)) {
		gid.type = IBV_GID_TYPE_ROCE_V1;
		text += 3;
	}
	if (inet_pton(AF_INET, text, &gid.address.raw[12]) == 1)
		gid.address.raw[10] = gid.address.raw[11] = 0xff;
	else if (strcmp(text, "-") && inet_pton(AF_INET6, text, gid.address.raw) != 1)
		die("GIDS takes addresses, each perhaps after v1/, and - for a hole; not %s", text);
	return gid;
}

static void read_tables(struct port *port, int host)
{
	int device = port->device->index, rail = device * MAX_PORTS + port->number - 1;
	char local[32], ipv4[32], text[2048], *rest;
	snprintf(local, sizeof local, "fe80::ca:1c:%x:%x", rail, host);
	snprintf(ipv4, sizeof ipv4, "198.18.%d.%d", rail, host); // the range set aside for benchmarks
	if (port->link == IWARP) // a MAC address, then zeros
		snprintf(local, sizeof local, "2ca:1c:%02x%02x::", rail, host);
	const char *given = setting(device, port->number, "GIDS");
	if (*given || port->link != ROCE)
		snprintf(text, sizeof text, "%s", *given ? given : local);
	else
		snprintf(text, sizeof text, "v1/%s,%s,v1/%s,%s", local, local, ipv4, ipv4);
	int count = 0;
	for (char *word = strtok_r(text, ",", &rest); word && count < MAX_GIDS; word = strtok_r(NULL, ",", &rest))
		port->gids[count++] = parse_gid(word, port->link);

	snprintf(text, sizeof text, "%s", setting(device, port->number, "PKEYS"));
	count = 0;
	for (char *word = strtok_r(text, ",", &rest); word && count < MAX_PKEYS; word = strtok_r(NULL, ",", &rest))
		port->pkeys[count++] = strtoul(word, NULL, 0);
}

// Every host has a subnet "host" of its own, as the NVSwitch ports of an HGX board do.
static void name_subnet(struct port *port, int host)
{
	const char *given = setting(port->device->index, port->number, "SUBNET");
	if (strlen(given) >= sizeof port->subnet)
		die("SUBNET takes a name of at most %zu bytes", sizeof port->subnet - 1);
	if (strcmp(given, "host"))
		strcpy(port->subnet, given);
	else
		snprintf(port->subnet, sizeof port->subnet, "host %d", host);
}

static struct wire *find_wire(uint16_t lid)
{
	struct wire *fresh = shared_alloc(sizeof *fresh), *wire;
	lock(&fabric->lock);
	for (wire = fabric->wires; wire && wire->lid != lid; wire = wire->next)
		continue;
	if (!wire) {
		*fresh = (struct wire){.next = fabric->wires, .lid = lid};
		fabric->wires = fresh;
	}
	unlock(&fabric->lock);
	if (wire)
		shared_free(fresh, sizeof *fresh);
	return wire ? wire : fresh;
}

static double picos_per_byte(int device, int port, const char *name)
{
	double gbps = setting_number(device, port, name);
	return gbps ? 8000 / gbps : 0;
}

struct port *new_port(struct device *device, int number)
{
	int index = device->index, host = setting_number(-1, 0, "HOST");
	if (host < 1 || host > 254)
		die("HOST takes 1 to 254");
	int drop = setting_choice(index, number, "DROP", "none,out,in,both");
	uint16_t lid = (host * MAX_DEVICES + index) * MAX_PORTS + number;
	struct port *port = shared_alloc(sizeof *port);
	*port = (struct port){
		.process = self,
		.device = device,
		.number = number,
		.lid = lid,
		.sm_lid = setting_number(index, number, "SM_LID"),
		.default_tos = setting_number(index, number, "DEFAULT_TOS"),
		.wire = find_wire(lid),
		.link = setting_choice(index, number, "LINK", "ib,roce,iwarp,efa"),
		.down = setting_choice(index, number, "STATE", "active,down"),
		.mtu = IBV_MTU_256 + setting_choice(index, number, "MTU", "256,512,1024,2048,4096"),
		.speed = setting_number(index, number, "SPEED"),
		.grh_required = setting_number(index, number, "GRH_REQUIRED"),
		.picos_per_byte = picos_per_byte(index, number, "RATE"),
		.qp_picos_per_byte = picos_per_byte(index, number, "QP_RATE"),
		.slow_picos_per_byte = picos_per_byte(index, number, "SLOW_RATE"),
		.path_picos_per_byte = picos_per_byte(index, number, "PATH_RATE"),
		.gpu_picos_per_byte = picos_per_byte(index, number, "GPU_RATE"),
		.gpu_unreachable = setting_number(index, number, "GPU_UNREACHABLE"),
		.translations = setting_number(index, number, "TRANSLATIONS"),
		.miss = setting_number(index, number, "MISS_US") * MICROSECOND,
		.ramp = setting_number(index, number, "RAMP_MS") * MILLISECOND,
		.slow_udp_port = setting_number(index, number, "SLOW_UDP_PORT"),
		.overhead = setting_number(index, number, "OVERHEAD"),
		.round_trip = setting_number(index, number, "RTT_US") * MICROSECOND,
		.receive_gap = setting_number(index, number, "RECEIVE_US") * MICROSECOND,
		.drops_out = drop & 1,
		.drops_in = drop & 2,
		.max_packet = setting_number(index, number, "MAX_PACKET"),
		.netdev = if_nametoindex(setting(index, number, "NETDEV")),
		.down_at = setting_number(index, number, "DOWN_AT"),
	};
	if (port->translations > MAX_TRANSLATIONS)
		die("TRANSLATIONS takes at most %d", MAX_TRANSLATIONS);
	read_tables(port, host);
	name_subnet(port, host);
	return port;
}

struct port *find_port(struct device *device, unsigned number) { return number <= MAX_PORTS ? device->ports[number] : NULL; }

uint32_t max_send(const struct port *port) { return port->link == EFA ? EFA_MAX_SEND : port->device->max_message; }

int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *attr, size_t size)
{
	static const struct {
		int gbps;
		uint8_t speed, width;
	} links[] = {{10, 4, 1}, {25, 32, 1}, {40, 4, 2}, {50, 64, 1}, {56, 16, 2}, {100, 32, 2}, {200, 64, 2}, {400, 128, 2}, {800, 128, 4}};
	enum { POLLING = 2, LINK_UP = 5, NO_LID = 0xffff };

	struct port *port = find_port(device_of(context), number);
	if (!port)
		return errno = EINVAL;
	size_t link = 0;
	while (link < COUNT(links) - 1 && links[link].gbps < port->speed)
		link++;
	bool infiniband = port->link == INFINIBAND;
	struct ibv_port_attr all = {
		.state = port->down ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
		.phys_state = port->down ? POLLING : LINK_UP,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = port->mtu,
		.gid_tbl_len = MAX_GIDS,
		.pkey_tbl_len = MAX_PKEYS,
		.max_msg_sz = port->device->hides_max_message ? 0 : max_send(port),
		.lid = !infiniband ? 0 : port->down ? NO_LID : port->lid,
		.sm_lid = infiniband && !port->down ? port->sm_lid : 0,
		.max_vl_num = 1,
		.active_speed = links[link].speed,
		.active_width = links[link].width,
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : port->link == EFA ? IBV_LINK_LAYER_UNSPECIFIED : IBV_LINK_LAYER_ETHERNET,
		.flags = port->grh_required || port->link == ROCE ? IBV_QPF_GRH_REQUIRED : 0,
	};
	memset(attr, 0, size);
	memcpy(attr, &all, MIN(size, sizeof all));
	return 0;
}

EXPORT int ibv_query_port(struct ibv_context *context, uint8_t number, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, number, (struct ibv_port_attr *)attr, offsetof(struct ibv_port_attr, port_cap_flags2));
}

EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t number, int index, union ibv_gid *gid)
{
	struct port *port = find_port(device_of(context), number);
	if (!port || index < 0 || index >= MAX_GIDS)
		return errno = EINVAL, -1;
	*gid = port->gids[index].address;
	return 0;
}

EXPORT int _ibv_query_gid_ex(struct ibv_context *context, uint32_t number, uint32_t index, struct ibv_gid_entry *entry,
			     uint32_t flags, size_t size)
{
	struct port *port = find_port(device_of(context), number);
	if (!port || index >= MAX_GIDS || flags || size < sizeof *entry)
		return EINVAL;
	struct gid *gid = &port->gids[index];
	if (!gid->address.global.subnet_prefix && !gid->address.global.interface_id)
		return ENODATA;
	*entry = (struct ibv_gid_entry){.gid = gid->address, .gid_index = index, .port_num = number, .gid_type = gid->type,
					.ndev_ifindex = port->netdev};
	return 0;
}

EXPORT ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t capacity,
				    uint32_t flags, size_t size)
{
	size_t count = 0;
	for (int port = 1; port <= device_of(context)->attr.phys_port_cnt; port++) {
		for (int index = 0; index < MAX_GIDS; index++) {
			struct ibv_gid_entry entry;
			int error = _ibv_query_gid_ex(context, port, index, &entry, flags, size);
			if (error == ENODATA)
				continue;
			if (error || count == capacity)
				return -EINVAL;
			entries[count++] = entry;
		}
	}
	return count;
}

// ibv_devinfo and older callers use this, which tells only RoCE v2 (1) from the rest (0).
EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t number, unsigned index, int *type)
{
	struct port *port = find_port(device_of(context), number);
	if (!port || index >= MAX_GIDS)
		return errno = EINVAL, -1;
	*type = port->gids[index].type == IBV_GID_TYPE_ROCE_V2;
	return 0;
}

EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t number, int index, __be16 *pkey)
{
	struct port *port = find_port(device_of(context), number);
	if (!port || index < 0 || index >= MAX_PKEYS)
		return errno = EINVAL, -1;
	*pkey = htons(port->pkeys[index]);
	return 0;
}
