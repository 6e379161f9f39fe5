// Each step of the direct path that has a barrier, compiled alone for barriers_test.go.
#include "../direct.c"

void doorbell(struct stride_direct *direct, const struct stride_send_ring *ring, uint32_t last)
{
	ring_doorbell(direct, ring, last, 1, false);
}

void blueflame(struct stride_direct *direct, const struct stride_send_ring *ring, uint32_t last)
{
	ring_doorbell(direct, ring, last, 1, true);
}

void receives(struct stride_direct_qp *qp)
{
	add_receives(qp, 1);
}

// The store to seen marks where the CQE has been read.
void completion(struct stride_direct *direct, volatile uint32_t *seen)
{
	while (!count_ready(direct, 1))
		;
	*seen = cqe_at(&direct->cq, direct->consumed)->length;
	consume(direct, 1);
}
