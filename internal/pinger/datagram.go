package pinger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"stride/internal/rdma"
)

const (
	// maxSenders bounds the QPs that a port sends from.
	maxSenders = 64
	// The depths of the queues stay below the powers of two to which drivers round them up. At the usual
	// rates, a port receives countedDepth probes in a little under a minute.
	countedDepth = 1000
	timedDepth   = 120
	sendDepth    = 250
	// leastSendDepth is for each of many senders.
	leastSendDepth = 60
	// resolveEvery is how often an address that could not be made is tried again.
	resolveEvery = time.Second
	// resolvers bounds the threads of a port that wait for ARP at once.
	resolvers = 2
)

// DatagramConfig says where a port's UD QPs are made.
type DatagramConfig struct {
	Port, PKeyIndex int
	// Senders is the number of QPs to send from: 1, unless the NIC takes the UDP source port from the QP.
	Senders int
}

// datagramPort probes over UD. It has three queues, since only timed probes and their replies may wake the host.
type datagramPort struct {
	clock   rdma.TickClock
	stamped bool
	// ctx ends with the port, and so do the goroutines.
	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup
	resolving  chan struct{}
	// timed belongs to the goroutine that serves it.
	timed *receiveQueue

	mu      sync.Mutex
	counted *receiveQueue
	sends   *sendQueue
	out, in map[uint64]*datagramFlow
	// dropped holds the flows whose addresses the NIC may still be using.
	dropped []*datagramFlow
	// lastDrained is how many of the counted queue's slots the last visit found in use.
	lastDrained int
	trouble     PortTrouble
}

// datagramFlow is the sending or the receiving end of a flow.
type datagramFlow struct {
	Flow
	cancel context.CancelFunc
	// address is nil until it is made, and unresolved then says why the last try failed.
	address    rdma.Address
	unresolved error
	inFlight   int

	pace   pace
	prober prober
	sent   uint64

	responder         responder
	received, highest uint64
}

// OpenDatagrams opens a port for UD. The device must outlast the pinger.
func (p *Pinger) OpenDatagrams(number int, device rdma.Device, config DatagramConfig) (Opened, error) {
	if config.Senders < 1 || config.Senders > maxSenders {
		return Opened{}, fmt.Errorf("a port can send probes from 1 to %d QPs", maxSenders)
	}
	return p.open(number, func() (port, error) { return newDatagramPort(device, config) })
}

func newDatagramPort(device rdma.Device, config DatagramConfig) (*datagramPort, error) {
	p := &datagramPort{
		resolving: make(chan struct{}, resolvers),
		out:       map[uint64]*datagramFlow{},
		in:        map[uint64]*datagramFlow{},
	}
	p.ctx, p.stop = context.WithCancel(context.Background())
	var err error
	p.sends, err = newSendQueue(device, config)
	if err == nil {
		p.counted, err = newReceiveQueue(device, config, countedDepth, false)
	}
	if err == nil {
		_, p.stamped = p.sends.queue.Clock()
		p.timed, err = newReceiveQueue(device, config, timedDepth, p.stamped)
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	var stamped bool
	p.clock, stamped = p.timed.queue.Clock()
	if !stamped {
		p.clock = rdma.Nanoseconds
		p.stamped = false
	}
	p.goroutines.Go(p.serveTimed)
	return p, nil
}

func (p *datagramPort) opened() Opened {
	inbox := Inbox{Counted: p.counted.numbers[0], Timed: p.timed.numbers[0]}
	return Opened{Inbox: inbox, Senders: p.sends.numbers, Stamped: p.stamped}
}

func (p *datagramPort) put(flow Flow) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	flows := p.in
	if flow.Rate > 0 {
		flows = p.out
	}
	switch {
	case flows[flow.ID] != nil:
		flows[flow.ID].pace.rate = flow.Rate
		return nil
	case len(flows) >= maxFlows:
		return errTooManyFlows
	case flow.Sender < 0 || flow.Sender >= len(p.sends.numbers):
		return errors.New("its port has no such QP")
	}
	ctx, cancel := context.WithCancel(p.ctx)
	f := &datagramFlow{Flow: flow, cancel: cancel, pace: newPace(flow.Rate), prober: newProber()}
	flows[flow.ID] = f
	p.goroutines.Go(func() {
		for !p.resolve(ctx, f) {
			select {
			case <-ctx.Done():
			case <-time.After(resolveEvery):
			}
		}
	})
	return nil
}

// resolve tries to make a flow's address, and reports whether there is no need to try again.
func (p *datagramPort) resolve(ctx context.Context, f *datagramFlow) (done bool) {
	select {
	case p.resolving <- struct{}{}:
		defer func() { <-p.resolving }()
	case <-ctx.Done():
		return true
	}
	address, err := p.sends.queue.NewAddress(f.Path)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err != nil:
		f.unresolved = err
		return ctx.Err() != nil
	case ctx.Err() != nil:
		_ = address.Close() // nothing has used it
	default:
		f.address = address
		f.unresolved = nil
	}
	return true
}

func (p *datagramPort) drop(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, flows := range []map[uint64]*datagramFlow{p.out, p.in} {
		if f := flows[id]; f != nil {
			f.cancel()
			p.dropped = append(p.dropped, f)
			delete(flows, id)
		}
	}
}

