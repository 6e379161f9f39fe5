// Listing, opening and describing devices.
#include "calnic.h"

#include <endian.h>
#include <stdio.h>

static struct device devices[MAX_DEVICES];
static int device_count;

static void describe(struct device *device)
{
	int index = device->index;
	int reads = setting_number(index, 0, "MAX_READS"), groups = setting_number(index, 0, "MAX_GROUPS");
	int shared_depth = setting_number(index, 0, "MAX_SRQ");
	__be64 guid = htobe64(0x02ca1c0000000000 | (uint64_t)setting_number(-1, 0, "HOST") << 16 | index << 8);
	device->attr = (struct ibv_device_attr){
		.node_guid = guid,
		.sys_image_guid = guid,
		.vendor_id = setting_number(index, 0, "VENDOR"),
		.vendor_part_id = setting_number(index, 0, "PART"),
		.max_qp = setting_number(index, 0, "MAX_QPS"),
		.max_qp_wr = setting_number(index, 0, "MAX_DEPTH"),
		.max_cqe = setting_number(index, 0, "MAX_CQ"),
		.phys_port_cnt = setting_number(index, 0, "PORTS"),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~0xfffull,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = 1,
		.max_sge_rd = 1,
		.max_cq = MAX_QPS,
		.max_mr = MAX_REGIONS,
		.max_pd = MAX_QPS,
		.max_ah = MAX_QPS,
		.max_qp_rd_atom = reads,
		.max_qp_init_rd_atom = reads,
		.max_res_rd_atom = reads * MAX_QPS,
		.atomic_cap = device->opcodes >> IBV_WR_ATOMIC_CMP_AND_SWP ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
		.max_mcast_grp = groups,
		.max_mcast_qp_attach = groups,
		.max_total_mcast_qp_attach = groups,
		.max_srq = shared_depth ? MAX_QPS : 0,
		.max_srq_wr = shared_depth,
		.max_srq_sge = !!shared_depth,
		.max_pkeys = MAX_PKEYS,
	};
	snprintf(device->attr.fw_ver, sizeof device->attr.fw_ver, "%s", setting(index, 0, "FIRMWARE"));
}

static void name(struct device *device)
{
	struct ibv_device *ibv = &device->ibv;
	const char *given = setting(device->index, 0, "NAME");
	if (*given)
		snprintf(ibv->name, sizeof ibv->name, "%s", given);
	else
		snprintf(ibv->name, sizeof ibv->name, "calnic%d", device->index);
	snprintf(ibv->dev_name, sizeof ibv->dev_name, "uverbs%d", device->index);
	snprintf(ibv->dev_path, sizeof ibv->dev_path, "/sys/class/infiniband_verbs/%s", ibv->dev_name);
	snprintf(ibv->ibdev_path, sizeof ibv->ibdev_path, "/sys/class/infiniband/%s", ibv->name);
	enum link link = device->ports[1]->link;
	ibv->node_type = link == IWARP ? IBV_NODE_RNIC : link == EFA ? IBV_NODE_UNSPECIFIED : IBV_NODE_CA;
	ibv->transport_type = link == IWARP ? IBV_TRANSPORT_IWARP : link == EFA ? IBV_TRANSPORT_UNSPECIFIED : IBV_TRANSPORT_IB;
}

