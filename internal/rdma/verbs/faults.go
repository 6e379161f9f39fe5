package verbs

// #include <infiniband/verbs.h>
import "C"

import (
	"context"
	"encoding/binary"
	"fmt"

	"stride/internal/rdma"
)

// faultKinds holds the events that end a run. The rest, such as a changed GID table or an SRQ's last
// request, are routine.
var faultKinds = map[C.enum_ibv_event_type]struct{ name, advice string }{
	C.IBV_EVENT_PORT_ERR: {
		"PORT_ERR", "the port went down; check the cable, the switch port and the kernel log (dmesg)",
	},
	C.IBV_EVENT_DEVICE_FATAL: {rdma.DeviceFatal, "the device failed or was removed; " + askKernel},
	C.IBV_EVENT_CQ_ERR:       {"CQ_ERR", "a completion queue overflowed or broke; " + askKernel},
	C.IBV_EVENT_SRQ_ERR:      {"SRQ_ERR", "a shared receive queue broke; " + askKernel},
	C.IBV_EVENT_QP_FATAL: {
		rdma.QPFatal, "a QP or its connection broke; see the other end's error and the kernel log (dmesg)",
	},
	C.IBV_EVENT_QP_REQ_ERR: {
		"QP_REQ_ERR",
		"the peer sent a request that this QP does not accept; try a lower --mtu, or fewer reads in flight",
	},
	C.IBV_EVENT_QP_ACCESS_ERR: {
		"QP_ACCESS_ERR", "the peer's request broke a buffer's bounds or access rights; see the other end's error",
	},
}

// faultsKept bounds the faults that wait to be read. The first ones tell the most.
const faultsKept = 16

type faultWatcher struct {
	found  chan *rdma.AsyncError
	cancel context.CancelFunc
	done   chan struct{}
}

func watchFaults(verbs *C.struct_ibv_context, name string) (*faultWatcher, error) {
	source, err := newEventSource(int(verbs.async_fd))
	if err != nil {
		return nil, fmt.Errorf("cannot watch the device's events: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &faultWatcher{found: make(chan *rdma.AsyncError, faultsKept), cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		defer source.close()
		var event C.struct_ibv_async_event
		take := func() error {
			if failed, err := C.ibv_get_async_event(verbs, &event); failed != 0 {
				return cause(err)
			}
			return nil
		}
		for source.next(ctx, take) == nil {
			w.report(name, &event)
			C.ibv_ack_async_event(&event)
		}
	}()
	return w, nil
}

func (w *faultWatcher) report(name string, event *C.struct_ibv_async_event) {
	kind, isFault := faultKinds[event.event_type]
	if !isFault {
		return
	}
	fault := &rdma.AsyncError{Device: name, Event: kind.name, Advice: kind.advice}
	if event.event_type == C.IBV_EVENT_PORT_ERR {
		fault.Port = int(binary.NativeEndian.Uint32(event.element[:]))
	}
	select {
	case w.found <- fault:
	default:
	}
}

func (w *faultWatcher) stop() {
	w.cancel()
	<-w.done
}
