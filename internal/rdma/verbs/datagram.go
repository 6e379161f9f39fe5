package verbs

/*
#include "optional.h"
#include "queue.h"
*/
import "C"

import (
	"cmp"
	"fmt"
	"unsafe"

	"stride/internal/rdma"
)

func (q *queue) connectDatagramQP(i int, path rdma.Path) error {
	if err := q.readyDatagramQP(i, path, unicastQKey); err != nil {
		return err
	}
	if path.RemoteLID == 0 && !path.RemoteGID.IsValid() {
		return nil // it only receives, or its requests name their destinations
	}
	return q.setDestination(i, q.addressVector(path), path.Remote.QPN, unicastQKey)
}

func (q *queue) readyDatagramQP(i int, path rdma.Path, qkey uint32) error {
	attr := q.baseAttributes(i)
	attr.qkey = C.uint32_t(qkey)
	toRTS := C.int(C.IBV_QP_SQ_PSN)
	if q.config.Connection == rdma.SRD && q.device.efa.caps&C.STRIDE_EFA_RNR_RETRY != 0 {
		attr.rnr_retry = C.uint8_t(path.RNRRetries)
		toRTS |= C.IBV_QP_RNR_RETRY
	}
	return q.step(q.qps[i].qp, i, path, &attr, C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT|C.IBV_QP_QKEY, 0, toRTS)
}

func (q *queue) AddDestination(path rdma.Path) (uint32, error) {
	if !q.traits.Datagram {
		return 0, fmt.Errorf("a destination for each request on %s is %w", q.config.Connection, rdma.ErrUnsupported)
	}
	index := len(q.destinations)
	q.growDestinations(index + 1)
	return uint32(index), q.setDestination(index, q.addressVector(path), path.Remote.QPN, unicastQKey)
}

func (q *queue) growDestinations(count int) {
	if count > cap(q.destinations) {
		q.destinations = append(allocate[C.struct_stride_destination](q, 2*count)[:0], q.destinations...)
	}
	q.destinations = q.destinations[:count]
	q.c.destinations = unsafe.SliceData(q.destinations)
	q.c.destination_count = C.uint32_t(count)
}

func (q *queue) setDestination(index int, address C.struct_ibv_ah_attr, qpn, qkey uint32) error {
	handle, err := q.addressHandle(address)
	if err != nil {
		return err
	}
	q.destinations[index] = C.struct_stride_destination{
		kind: C.STRIDE_TO_DATAGRAM_QP, ah: handle, qpn: C.uint32_t(qpn), qkey: C.uint32_t(qkey),
	}
	return nil
}

// addressHandle shares handles, of which EFA has few.
func (q *queue) addressHandle(address C.struct_ibv_ah_attr) (*C.struct_ibv_ah, error) {
	if known := q.addresses[address]; known != nil {
		return known, nil
	}
	handle, err := q.createHandle(address)
	if err == nil {
		q.addresses[address] = handle
	}
	return handle, err
}

func (q *queue) createHandle(address C.struct_ibv_ah_attr) (*C.struct_ibv_ah, error) {
	handle, err := C.ibv_create_ah(q.device.pd, &address)
	if handle == nil {
		return nil, fmt.Errorf("%s port %d cannot make an address %s: %w; %s", q.device.info.Name, q.port.Number,
			q.describeAddress(&address), cause(err), q.addressAdvice(err, &address, 0))
	}
	return handle, nil
}

// ownAddress is a handle that its user closes, since a monitor's peers come and go.
type ownAddress struct{ handle *C.struct_ibv_ah }

func (a ownAddress) Close() error { return status(C.ibv_destroy_ah(a.handle)) }

func (q *queue) NewAddress(path rdma.Path) (rdma.Address, error) {
	handle, err := q.createHandle(q.addressVector(path))
	if err != nil {
		return nil, err
	}
	return ownAddress{handle}, nil
}

func (q *queue) PostTo(to rdma.Address, qpn uint32, batch []rdma.Request) (int, error) {
	if len(batch) == 0 {
		return 0, nil
	}
	q.destinations[batch[0].QP] = C.struct_stride_destination{
		kind: C.STRIDE_TO_DATAGRAM_QP, ah: to.(ownAddress).handle, qpn: C.uint32_t(qpn), qkey: unicastQKey,
	}
	return q.Post(batch)
}

// destroyAddresses runs after the QPs are gone, since a request in flight still uses its handle.
func (q *queue) destroyAddresses() (err error) {
	for _, handle := range q.addresses {
		err = cmp.Or(err, status(C.ibv_destroy_ah(handle)))
	}
	return err
}
