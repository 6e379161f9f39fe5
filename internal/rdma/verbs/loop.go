package verbs

// #include "loop.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"stride/internal/latency"
	"stride/internal/rdma"
)

// The loops use these in place, so they fail to compile if the sizes part.
var (
	_ [unsafe.Sizeof(rdma.QPState{})]byte   = [C.sizeof_struct_stride_qp_state]byte{}
	_ [unsafe.Sizeof(latency.Sample{})]byte = [C.sizeof_struct_stride_sample]byte{}
	_ [unsafe.Sizeof(rdma.Meter{})]byte     = [C.sizeof_struct_stride_meter]byte{}
	_ [unsafe.Sizeof(rdma.Step{})]byte      = [C.sizeof_struct_stride_step]byte{}
	_ [unsafe.Sizeof(rdma.Pool{})]byte      = [C.sizeof_struct_stride_pool]byte{}
	_ [unsafe.Sizeof(rdma.Extent{})]byte    = [C.sizeof_struct_stride_extent]byte{}
)

func (q *queue) Stream(loop *rdma.Loop) error {
	native, err := q.nativeLoop(loop, loop.Posts)
	if err != nil {
		return err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	native.placement = nativePlacement(loop.Placement, &pinner)
	q.c.received_bytes = 0
	outcome := C.stride_stream(q.c, native, statesOf(loop), meterOf(loop))
	loop.ArrivedBytes = uint64(q.c.received_bytes)
	return q.loopError(outcome)
}

func (q *queue) RoundTrips(loop *rdma.Loop) error {
	native, err := q.nativeLoop(loop, true)
	if err != nil {
		return err
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	native.placement = nativePlacement(loop.Placement, &pinner)
	native.warm_up_trips = C.uint64_t(loop.WarmUpTrips)
	if loop.Samples == nil {
		return q.loopError(C.stride_round_trips(q.c, native, statesOf(loop), meterOf(loop), nil))
	}
	if rate := counterRate(); rate > 0 {
		native.use_counter = true
		native.nanoseconds_per_tick = C.double(rate)
	}
	samples := new(C.struct_stride_samples)
	if loop.ShareSamples != nil {
		loop.ShareSamples(func() *latency.Histogram {
			soFar := latency.New()
			addSamples(soFar, samples)
			return soFar
		})
	}
	if room := cap(loop.Trace); room > 0 {
		pinner.Pin(unsafe.SliceData(loop.Trace))
		samples.trace = (*C.struct_stride_sample)(unsafe.Pointer(unsafe.SliceData(loop.Trace)))
		samples.trace_room = C.uint64_t(room)
	}
	outcome := C.stride_round_trips(q.c, native, statesOf(loop), meterOf(loop), samples)
	loop.Trace = loop.Trace[:samples.traced]
	addSamples(loop.Samples, samples)
	return q.loopError(outcome)
}

// addSamples may run beside the loop. The moments are then a few samples ahead of the bins, so the
// count is taken from those.
func addSamples(to *latency.Histogram, samples *C.struct_stride_samples) {
	bins := filledBins(samples)
	moments := latency.Moments{
		Min: float64(samples.min), Max: float64(samples.max),
		Mean: float64(samples.mean), Spread: float64(samples.spread),
	}
	for _, bin := range bins {
		moments.Count += uint64(bin.Count)
	}
	to.Add(moments, bins)
}

func statesOf(loop *rdma.Loop) *C.struct_stride_qp_state {
	return (*C.struct_stride_qp_state)(unsafe.Pointer(&loop.QPs[0]))
}

func meterOf(loop *rdma.Loop) *C.struct_stride_meter {
	return (*C.struct_stride_meter)(unsafe.Pointer(loop.Meter))
}

func nativePlacement(placement *rdma.Placement, pinner *runtime.Pinner) *C.struct_stride_placement {
	if placement == nil {
		return nil
	}
	native := &C.struct_stride_placement{
		steps:          (*C.struct_stride_step)(unsafe.Pointer(&placement.Steps[0])),
		pools:          (*C.struct_stride_pool)(unsafe.Pointer(&placement.Pools[0])),
		extents:        (*C.struct_stride_extent)(unsafe.Pointer(&placement.Extents[0])),
		step_count:     C.uint64_t(len(placement.Steps)),
		qps:            C.uint64_t(placement.QPs),
		receives_ahead: C.uint64_t(placement.ReceivesAhead),
		receive_list:   C.uint32_t(placement.ReceiveList),
	}
	for _, pointer := range []any{native, native.steps, native.pools, native.extents} {
		pinner.Pin(pointer)
	}
	return native
}

func nativeRequest(request rdma.Request) C.struct_stride_request {
	return *(*C.struct_stride_request)(unsafe.Pointer(&request))
}

// nativeLoop translates a loop for C. It checks the message on every QP here, so that the timed loop need not.
func (q *queue) nativeLoop(loop *rdma.Loop, postsMessages bool) (*C.struct_stride_loop, error) {
	if len(loop.QPs) != len(q.qps) {
		return nil, fmt.Errorf("a loop over %d QPs was given to a queue of %d", len(loop.QPs), len(q.qps))
	}
	message := rdma.Request{Op: loop.Op, Length: loop.Size, LocalKey: loop.LocalKey}
	if loop.Op == rdma.FetchAdd {
		message.Operand = 1
	}
	if loop.Inline {
		message.Flags = rdma.Inline
	}
	for qp := 0; postsMessages && qp < len(q.qps); qp++ {
		first := nativeRequest(message)
		first.qp = C.uint32_t(qp)
		q.c.error = C.stride_check(q.c, &first)
		if q.c.error != 0 {
			q.c.refused = first
			return nil, q.postError()
		}
	}
	q.c.error = 0
	return &C.struct_stride_loop{
		message:      nativeRequest(message),
		data_receive: nativeRequest(rdma.Request{Op: rdma.Receive, Length: loop.ReceiveBytes, LocalKey: loop.LocalKey}),
		credit: nativeRequest(rdma.Request{
			Op: rdma.Send, Flags: rdma.Signalled,
			Addr: loop.CreditAddr, Length: rdma.CreditBytes, LocalKey: loop.CreditKey,
		}),
		credit_receive: nativeRequest(rdma.Request{
			Op:   rdma.Receive,
			Addr: loop.CreditAddr + C.STRIDE_CACHE_LINE, Length: C.STRIDE_CACHE_LINE, LocalKey: loop.CreditKey,
		}),

		posts:          C.bool(loop.Posts),
		receives:       C.bool(loop.Receives),
		yield:          C.bool(loop.Yield),
		nap:            C.int64_t(loop.Nap),
		lossy:          C.bool(loop.Lossy),
		unordered:      C.bool(loop.Unordered),
		count:          C.uint64_t(loop.Count),
		depth:          C.uint32_t(loop.Depth),
		post_list:      C.uint32_t(loop.PostList),
		signal_every:   C.uint32_t(max(loop.SignalEvery, 1)),
		ramp_every:     C.uint64_t(loop.RampEvery),
		slots:          C.uint32_t(loop.Slots),
		slot_bytes:     C.uint64_t(loop.SlotBytes),
		receive_prefix: C.uint32_t(loop.ReceivePrefix),
		receive_depth:  C.uint32_t(q.config.ReceiveDepth),
		credit_worth:   C.uint32_t(loop.CreditWorth),
		credit_depth:   C.uint32_t(loop.CreditDepth),
		clock_offset:   C.int64_t(clockOffset()),

		reply:                C.uint8_t(loop.Reply),
		nanoseconds_per_tick: 1,
		warm_up:              C.int64_t(loop.WarmUp),
		probe_timeout:        C.int64_t(loop.ProbeTimeout),
	}, q.pollError()
}

func (q *queue) loopError(outcome C.enum_stride_outcome) error {
	switch outcome {
	case C.STRIDE_ABORTED:
		return rdma.ErrAborted
	case C.STRIDE_POST_FAILED:
		return q.postError()
	case C.STRIDE_POLL_FAILED:
		return q.pollError()
	case C.STRIDE_NO_MEMORY:
		return errors.New("out of memory for a list of requests; try a lower --post-list")
	}
	return nil
}

// filledBins gives each bin by its middle.
func filledBins(samples *C.struct_stride_samples) (bins []latency.Bin) {
	for index, count := range &samples.bins {
		if count > 0 {
			// The first two groups of bins are a nanosecond wide, and each later group is twice as wide.
			group := index >> C.STRIDE_BIN_BITS
			shift := max(group-1, 0)
			width := int64(1) << shift
			from := int64(index-shift<<C.STRIDE_BIN_BITS) * width
			bins = append(bins, latency.Bin{Nanoseconds: from + width/2, Count: int64(count)})
		}
	}
	return bins
}
