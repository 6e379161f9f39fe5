package agent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/route"
)

// probePorts holds the listeners that last as long as the connection, since switches hash their ports too.
type probePorts struct {
	mu        sync.Mutex
	listeners map[listenerKey]rdma.SharedListener
}

func (p *probePorts) listener(device rdma.Device, own route.End) (rdma.SharedListener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := listenerKey{own.Device, own.Address}
	if known := p.listeners[key]; known != nil {
		return known, nil
	}
	listener, err := listenOnProbePort(device, own)
	if err != nil {
		return nil, err
	}
	shared, shares := listener.(rdma.SharedListener)
	if !shares {
		refusal := fmt.Errorf("a listener for many probes is %w (%s)", rdma.ErrUnsupported, own.Device)
		return nil, errors.Join(refusal, listener.Close())
	}
	if p.listeners == nil {
		p.listeners = map[listenerKey]rdma.SharedListener{}
	}
	p.listeners[key] = shared
	return shared, nil
}

// listenOnProbePort prefers a port that will still be free for a replay.
func listenOnProbePort(device rdma.Device, own route.End) (rdma.Listener, error) {
	for port := route.FirstProbeListener; port < route.FirstProbeSource; port++ {
		listener, err := listen(device, own, port)
		if !errors.Is(err, syscall.EADDRINUSE) {
			return listener, err
		}
	}
	return listen(device, own, 0)
}

// close is for the end of the connection, when nobody is left to tell of an error.
func (p *probePorts) close() {
	for _, listener := range p.listeners {
		_ = listener.Close()
	}
}

func (a *agent) listenForProbes(_ context.Context, own route.End) (uint16, error) {
	if err := a.checkSurveyed(own); err != nil {
		return 0, err
	}
	device, err := a.devices.keep(own.Device)
	if err != nil {
		return 0, err
	}
	listener, err := a.probePorts.listener(device, own)
	if err != nil {
		return 0, err
	}
	return listener.Addr().Port(), nil
}

// probeRun is one Probe call under way.
type probeRun struct {
	protocol.ProbeRequest
	rank  *rank
	place engine.Place
	// polls is set where the sender has a core to itself.
	polls       bool
	reply       protocol.ProbeReply
	portResends uint64
}

func (a *agent) probe(ctx context.Context, request protocol.ProbeRequest) (protocol.ProbeReply, error) {
	r, err := a.lockRank(request.Session, rankConnected)
	if err != nil {
		return protocol.ProbeReply{}, err
	}
	defer r.busy.Unlock()
	if !r.Probe || len(r.out) != 1 {
		return protocol.ProbeReply{}, errOutOfTurn
	}
	p := &probeRun{ProbeRequest: request, rank: r, place: r.sending}
	if !r.Sleep {
		defer r.picker.claims.Release()
		if cpu, found := r.picker.claim(r.End.Device); found {
			p.place.CPU = cpu
			p.polls = true
		}
	}
	err = p.run(ctx, a)
	p.reply.Report = r.report(0)
	if p.reply.ByPort {
		p.reply.Report.Resends = p.portResends
	}
	if err != nil {
		p.reply.Failure = r.explain(err)
		r.state = rankSpent
	}
	return p.reply, nil
}

func (p *probeRun) run(ctx context.Context, a *agent) error {
	if p.RoundTrips > 0 {
		byteOnEachQP := uint64(p.rank.Out[0])
		totals, err := p.send(ctx, byteOnEachQP, engine.Program{Iterations: p.RoundTrips})
		if err != nil {
			return err
		}
		p.reply.RTT = time.Duration(totals.Times.Ranked(0))
	}
	var portResends func() (uint64, bool)
	if p.Duration > 0 {
		portResends = a.watchResends(p.rank.End) // this is slow, so it does not come between the next two
	}
	if p.Bytes > 0 {
		if _, err := p.send(ctx, p.Bytes, engine.Program{Iterations: 1}); err != nil {
			return err
		}
	}
	if p.Duration == 0 {
		return nil
	}

	p.rank.report(0) // the next one is then the stream's alone
	stream := engine.Program{Iterations: 1, Duration: p.Duration, BytesPerSecond: p.BytesPerSecond}
	totals, err := p.send(ctx, p.rank.MessageBytes, stream)
	if err != nil {
		return err
	}
	p.reply.Stream = totals.Flows[0]
	p.portResends, p.reply.ByPort = portResends()
	return nil
}

// send runs a program whose one step is a transfer of so many bytes.
func (p *probeRun) send(ctx context.Context, bytes uint64, program engine.Program) (engine.Totals, error) {
	program.Steps = []engine.Step{{Sends: []engine.Transfer{{Bytes: bytes}}}}
	program.MessageBytes = p.rank.MessageBytes
	program.Stall = p.Stall
	program.Sleep = !p.polls
	program.Probing = true
	return p.rank.exchange.Run(ctx, p.place, program)
}

// watchResends reads a port's counters. Its result gives the resends since, and whether the port counts them.
func (a *agent) watchResends(own route.End) func() (uint64, bool) {
	a.mu.Lock()
	facts := protocol.InUse(a.offer.Facts, protocol.Client, []route.Rail{{Client: own}})
	a.mu.Unlock()
	device := facts.Device(own.Device)
	if device.Kind == rdma.Builtin { // its connections count for themselves
		return func() (uint64, bool) { return 0, false }
	}
	source := host.PortSource(own.Device, own.Port)
	if device.Family.OverTCP() {
		source = host.TCPSource
	}
	before := a.System.Counters(facts)
	return func() (uint64, bool) {
		time.Sleep(a.System.CounterLag(facts))
		return diagnose.Resends(a.System.Counters(facts).Since(before)[source])
	}
}
