package agent

import (
	"context"
	"errors"
	"net/netip"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// queues is what an end holds of its devices during a test.
type queues struct {
	plan      protocol.PairPlan
	side      protocol.Side
	cache     *deviceCache
	devices   map[string]*deviceUse
	listeners map[listenerKey]rdma.Listener
	// links and cpus have an entry for each worker. A link is ready once it is connected.
	links         []*engine.Link
	ready         []bool
	cpus          []int
	picker        cpuPicker
	releaseBudget func()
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

func (e *end) open(ctx context.Context, args protocol.QueuesRequest) (protocol.QueuesReply, error) {
	if e.test == nil {
		return protocol.QueuesReply{}, errOutOfTurn
	}
	if old := e.test.queues; old != nil {
		e.test.queues = nil
		if err := old.close(); err != nil {
			return protocol.QueuesReply{}, err
		}
	}
	choices := e.test.choices
	if args.HostMemory {
		choices = choices.Without(spec.GPU.Option, spec.GPUVia.Option)
	}
	configs, needs, err := e.linkConfigs(&args.Plan, choices)
	if err != nil {
		return protocol.QueuesReply{}, err
	}
	releaseBudget, err := e.agent.budget.take(needs)
	if err != nil {
		return protocol.QueuesReply{}, err
	}
	q := &queues{
		plan:          args.Plan,
		side:          e.test.side,
		cache:         &e.agent.devices,
		devices:       map[string]*deviceUse{},
		listeners:     map[listenerKey]rdma.Listener{},
		ready:         make([]bool, len(configs)),
		picker:        cpuPicker{system: e.agent.System, named: spec.CPUs.Of(e.test.choices), peers: args.Taken},
		releaseBudget: releaseBudget,
	}
	q.health, q.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	q.intact, q.broke = context.WithCancelCause(context.WithoutCancel(ctx))
	e.test.queues = q

	var answer protocol.QueuesReply
	for i, config := range configs {
		worker, err := q.openWorker(q.plan.Workers[i], config, choices)
		if err := errors.Join(err, ctx.Err()); err != nil {
			return answer, err
		}
		answer.Workers = append(answer.Workers, worker)
	}
	q.placeWorkers()
	answer.Affinity = q.picker.Affinity
	return answer, nil
}

// linkConfigs turns a plan into this end's links, and says what they would take.
func (e *end) linkConfigs(p *protocol.PairPlan, choices spec.Spec) (
	configs []engine.LinkConfig, needs footprint, err error,
) {
	if err := p.Check(); err != nil {
		return nil, needs, err
	}
	needs.qps = p.QPs()
	needs.byWorkingSet = spec.WorkingSet.In(p.Spec)
	if needs.qps > spec.MaxQPs {
		return nil, needs, nil // the budget refuses it, and the links would take long to describe
	}
	for _, w := range p.Workers {
		own := e.test.side.Of(p.Rails[w.Rail])
		if err := checkOffered(&e.test.offer, own); err != nil {
			return nil, needs, err
		}
		config := engine.LinkConfig{
			Spec:      p.SpecOf(w),
			Role:      engine.Target,
			QPs:       w.QPs,
			FirstQP:   w.FirstQP,
			Thread:    w.Thread,
			PKeyIndex: own.PKeyIndex,
			Port:      e.test.offer.Facts.Device(own.Device).Port(own.Port).Port,
			Allocate:  gpu.Allocator(e.agent.System, choices, p.SpecOf(w), own.Device),
		}
		if w.Initiator == e.test.side {
			config.Role = engine.Initiator
		}
		configs = append(configs, config)
		needs.bytes += engine.Footprint(config)
	}
	return configs, needs, nil
}

func (q *queues) openWorker(w protocol.Worker, config engine.LinkConfig, choices spec.Spec) (
	protocol.WorkerQueue, error,
) {
	own := q.side.Of(q.plan.Rails[w.Rail])
	device, err := q.device(own.Device)
	if err != nil {
		return protocol.WorkerQueue{}, err
	}
	link, err := engine.NewLink(device, config)
	if err != nil {
		return protocol.WorkerQueue{}, err
	}
	q.links = append(q.links, link)
	if err := rdma.Prepare(link.Queue(), q.paths(w, make([]rdma.Endpoint, w.QPs))); err != nil {
		return protocol.WorkerQueue{}, err
	}
	answer := protocol.WorkerQueue{
		Offer:    link.Offer(),
		Inline:   link.Inline(),
		Posting:  postingOf(link.Queue()),
		OnHost:   link.OnHost(),
		Memory:   link.Memory().String(),
		Bytes:    link.Memory().Len(),
		Findings: gpu.Findings(link.Memory(), choices),
		WhyGPU:   gpu.Why(link.Memory()),
	}
	if q.side == protocol.Client || !spec.RDMACM.Of(config.Spec) {
		return answer, nil
	}
	key := listenerKey{own.Device, own.Address}
	if q.listeners[key] == nil {
		listener, err := listen(device, own, spec.DataPort.Of(choices))
		if err != nil {
			return answer, err
		}
		q.listeners[key] = listener
	}
	answer.DataPort = q.listeners[key].Addr().Port()
	return answer, nil
}

func (q *queues) device(name string) (rdma.Device, error) {
	if q.devices[name] == nil {
		use, err := q.cache.use(name)
		if err != nil {
			return nil, err
		}
		q.devices[name] = use
		go q.watchFaults(name, use.faults)
	}
	return q.devices[name].device, nil
}

// opened returns the queues of an end whose open step has succeeded.
func (e *end) opened() (*queues, error) {
	if e.test == nil || e.test.queues == nil {
		return nil, errOutOfTurn
	}
	q := e.test.queues
	// Placing the workers is the last thing that open does.
	if len(q.cpus) != len(q.plan.Workers) {
		return nil, errOutOfTurn
	}
	return q, nil
}

func (q *queues) hasWorker(number int) bool { return number >= 0 && number < len(q.plan.Workers) }

func (e *end) connect(ctx context.Context, args protocol.JoinRequest) (protocol.JoinReply, error) {
	q, err := e.opened()
	if err != nil {
		return protocol.JoinReply{}, err
	}
	awaitsPeer := q.hasWorker(args.Worker) && !q.ready[args.Worker]
	if !awaitsPeer || len(args.Peer.Endpoints) != q.plan.Workers[args.Worker].QPs {
		return protocol.JoinReply{}, errOutOfTurn
	}
	link := q.links[args.Worker]
	if err := q.join(ctx, q.plan.Workers[args.Worker], link.Queue(), args.Peer); err != nil {
		if spec.RDMACM.Of(q.plan.Spec) {
			err = &control.Error{Cause: connectCause(err), Message: err.Error()}
		}
		return protocol.JoinReply{}, err
	}
	if err := link.Start(args.Peer.Offer); err != nil {
		return protocol.JoinReply{}, err
	}
	q.ready[args.Worker] = true
	endpoints := link.Queue().Endpoints()
	return protocol.JoinReply{
		WritesInOrder: link.Queue().WritesInOrder(),
		Endpoints:     endpoints[:min(len(endpoints), result.MaxListedQPs)],
		Route:         routeOf(link.Queue()),
	}, nil
}

// paths lead from a worker's QPs to the peer's.
func (q *queues) paths(w protocol.Worker, peer []rdma.Endpoint) []rdma.Path {
	rail := q.plan.Rails[w.Rail]
	return route.Paths(q.plan.SpecOf(w), q.side.Of(rail), q.side.Other().Of(rail), peer, w.FirstQP)
}

func (q *queues) join(ctx context.Context, w protocol.Worker, queue rdma.Queue, peer protocol.WorkerQueue) error {
	resolved := q.plan.SpecOf(w)
	own := q.side.Of(q.plan.Rails[w.Rail])
	other := q.side.Other().Of(q.plan.Rails[w.Rail])
	paths := q.paths(w, peer.Endpoints)
	if spec.Multicast.Of(resolved) {
		multicaster, canMulticast := queue.(rdma.Multicaster)
		if !canMulticast {
			return spec.Multicast.Errorf("%s cannot join multicast groups", own.Device)
		}
		return multicaster.Join(ctx, multicastGroup(own, q.plan.Nonce, w.Rail), w.Initiator != q.side, paths)
	}
	return connection{
		own:      own,
		paths:    paths,
		managed:  spec.RDMACM.Of(resolved),
		listener: q.listeners[listenerKey{own.Device, own.Address}], // only a server has any
		targets:  rdma.Targets(netip.AddrPortFrom(other.Address, peer.DataPort), len(paths)),
		nonce:    q.plan.Nonce,
	}.connect(ctx, queue)
}

// multicastGroup is a site-local group of this run and rail alone.
func multicastGroup(own route.End, nonce rdma.Nonce, rail int) netip.Addr {
	if own.Address.Is4() {
		return netip.AddrFrom4([4]byte{239, 255, nonce[0], nonce[1] + byte(rail)})
	}
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 0x15, 13: nonce[0], 14: nonce[1], 15: byte(rail)})
}

func (q *queues) close() error {
	q.abortPhase()
	q.fail(nil)
	q.broke(nil)
	q.picker.claims.Release()
	defer q.releaseBudget()
	var errs []error
	for _, link := range q.links {
		errs = append(errs, link.Close())
	}
	for _, listener := range q.listeners {
		errs = append(errs, listener.Close())
	}
	for _, use := range q.devices {
		errs = append(errs, use.release())
	}
	return errors.Join(errs...)
}
