// What the ConnectX says of itself. Its figures are those of a ConnectX-6.
#include "call.h"

int get_context(struct call *c)
{
	GIVE(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, uint32_t, 8);
	GIVE(UVERBS_ATTR_GET_CONTEXT_CORE_SUPPORT, uint64_t, IB_UVERBS_CORE_SUPPORT_OPTIONAL_MR_ACCESS);
	if (c->device == DEVICE_EFA)
		return efa_get_context(c);
	// With tot_bfregs at 0, the provider asks for each doorbell page as it needs one.
	const struct mlx5_ib_alloc_ucontext_resp answer = {
		.response_length = sizeof answer,
		.qp_tab_size = 1 << 18,
		.bf_reg_size = getenv("MLX5SIM_NO_BLUEFLAME") ? 0 : 512,
		.cache_line_size = 64,
		.max_sq_desc_sz = MAX_WQE_BYTES,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = MAX_DEPTH,
		.max_recv_wr = MAX_DEPTH,
		.max_srq_recv_wr = MAX_DEPTH,
		.num_ports = 1,
		.cqe_version = 1,
		.log_uar_size = 12,
		.num_uars_per_page = 1,
		.cmds_supp_uhw = MLX5_USER_CMDS_SUPP_UHW_QUERY_DEVICE | MLX5_USER_CMDS_SUPP_UHW_CREATE_AH,
	};
	return give(c, UVERBS_ATTR_UHW_OUT, &answer, sizeof answer);
}

static struct ib_uverbs_query_device_resp basic_attributes(int device)
{
	const __be64 guid = htobe64(0x0200000000000010 + device);
	return (struct ib_uverbs_query_device_resp){
		.fw_ver = 20ull << 32 | 39 << 16 | 1002,
		.node_guid = guid,
		.sys_image_guid = guid,
		.vendor_id = 0x2c9,
		.vendor_part_id = 4123,
		.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_XRC,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~0xfffull,
		.max_pd = MAX_OBJECTS,
		.max_mr = MAX_OBJECTS,
		.max_ah = MAX_OBJECTS,
		.max_qp = MAX_OBJECTS,
		.max_qp_wr = MAX_DEPTH,
		.max_sge = 30,
		.max_sge_rd = 30,
		.max_cq = MAX_OBJECTS,
		.max_cqe = MAX_CQES,
		.max_srq = MAX_OBJECTS,
		.max_srq_wr = MAX_DEPTH - 1,
		.max_srq_sge = 31,
		.max_qp_rd_atom = MAX_READS,
		.max_qp_init_rd_atom = MAX_READS,
		.max_res_rd_atom = MAX_READS * MAX_OBJECTS,
		.max_pkeys = 1,
		.local_ca_ack_delay = 16,
		.phys_port_cnt = 1,
	};
}

int query_device(struct call *c)
{
	enum { CLOCK_KHZ = 1000000 }; // CQEs carry nanoseconds
	if (c->device == DEVICE_EFA)
		return efa_query_device(c);
	const struct ib_uverbs_ex_query_device_resp answer = {
		.base = basic_attributes(c->device),
		.response_length = sizeof answer,
		.timestamp_mask = INT64_MAX,
		.hca_core_clock = CLOCK_KHZ,
		.odp_caps.general_caps = paging_caps(RC) ? IBV_ODP_SUPPORT : 0,
		.odp_caps.per_transport_caps.rc_odp_caps = paging_caps(RC),
		.odp_caps.per_transport_caps.ud_odp_caps = paging_caps(UD),
		.xrc_odp_caps = paging_caps(XRC_SEND),
	};
	GIVE(UVERBS_ATTR_UHW_OUT, struct mlx5_ib_query_device_resp,
	     .response_length = sizeof(struct mlx5_ib_query_device_resp));
	return give(c, UVERBS_ATTR_CORE_OUT, &answer, sizeof answer);
}

int query_port(struct call *c)
{
	enum { LINK_UP = 5, FOUR_LANES = 2, HDR = 64 };
	if (value(c, UVERBS_ATTR_QUERY_PORT_PORT_NUM) != 1)
		return EINVAL;
	if (c->device == DEVICE_EFA)
		return efa_query_port(c);
	const bool roce = c->device == DEVICE_ROCE;
	const struct ib_uverbs_query_port_resp answer = {
		.state = IBV_PORT_ACTIVE,
		.phys_state = LINK_UP,
		.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = roce ? IBV_QPF_GRH_REQUIRED : 0,
		.lid = roce ? 0 : PORT_LID,
		.sm_lid = roce ? 0 : 1,
		.max_msg_sz = MAX_MESSAGE,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.active_width = FOUR_LANES,
		.active_speed = HDR,
		.gid_tbl_len = 4,
		.pkey_tbl_len = 1,
		.max_vl_num = 3,
	};
	return give(c, UVERBS_ATTR_QUERY_PORT_RESP, &answer, sizeof answer);
}

// query_firmware answers one DEVX command, from which libmlx5 learns what DC can page. It does without the rest.
int query_firmware(struct call *c)
{
	enum { QUERY_HCA_CAP = 0x100, CURRENT_ODP_CAPS = 2 << 1 | 1, DC_CAPS_AT = 48, CAP_BITS = 6 };
	struct {
		__be16 opcode, unused[2], modifier;
	} in;
	take(c, MLX5_IB_ATTR_DEVX_OTHER_CMD_IN, &in, sizeof in);
	if (be16toh(in.opcode) != QUERY_HCA_CAP || be16toh(in.modifier) != CURRENT_ODP_CAPS)
		return EPROTONOSUPPORT;
	// The firmware has verbs' bits in the same order, from the top of a byte.
	uint8_t answer[DC_CAPS_AT + 1] = {0};
	for (int bit = 0; bit < CAP_BITS; bit++)
		if (paging_caps(DCI) & 1 << bit)
			answer[DC_CAPS_AT] |= 0x80 >> bit;
	return give(c, MLX5_IB_ATTR_DEVX_OTHER_CMD_OUT, answer, sizeof answer);
}

int allocate_doorbell_page(struct call *c)
{
	static uint32_t pages;
	pages++;
	attribute(c, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE)->data = pages;
	GIVE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, uint32_t, pages);
	GIVE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, uint32_t, getpagesize());
	return GIVE(MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, uint64_t, 0);
}
