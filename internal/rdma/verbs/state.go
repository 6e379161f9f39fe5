package verbs

// #include "queue.h"
import "C"

var stateNames = map[C.enum_ibv_qp_state]string{
	C.IBV_QPS_RESET: "RESET", C.IBV_QPS_INIT: "INIT", C.IBV_QPS_RTR: "RTR", C.IBV_QPS_RTS: "RTS",
	C.IBV_QPS_SQD: "SQD", C.IBV_QPS_SQE: "SQE", C.IBV_QPS_ERR: "ERR",
}

func (q *queue) State(qp int) string {
	var attr C.struct_ibv_qp_attr
	var created C.struct_ibv_qp_init_attr
	if C.ibv_query_qp(q.qps[qp].qp, &attr, C.IBV_QP_STATE, &created) != 0 {
		return ""
	}
	return stateNames[attr.qp_state]
}
