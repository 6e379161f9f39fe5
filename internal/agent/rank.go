package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/spec"
)

// rank is one port's part in one fabric job.
type rank struct {
	protocol.OpenRequest
	use           *deviceUse
	exchange      *engine.Exchange
	listener      rdma.Listener
	releaseBudget func()

	picker          cpuPicker
	sending, taking engine.Place
	// expected is the bytes of the run under way.
	expected atomic.Uint64

	// busy is held by each call but Progress, so that Close waits for a cancelled one. It guards the rest.
	busy  sync.Mutex
	state rankState
	// out and in hold the peers' numbers in the pattern, and number is this rank's.
	out, in        []int
	number         int
	steps          []engine.Step
	schedule       rankSchedule
	loadedMessages uint64
	// reported holds each outgoing flow's last report.
	reported []rdma.QPReport
}

type rankState int

const (
	rankOpen rankState = iota
	rankConnected
	// rankSpent can only be closed.
	rankSpent
)

var errNoSession = errors.New("the coordinator named a session that is not open")

func (a *agent) rank(id control.Session) (*rank, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r := a.ranks[id]; r != nil {
		return r, nil
	}
	return nil, errNoSession
}

// lockRank gives a rank that is in the state that a call needs, with busy held.
func (a *agent) lockRank(id control.Session, needed rankState) (*rank, error) {
	r, err := a.rank(id)
	if err != nil {
		return nil, err
	}
	r.busy.Lock()
	if r.state != needed {
		r.busy.Unlock()
		return nil, errOutOfTurn
	}
	return r, nil
}

func (a *agent) openRank(_ context.Context, request protocol.OpenRequest) (protocol.OpenReply, error) {
	r := &rank{OpenRequest: request}
	reply, err := r.open(a)
	if err == nil {
		err = a.addRank(r)
	}
	if err != nil {
		return protocol.OpenReply{}, errors.Join(err, r.close())
	}
	return reply, nil
}

func (a *agent) addRank(r *rank) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ranks[r.Session] != nil {
		return errOutOfTurn
	}
	a.ranks[r.Session] = r
	return nil
}

// open makes the rank's queues. Close the rank whatever it returns.
func (r *rank) open(a *agent) (reply protocol.OpenReply, err error) {
	a.mu.Lock()
	choices := a.rankChoices
	a.mu.Unlock()
	if err := cmp.Or(r.Check(), a.checkSurveyed(r.End)); err != nil {
		return reply, err
	}
	if _, err := a.devices.keep(r.End.Device); err != nil {
		return reply, err
	}
	// With a use of its own, the rank sees no fault from before its time, and takes none from another rank.
	r.use, err = a.devices.use(r.End.Device)
	if err != nil {
		return reply, err
	}
	info := r.use.device.Info()
	port, _ := info.Port(r.End.Port) // it was offered
	config := engine.ExchangeConfig{
		Spec:         r.Spec,
		Port:         port,
		PKeyIndex:    r.End.PKeyIndex,
		Out:          r.Out,
		In:           r.In,
		MessageBytes: r.MessageBytes,
		Tagged:       r.Tagged,
		Allocate:     gpu.Allocator(a.System, choices, r.Spec, r.End.Device),
	}
	r.releaseBudget, err = a.budget.take(footprint{qps: r.QPs(), bytes: engine.ExchangeFootprint(config)})
	if err != nil {
		return reply, err
	}
	r.exchange, err = engine.NewExchange(r.use.device, config)
	if err != nil {
		return reply, err
	}
	reply = r.describe(choices)
	if len(r.In) > 0 && spec.RDMACM.Of(r.Spec) {
		listener, err := r.listen(a)
		if err != nil {
			return reply, err
		}
		r.listener = listener
		reply.Listener = listener.Addr()
	}
	r.picker = cpuPicker{system: a.System, named: spec.CPUs.Of(choices)}
	r.placeThreads()
	reply.Sleeps = r.Sleep
	return reply, nil
}

func (r *rank) listen(a *agent) (rdma.Listener, error) {
	if !r.Probe || r.use.device.Info().Kind != rdma.Builtin {
		return listen(r.use.device, r.End, 0)
	}
	shared, err := a.probePorts.listener(r.use.device, r.End)
	if err != nil {
		return nil, err
	}
	return shared.For(r.Nonce), nil
}

