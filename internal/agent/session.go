package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/gpu"
	"stride/internal/rdma"
	"stride/internal/route"
	"stride/internal/spec"
)

// session is one rank's part in one job.
type session struct {
	protocol.OpenRequest
	device   rdma.Device
	exchange *engine.Exchange
	listener rdma.Listener

	seats           engine.Seats
	sending, taking engine.Place
	// expected is the bytes of the run under way.
	expected atomic.Uint64

	// busy is held by each call but Progress, so that Close waits for a cancelled one.
	busy           sync.Mutex
	out, in        []int // the peers' ranks
	rank           int
	steps          []engine.Step
	loadedMessages uint64
}

var errNoSession = errors.New("the coordinator named a session that is not open")

func (a *agent) session(id control.Session) (*session, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sessions[id]; s != nil {
		return s, nil
	}
	return nil, errNoSession
}

func (a *agent) open(_ context.Context, request protocol.OpenRequest) (reply protocol.OpenReply, err error) {
	s := &session{OpenRequest: request, sending: engine.Anywhere, taking: engine.Anywhere}
	if s.device, err = a.device(request.End.Device); err != nil {
		return reply, err
	}
	info := s.device.Info()
	port, _ := info.Port(request.End.Port)
	s.exchange, err = engine.NewExchange(s.device, engine.ExchangeConfig{
		Spec: request.Spec, Port: port, PKeyIndex: request.End.PKeyIndex, Out: request.Out, In: request.In,
		MessageBytes: request.MessageBytes, Allocate: gpu.Allocator(a.System, a.Choices, request.Spec, request.End.Device),
	})
	if err != nil {
		return reply, err
	}
	memory := s.exchange.Memory()
	if memory.Bytes() == nil {
		reply.GPU = memory.String()
	}
	reply.Findings = gpu.Findings(memory, a.Choices)
	out, in := s.exchange.Queues()
	if out != nil {
		reply.Out = out.Endpoints()
	}
	if in != nil {
		reply.In = in.Endpoints()
		for qp := range reply.In {
			reply.Sinks = append(reply.Sinks, s.exchange.Sink(qp))
		}
	}
	if in != nil && spec.RDMACM.Of(request.Spec) {
		if s.listener, err = s.device.Listen(netip.AddrPortFrom(request.End.Address, 0)); err != nil {
			return reply, errors.Join(err, s.exchange.Close())
		}
		reply.Listener = s.listener.Addr()
	}
	a.seat(s)
	reply.Sleeps = s.Sleep
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[request.Session] = s
	return reply, nil
}

// seat gives both threads a core near the NIC, or else has them sleep. Even then they keep to the user's CPUs.
func (a *agent) seat(s *session) {
	named := spec.CPUs.Of(a.Choices)
	if wanted := named; !s.Sleep {
		if wanted == nil {
			_, near := a.System.Locality(s.End.Device)
			wanted = engine.PreferredCPUs(near)
		}
		var first, second bool
		s.sending.CPU, first = s.seats.Take(wanted, a.System.Siblings)
		s.taking.CPU, second = s.seats.Take(wanted, a.System.Siblings)
		if first && second {
			return
		}
		s.seats.Release()
	}
	s.Sleep, s.sending, s.taking = true, engine.Anywhere, engine.Anywhere
	if turn := 2 * int(s.Session); named != nil {
		s.sending.CPU, s.taking.CPU = named[turn%len(named)], named[(turn+1)%len(named)]
	}
}

func (a *agent) connect(ctx context.Context, request protocol.ConnectRequest) (chosen rdma.Route, err error) {
	s, err := a.session(request.Session)
	if err != nil {
		return chosen, err
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	var sinks []engine.Sink
	var targets []rdma.Target
	for _, peer := range request.Out {
		s.out, sinks = append(s.out, peer.Rank), append(sinks, peer.Sinks...)
		for i := range peer.Endpoints {
			targets = append(targets, rdma.Target{Listener: peer.Listener, QP: peer.FirstQP + i})
		}
	}
	for _, peer := range request.In {
		s.in = append(s.in, peer.Rank)
	}

	ctx, cancel := context.WithTimeoutCause(ctx, request.Timeout, fmt.Errorf("no connection within %v; check the path between the ports", request.Timeout))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	out, in := s.exchange.Queues()
	managed := spec.RDMACM.Of(s.Spec)
	group.Go(func() error {
		switch {
		case out == nil:
			return nil
		case !managed:
			return out.Connect(s.paths(request.Out))
		}
		return out.Dial(ctx, s.End.Address, targets, request.Ticket, s.paths(request.Out))
	})
	group.Go(func() error {
		switch {
		case in == nil:
			return nil
		case !managed:
			return in.Connect(s.paths(request.In))
		}
		return in.Accept(ctx, s.listener, request.Ticket, s.paths(request.In))
	})
	if err := group.Wait(); err != nil {
		return chosen, control.WithCause(trafficCause(err), err)
	}
	for _, queue := range []rdma.Queue{in, out} {
		if routed, managed := queue.(rdma.Routed); managed {
			chosen = routed.Route()
		}
	}
	return chosen, s.exchange.Start(sinks, s.taking)
}

func (s *session) paths(peers []protocol.Peer) []rdma.Path {
	var all []rdma.Path
	for _, peer := range peers {
		paths := route.Paths(s.Spec, s.End, peer.End, peer.Endpoints, peer.Number)
		for i, qp := range peer.QPs[:min(len(peer.QPs), len(paths))] {
			paths[i].TrafficClass = qp.TrafficClass
			paths[i].ClassAsked = true
			if qp.UDPPort != 0 {
				paths[i].FlowLabel = route.FlowLabel(qp.UDPPort)
			}
		}
		all = append(all, paths...)
	}
	return all
}

func (a *agent) close(_ context.Context, id control.Session) (protocol.Nothing, error) {
	a.mu.Lock()
	s := a.sessions[id]
	delete(a.sessions, id)
	a.mu.Unlock()
	if s == nil {
		return protocol.Nothing{}, nil // its Open failed
	}
	s.busy.Lock()
	defer s.busy.Unlock()
	defer s.seats.Release()
	err := s.exchange.Close()
	if s.listener != nil {
		err = errors.Join(err, s.listener.Close())
	}
	return protocol.Nothing{}, err
}
