package verbs

/*
#cgo noescape stride_poll_stamped
#cgo nocallback stride_poll_stamped
#include "stamps.h"
*/
import "C"

import (
	"context"
	"fmt"
	"syscall"
	"unsafe"

	"stride/internal/rdma"
)

// createStampedCQ gives nil unless the NIC times its completions, and says how its clock runs.
func (q *queue) createStampedCQ(depth C.int, channel *C.struct_ibv_comp_channel, vector C.int) *C.struct_ibv_cq {
	var attr C.struct_ibv_device_attr_ex
	queried := C.ibv_query_device_ex(q.device.context, nil, &attr) == 0
	if !queried || attr.hca_core_clock == 0 || attr.completion_timestamp_mask == 0 {
		return nil
	}
	cq := C.stride_create_stamped_cq(q.device.context, depth, channel, vector)
	if cq == nil {
		return nil
	}
	q.clock = rdma.TickClock{KHz: uint64(attr.hca_core_clock), Mask: uint64(attr.completion_timestamp_mask)}
	return C.ibv_cq_ex_to_cq(cq)
}

func (q *queue) Clock() (rdma.TickClock, bool) { return q.clock, q.clock.KHz != 0 }

func (q *queue) PollStamped(into []rdma.Completion, stamps []uint64) (int, error) {
	if _, stamped := q.Clock(); !stamped || len(into) == 0 {
		filled, err := q.Poll(into)
		now := uint64(rdma.Now())
		for i := range filled {
			stamps[i] = now
		}
		return filled, err
	}
	stamps = stamps[:len(into)]
	filled := C.stride_poll_stamped(q.c, (*C.struct_stride_completion)(unsafe.Pointer(&into[0])),
		(*C.uint64_t)(&stamps[0]), C.int(len(into)))
	return int(filled), q.pollError()
}

func (q *queue) Serve(ctx context.Context, ready func() error) error {
	if q.c.channel == nil {
		return fmt.Errorf("sleeping until a completion is %w (%s)", rdma.ErrUnsupported, q.device.info.Name)
	}
	events, err := newEventSource(int(q.c.channel.fd))
	if err != nil {
		return fmt.Errorf("%s cannot wait for a completion: %w; check ulimit -n", q.device.info.Name, err)
	}
	defer events.close()
	return events.next(ctx, func() error {
		// Arming covers only later completions, so it comes before the poll.
		if err := status(C.stride_rearm(q.c)); err != nil {
			return fmt.Errorf("%s cannot wait for a completion: %w; %s", q.device.info.Name, err, askKernel)
		}
		if err := ready(); err != nil {
			return err
		}
		return syscall.EAGAIN
	})
}
