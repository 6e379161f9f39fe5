// Compiles only if the declarations for Data Direct agree with rdma-core's headers.
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include "../../rdma/verbs/optional.h"

#define SAME_TYPE(ours, theirs) _Static_assert(__builtin_types_compatible_p(ours, __typeof__(theirs)), #theirs);
SAME_TYPE(stride_data_direct_query, mlx5dv_get_data_direct_sysfs_path)
SAME_TYPE(stride_data_direct_register, mlx5dv_reg_dmabuf_mr)

_Static_assert((int)STRIDE_MLX5_DATA_DIRECT == (int)MLX5DV_REG_DMABUF_ACCESS_DATA_DIRECT, "the flag");
