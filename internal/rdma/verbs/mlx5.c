// The calls into libmlx5 that find a ConnectX's rings.
#include <errno.h>

#include "barrier.h"
#include "direct.h"
#include "optional.h"

// struct mlx5dv_obj, as far as it is used
struct objects {
	struct {
		void *in, *out;
	} qp, cq, unused[14];
};

enum { VIEW_QP = 1 << 0, VIEW_CQ = 1 << 1 };

bool stride_direct_offered(struct ibv_context *context)
{
	return STRIDE_HAS_BARRIERS && stride_is_mlx5(context);
}

static int view(struct objects objects, uint64_t which)
{
	int (*init_obj)(struct objects *, uint64_t) = stride_symbol(NULL, "mlx5dv_init_obj");
	return init_obj ? init_obj(&objects, which) : ENOSYS;
}

int stride_mlx5_view_qp(struct ibv_qp *qp, struct stride_mlx5_qp *into)
{
	*into = (struct stride_mlx5_qp){0};
	return view((struct objects){.qp = {qp, into}}, VIEW_QP);
}

int stride_mlx5_view_cq(struct ibv_cq *cq, struct stride_mlx5_cq *into)
{
	*into = (struct stride_mlx5_cq){0};
	return view((struct objects){.cq = {cq, into}}, VIEW_CQ);
}
