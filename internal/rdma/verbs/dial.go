package verbs

/*
#include "cm.h"
#include "queue.h"
*/
import "C"

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"stride/internal/rdma"
)

// resolveMilliseconds outlasts the kernel's three ARP requests, a second apart.
const resolveMilliseconds = 4000

func (q *queue) useManager(paths []rdma.Path) (err error) {
	if !q.traits.Managed {
		return fmt.Errorf("rdma_cm with %s is %w (%s); leave out -R",
			q.config.Connection, rdma.ErrUnsupported, q.device.info.Name)
	}
	if err := q.checkPaths(paths); err != nil {
		return err
	}
	if q.manager == nil {
		q.manager, err = newManager()
	}
	return err
}

func (q *queue) Dial(
	ctx context.Context,
	from netip.Addr,
	targets []rdma.Target,
	nonce rdma.Nonce,
	paths []rdma.Path,
) error {
	if len(targets) != len(q.qps) {
		return fmt.Errorf("%s was given %d targets for %d QPs", q.device.info.Name, len(targets), len(q.qps))
	}
	if err := q.useManager(paths); err != nil {
		return err
	}
	for i, path := range paths {
		to := targets[i].Listener
		privateData := binary.BigEndian.AppendUint32(nonce[:], uint32(targets[i].QP))
		err := q.dialQP(ctx, i, path, from, to, privateData)
		for try := 1; try < portTries && errors.Is(err, syscall.EADDRINUSE); try++ {
			err = q.dialQP(ctx, i, path, from, to, privateData)
		}
		if err != nil {
			return fmt.Errorf("%s cannot connect QP %d to %s: %w", q.device.info.Name, i, to, err)
		}
	}
	return nil
}

func (q *queue) dialQP(
	ctx context.Context,
	i int,
	path rdma.Path,
	from netip.Addr,
	to netip.AddrPort,
	privateData []byte,
) error {
	id, err := q.manager.newID(C.RDMA_PS_TCP)
	if err != nil {
		return err
	}
	// Even a class of 0 would override the port's default_roce_tos, which is usually the lossless one.
	if namesClass(path) {
		if err := status(C.stride_cm_set_tos(id, C.uint8_t(path.TrafficClass))); err != nil {
			return fmt.Errorf("cannot set traffic class %d: %w", path.TrafficClass, err)
		}
	}
	if err := q.resolve(ctx, id, from, to); err != nil {
		return err
	}
	if err := q.follow(id, i, path, nil, C.IBV_QPS_INIT); err != nil {
		return err
	}
	if err := q.offerECE(id, i); err != nil {
		return err
	}
	if err := q.request(ctx, id, q.offer(i, path), privateData); err != nil {
		return fmt.Errorf("%w; %s", err, q.requestAdvice(err))
	}
	if q.device.iWARP() {
		q.noteTCPPort(i, id)
		return nil // the driver has moved the QP
	}
	if err := q.connectWithECE(id, i, path, nil); err != nil {
		return err
	}
	return status(C.stride_cm_establish(id))
}

func (q *queue) resolve(ctx context.Context, id connectionID, from netip.Addr, to netip.AddrPort) error {
	d := q.device
	if from.IsValid() {
		if err := d.bind(id, netip.AddrPortFrom(from, 0)); err != nil {
			return err
		}
	}
	source := d.address(netip.AddrPortFrom(from, 0))
	err := status(C.stride_cm_resolve_address(id, source, d.address(to), resolveMilliseconds))
	if err == nil {
		_, err = q.manager.await(ctx, id, C.RDMA_CM_EVENT_ADDR_RESOLVED)
	}
	if err != nil {
		return fmt.Errorf("the address does not resolve: %w; "+
			"check that it answers ping from this device's network interface (%s)", err, d.addressesAdvice())
	}
	if err := q.checkRoute(id); err != nil {
		return err
	}
	err = status(C.stride_cm_resolve_route(id, resolveMilliseconds))
	if err == nil {
		_, err = q.manager.await(ctx, id, C.RDMA_CM_EVENT_ROUTE_RESOLVED)
	}
	if err != nil {
		return fmt.Errorf("no route: %w; "+
			"on InfiniBand, check the subnet manager and that both ports are in one partition", err)
	}
	return nil
}

// checkRoute refuses a connection that IP routing has put on another device or port than the QPs'.
func (q *queue) checkRoute(id connectionID) error {
	if q.device.owns(id) && int(id.port_num) == q.port.Number {
		return nil
	}
	return fmt.Errorf("that address is reached through %s port %d, not %s port %d; choose it with --device, "+
		"or use an address on this device's network (%s)",
		deviceName(id.verbs.device), id.port_num, q.device.info.Name, q.port.Number, q.device.addressesAdvice())
}

