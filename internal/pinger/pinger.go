// Package pinger is a host's part in watching a fabric: it keeps small probes going over many flows, and
// counts what it sent and what arrived. It judges nothing, since only both ends' counts together tell a
// loss from a stuck host.
//
// Waking a thread costs more than a probe does. So one goroutine serves all ports about ten times a second,
// and a probe wakes nobody at the far end: it waits there, in a socket or a receive, for the next tick.
// Only the timed probes, at most one a second on each flow, are answered.
//
// Pinger.mu guards the list of ports and the stall. Each port has a lock of its own, which is taken second.
package pinger

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"stride/internal/rdma"
)

const (
	// tick is the mean time between two visits to the ports.
	tick = 100 * time.Millisecond
	// MaxRate bounds a flow's probes a second.
	MaxRate = 200
	// maxFlows bounds each direction of a port, and maxPorts a host.
	maxFlows = 1024
	maxPorts = 256
)

// Flow is one end of a flow.
type Flow struct {
	// ID is the same at both ends, and is never used again.
	ID uint64 `json:"id"`
	// Port is the number under which this end's port was opened.
	Port int `json:"port"`
	// Rate is the probes a second. It is 0 at the receiver.
	Rate float64 `json:"rate,omitempty"`
	// Path leads to the other end. TCP uses only its traffic class and, at the sender, its source port.
	Path rdma.Path `json:"path"`
	// Peer is the other end's address and port over TCP.
	Peer netip.AddrPort `json:"peer,omitzero"`
	// Sender is the index of the QP that this end sends from over UD, and Inbox is the other end's.
	Sender int   `json:"sender,omitempty"`
	Inbox  Inbox `json:"inbox,omitzero"`
}

// Inbox holds the numbers of the QPs on which a port receives over UD.
type Inbox struct {
	Counted uint32 `json:"counted"`
	Timed   uint32 `json:"timed"`
}

// Opened says how a port is reached: by its TCP port, or else by its QPs.
type Opened struct {
	Listener uint16 `json:"listener,omitempty"`
	Inbox    Inbox  `json:"inbox,omitzero"`
	// Senders holds the numbers of the QPs that it sends from.
	Senders []uint32 `json:"senders,omitempty"`
	// Stamped is set where the NIC times its completions.
	Stamped bool `json:"stamped,omitempty"`
}

// Outbound is a sender's totals. It has short keys, since a coordinator reads thousands each second.
type Outbound struct {
	ID   uint64 `json:"id"`
	Sent uint64 `json:"n"`
	// Resent is known only over TCP. It may fall, when a resend proves needless.
	Resent uint64 `json:"r,omitempty"`
	// Trips holds those since the last reading.
	Trips []Trip `json:"t,omitempty"`
	// Problem says why this host cannot send, and PortTaken that the cause is another socket.
	Problem   string `json:"problem,omitempty"`
	PortTaken bool   `json:"port_taken,omitempty"`
}

// Inbound is a receiver's totals over UD.
type Inbound struct {
	ID       uint64 `json:"id"`
	Received uint64 `json:"n"`
	// Highest is the greatest number among them. Probes count from 1.
	Highest uint64 `json:"h"`
}

// PortTrouble is what has gone wrong with a port.
type PortTrouble struct {
	Port int `json:"port"`
	// Overflows counts the times that it may have had no receive posted.
	Overflows uint64 `json:"overflows,omitempty"`
	// Failure says why it does nothing any more.
	Failure string `json:"failure,omitempty"`
}

// Reading is a host's totals.
type Reading struct {
	// Number counts the readings from 1.
	Number uint64        `json:"number"`
	Out    []Outbound    `json:"out,omitempty"`
	In     []Inbound     `json:"in,omitempty"`
	Ports  []PortTrouble `json:"ports,omitempty"`
	// Stall is the most that a tick was late since the last reading that the caller has seen.
	Stall time.Duration `json:"stall_ns"`
}

// port is one way of probing, from one port. Times are by rdma.Now.
type port interface {
	opened() Opened
	// put adds a flow, or gives a known one its new rate.
	put(flow Flow) error
	drop(id uint64)
	tick(now int64)
	// read adds the port's flows to a reading.
	read(into *Reading) PortTrouble
	close() error
}

// Pinger probes from a host's ports. It is safe from many goroutines.
type Pinger struct {
	stop    chan struct{}
	running sync.WaitGroup

	mu    sync.Mutex
	ports map[int]port
	// due is the time of the next tick.
	due int64
	// stall is the longest since the last reading, and stallRead is the one that it gave.
	stall, stallRead time.Duration
	readings         uint64
}