static void configure(struct device *device, int index)
{
	device->index = index;
	device->minimal = setting_choice(index, 0, "MODE", "strict,minimal");
	device->max_payload = device->minimal ? 0 : UINT64_MAX;
	if (*setting(index, 0, "PAYLOAD"))
		device->max_payload = setting_number(index, 0, "PAYLOAD");
	device->qp_types = setting_set(index, "QP_TYPES", "rc,uc,ud,srd");
	device->opcodes = setting_set(index, "OPS", "write,write-imm,send,send-imm,read,compare-swap,fetch-add");
	device->max_inline = setting_number(index, 0, "MAX_INLINE");
	device->max_message = setting_number(index, 0, "MAX_MESSAGE");
	device->hides_max_message = !device->max_message;
	if (device->hides_max_message)
		device->max_message = 16 << 20; // as MANA has, under the kernels that report 0
	device->max_inline_write = setting_number(index, 0, "MAX_INLINE_WRITE");
	device->max_batch = setting_number(index, 0, "MAX_BATCH");
	device->own_udp_ports = setting_number(index, 0, "OWN_UDP_PORTS");
	device->efa_levels = setting_number(index, 0, "EFA_LEVELS");
	device->ece = setting_number(index, 0, "ECE");
	device->extended_post = setting_number(index, 0, "WR_API");
	device->thread_domains = setting_number(index, 0, "THREAD_DOMAINS");
	device->in_order = setting_number(index, 0, "IN_ORDER");
	device->dmabuf = setting_number(index, 0, "DMABUF");
	device->retries_forever = setting_number(index, 0, "RETRY_FOREVER");
	device->doorbell = setting_number(index, 0, "DOORBELL_US") * MICROSECOND;
	device->clock_khz = setting_number(index, 0, "CLOCK_KHZ");
	device->clock_mask = UINT64_MAX >> (64 - (int)setting_number(index, 0, "CLOCK_BITS"));
	read_faults(device);
	describe(device);
	if (device->attr.phys_port_cnt < 1 || device->attr.phys_port_cnt > MAX_PORTS)
		die("PORTS takes 1 to %d", MAX_PORTS);
	for (int port = 1; port <= device->attr.phys_port_cnt; port++)
		device->ports[port] = new_port(device, port);
	name(device);
}

static void start(void)
{
	check_settings();
	join_fabric();
	device_count = setting_number(-1, 0, "DEVICES");
	if (device_count < 0 || device_count > MAX_DEVICES)
		die("DEVICES takes 0 to %d", MAX_DEVICES);
	for (int i = 0; i < device_count; i++)
		configure(&devices[i], i);
}

// nth_device gives NULL past the last. A process that never asks for a device stays off the fabric.
struct device *nth_device(int index)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start);
	return index < device_count ? &devices[index] : NULL;
}

EXPORT struct ibv_device **ibv_get_device_list(int *count)
{
	nth_device(0);
	struct ibv_device **list = calloc(device_count + 1, sizeof *list);
	for (int i = 0; i < device_count; i++)
		list[i] = &devices[i].ibv;
	if (count)
		*count = device_count;
	return list;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }
EXPORT const char *ibv_get_device_name(struct ibv_device *device) { return device->name; }
EXPORT int ibv_get_device_index(struct ibv_device *device) { return ((struct device *)device)->index; }
EXPORT __be64 ibv_get_device_guid(struct ibv_device *device) { return ((struct device *)device)->attr.node_guid; }
EXPORT int ibv_fork_init(void) { return 0; }

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	*attr = device_of(context)->attr;
	return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input, struct ibv_device_attr_ex *attr, size_t size)
{
	const struct device *device = device_of(context);
	struct ibv_device_attr_ex all = {.orig_attr = device->attr, .hca_core_clock = device->clock_khz, .completion_timestamp_mask = device->clock_mask};
	memset(attr, 0, size);
	memcpy(attr, &all, MIN(size, sizeof all));
	return 0;
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *ibv)
{
	struct device *device = (struct device *)ibv;
	int error = setting_number(device->index, 0, "OPEN_ERRNO");
	if (error)
		return refuse(error);
	struct context *context = calloc(1, sizeof *context);
	struct verbs_context *verbs = &context->verbs;
	verbs->sz = sizeof *verbs;
	verbs->query_port = query_port;
	verbs->create_qp_ex = create_qp_ex;
	verbs->context = (struct ibv_context){
		.device = ibv,
		.ops = {.post_send = post_send, .post_recv = post_recv, .post_srq_recv = post_srq_recv},
		.cmd_fd = -1,
		.num_comp_vectors = 4,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	};
	if (device->clock_khz)
		verbs->query_device_ex = query_device_ex;
	add_cq_ops(verbs);
	if (device->thread_domains)
		add_domain_ops(verbs);
	if (device->minimal)
		add_express_ops(verbs);
	watch_context(context);
	return &verbs->context;
}

EXPORT int ibv_close_device(struct ibv_context *ibv)
{
	struct context *context = (struct context *)((char *)ibv - offsetof(struct context, verbs.context));
	forget_context(context);
	free(context);
	return 0;
}

EXPORT int mlx5dv_get_data_direct_sysfs_path(struct ibv_context *context, char *path, size_t room)
{
	const char *address = setting(device_of(context)->index, 0, "DATA_DIRECT");
	if (!*address)
		return ENODEV;
	return snprintf(path, room, "/pci%.7s/%s", address, address) < (int)room ? 0 : ENOSPC;
}
