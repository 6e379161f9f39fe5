package verbs

// #include "cm.h"
import "C"

import (
	"context"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"unsafe"

	"stride/internal/rdma"
)

// portTries bounds the retries when rdma_cm picks a port that TCP, which siw shares, has in use.
const portTries = 16

type listener struct {
	manager *manager
	addr    netip.AddrPort
	// accepting is held by Accept, so that Close frees nothing under it.
	accepting sync.Mutex
	closed    context.Context
	cancel    context.CancelFunc
}

func (d *device) Listen(addr netip.AddrPort) (rdma.Listener, error) {
	if d.info.VendorID == vendorAmazon {
		return nil, fmt.Errorf("rdma_cm is %w (%s); leave out -R", rdma.ErrUnsupported, d.info.Name)
	}
	m, err := newManager()
	if err != nil {
		return nil, err
	}
	port, err := d.listen(m, addr)
	for try := 1; try < portTries && addr.Port() == 0 && errors.Is(err, syscall.EADDRINUSE); try++ {
		port, err = d.listen(m, addr)
	}
	if err != nil {
		m.close()
		if errors.Is(err, syscall.EADDRINUSE) {
			err = fmt.Errorf("%w; end the program that has the port, or choose another with --data-port", err)
		}
		return nil, fmt.Errorf("%s cannot listen on %s: %w", d.info.Name, addr, err)
	}
	l := &listener{manager: m, addr: netip.AddrPortFrom(addr.Addr(), port)}
	l.closed, l.cancel = context.WithCancel(context.Background())
	return l, nil
}

func (d *device) listen(m *manager, addr netip.AddrPort) (uint16, error) {
	const backlog = 1024
	id, err := m.newID(C.RDMA_PS_TCP)
	if err != nil {
		return 0, err
	}
	var port C.uint16_t
	err = d.bind(id, addr)
	if err == nil {
		err = status(C.stride_cm_listen(id, backlog, &port))
	}
	if err != nil {
		m.discard(id)
	}
	return uint16(port), err
}

func (l *listener) Addr() netip.AddrPort { return l.addr }

func (l *listener) Close() error {
	l.cancel()
	l.accepting.Lock()
	defer l.accepting.Unlock()
	if l.manager != nil {
		l.manager.close()
		l.manager = nil
	}
	return nil
}

func (q *queue) Accept(ctx context.Context, from rdma.Listener, nonce rdma.Nonce, paths []rdma.Path) error {
	l, ok := from.(*listener)
	if !ok {
		return fmt.Errorf("%s cannot accept from another device's listener", q.device.info.Name)
	}
	if err := q.useManager(paths); err != nil {
		return err
	}
	l.accepting.Lock()
	defer l.accepting.Unlock()
	if l.manager == nil {
		return net.ErrClosed
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(l.closed, func() { cancel(net.ErrClosed) })()

	connected := make([]bool, len(paths))
	for count := 0; count < len(paths); {
		request, err := l.manager.next(ctx)
		if err != nil {
			return fmt.Errorf("%s waited on %s for the peer's QP %d of %d: %w; see the other end's error, and check "+
				"that it can reach that address", q.device.info.Name, l.addr, count+1, len(paths), err)
		}
		if request.kind != C.RDMA_CM_EVENT_CONNECT_REQUEST {
			continue
		}
		i, admitted := requestedQP(&request, nonce)
		if !admitted || i >= len(paths) || connected[i] {
			refuse(request.id)
			continue
		}
		if err := q.acceptQP(ctx, i, paths[i], &request); err != nil {
			return fmt.Errorf("%s cannot accept QP %d on %s: %w", q.device.info.Name, i, l.addr, err)
		}
		connected[i] = true
		count++
	}
	return nil
}

// requestedQP reads a request's private data: the nonce, then the index of the QP that it asks for.
func requestedQP(request *C.struct_stride_cm_event, nonce rdma.Nonce) (index int, admitted bool) {
	data := (*[C.STRIDE_PRIVATE_BYTES]byte)(unsafe.Pointer(&request.private_data))
	index = int(binary.BigEndian.Uint32(data[len(nonce):]))
	bearsNonce := subtle.ConstantTimeCompare(data[:len(nonce)], nonce[:]) == 1
	return index, bool(request.has_private_data) && bearsNonce
}

func refuse(id connectionID) {
	C.stride_cm_reject(id)
	C.stride_cm_destroy_id(id)
}

func (q *queue) acceptQP(ctx context.Context, i int, path rdma.Path, request *C.struct_stride_cm_event) error {
	id := request.id
	err := q.checkRoute(id)
	if err == nil {
		// The connection must outlive the listener.
		err = status(C.stride_cm_migrate_id(id, q.manager.channel))
	}
	if err != nil {
		refuse(id)
		return err
	}
	q.manager.ids = append(q.manager.ids, id)

	offer := q.offer(i, path)
	if !q.device.iWARP() {
		offer.initiator_depth = min(offer.initiator_depth, request.initiator_depth)
	}
	err = q.connectWithECE(id, i, path, &offer)
	if err == nil {
		err = q.offerECE(id, i)
	}
	if err != nil {
		C.stride_cm_reject(id)
		return err
	}
	if err := status(C.stride_cm_accept(id, offer)); err != nil {
		return fmt.Errorf("%w; %s", err, askKernel)
	}
	if _, err := q.manager.await(ctx, id, C.RDMA_CM_EVENT_ESTABLISHED); err != nil {
		return fmt.Errorf("%w; the peer's request came but its confirmation did not, so see the other end's error, "+
			"and check the path from this end to it", err)
	}
	return nil
}
