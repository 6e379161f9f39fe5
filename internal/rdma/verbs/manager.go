package verbs

// #include "cm.h"
import "C"

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
)

type connectionID = *C.struct_rdma_cm_id

var loadManager = sync.OnceValue(func() error {
	if missing := C.stride_cm_load(); missing != nil {
		return fmt.Errorf("rdma_cm needs librdmacm.so.1 with %s; install librdmacm1 (apt) or librdmacm (dnf)",
			C.GoString(missing))
	}
	return nil
})

// manager is an rdma_cm event channel and the identifiers on it. librdmacm opens the device for
// itself, so it never holds our QPs: it knows them by number, and we change their states.
type manager struct {
	channel *C.struct_rdma_event_channel
	events  eventSource
	ids     []connectionID
	// sourcePorts holds, by QP, the port that rdma_cm picked, where it tells.
	sourcePorts map[int]uint16
}

func newManager() (*manager, error) {
	if err := loadManager(); err != nil {
		return nil, err
	}
	var channel *C.struct_rdma_event_channel
	if err := status(C.stride_cm_create_channel(&channel)); err != nil {
		return nil, fmt.Errorf("cannot open rdma_cm: %w; load it (modprobe rdma_ucm) and check that this user may "+
			"read and write /dev/infiniband/rdma_cm", err)
	}
	events, err := newEventSource(int(channel.fd))
	if err != nil {
		C.stride_cm_destroy_channel(channel)
		return nil, fmt.Errorf("cannot watch rdma_cm: %w", err)
	}
	return &manager{channel: channel, events: events, sourcePorts: map[int]uint16{}}, nil
}

func (m *manager) newID(space C.enum_rdma_port_space) (connectionID, error) {
	var id connectionID
	if err := status(C.stride_cm_create_id(m.channel, &id, space)); err != nil {
		return nil, fmt.Errorf("cannot create an rdma_cm identifier: %w", err)
	}
	m.ids = append(m.ids, id)
	return id, nil
}

func (m *manager) discard(id connectionID) {
	m.ids = slices.DeleteFunc(m.ids, func(other connectionID) bool { return other == id })
	C.stride_cm_destroy_id(id)
}

func (m *manager) next(ctx context.Context) (C.struct_stride_cm_event, error) {
	var event C.struct_stride_cm_event
	err := m.events.next(ctx, func() error { return status(C.stride_cm_next_event(m.channel, &event)) })
	return event, err
}

// await returns id's next event if it is the wanted one, and otherwise the failure that it reports.
func (m *manager) await(
	ctx context.Context,
	id connectionID,
	wanted C.enum_rdma_cm_event_type,
) (C.struct_stride_cm_event, error) {
	for {
		event, err := m.next(ctx)
		switch {
		case err != nil:
			return event, err
		case event.id != id, event.kind == C.RDMA_CM_EVENT_ADDR_CHANGE:
		case event.kind == wanted && event.status == 0:
			return event, nil
		default:
			return event, eventError(&event)
		}
	}
}

func eventError(event *C.struct_stride_cm_event) error {
	switch {
	case event.kind == C.RDMA_CM_EVENT_REJECTED && event.status > 0:
		return fmt.Errorf("%w (InfiniBand CM reason %d)", syscall.ECONNREFUSED, event.status)
	case event.kind == C.RDMA_CM_EVENT_REJECTED:
		return syscall.ECONNREFUSED
	case event.kind == C.RDMA_CM_EVENT_DISCONNECTED:
		return syscall.ECONNRESET
	case event.kind == C.RDMA_CM_EVENT_DEVICE_REMOVAL:
		return syscall.ENODEV
	case event.status < 0:
		return status(event.status)
	}
	return fmt.Errorf("rdma_cm event %d with status %d", event.kind, event.status)
}

func (m *manager) disconnect() {
	for _, id := range m.ids {
		if id.verbs != nil && id.ps == C.RDMA_PS_TCP {
			C.stride_cm_disconnect(id) // fails harmlessly on one that never connected
		}
	}
}

func (m *manager) close() {
	for _, id := range m.ids {
		C.stride_cm_destroy_id(id)
	}
	m.events.close()
	C.stride_cm_destroy_channel(m.channel)
}
