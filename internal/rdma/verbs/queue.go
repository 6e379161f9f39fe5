package verbs

/*
#cgo noescape stride_post
#cgo nocallback stride_post
#cgo noescape stride_poll
#cgo nocallback stride_poll
#include <stdlib.h>
#include <sys/eventfd.h>
#include "optional.h"
#include "queue.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"stride/internal/rdma"
	"stride/internal/rdma/transport"
)

// Batches cross to C as they are, so these fail to compile if the sizes part.
var (
	_ [unsafe.Sizeof(rdma.Request{})]byte    = [C.sizeof_struct_stride_request]byte{}
	_ [unsafe.Sizeof(rdma.Completion{})]byte = [C.sizeof_struct_stride_completion]byte{}
)

type queue struct {
	c      *C.struct_stride_queue // in C memory, as is all that it points to
	qps    []C.struct_stride_qp
	device *device
	config rdma.QueueConfig
	traits transport.Traits
	port   rdma.Port
	// targets and xrcDomain are for XRC and DC: see split.go.
	targets   []*C.struct_ibv_qp
	xrcDomain *C.struct_ibv_xrcd

	endpoints []rdma.Endpoint
	inline    int
	wakeFD    atomic.Int32 // -1 once closed, so that a late Wake cannot write to another file
	// domain holds the QPs: the device's own, or a parent domain around a thread domain.
	domain   *C.struct_ibv_pd
	extended bool
	narrow   bool // see declaresOps
	// directFailure says why a queue that was to take the direct path does not.
	directFailure string
	// clock is zero unless the NIC times the completions.
	clock rdma.TickClock

	addresses    map[C.struct_ibv_ah_attr]*C.struct_ibv_ah
	destinations []C.struct_stride_destination
	manager      *manager
	route        rdma.Route
	// undo releases what the queue has made, last first.
	undo []func() error
	// abandoned is set once a Dial has been given up while the kernel was still at it, and is closed
	// when the kernel returns.
	abandoned <-chan struct{}
}

func (q *queue) Post(batch []rdma.Request) (int, error) {
	if len(batch) == 0 {
		return 0, nil
	}
	accepted := int(C.stride_post(q.c, (*C.struct_stride_request)(unsafe.Pointer(&batch[0])), C.int(len(batch))))
	if q.c.error != 0 {
		return accepted, q.postError()
	}
	return accepted, nil
}

func (q *queue) postError() error {
	request := q.c.refused
	err := status(q.c.error)
	advice := askKernel
	// A QP that has failed may refuse requests. Its completion says why.
	if failure := q.drainToFailure(); failure != nil {
		return failure
	}
	switch {
	case errors.Is(err, syscall.EOPNOTSUPP):
		err = rdma.ErrUnsupported
		advice = "see stride probe --detail for what it has"
	case errors.Is(err, syscall.ENOMEM):
		advice = "its queue is full, or the payload is too long to go inline"
	case errors.Is(err, syscall.EINVAL): // most providers post without the kernel, whose log then has nothing
		advice = "its provider finds the request malformed; " +
			"try stride write bw --no-tune, or stride write bw --inline 0"
	case errors.Is(err, syscall.EDESTADDRREQ):
		advice = "the QP has no peer"
	}
	return fmt.Errorf("%s refused a %s of %d bytes on %s QP %d: %w; %s",
		q.device.info.Name, rdma.Op(request.op), request.length, q.config.Connection, request.qp, err, advice)
}

// drainToFailure returns the completion that broke a QP. It takes none unless one is broken.
func (q *queue) drainToFailure() error {
	if !slices.ContainsFunc(q.qps, isBroken) {
		return nil
	}
	var discarded [C.STRIDE_REAP]rdma.Completion
	for {
		if filled, err := q.Poll(discarded[:]); filled == 0 || err != nil {
			return err
		}
	}
}

func (q *queue) Poll(into []rdma.Completion) (int, error) {
	if len(into) == 0 {
		return 0, nil
	}
	filled := int(C.stride_poll(q.c, (*C.struct_stride_completion)(unsafe.Pointer(&into[0])), C.int(len(into))))
	return filled, q.pollError()
}

func (q *queue) pollError() error {
	switch failed := &q.c.failed; {
	case failed.status != C.IBV_WC_SUCCESS:
		return &rdma.CompletionError{
			QP:         int(C.stride_qp_index(q.c, failed.qp_num)),
			Status:     rdma.Status(failed.status),
			VendorCode: uint32(failed.vendor_err),
		}
	case q.c.error != 0:
		return fmt.Errorf("%s cannot read its completion queue: %w; %s",
			q.device.info.Name, status(q.c.error), askKernel)
	}
	return nil
}

func (q *queue) Wait(timeout time.Duration) error {
	if err := status(C.stride_wait(q.c, C.int64_t(max(timeout, 0)))); err != nil {
		return fmt.Errorf("%s cannot wait for a completion: %w; %s", q.device.info.Name, err, askKernel)
	}
	return nil
}

func (q *queue) Wake() { C.eventfd_write(C.int(q.wakeFD.Load()), 1) }

func (q *queue) Endpoints() []rdma.Endpoint { return slices.Clone(q.endpoints) }

func (q *queue) Inline() int { return q.inline }

func (q *queue) WritesInOrder() bool { return bool(C.stride_writes_in_order(q.responder(0))) }

func (q *queue) onClose(release func() error) { q.undo = append(q.undo, release) }

// Close does not wait for an abandoned Dial: siw holds its QP until TCP gives up, minutes later.
func (q *queue) Close() error {
	undo := q.undo
	q.undo = nil
	if q.abandoned == nil || undo == nil {
		return q.release(undo)
	}
	q.device.hasLingered.Store(true)
	q.device.lingering.Go(func() {
		<-q.abandoned
		_ = q.release(undo) // nobody is left to tell
	})
	return nil
}

func (q *queue) release(undo []func() error) error {
	manager := q.manager
	q.manager = nil
	if manager != nil {
		// A connection ends before its QP, and its identifier after it.
		manager.disconnect()
		defer manager.close()
	}
	var first error
	for _, release := range slices.Backward(undo) {
		if err := release(); err != nil && first == nil {
			first = fmt.Errorf("%s cannot release a queue: %w", q.device.info.Name, err)
		}
	}
	return first
}

// allocate returns zeroed C memory that lasts until the queue is closed. It shares no cache line with other
// memory: the direct path writes its counters at each doorbell, and malloc would put another thread's beside them.
func allocate[T any](q *queue, count int) []T {
	const margin = 128 // x86-64 fetches lines in pairs, and some arm64 CPUs have lines this long
	var element T
	size := C.size_t(margin + uintptr(count)*unsafe.Sizeof(element) + margin)
	memory := C.malloc(size) // cgo's malloc never returns nil
	C.memset(memory, 0, size)
	q.onClose(func() error { C.free(memory); return nil })
	return unsafe.Slice((*T)(unsafe.Add(memory, margin)), count)
}
