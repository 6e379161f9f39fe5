package verbs

/*
#include "optional.h"
#include "split.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

var qpTypes = map[rdma.Connection]C.enum_ibv_qp_type{
	rdma.RC: C.IBV_QPT_RC, rdma.UC: C.IBV_QPT_UC, rdma.UD: C.IBV_QPT_UD, rdma.SRD: C.IBV_QPT_DRIVER,
	rdma.XRC: C.IBV_QPT_XRC_SEND, rdma.DC: C.IBV_QPT_DRIVER,
}

var extendedOps = map[rdma.Op]C.uint64_t{
	rdma.Send:           C.IBV_QP_EX_WITH_SEND,
	rdma.SendImmediate:  C.IBV_QP_EX_WITH_SEND_WITH_IMM,
	rdma.Write:          C.IBV_QP_EX_WITH_RDMA_WRITE,
	rdma.WriteImmediate: C.IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
	rdma.Read:           C.IBV_QP_EX_WITH_RDMA_READ,
	rdma.FetchAdd:       C.IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD,
	rdma.CompareSwap:    C.IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP,
}

// psnCount is how many packet sequence numbers there are: they have 24 bits.
const psnCount = 1 << 24

// newQueue makes a queue that posts and polls through verbs.
func (d *device) newQueue(config rdma.QueueConfig) (*queue, error) {
	// Some providers refuse an empty work queue.
	config.SendDepth = max(config.SendDepth, 1)
	config.ReceiveDepth = max(config.ReceiveDepth, 1)
	traits := config.Connection.Traits()
	config.SharedReceive = config.SharedReceive || traits.Split
	if writesOverSRD(config) && !d.inlinesSRDWrites() {
		config.Inline = 0
	}
	if err := d.checkConfig(config); err != nil {
		return nil, err
	}
	q := &queue{device: d, config: config, domain: d.pd, addresses: map[C.struct_ibv_ah_attr]*C.struct_ibv_ah{}}
	q.traits = traits
	q.port, _ = d.info.Port(config.Port)
	q.c = &allocate[C.struct_stride_queue](q, 1)[0]
	q.onClose(q.destroyAddresses)
	for _, step := range []func() error{q.createWaker, q.createCQ, q.createSRQ, q.createQPs, q.createTargets} {
		if err := step(); err != nil {
			return nil, errors.Join(err, q.Close())
		}
	}
	return q, nil
}

func writesOverSRD(config rdma.QueueConfig) bool {
	writes := slices.Contains(config.Ops, rdma.Write) || slices.Contains(config.Ops, rdma.WriteImmediate)
	return writes && config.Connection == rdma.SRD
}

// inlinesSRDWrites reports whether EFA has the wide requests that an inline Write needs. libefa takes the
// flag on any device, and gives the narrow inline size where the device has no other.
func (d *device) inlinesSRDWrites() bool { return d.efa.wide_inline_size > d.efa.inline_size }

func (d *device) checkConfig(config rdma.QueueConfig) error {
	name := d.info.Name
	limits := d.info.Limits
	for _, op := range config.Ops {
		if op != rdma.Receive && !d.info.Supports(config.Connection, op) {
			return fmt.Errorf("%s on %s is %w (%s)", op, config.Connection, rdma.ErrUnsupported, name)
		}
	}
	receives := config.QPs * config.ReceiveDepth
	completions := config.QPs*config.SendDepth + receives
	_, hasPort := d.info.Port(config.Port)
	switch {
	case d.info.Ops[config.Connection] == nil:
		return fmt.Errorf("%s is %w (%s)", config.Connection, rdma.ErrUnsupported, name)
	case !hasPort:
		return fmt.Errorf("%s has no port %d; it has %d", name, config.Port, len(d.info.Ports))
	case config.QPs < 1 || config.QPs > limits.QPs:
		return fmt.Errorf("%s cannot have %d QPs; --qps may be 1 to %d", name, config.QPs, limits.QPs)
	case config.SendDepth > limits.QueueDepth:
		return fmt.Errorf("%s cannot queue %d sends; --tx-depth may be up to %d",
			name, config.SendDepth, limits.QueueDepth)
	case !config.SharedReceive && config.ReceiveDepth > limits.Receives():
		return fmt.Errorf("%s cannot queue %d receives; --rx-depth may be up to %d",
			name, config.ReceiveDepth, limits.Receives())
	case config.SharedReceive && limits.SRQDepth == 0:
		return fmt.Errorf("a shared receive queue is %w (%s)", rdma.ErrUnsupported, name)
	case config.SharedReceive && receives > limits.SRQDepth:
		return fmt.Errorf("%s cannot share %d receives, only %d; lower --rx-depth or --qps",
			name, receives, limits.SRQDepth)
	case completions > limits.CQDepth:
		return fmt.Errorf("%s cannot hold %d completions in a queue, only %d; "+
			"try fewer --qps, or shallower queues", name, completions, limits.CQDepth)
	}
	return nil
}

func (q *queue) createWaker() error {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return fmt.Errorf("cannot create an event descriptor: %w; check ulimit -n", err)
	}
	q.c.wake_fd = C.int(fd)
	q.wakeFD.Store(int32(fd))
	q.onClose(func() error { return unix.Close(int(q.wakeFD.Swap(-1))) })
	return nil
}

// createCQ makes room for every request, because an error flushes the unsignalled ones too.
func (q *queue) createCQ() error {
	verbs := q.device.context
	depth := C.int(q.config.QPs * (q.config.SendDepth + q.config.ReceiveDepth))
	var cq *C.struct_ibv_cq
	if channel := C.ibv_create_comp_channel(verbs); channel != nil {
		q.onClose(func() error { return status(C.ibv_destroy_comp_channel(channel)) })
		vector := q.device.queuesMade.Add(1) % uint32(max(verbs.num_comp_vectors, 1))
		if q.config.Timestamps {
			cq = q.createStampedCQ(depth, channel, C.int(vector))
		}
		if cq == nil {
			cq = C.ibv_create_cq(verbs, depth, nil, channel, C.int(vector))
		}
		if cq != nil {
			q.c.channel = channel
		}
	}
	if cq == nil { // older EFA has no completion events
		var err error
		cq, err = C.ibv_create_cq(verbs, depth, nil, nil, 0)
		if cq == nil {
			return q.createError(fmt.Sprintf("a queue of %d completions", depth), err)
		}
	}
	q.c.cq = cq
	q.onClose(func() error { return status(C.ibv_destroy_cq(cq)) })
	return nil
}

func (q *queue) createSRQ() error {
	if !q.config.SharedReceive {
		return nil
	}
	create := q.createPlainSRQ
	if q.config.Connection == rdma.XRC {
		create = q.createXRCSRQ
	}
	receives := q.config.QPs * q.config.ReceiveDepth
	srq, err := create(C.struct_ibv_srq_attr{max_wr: C.uint32_t(receives), max_sge: 1})
	if srq == nil {
		return q.createError(fmt.Sprintf("a shared queue of %d receives", receives), err)
	}
	q.c.srq = srq
	q.onClose(func() error { return status(C.ibv_destroy_srq(srq)) })
	return nil
}

func (q *queue) createPlainSRQ(size C.struct_ibv_srq_attr) (*C.struct_ibv_srq, error) {
	srq, err := C.ibv_create_srq(q.device.pd, &C.struct_ibv_srq_init_attr{attr: size})
	return srq, err
}

// enterThreadDomain lets the provider drop its locks, where it can.
func (q *queue) enterThreadDomain() {
	verbs := q.device.context
	thread := C.ibv_alloc_td(verbs, &C.struct_ibv_td_init_attr{})
	if thread == nil {
		return
	}
	q.onClose(func() error { return status(C.ibv_dealloc_td(thread)) })
	parent := C.ibv_alloc_parent_domain(verbs, &C.struct_ibv_parent_domain_init_attr{pd: q.device.pd, td: thread})
	if parent != nil {
		q.onClose(func() error { return status(C.ibv_dealloc_pd(parent)) })
		q.domain = parent
	}
}

func (q *queue) createQPs() error {
	if q.config.LockFree {
		q.enterThreadDomain()
	}
	q.qps = allocate[C.struct_stride_qp](q, q.config.QPs)
	for i := range q.qps {
		create := q.createQP
		if i == 0 {
			create = q.createFirstQP
		}
		qp, err := create()
		if err != nil {
			return q.createQPError(i, err)
		}
		q.onClose(func() error { return status(C.ibv_destroy_qp(qp)) })
		q.qps[i].qp = qp
		if q.extended {
			q.qps[i].extended = C.ibv_qp_to_qp_ex(qp)
			q.qps[i].posts_singly = q.device.info.VendorID == vendorBroadcom
		}
		q.endpoints = append(q.endpoints, rdma.Endpoint{QPN: uint32(qp.qp_num), PSN: rand.Uint32N(psnCount)})
	}

	q.c.qps = &q.qps[0]
	q.c.qp_count = C.uint32_t(len(q.qps))
	// A completion names its QP by number. The table that finds its index is kept under half full.
	numbers := len(q.qps)
	if q.traits.Split {
		numbers *= 2
	}
	slots := 2 << bits.Len(uint(numbers))
	q.c.by_number = &allocate[C.struct_stride_numbered](q, slots)[0]
	q.c.by_number_mask = C.uint32_t(slots - 1)
	for i, qp := range q.qps {
		C.stride_index_qp(q.c, qp.qp.qp_num, C.uint32_t(i))
	}
	q.c.allowed_ops = 1 << rdma.Receive
	for _, op := range q.sendOps() {
		q.c.allowed_ops |= 1 << op
	}
	if q.traits.Datagram || q.traits.Split {
		q.growDestinations(len(q.qps))
	}
	return nil
}

// declaresOps reports whether the QPs are made for just the operations that they will post. ibv_wr_* needs
// that. libmlx5 takes it with ibv_post_send too, and would otherwise size each request for binding a memory
// window: four times the ring, and a quarter of the greatest depth.
func (q *queue) declaresOps() bool { return q.extended || q.narrow }

// sendOps is what may be posted.
func (q *queue) sendOps() []rdma.Op {
	if q.declaresOps() && len(q.config.Ops) > 0 {
		return q.config.Ops
	}
	return q.device.info.Ops[q.config.Connection]
}

// createFirstQP finds which of the config's hints the device grants. The other QPs then ask for just those.
func (q *queue) createFirstQP() (*C.struct_ibv_qp, error) {
	qp, err := q.createQPInBestWay()
	if err != nil && q.config.Connection == rdma.SRD && q.config.ServiceLevel != 0 {
		// EFA's service levels need rdma-core 55 and a driver to match, and nothing tells of them.
		q.config.ServiceLevel = 0
		q.route.LevelIgnored = true
		return q.createQPInBestWay()
	}
	return qp, err
}

// createQPInBestWay gives up the extended API, and then the thread domain, until the device makes a QP.
func (q *queue) createQPInBestWay() (qp *C.struct_ibv_qp, err error) {
	needsExtended := q.traits.ExtendedPost
	q.narrow = q.device.info.VendorID == vendorNVIDIA && bool(C.stride_is_mlx5(q.device.context))
	for _, domain := range slices.Compact([]*C.struct_ibv_pd{q.domain, q.device.pd}) {
		for _, extended := range slices.Compact([]bool{q.config.ExtendedPost || needsExtended, needsExtended}) {
			q.domain = domain
			q.extended = extended
			qp, err = q.createQPWithMostInline()
			if err == nil {
				return qp, nil
			}
		}
	}
	return nil, err
}

// createQPWithMostInline searches, since verbs has no query for the inline limit.
func (q *queue) createQPWithMostInline() (*C.struct_ibv_qp, error) {
	q.inline = max(q.config.Inline, 0)
	qp, err := q.createQP()
	if err == nil || q.inline == 0 {
		return qp, err
	}
	leastRefused := sort.Search(q.inline, func(inline int) bool {
		q.inline = inline
		probe, err := q.createQP()
		return err != nil || C.ibv_destroy_qp(probe) != 0
	})
	q.inline = max(leastRefused-1, 0)
	return q.createQP()
}

func (q *queue) createQP() (*C.struct_ibv_qp, error) {
	attr := C.struct_ibv_qp_init_attr_ex{
		send_cq:   q.c.cq,
		recv_cq:   q.c.cq,
		qp_type:   qpTypes[q.config.Connection],
		comp_mask: C.IBV_QP_INIT_ATTR_PD,
		pd:        q.domain,
		cap: C.struct_ibv_qp_cap{
			max_send_wr:     C.uint32_t(q.config.SendDepth),
			max_send_sge:    1,
			max_inline_data: C.uint32_t(q.inline),
		},
	}
	if !q.config.SharedReceive {
		attr.cap.max_recv_wr = C.uint32_t(q.config.ReceiveDepth)
		attr.cap.max_recv_sge = 1
	}
	if !q.traits.Split { // an initiator receives nothing
		attr.srq = q.c.srq
	}
	if q.declaresOps() {
		attr.comp_mask |= C.IBV_QP_INIT_ATTR_SEND_OPS_FLAGS
		for _, op := range q.sendOps() {
			attr.send_ops_flags |= extendedOps[op]
		}
	}
	qp, err := q.createQPWith(&attr)
	if qp == nil {
		return nil, cause(err)
	}
	q.inline = min(q.inline, int(attr.cap.max_inline_data)) // some providers grant less without failing
	return qp, nil
}

// createQPWith calls the library that makes QPs of the queue's type.
func (q *queue) createQPWith(attr *C.struct_ibv_qp_init_attr_ex) (qp *C.struct_ibv_qp, err error) {
	if q.config.Connection == rdma.DC {
		qp, err = C.stride_create_dc_initiator(attr)
		return qp, err
	}
	efa := C.struct_stride_efa_qp{sl: C.uint8_t(q.config.ServiceLevel)}
	if writesOverSRD(q.config) && q.inline > 0 {
		efa.flags = C.STRIDE_EFA_QP_INLINE_WRITE
	}
	qp, err = C.stride_create_qp(attr, efa, C.bool(q.config.NoScatter))
	return qp, err
}