// describe gives what the peers and the record need of the queues.
func (r *rank) describe(choices spec.Spec) protocol.OpenReply {
	memory := r.exchange.Memory()
	reply := protocol.OpenReply{Findings: gpu.Findings(memory, choices)}
	if memory.Bytes() == nil {
		reply.GPU = memory.String()
	}
	out, in := r.exchange.Queues()
	reply.Posting = postingOf(in, out)
	if out != nil {
		reply.Out = out.Endpoints()
	}
	if in != nil {
		reply.In = in.Endpoints()
		for qp := range reply.In {
			reply.Sinks = append(reply.Sinks, r.exchange.Sink(qp))
		}
	}
	return reply
}

func (a *agent) connectRank(ctx context.Context, request protocol.ConnectRequest) (rdma.Route, error) {
	r, err := a.lockRank(request.Session, rankOpen)
	if err != nil {
		return rdma.Route{}, err
	}
	defer r.busy.Unlock()
	r.state = rankSpent // unless all goes well
	hasQPs := func(peer protocol.Peer, qps int) bool { return len(peer.Endpoints) == qps }
	if !slices.EqualFunc(request.Out, r.Out, hasQPs) || !slices.EqualFunc(request.In, r.In, hasQPs) {
		return rdma.Route{}, errOutOfTurn
	}

	managed := spec.RDMACM.Of(r.Spec)
	outgoing := connection{own: r.End, paths: r.paths(request.Out), managed: managed, nonce: request.Nonce}
	incoming := connection{own: r.End, paths: r.paths(request.In), managed: managed, nonce: request.Nonce}
	incoming.listener = r.listener
	var sinks []engine.Sink
	for _, peer := range request.Out {
		r.out = append(r.out, peer.Rank)
		sinks = append(sinks, peer.Sinks...)
		for i := range peer.Endpoints {
			outgoing.targets = append(outgoing.targets, rdma.Target{Listener: peer.Listener, QP: peer.FirstQP + i})
		}
	}
	for _, peer := range request.In {
		r.in = append(r.in, peer.Rank)
	}
	if len(sinks) != len(outgoing.targets) {
		return rdma.Route{}, errOutOfTurn
	}

	late := fmt.Errorf("no connection within %v; check the path between the ports", request.Timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, late)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	out, in := r.exchange.Queues()
	if out != nil {
		group.Go(func() error { return outgoing.connect(ctx, out) })
	}
	if in != nil {
		group.Go(func() error { return incoming.connect(ctx, in) })
	}
	if err := group.Wait(); err != nil {
		return rdma.Route{}, control.WithCause(trafficCause(err), err)
	}
	if err := r.exchange.Start(sinks, r.taking); err != nil {
		return rdma.Route{}, err
	}
	r.reported = make([]rdma.QPReport, len(r.out))
	r.state = rankConnected
	return routeOf(cmp.Or(out, in)), nil
}

func (r *rank) paths(peers []protocol.Peer) []rdma.Path {
	var all []rdma.Path
	for _, peer := range peers {
		all = append(all, peer.Paths(r.Spec, r.End)...)
	}
	return all
}

func (a *agent) closeRank(_ context.Context, id control.Session) (protocol.Nothing, error) {
	a.mu.Lock()
	r := a.ranks[id]
	delete(a.ranks, id)
	a.mu.Unlock()
	if r == nil {
		return protocol.Nothing{}, nil // its Open failed
	}
	return protocol.Nothing{}, r.close()
}

// close releases as much as was opened.
func (r *rank) close() error {
	r.busy.Lock()
	defer r.busy.Unlock()
	r.state = rankSpent
	var errs []error
	if r.exchange != nil {
		errs = append(errs, r.exchange.Close())
	}
	if r.listener != nil {
		errs = append(errs, r.listener.Close())
	}
	if r.use != nil {
		errs = append(errs, r.use.release())
	}
	if r.releaseBudget != nil {
		r.releaseBudget()
	}
	r.schedule.close()
	r.picker.claims.Release()
	return errors.Join(errs...)
}
