package pinger

import (
	"errors"
	"fmt"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// tcpPort probes over the kernel's TCP, which is what soft0 and siw send too. An iWARP NIC's own connections
// would not do: nobody can choose their ports, and their resends are counted only for the whole port.
//
// The far kernel acknowledges whether or not its agent runs, so a resend is never a busy process's doing.
type tcpPort struct {
	address  netip.AddrPort
	listener int

	mu  sync.Mutex
	out map[uint64]*tcpSender
	in  map[uint64]*tcpReceiver
	io  socketIO
	// polled holds, during a tick, the listener and then the sockets of receivers.
	polled    []unix.PollFd
	receivers []*tcpReceiver
}

// OpenTCP listens on the first free port from first to last, or else on any.
func (p *Pinger) OpenTCP(number int, address netip.Addr, first, last int) (Opened, error) {
	if !address.IsValid() {
		return Opened{}, errors.New("a port without UD is probed over TCP, so give its interface an IP address")
	}
	return p.open(number, func() (port, error) {
		listener, bound, err := listen(netip.AddrPortFrom(address, uint16(first)))
		for next := first + 1; errors.Is(err, unix.EADDRINUSE) && next <= last; next++ {
			listener, bound, err = listen(netip.AddrPortFrom(address, uint16(next)))
		}
		if errors.Is(err, unix.EADDRINUSE) {
			listener, bound, err = listen(netip.AddrPortFrom(address, 0))
		}
		if err != nil {
			return nil, fmt.Errorf("cannot listen for probes on %s: %w; check its interface", address, err)
		}
		return &tcpPort{
			address:  netip.AddrPortFrom(address, bound),
			listener: listener,
			out:      map[uint64]*tcpSender{},
			in:       map[uint64]*tcpReceiver{},
		}, nil
	})
}

func (p *tcpPort) opened() Opened { return Opened{Listener: p.address.Port()} }

func (p *tcpPort) put(flow Flow) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	sends := flow.Rate > 0
	switch {
	case sends && p.out[flow.ID] != nil:
		p.out[flow.ID].pace.rate = flow.Rate
	case !sends && p.in[flow.ID] != nil:
	case sends && len(p.out) < maxFlows:
		p.out[flow.ID] = newTCPSender(flow, p.address.Addr(), &p.io)
	case !sends && len(p.in) < maxFlows:
		p.in[flow.ID] = &tcpReceiver{Flow: flow, connection: connection{socket: noSocket, io: &p.io}}
	default:
		return errTooManyFlows
	}
	return nil
}

func (p *tcpPort) drop(id uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sender := p.out[id]; sender != nil {
		sender.reset()
		delete(p.out, id)
	}
	if receiver := p.in[id]; receiver != nil {
		p.accept() // a connection that waits in the listener holds the ports too
		receiver.reset()
		delete(p.in, id)
	}
}

func (p *tcpPort) tick(now int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// One look at all sockets costs less than a read of each.
	p.polled = append(p.polled[:0], unix.PollFd{Fd: int32(p.listener), Events: unix.POLLIN})
	p.receivers = p.receivers[:0]
	for _, receiver := range p.in {
		p.polled = append(p.polled, unix.PollFd{Fd: int32(receiver.socket), Events: unix.POLLIN})
		p.receivers = append(p.receivers, receiver)
	}
	pollNow(p.polled)
	for i, receiver := range p.receivers {
		if p.polled[i+1].Revents&unix.POLLIN != 0 {
			receiver.tick()
		}
	}
	if p.polled[0].Revents != 0 {
		p.accept()
	}
	for _, sender := range p.out {
		sender.tick(now)
	}
}

// accept gives each new connection to its flow, and resets those that no flow expects.
func (p *tcpPort) accept() {
	for range maxFlows {
		socket, peer, err := p.io.accept(p.listener)
		if err != nil {
			return
		}
		receiver := p.expecting(peer)
		if receiver == nil || prepare(socket, receiver.Path.TrafficClass) != nil {
			resetSocket(socket)
			continue
		}
		receiver.reset()
		receiver.socket = socket
		receiver.responder = responder{}
	}
}

func (p *tcpPort) expecting(peer netip.AddrPort) *tcpReceiver {
	for _, receiver := range p.in {
		if receiver.Peer == peer {
			return receiver
		}
	}
	return nil
}

func (p *tcpPort) read(into *Reading) PortTrouble {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sender := range p.out {
		into.Out = append(into.Out, sender.totals())
	}
	return PortTrouble{}
}

func (p *tcpPort) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sender := range p.out {
		sender.reset()
	}
	for _, receiver := range p.in {
		receiver.reset()
	}
	return unix.Close(p.listener)
}

type tcpReceiver struct {
	Flow
	connection
	responder responder
}

// tick throws the probes away, and answers a timed one. It must be the last to have come, since the kernel
// keeps only the last one's time.
func (r *tcpReceiver) tick() {
	last, arrived, err := r.receiveLast()
	if err == nil && last.kind == timed {
		r.responder.left = r.sentAt()
		err = r.send(r.responder.answer(last, arrived, rdma.Nanoseconds))
	}
	if err != nil {
		r.reset()
	}
}