// New starts a pinger with no ports.
func New() *Pinger {
	p := &Pinger{stop: make(chan struct{}), ports: map[int]port{}, due: rdma.Now()}
	p.running.Go(p.run)
	return p
}

func (p *Pinger) run() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-p.stop:
			return
		case <-timer.C:
			timer.Reset(p.tick())
		}
	}
}

// tick serves every port, and gives the time until the next.
func (p *Pinger) tick() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := rdma.Now()
	p.noteLateness(now)
	// Uneven ticks keep hosts from falling into step, with each other or with a job's bursts.
	p.due = now + int64(tick*3/4+rand.N(tick/2))
	for _, port := range p.ports {
		port.tick(now)
	}
	return time.Duration(p.due - rdma.Now())
}

func (p *Pinger) noteLateness(now int64) { p.stall = max(p.stall, time.Duration(now-p.due)) }

// open gives the port with this number, and makes it if there is none. Calls must not overlap.
func (p *Pinger) open(number int, create func() (port, error)) (Opened, error) {
	p.mu.Lock()
	known := p.ports[number]
	full := len(p.ports) >= maxPorts
	p.mu.Unlock()
	if known != nil {
		return known.opened(), nil
	}
	if full {
		return Opened{}, fmt.Errorf("a host can watch from %d ports; name fewer with -d", maxPorts)
	}
	created, err := create() // a NIC may take long, and the other ports go on meanwhile
	if err != nil {
		return Opened{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ports[number] = created
	return created.opened(), nil
}

// Change is what to do to a host's flows and ports. Doing it twice does no harm.
type Change struct {
	// Close lists ports, and Drop flows. Both come before Put.
	Close []int    `json:"close,omitempty"`
	Drop  []uint64 `json:"drop,omitempty"`
	Put   []Flow   `json:"put,omitempty"`
}

var errTooManyFlows = fmt.Errorf("a port can have %d flows each way", maxFlows)

// Apply makes a change, and gives by ID the reasons why flows were refused. A dropped flow has no socket
// left when it returns.
func (p *Pinger) Apply(change Change) (refused map[uint64]string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, number := range change.Close {
		if port := p.ports[number]; port != nil {
			_ = port.close() // it has failed already
			delete(p.ports, number)
		}
	}
	for _, port := range p.ports {
		for _, id := range change.Drop {
			port.drop(id)
		}
	}
	refused = map[uint64]string{}
	for _, flow := range change.Put {
		if err := p.put(flow); err != nil {
			refused[flow.ID] = err.Error()
		}
	}
	return refused
}

func (p *Pinger) put(flow Flow) error {
	port := p.ports[flow.Port]
	switch {
	case port == nil:
		return errors.New("its port is not open")
	case flow.Rate < 0 || flow.Rate > MaxRate:
		return fmt.Errorf("a flow can send up to %d probes a second", MaxRate)
	}
	return port.put(flow)
}

// Read gives the totals as of now. seen is the number of the last reading that reached the caller.
func (p *Pinger) Read(seen uint64) Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	if seen != p.readings {
		p.stall = max(p.stall, p.stallRead)
	}
	p.noteLateness(rdma.Now()) // after a stall this call may come before the tick
	p.readings++
	reading := Reading{Number: p.readings, Stall: p.stall}
	p.stallRead = p.stall
	p.stall = 0
	for _, number := range slices.Sorted(maps.Keys(p.ports)) {
		trouble := p.ports[number].read(&reading)
		if trouble != (PortTrouble{}) {
			trouble.Port = number
			reading.Ports = append(reading.Ports, trouble)
		}
	}
	return reading
}

// Close stops the probes and closes the ports.
func (p *Pinger) Close() error {
	close(p.stop)
	p.running.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	var errs []error
	for _, port := range p.ports {
		errs = append(errs, port.close())
	}
	clear(p.ports)
	return errors.Join(errs...)
}

// pace deals a flow's probes out among the ticks.
type pace struct {
	rate float64
	// credit is the part of a probe that is owed, as of last.
	credit float64
	last   int64
}

// newPace starts at a random phase, so that slow flows do not all send in one tick.
func newPace(rate float64) pace { return pace{rate: rate, credit: rand.Float64(), last: rdma.Now()} }

// due is how many probes to send now. Those that a stall has missed are not made up for.
func (p *pace) due(now int64) int {
	p.credit += p.rate * min(max(time.Duration(now-p.last), 0), 2*tick).Seconds()
	p.last = now
	whole := int(p.credit)
	p.credit -= float64(whole)
	return whole
}
