// With MLX5SIM_LIE, mlx5dv_init_obj misleads a program that writes the rings itself, as a library or a NIC
// of a later day might. Verbs is unharmed.
#include "sim.h"

#include <dlfcn.h>

static bool lies(const char *about)
{
	const char *setting = getenv("MLX5SIM_LIE");
	return setting && !strcmp(setting, about);
}

int mlx5dv_init_obj(struct mlx5dv_obj *objects, uint64_t kinds)
{
	static __be32 unread[2];
	typeof(mlx5dv_init_obj) *real = dlsym(dlopen("libmlx5.so.1", RTLD_NOW), "mlx5dv_init_obj");
	const int error = lies("refusal") ? EOPNOTSUPP : real(objects, kinds);
	if (error || !(kinds & MLX5DV_OBJ_QP))
		return error;
	struct mlx5dv_qp *qp = objects->qp.out;
	if (lies("send-ring")) // which shows only once the ring wraps
		qp->sq.wqe_cnt /= 2;
	if (lies("receive-ring"))
		qp->rq.wqe_cnt /= 2;
	if (lies("record"))
		qp->dbrec = unread;
	if (lies("registers")) // one for each QP, as from a kernel that has no dynamic UARs
		qp->bf.reg = calloc(1, sizeof(uint64_t) + 2 * qp->bf.size);
	return 0;
}
