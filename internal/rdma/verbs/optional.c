#define _GNU_SOURCE
#include "optional.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/types.h>
#include <unistd.h>

void *stride_symbol(const char *library, const char *name)
{
	if (library)
		dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	void *symbol = dlsym(RTLD_DEFAULT, name);
	errno = symbol ? 0 : ENOSYS;
	return symbol;
}

// XDR and later need active_speed_ex, which rdma-core 49 appended. A library fills in as much of
// the structure as both it and the caller know, and zeroes the rest.
int stride_query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr, uint32_t *speed)
{
	union {
		struct ibv_port_attr attr;
		struct {
			uint8_t before[52];
			uint32_t active_speed_ex;
		};
	} wide;
	memset(&wide, 0, sizeof wide);
	struct verbs_context *extended = verbs_get_ctx_op(context, query_port);
	int failure = extended ? extended->query_port(context, port, &wide.attr, sizeof wide)
			       : ibv_query_port(context, port, &wide.attr);
	*attr = wide.attr;
	*speed = wide.active_speed_ex ? wide.active_speed_ex : wide.attr.active_speed;
	return failure;
}

int stride_query_gids(struct ibv_context *context, struct stride_gid *gids, size_t room)
{
	ssize_t (*query)(struct ibv_context *, struct stride_gid *, size_t, uint32_t, size_t) =
		stride_symbol(NULL, "_ibv_query_gid_table");
	return query ? query(context, gids, room, 0, sizeof *gids) : -ENOSYS;
}

int stride_query_efa(struct ibv_context *context, struct stride_efa *attr)
{
	int (*query)(struct ibv_context *, struct stride_efa *, uint32_t) =
		stride_symbol("libefa.so.1", "efadv_query_device");
	return query ? query(context, attr, sizeof *attr) : ENOSYS;
}

int stride_query_data_direct(struct ibv_context *context, char *path, size_t room)
{
	stride_data_direct_query *query = stride_symbol("libmlx5.so.1", "mlx5dv_get_data_direct_sysfs_path");
	return query ? query(context, path, room) : ENOSYS;
}

int stride_query_ece(struct ibv_qp *qp, struct stride_ece *ece)
{
	int (*query)(struct ibv_qp *, struct stride_ece *) = stride_symbol(NULL, "ibv_query_ece");
	return query ? query(qp, ece) : ENOSYS;
}

int stride_set_ece(struct ibv_qp *qp, struct stride_ece ece)
{
	int (*set)(struct ibv_qp *, struct stride_ece *) = stride_symbol(NULL, "ibv_set_ece");
	return set ? set(qp, &ece) : ENOSYS;
}

bool stride_writes_in_order(struct ibv_qp *qp)
{
	int (*query)(struct ibv_qp *, enum ibv_wr_opcode, uint32_t) = stride_symbol(NULL, "ibv_query_qp_data_in_order");
	return query && query(qp, IBV_WR_RDMA_WRITE, 0) == 1;
}

struct ibv_mr *stride_register(struct ibv_pd *pd, uint64_t addr, uint64_t length, unsigned access)
{
	// The parentheses avoid the header's macro, which would link ibv_reg_mr_iova2.
	if (!(access & STRIDE_ACCESS_RELAXED_ORDERING))
		return (ibv_reg_mr)(pd, (void *)(uintptr_t)addr, length, access);
	struct ibv_mr *(*reg)(struct ibv_pd *, void *, size_t, uint64_t, unsigned) =
		stride_symbol(NULL, "ibv_reg_mr_iova2");
	return reg ? reg(pd, (void *)(uintptr_t)addr, length, addr, access) : NULL;
}

struct ibv_mr *stride_register_dmabuf(struct ibv_pd *pd, int fd, uint64_t offset, uint64_t addr, uint64_t length,
				      unsigned access)
{
	struct ibv_mr *(*reg)(struct ibv_pd *, uint64_t, size_t, uint64_t, int, int) =
		stride_symbol(NULL, "ibv_reg_dmabuf_mr");
	return reg ? reg(pd, offset, length, addr, fd, access) : NULL;
}

struct ibv_mr *stride_register_data_direct(struct ibv_pd *pd, int fd, uint64_t offset, uint64_t addr, uint64_t length,
					   unsigned access)
{
	stride_data_direct_register *reg = stride_symbol("libmlx5.so.1", "mlx5dv_reg_dmabuf_mr");
	// The kernel takes only a region that starts on a page.
	uint64_t skew = addr % sysconf(_SC_PAGESIZE);
	return reg ? reg(pd, offset - skew, length + skew, addr - skew, fd, access, STRIDE_MLX5_DATA_DIRECT) : NULL;
}

static struct ibv_qp *create_srd_qp(struct ibv_qp_init_attr_ex *attr, struct stride_efa_qp efa)
{
	struct ibv_qp *(*create)(struct ibv_context *, struct ibv_qp_init_attr_ex *, void *, uint32_t) =
		stride_symbol("libefa.so.1", "efadv_create_qp_ex");
	return create ? create(attr->pd->context, attr, &efa, sizeof efa) : NULL;
}

bool stride_is_mlx5(struct ibv_context *context)
{
	bool (*supported)(struct ibv_device *) = stride_symbol("libmlx5.so.1", "mlx5dv_is_supported");
	return supported && supported(context->device);
}

struct ibv_qp *stride_create_mlx5_qp(struct ibv_qp_init_attr_ex *attr, struct stride_mlx5_qp_attr mlx5, bool no_scatter)
{
	enum { DISABLE_SCATTER_TO_CQE = 1 << 3 };
	if (no_scatter) {
		mlx5.comp_mask |= STRIDE_MLX5_HAS_CREATE_FLAGS;
		mlx5.create_flags |= DISABLE_SCATTER_TO_CQE;
	}
	struct ibv_qp *(*create)(struct ibv_context *, struct ibv_qp_init_attr_ex *, void *) =
		stride_symbol(NULL, "mlx5dv_create_qp");
	return create ? create(attr->pd->context, attr, &mlx5) : NULL;
}

struct ibv_qp *stride_create_qp(struct ibv_qp_init_attr_ex *attr, struct stride_efa_qp efa, bool no_scatter)
{
	if (attr->qp_type == IBV_QPT_DRIVER)
		return create_srd_qp(attr, efa);
	if (no_scatter && stride_is_mlx5(attr->pd->context))
		return stride_create_mlx5_qp(attr, (struct stride_mlx5_qp_attr){0}, true);
	errno = 0;
	return ibv_create_qp_ex(attr->pd->context, attr);
}
