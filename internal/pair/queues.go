package pair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"stride/internal/devices"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// queues is what an end holds of its devices during a test.
type queues struct {
	plan      plan
	side      side
	devices   map[string]rdma.Device
	listeners map[listenerKey]rdma.Listener
	// links and cpus have an entry for each lane. A link is ready once it is connected.
	links []*engine.Link
	ready []bool
	cpus  []int
	seats engine.Seats
	// health is cancelled by a device's first asynchronous fault, or by close.
	health context.Context
	fail   context.CancelCauseFunc
	// intact is cancelled by the first QP that breaks without ending the test: see watchFaults.
	intact context.Context
	broke  context.CancelCauseFunc
	// phase is nil unless jobs are armed.
	phase *phase
}

type listenerKey struct {
	device  string
	address netip.Addr
}

func (e *end) open(ctx context.Context, args openArgs) (opened, error) {
	if e.test == nil {
		return opened{}, errOutOfTurn
	}
	if old := e.test.queues; old != nil {
		e.test.queues = nil
		if err := old.close(); err != nil {
			return opened{}, err
		}
	}
	configs, err := e.linkConfigs(&args.Plan)
	if err != nil {
		return opened{}, err
	}
	q := &queues{
		plan: args.Plan, side: e.test.side, ready: make([]bool, len(configs)),
		devices: map[string]rdma.Device{}, listeners: map[listenerKey]rdma.Listener{},
	}
	q.health, q.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	q.intact, q.broke = context.WithCancelCause(context.WithoutCancel(ctx))
	e.test.queues = q

	var answer opened
	for i, config := range configs {
		lane, err := q.openLane(q.plan.Lanes[i], config, e.test.choices)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return answer, err
		}
		answer.Lanes = append(answer.Lanes, lane)
	}
	answer.seating, err = e.seat(args.Taken)
	return answer, err
}

// linkConfigs turns a plan into this end's links, within what the end offered and its caps.
func (e *end) linkConfigs(p *plan) ([]engine.LinkConfig, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	caps := e.options.Caps
	if limit := min(spec.MaxQPs, cmp.Or(caps.QPs, spec.MaxQPs)); p.qps() > limit {
		return nil, spec.QPs.Errorf("the test needs %d QPs, and this end allows %d; ask for fewer, or raise its --max-qps", p.qps(), limit)
	}
	configs := make([]engine.LinkConfig, len(p.Lanes))
	var bytes float64 // cannot overflow, whatever the plan asks
	for i, l := range p.Lanes {
		own := e.test.side.of(p.Rails[l.Rail])
		if !slices.ContainsFunc(e.test.offer.Candidates, func(c route.Candidate) bool { return c.Device == own.Device && c.Port == own.Port }) {
			return nil, fmt.Errorf("the client's plan uses %.80q, which this end did not offer", own)
		}
		configs[i] = engine.LinkConfig{
			Spec: p.spec(l), Role: engine.Target, QPs: l.QPs, FirstQP: l.FirstQP, PKeyIndex: own.PKeyIndex,
			Port: e.test.offer.Facts.Device(own.Device).Port(own.Port).Port, Allocate: gpu.Allocator(e.options.System, e.test.choices, p.spec(l), own.Device),
		}
		if l.Initiator == e.test.side {
			configs[i].Role = engine.Initiator
		}
		bytes += engine.Footprint(configs[i])
	}
	if caps.Bytes > 0 && bytes > float64(caps.Bytes) {
		return nil, spec.Size.Errorf("the test needs %.0f bytes of buffers and queues, and this end allows %s; ask for less, or raise its --max-memory",
			bytes, spec.FormatBytes(caps.Bytes))
	}
	return configs, nil
}

func (q *queues) openLane(l lane, config engine.LinkConfig, choices spec.Spec) (openLane, error) {
	own := q.side.of(q.plan.Rails[l.Rail])
	device, err := q.device(own.Device)
	if err != nil {
		return openLane{}, err
	}
	link, err := engine.NewLink(device, config)
	if err != nil {
		return openLane{}, err
	}
	q.links = append(q.links, link)
	answer := openLane{Offer: link.Offer(), Inline: link.Inline(), OnHost: link.OnHost(), Memory: link.Memory().String()}
	answer.Bytes, answer.Findings = link.Memory().Len(), gpu.Findings(link.Memory(), choices)
	if q.side == client || !spec.RDMACM.Of(config.Spec) {
		return answer, nil
	}
	key := listenerKey{own.Device, own.Address}
	if q.listeners[key] == nil {
		listener, err := device.Listen(netip.AddrPortFrom(scoped(own.Address, own), uint16(spec.DataPort.Of(choices))))
		if err != nil {
			return answer, err
		}
		q.listeners[key] = listener
	}
	answer.DataPort = q.listeners[key].Addr().Port()
	return answer, nil
}

