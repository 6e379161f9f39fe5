package verbs

// #include "queue.h"
import "C"

var stateNames = map[C.enum_ibv_qp_state]string{
	C.IBV_QPS_RESET: "RESET", C.IBV_QPS_INIT: "INIT", C.IBV_QPS_RTR: "RTR", C.IBV_QPS_RTS: "RTS",
	C.IBV_QPS_SQD: "SQD", C.IBV_QPS_SQE: "SQE", C.IBV_QPS_ERR: "ERR",
}

func (q *queue) State(qp int) string { return stateNames[stateOf(q.qps[qp])] }

// stateOf is IBV_QPS_UNKNOWN where the device does not answer.
func stateOf(qp C.struct_stride_qp) C.enum_ibv_qp_state {
	var attr C.struct_ibv_qp_attr
	var created C.struct_ibv_qp_init_attr
	if C.ibv_query_qp(qp.qp, &attr, C.IBV_QP_STATE, &created) != 0 {
		return C.IBV_QPS_UNKNOWN
	}
	return attr.qp_state
}

func isBroken(qp C.struct_stride_qp) bool {
	state := stateOf(qp)
	return state == C.IBV_QPS_ERR || state == C.IBV_QPS_SQE
}
