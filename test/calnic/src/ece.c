// Enhanced connection establishment: vendor options that two QPs agree on through rdma_cm.
#include "cm.h"

EXPORT int ibv_query_ece(struct ibv_qp *ibv, struct ibv_ece *ece)
{
	struct qp *qp = qp_of(ibv);
	if (!qp->device->ece)
		return errno = EOPNOTSUPP;
	*ece = (struct ibv_ece){qp->device->attr.vendor_id, qp->ece.shown};
	return 0;
}

EXPORT int ibv_set_ece(struct ibv_qp *ibv, struct ibv_ece *ece)
{
	struct qp *qp = qp_of(ibv);
	if (!qp->device->ece || !ece->vendor_id)
		return errno = EOPNOTSUPP;
	if (ece->comp_mask || ece->vendor_id != qp->device->attr.vendor_id)
		return violation(EINVAL, "ECE options of vendor %#x are set on another's QP", ece->vendor_id);
	if (qp->state > IBV_QPS_INIT)
		return violation(EINVAL, "ECE options are set on a connected QP");
	qp->ece = (struct qp_ece){.wanted = ece->options};
	return 0;
}

EXPORT int rdma_set_local_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	if (!ece->vendor_id || ece->comp_mask)
		return fail(EINVAL);
	((struct cm_id *)id)->local_ece = *ece;
	return 0;
}

EXPORT int rdma_get_remote_ece(struct rdma_cm_id *id, struct ibv_ece *ece)
{
	*ece = ((struct cm_id *)id)->remote_ece;
	return 0;
}