// scoped names the interface that a link-local address needs.
func scoped(addr netip.Addr, own route.End) netip.Addr {
	if addr.IsLinkLocalUnicast() {
		return addr.WithZone(own.GID.Netdev)
	}
	return addr
}

func (q *queues) device(name string) (rdma.Device, error) {
	if device := q.devices[name]; device != nil {
		return device, nil
	}
	device, err := devices.Open(name)
	if err != nil {
		return nil, err
	}
	q.devices[name] = device
	go q.watchFaults(name, device.Faults())
	return device, nil
}

// opened returns the queues of an end whose open step has succeeded.
func (e *end) opened() (*queues, error) {
	if e.test == nil || e.test.queues == nil || len(e.test.queues.cpus) != len(e.test.queues.plan.Lanes) {
		return nil, errOutOfTurn
	}
	return e.test.queues, nil
}

func (e *end) connect(ctx context.Context, args connectArgs) (connected, error) {
	q, err := e.opened()
	if err != nil {
		return connected{}, err
	}
	if args.Lane < 0 || args.Lane >= len(q.links) || q.ready[args.Lane] || len(args.Peer.Endpoints) != q.plan.Lanes[args.Lane].QPs {
		return connected{}, errOutOfTurn
	}
	link := q.links[args.Lane]
	if err := q.join(ctx, q.plan.Lanes[args.Lane], link.Queue(), args.Peer); err != nil {
		if spec.RDMACM.Of(q.plan.Spec) {
			err = &failure{err.Error(), connectCause(err)}
		}
		return connected{}, err
	}
	if err := link.Start(args.Peer.Offer); err != nil {
		return connected{}, err
	}
	q.ready[args.Lane] = true
	endpoints := link.Queue().Endpoints()
	answer := connected{WritesInOrder: link.Queue().WritesInOrder(), Endpoints: endpoints[:min(len(endpoints), result.MaxListedQPs)]}
	if routed, ok := link.Queue().(rdma.Routed); ok {
		answer.Route = routed.Route()
	}
	return answer, nil
}

func (q *queues) join(ctx context.Context, l lane, queue rdma.Queue, peer openLane) error {
	s, rail := q.plan.spec(l), q.plan.Rails[l.Rail]
	own, other := q.side.of(rail), q.side.other().of(rail)
	paths := route.Paths(s, own, other, peer.Endpoints, l.FirstQP)
	multicaster, canMulticast := queue.(rdma.Multicaster)
	switch {
	case spec.Multicast.Of(s) && canMulticast:
		return multicaster.Join(ctx, multicastGroup(own, q.plan.Ticket, l.Rail), l.Initiator != q.side, paths)
	case spec.Multicast.Of(s):
		return spec.Multicast.Errorf("%s cannot join multicast groups", own.Device)
	case !spec.RDMACM.Of(s):
		return queue.Connect(paths)
	case q.side == server:
		return queue.Accept(ctx, q.listeners[listenerKey{own.Device, own.Address}], q.plan.Ticket, paths)
	}
	listener := netip.AddrPortFrom(scoped(other.Address, own), peer.DataPort)
	return queue.Dial(ctx, scoped(own.Address, own), rdma.Targets(listener, len(paths)), q.plan.Ticket, paths)
}

// multicastGroup is a site-local group of this run and rail alone.
func multicastGroup(own route.End, ticket rdma.Ticket, rail int) netip.Addr {
	if own.Address.Is4() {
		return netip.AddrFrom4([4]byte{239, 255, ticket[0], ticket[1] + byte(rail)})
	}
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 0x15, 13: ticket[0], 14: ticket[1], 15: byte(rail)})
}

func (q *queues) close() error {
	q.abortPhase()
	q.fail(nil)
	q.broke(nil)
	q.seats.Release()
	var errs []error
	for _, link := range q.links {
		errs = append(errs, link.Close())
	}
	for _, listener := range q.listeners {
		errs = append(errs, listener.Close())
	}
	for _, device := range q.devices {
		errs = append(errs, device.Close())
	}
	return errors.Join(errs...)
}
