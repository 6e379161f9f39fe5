// Calls that a user's rdma-core may lack. Each is looked up at run time, and its structures are
// declared here so that old headers do too. One that is missing fails with ENOSYS.
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	STRIDE_ACCESS_RELAXED_ORDERING = 1 << 20,
	STRIDE_MLX5_DATA_DIRECT = 1 << 0,
	STRIDE_GID_ROCE_V1 = 1,
	STRIDE_GID_ROCE_V2 = 2,
	STRIDE_EFA_READ = 1 << 0,
	STRIDE_EFA_RNR_RETRY = 1 << 1,
	STRIDE_EFA_WRITE = 1 << 3,
	STRIDE_EFA_QP_INLINE_WRITE = 1 << 1,
};

// struct ibv_gid_entry
struct stride_gid {
	uint8_t raw[16];
	uint32_t index, port, kind, ifindex;
};

// struct efadv_device_attr
struct stride_efa {
	uint64_t comp_mask;
	uint32_t max_sq_wr, max_rq_wr;
	uint16_t max_sq_sge, max_rq_sge, inline_size, wide_inline_size;
	uint32_t caps, max_rdma_size;
};

// struct efadv_qp_init_attr, in which SRD is type 0. An older library refuses what it does not know.
struct stride_efa_qp {
	uint64_t comp_mask;
	uint32_t driver_qp_type;
	uint16_t flags;
	uint8_t sl, reserved;
};

enum { STRIDE_MLX5_HAS_CREATE_FLAGS = 1 << 0, STRIDE_MLX5_HAS_DC = 1 << 1 };
enum { STRIDE_MLX5_DC_TARGET = 1, STRIDE_MLX5_DC_INITIATOR };

// struct mlx5dv_qp_init_attr. libmlx5 reads only the members that the mask names.
struct stride_mlx5_qp_attr {
	uint64_t comp_mask;
	uint32_t create_flags, padding;
	uint32_t dc_type;
	uint64_t dc_key;
};

// struct ibv_ece
struct stride_ece {
	uint32_t vendor, options, comp_mask;
};

// The types of mlx5dv_get_data_direct_sysfs_path and mlx5dv_reg_dmabuf_mr.
typedef int stride_data_direct_query(struct ibv_context *, char *, size_t);
typedef struct ibv_mr *stride_data_direct_register(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int, int);

// stride_symbol finds name as the linker would have, after loading library unless that is NULL.
void *stride_symbol(const char *library, const char *name);

int stride_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, uint32_t *speed);
int stride_query_gids(struct ibv_context *context, struct stride_gid *gids, size_t room);
int stride_query_efa(struct ibv_context *context, struct stride_efa *attr);
int stride_query_data_direct(struct ibv_context *context, char *path, size_t room);
bool stride_writes_in_order(struct ibv_qp *qp);

int stride_query_ece(struct ibv_qp *qp, struct stride_ece *ece);
int stride_set_ece(struct ibv_qp *qp, struct stride_ece ece);

struct ibv_mr *stride_register(struct ibv_pd *pd, uint64_t addr, uint64_t length, unsigned access);
struct ibv_mr *stride_register_dmabuf(struct ibv_pd *pd, int fd, uint64_t offset, uint64_t addr, uint64_t length,
				      unsigned access);
struct ibv_mr *stride_register_data_direct(struct ibv_pd *pd, int fd, uint64_t offset, uint64_t addr, uint64_t length,
					   unsigned access);

bool stride_is_mlx5(struct ibv_context *context);
struct ibv_qp *stride_create_mlx5_qp(struct ibv_qp_init_attr_ex *attr, struct stride_mlx5_qp_attr mlx5, bool no_scatter);
struct ibv_qp *stride_create_qp(struct ibv_qp_init_attr_ex *attr, struct stride_efa_qp efa, bool no_scatter);