// fail keeps the port's first error, if err is one. The caller holds the lock.
func (p *datagramPort) fail(err error) {
	if err != nil && p.trouble.Failure == "" {
		p.trouble.Failure = "its probes have stopped: " + err.Error()
	}
}

func (p *datagramPort) tick(now int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble.Failure != "" {
		return
	}
	p.fail(p.sends.reap(now, p.noteSent))
	p.fail(p.receiveCounted())
	p.dropped = slices.DeleteFunc(p.dropped, func(f *datagramFlow) bool {
		if f.inFlight == 0 {
			p.fail(f.closeAddress())
		}
		return f.inFlight == 0
	})
	for _, f := range p.out {
		p.fail(p.sendCounted(f, now))
	}
	// Timed probes go last, so that the lock is free when their replies come.
	for _, f := range p.out {
		if f.address != nil && f.prober.due(now, datagramInterval(f.pace.rate)) {
			p.fail(p.sendTimed(f, f.prober.start(f.ID, rdma.Now()), &f.prober.current.left))
		}
	}
}

func (f *datagramFlow) closeAddress() error {
	if f.address == nil {
		return nil
	}
	return f.address.Close()
}

func (p *datagramPort) sendCounted(f *datagramFlow, now int64) error {
	for range f.pace.due(now) {
		sendable := f.address != nil && p.sends.hasRoom(f.Sender)
		// A peer that answers no ARP, or a port that lets nothing out, is as silent as a dead path.
		blocked := isSilence(f.unresolved) || f.address != nil && p.sends.isStuck(f.Sender, now)
		if !sendable && !blocked {
			return nil
		}
		f.sent++
		if !sendable {
			continue
		}
		probe := message{kind: counted, flow: f.ID, number: f.sent}
		if err := p.sends.send(f, f.Inbox.Counted, probe); err != nil {
			return err
		}
	}
	return nil
}

// sendTimed sends a timed probe or a reply. Where the NIC has no timestamps, it sets left to the present.
func (p *datagramPort) sendTimed(f *datagramFlow, m message, left *uint64) error {
	if f.address == nil || !p.sends.hasRoom(f.Sender) {
		return nil
	}
	if !p.stamped {
		*left = uint64(rdma.Now())
	}
	return p.sends.send(f, f.Inbox.Timed, m)
}

// noteSent notes when the NIC sent a message.
func (p *datagramPort) noteSent(f *datagramFlow, m message, stamp uint64) {
	switch {
	case !p.stamped:
	case m.kind == timed && m.number == f.prober.current.number:
		f.prober.current.left = stamp
	case m.kind == reply && m.number == f.responder.number:
		f.responder.left = stamp
	}
}

// receiveCounted takes in the counted probes that have come.
func (p *datagramPort) receiveCounted() error {
	drained, err := p.counted.drain(func(m message, _ uint64) {
		if f := p.in[m.flow]; f != nil && m.kind == counted {
			f.received++
			f.highest = max(f.highest, m.number)
		}
	})
	// The receives that the last visit took were missing too, until it had posted them again.
	if drained+p.lastDrained >= p.counted.depth {
		p.trouble.Overflows++
	}
	p.lastDrained = drained
	return err
}

// serveTimed answers timed probes, and takes their replies, as they come.
func (p *datagramPort) serveTimed() {
	take := func(m message, stamp uint64) {
		polled := rdma.Now()
		p.mu.Lock()
		defer p.mu.Unlock()
		if f := p.out[m.flow]; f != nil && m.kind == reply {
			f.prober.answered(m, stamp, polled, p.clock)
		}
		if f := p.in[m.flow]; f != nil && m.kind == timed {
			p.fail(p.sendTimed(f, f.responder.answer(m, stamp, p.clock), &f.responder.left))
		}
	}
	err := p.timed.queue.Serve(p.ctx, func() error {
		_, err := p.timed.drain(take)
		return err
	})
	// A NIC that has no completion events still counts its losses.
	if p.ctx.Err() == nil && !errors.Is(err, rdma.ErrUnsupported) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.fail(err)
	}
}

func (p *datagramPort) read(into *Reading) PortTrouble {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble.Failure == "" {
		p.fail(p.receiveCounted())
	}
	for _, f := range p.out {
		out := Outbound{ID: f.ID, Sent: f.sent, Trips: f.prober.take()}
		if f.unresolved != nil && !isSilence(f.unresolved) {
			out.Problem = f.unresolved.Error()
		}
		into.Out = append(into.Out, out)
	}
	for _, f := range p.in {
		into.In = append(into.In, Inbound{ID: f.ID, Received: f.received, Highest: f.highest})
	}
	return p.trouble
}

func (p *datagramPort) close() error {
	p.stop()
	p.goroutines.Wait()
	// The QPs go first, since a request in flight uses its address.
	var errs []error
	if p.sends != nil {
		errs = append(errs, p.sends.close())
	}
	for _, queue := range []*receiveQueue{p.counted, p.timed} {
		if queue != nil {
			errs = append(errs, queue.close())
		}
	}
	flows := slices.AppendSeq(slices.AppendSeq(p.dropped, maps.Values(p.out)), maps.Values(p.in))
	for _, f := range flows {
		errs = append(errs, f.closeAddress())
	}
	return errors.Join(errs...)
}
