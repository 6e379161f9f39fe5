// Connects two QPs and uses them, with the one mistake that its argument names.
// Prints the first error that verbs reports, or "success".
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEPTH = 4, INLINE = 64 };

static const char *mistake;
static char buffer[8192];

static bool is(const char *name) { return !strcmp(mistake, name); }

static void finish(const char *outcome)
{
	puts(outcome);
	exit(0);
}

static void check(int error)
{
	if (error)
		finish(strerror(error));
}

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer, enum ibv_mtu mtu)
{
	struct ibv_port_attr port;
	check(ibv_query_port(qp->context, 1, &port));
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = mtu, .dest_qp_num = peer->qp_num,
		.qp_access_flags = is("qp-access") ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = {.dlid = port.lid + is("wrong-lid"), .port_num = 1},
		.sq_psn = is("wrong-psn"), .timeout = 8, .retry_cnt = 1, .rnr_retry = 1, .min_rnr_timer = 1,
		.max_rd_atomic = is("too-many-reads") ? 17 : is("uneven-reads") ? 2 : 1, .max_dest_rd_atomic = 1,
	};
	check(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	int mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC;
	check(ibv_modify_qp(qp, &attr, mask | (is("missing-attribute") ? 0 : IBV_QP_MIN_RNR_TIMER) | (is("extra-attribute") ? IBV_QP_QKEY : 0)));
	attr.qp_state = IBV_QPS_RTS;
	mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
	if (!is("early-post"))
		check(ibv_modify_qp(qp, &attr, mask));
}

static struct ibv_mr *register_buffer(struct ibv_pd *pd)
{
	enum { ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };
	if (!strstr(mistake, "dma-buf"))
		return ibv_reg_mr(pd, buffer, sizeof buffer, ACCESS);
	int fd = fileno(tmpfile());
	check(ftruncate(fd, 2 * sizeof buffer) ? errno : 0);
	uint64_t offset = (uintptr_t)buffer % getpagesize() + is("dma-buf-offset");
	struct ibv_mr *mr = ibv_reg_dmabuf_mr(pd, offset, sizeof buffer, (uintptr_t)buffer, fd, ACCESS);
	check(mr ? 0 : errno);
	return mr;
}

int main(int argc, char **argv)
{
	mistake = argv[1];
	struct ibv_context *context = ibv_open_device(*ibv_get_device_list(NULL));
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = register_buffer(pd);
	struct ibv_cq *cq = ibv_create_cq(context, DEPTH - is("cq-overflow"), NULL, NULL, 0);
	struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {DEPTH, DEPTH, 1, 1, INLINE}, .qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	init.send_cq = init.recv_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
	struct ibv_qp *peer = ibv_create_qp(pd, &init);
	connect_to(qp, peer, IBV_MTU_1024);
	connect_to(peer, qp, is("uneven-mtu") ? IBV_MTU_2048 : IBV_MTU_1024);

	struct ibv_sge sge = {(uintptr_t)buffer, is("inline") ? INLINE + 1 : 4096, mr->lkey};
	struct ibv_recv_wr receive = {.sg_list = &sge, .num_sge = 1}, *bad_receive;
	for (int i = 0; i < DEPTH + is("receive-overflow") && !is("no-receive"); i++)
		check(ibv_post_recv(peer, &receive, &bad_receive));

	struct ibv_send_wr *bad, request = {
		.sg_list = &sge, .num_sge = 1,
		.opcode = is("no-receive") || is("inline") ? IBV_WR_SEND : IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED | (is("inline") ? IBV_SEND_INLINE : 0),
		.wr.rdma = {(uintptr_t)buffer + 4096, is("local-key-as-remote") ? mr->lkey : mr->rkey},
	};
	int requests = is("send-overflow") ? DEPTH + 1 : is("none") || is("cq-overflow") ? DEPTH : 1;
	for (int i = 0; i < requests; i++)
		check(ibv_post_send(qp, &request, &bad));

	struct ibv_wc wc;
	int polled;
	while (!(polled = ibv_poll_cq(cq, 1, &wc)))
		continue;
	finish(polled < 0 ? "poll failed" : ibv_wc_status_str(wc.status));
}