func (q *queue) offer(i int, path rdma.Path) C.struct_rdma_conn_param {
	offer := C.struct_rdma_conn_param{
		qp_num:          q.qps[i].qp.qp_num,
		retry_count:     C.uint8_t(path.Retries),
		rnr_retry_count: C.uint8_t(path.RNRRetries),
		flow_control:    1,
	}
	offer.initiator_depth, offer.responder_resources = q.readDepths(path)
	if q.config.SharedReceive {
		offer.srq = 1
	}
	return offer
}

// request asks for the connection and waits for the answer. siw connects its socket inside the
// call, where nothing can interrupt it, so the call has a goroutine of its own.
func (q *queue) request(
	ctx context.Context,
	id connectionID,
	offer C.struct_rdma_conn_param,
	privateData []byte,
) error {
	var err error
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		err = status(C.stride_cm_connect(id, offer, (*C.uint8_t)(&privateData[0])))
	}()
	select {
	case <-ctx.Done():
		q.abandoned = returned
		return context.Cause(ctx)
	case <-returned:
	}
	if err != nil {
		return err
	}
	if !q.device.iWARP() {
		_, err = q.manager.await(ctx, id, C.RDMA_CM_EVENT_CONNECT_RESPONSE)
		return err
	}
	_, err = q.manager.await(ctx, id, C.RDMA_CM_EVENT_ESTABLISHED)
	if err != nil && ctx.Err() != nil {
		q.abandoned = returned // destroying the identifier waits for the handshake to end
	}
	return err
}

func (q *queue) requestAdvice(err error) string {
	switch {
	case isAny(err, syscall.ECONNREFUSED, syscall.ECONNRESET):
		return "nothing listens there on a device of this kind, or the peer refused the request; " +
			"see the other end's error"
	case q.device.iWARP() && isAny(err, syscall.ENETUNREACH, syscall.EADDRNOTAVAIL, syscall.EINVAL, syscall.ENOMEM):
		return "check the route to that address and, on an offload NIC, that iwpmd runs; " + askKernel
	case q.device.iWARP():
		return "check that no firewall blocks that TCP port and, on an offload NIC, that iwpmd runs"
	case q.port.Protocol == rdma.RoCE:
		return "check that UDP port 4791 passes both ways, and that both ends use one RoCE version (cma_roce_mode)"
	}
	return "check that both ports are active and in one partition"
}

// follow moves QP i through the given states with rdma_cm's attributes, amended by the path's. The
// accepting side passes its offer, which rdma_cm has not seen yet.
func (q *queue) follow(
	id connectionID,
	i int,
	path rdma.Path,
	accepting *C.struct_rdma_conn_param,
	states ...C.enum_ibv_qp_state,
) error {
	for _, state := range states {
		attr := C.struct_ibv_qp_attr{qp_state: state}
		var mask C.int
		if err := status(C.stride_cm_init_qp_attr(id, &attr, &mask)); err != nil {
			return fmt.Errorf("rdma_cm gave no QP attributes: %w", err)
		}
		attr.qp_state = state
		setRetries(&attr, path)
		if accepting != nil {
			attr.max_rd_atomic = accepting.initiator_depth
			attr.max_dest_rd_atomic = accepting.responder_resources
		}
		if mask&C.IBV_QP_AV != 0 {
			amendRoute(&attr, path)
			q.noteRoute(&attr)
			q.manager.sourcePorts[i] = rdma.UDPPortOf(uint32(attr.ah_attr.grh.flow_label))
		}
		if mask&C.IBV_QP_SQ_PSN != 0 {
			q.endpoints[i].PSN = uint32(attr.sq_psn) % psnCount
		}
		if err := q.modify(q.qps[i].qp, i, path, &attr, mask); err != nil {
			return err
		}
	}
	return nil
}

func (q *queue) noteRoute(attr *C.struct_ibv_qp_attr) {
	q.route = rdma.Route{MTU: mtuBytes(attr.path_mtu)}
	if attr.ah_attr.is_global != 0 {
		q.route.GID, _ = q.localGID(int(attr.ah_attr.grh.sgid_index))
		q.route.TrafficClass = int(attr.ah_attr.grh.traffic_class)
	}
}

func (q *queue) Route() rdma.Route { return q.route }

func namesClass(path rdma.Path) bool { return path.ClassAsked || path.TrafficClass != 0 }

func amendRoute(attr *C.struct_ibv_qp_attr, path rdma.Path) {
	if path.MTU != 0 {
		attr.path_mtu = min(attr.path_mtu, mtuCode(path.MTU))
	}
	if path.ServiceLevel != 0 {
		attr.ah_attr.sl = C.uint8_t(path.ServiceLevel)
	}
	if namesClass(path) {
		attr.ah_attr.grh.traffic_class = C.uint8_t(path.TrafficClass)
	}
	if path.FlowLabel != 0 {
		attr.ah_attr.grh.flow_label = C.uint32_t(path.FlowLabel)
	}
}
