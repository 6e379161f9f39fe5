package verbs

// #include "direct.h"
import "C"

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"stride/internal/rdma"
)

// NewQueue leaves the QPs in RESET, since a connection manager chooses how they leave it.
func (d *device) NewQueue(config rdma.QueueConfig) (rdma.Queue, error) {
	if !config.Direct || !d.info.DirectPath || config.Connection != rdma.RC || config.SharedReceive {
		return asQueue(d.newQueue(config))
	}
	config.ExtendedPost = true // which lets libmlx5 size the ring for the operations in use
	config.LockFree = true
	q, err := d.newQueue(config)
	if err != nil {
		return nil, err
	}
	failure := d.proveDirect(config)
	if failure == nil {
		failure = q.attach()
	}
	if failure == nil {
		return q, nil
	}
	// libmlx5 may have given up the completion queue for good.
	if err := q.Close(); err != nil {
		return nil, err
	}
	q, err = d.newQueue(config)
	if err != nil {
		return nil, err
	}
	q.directFailure = failure.Error()
	return q, nil
}

func asQueue(q *queue, err error) (rdma.Queue, error) {
	if err != nil {
		return nil, err
	}
	return q, nil
}

func (d *device) offersDirect() bool { return bool(C.stride_direct_offered(d.context)) }

func (q *queue) Posting() rdma.Posting {
	posting := rdma.Posting{API: rdma.PostSend, DirectFailure: q.directFailure}
	if q.c.direct != nil {
		posting.API = rdma.PostDirect
	} else if q.extended {
		posting.API = rdma.PostExtended
	}
	return posting
}

// attach moves a new queue to the direct path. After a failure it is fit only for closing.
func (q *queue) attach() error {
	direct := &allocate[C.struct_stride_direct](q, 1)[0]
	qps := allocate[C.struct_stride_direct_qp](q, len(q.qps))
	direct.qps = &qps[0]
	direct.most_inline = C.uint32_t(q.inline)
	for i := range qps {
		view, err := q.viewQP(i)
		if err != nil {
			return err
		}
		if i == 0 {
			setDoorbell(direct, &view)
		}
		// Outside a thread domain, libmlx5 shares BlueFlame registers under a lock that only it can take.
		if q.domain == q.device.pd && view.blueflame_bytes != 0 {
			return errors.New("libmlx5 gave the queue no doorbell register of its own")
		}
		// A NIC heeds a QP's doorbell only on that QP's page. Older kernels spread QPs over several.
		if (*C.uint8_t)(view.doorbell) != direct.doorbell {
			return errors.New("libmlx5 gave the queue's QPs different doorbell registers")
		}
		qps[i] = C.struct_stride_direct_qp{
			ring: C.struct_stride_send_ring{
				blocks: (*C.uint8_t)(view.send.start),
				mask:   view.send.count - 1,
				number: q.qps[i].qp.qp_num,
				sent:   &allocate[C.struct_stride_sent](q, int(view.send.count))[0],
				record: &view.records.send,
			},
			receives:       (*C.struct_mlx5_data)(view.receive.start),
			receive_mask:   view.receive.count - 1,
			receive_ids:    &allocate[C.uint64_t](q, int(view.receive.count))[0],
			receive_record: &view.records.receive,
		}
	}
	var err error
	direct.cq, err = q.viewCQ()
	if err == nil {
		q.c.direct = direct
	}
	return err
}

// setDoorbell obeys the variables with which a user keeps libmlx5 from BlueFlame.
func setDoorbell(direct *C.struct_stride_direct, view *C.struct_stride_mlx5_qp) {
	direct.doorbell = (*C.uint8_t)(view.doorbell)
	direct.buffer_bytes = view.blueflame_bytes
	if value, set := os.LookupEnv("MLX5_SHUT_UP_BF"); set && value != "0" {
		return
	}
	direct.blueflame_inline = view.blueflame_bytes / C.MLX5_SEGMENT
	if os.Getenv("MLX5_POST_SEND_PREFER_BF") != "0" {
		direct.blueflame_other = direct.blueflame_inline
	}
}

func isPowerOfTwo(n C.uint32_t) bool { return bits.OnesCount32(uint32(n)) == 1 }

// viewQP finds a QP's rings, and refuses a layout that the direct path does not write.
func (q *queue) viewQP(i int) (view C.struct_stride_mlx5_qp, err error) {
	const mostBlocks = 1 << 15 // half of what a doorbell record can count
	if err := status(C.stride_mlx5_view_qp(q.qps[i].qp, &view)); err != nil {
		return view, fmt.Errorf("libmlx5 does not show a QP's rings: %w", err)
	}
	send := view.send
	receive := view.receive
	knownSends := send.stride == C.MLX5_BLOCK && isPowerOfTwo(send.count) && send.count <= mostBlocks
	// MLX5_QP_SIGNATURE widens a receive, and has every WQE carry a checksum.
	knownReceives := receive.stride == C.MLX5_SEGMENT && isPowerOfTwo(receive.count)
	if !knownSends || !knownReceives {
		return view, fmt.Errorf("a QP's rings have an unknown layout: %d sends of %d bytes, %d receives of %d",
			send.count, send.stride, receive.count, receive.stride)
	}
	return view, nil
}

func (q *queue) viewCQ() (view C.struct_stride_mlx5_cq, err error) {
	if err := status(C.stride_mlx5_view_cq(q.c.cq, &view)); err != nil {
		return view, fmt.Errorf("libmlx5 does not show a completion queue's ring: %w", err)
	}
	knownSize := view.stride == C.MLX5_BLOCK || view.stride == 2*C.MLX5_BLOCK
	if !knownSize || !isPowerOfTwo(view.count) || view.page == nil {
		return view, fmt.Errorf("the completion queue has an unknown layout: %d entries of %d bytes",
			view.count, view.stride)
	}
	return view, nil
}
