// Package engine moves and times messages over an rdma.Queue. It knows neither which device is behind the
// queue nor how the two ends talk: its callers, the agent and the perftest commands, connect the queues
// and carry its messages between hosts.
//
// A Link is one end of a group of QPs in a two-host test. Its life: NewLink; swap Offers; connect its
// Queue; Start; then, for each point, NewJob at both ends, Start on the target's job and then the
// initiator's. A job runs a stream (bandwidth) or round trips (latency), in the device's own loop
// where it has one (rdma.Looper) and otherwise in the Go loops here.
//
// An Exchange is one rank's flows to and from many peers in a fabric test. Its life: NewExchange;
// connect its Queues; swap Sinks; Start; then Run for each point.
//
// Every loop runs on a Thread, which is usually pinned to a CPU. While it runs, that thread owns the
// link or the queue. Other goroutines touch only atomic counters, Queue.Wake and, under a lock, the
// latency samples. Nothing allocates per message.
package engine

import (
	"errors"
	"fmt"
	"math"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// LinkConfig describes one end of a link.
type LinkConfig struct {
	// Spec is resolved, and holds the largest depths of any point.
	Spec      spec.Spec
	Role      Role
	QPs       int
	Port      rdma.Port
	PKeyIndex int
	// FirstQP is the number by which errors and verified data know the link's first QP.
	FirstQP int
	// Thread is the link's place among those that share out the spec's QPs and regions.
	Thread int
	// NoCredits is for a peer that knows nothing of them.
	NoCredits bool
	// Allocate makes the buffer. See HostAllocator.
	Allocate Allocator
}

// Window is memory that a peer's requests may touch.
type Window struct {
	Addr uint64 `json:"addr"`
	Key  uint32 `json:"key"`
}

// Offer is what the peer must know of a link.
type Offer struct {
	Endpoints []rdma.Endpoint `json:"endpoints"`
	// Windows has one entry for each QP.
	Windows []Window `json:"windows"`
	// Keys has one entry for each extent of a placed link.
	Keys []uint32 `json:"keys,omitempty"`
	// Control is where the closing Read goes, on iWARP.
	Control Window `json:"control"`
}

// Offsets in the control buffer, a cache line each.
const (
	creditSource = iota * cacheLine
	creditSink
	closingSink
	controlBytes
)

// Link is one end of a group of QPs, with their buffers.
type Link struct {
	shape
	config        LinkConfig
	queue         rdma.Queue
	data, control buffer
	states        []rdma.QPState
	peerControl   Window
	// verifier is nil unless data is verified.
	verifier *verifier
	// placed is nil unless the spec is Placed.
	placed *placed
}

// NewLink makes the queue and the buffers. The queue is not yet connected.
func NewLink(device rdma.Device, config LinkConfig) (*Link, error) {
	link := &Link{shape: shapeOf(config), config: config}
	if err := link.open(device); err != nil {
		return nil, errors.Join(err, link.Close())
	}
	return link, nil
}

func (l *Link) iwarp() bool { return l.config.Port.Protocol == rdma.IWARP }

func (l *Link) open(device rdma.Device) error {
	s := l.config.Spec
	layout := l.layout()
	var blocks blockLayout
	if Placed(s) {
		var err error
		blocks, err = blocksOf(l.config)
		if err != nil {
			return err
		}
		layout.bytes = float64(l.areas()) * (blocks.bytes() + cycleBytes)
	}
	if err := checkPhysical(s, layout.bytes); err != nil {
		return err
	}
	registrar := device
	if Placed(s) {
		layout.bytes = float64(l.areas() * blocks.areaBytes())
		registrar = splitDevice{device, blocks.regionSpans(l.areas())}
	}
	access := l.access(l.iwarp())
	controlAccess := rdma.LocalWrite
	if spec.RelaxedOrdering.Of(s) {
		access |= rdma.RelaxedOrdering
	}
	if spec.ODP.Of(s) {
		access |= rdma.OnDemand
	}
	if l.iwarp() {
		controlAccess |= rdma.RemoteRead | rdma.RemoteWrite
	}
	if err := l.data.open(registrar, l.config.Allocate, uint64(layout.bytes), access); err != nil {
		return err
	}
	if err := l.control.open(device, HostAllocator(spec.Spec{}, -1), controlBytes, controlAccess); err != nil {
		return err
	}

	config := rdma.QueueConfig{
		Connection:    l.connection,
		Port:          l.config.Port.Number,
		PKeyIndex:     l.config.PKeyIndex,
		QPs:           l.qps,
		SharedReceive: spec.SRQ.Of(s) && l.takesData,
		Ops:           l.ops(l.iwarp()),
		NoScatter:     !l.OnHost(),
		ExtendedPost:  spec.PostAPI.Of(s) == spec.PostExtended,
		Direct:        spec.PostAPI.Of(s) == spec.PostDirect,
		LockFree:      spec.LockFree.Of(s),
		ServiceLevel:  spec.ServiceLevel.Of(s),
	}
	config.SendDepth, config.ReceiveDepth = l.depths()
	if l.posts && l.OnHost() {
		config.Inline = spec.Inline.Of(s)
	}
	queue, err := device.NewQueue(config)
	if err != nil {
		return l.explainDepth(err)
	}
	l.queue = queue

	l.states = make([]rdma.QPState, l.qps)
	for i := range l.states {
		area := l.data.Addr() + uint64(i)%layout.areas*layout.areaBytes
		l.states[i] = rdma.QPState{Own: area + layout.own, Exposed: area + layout.exposed, Limit: math.MaxUint64}
		if l.takesCredit {
			l.states[i].Limit = uint64(l.creditWindow)
		}
	}
	if Placed(s) {
		l.place(blocks)
	}
	if l.verify {
		l.verifier, err = newVerifier(l)
	}
	return err
}

// explainDepth says of a send queue that is too deep what --tx-depth may be.
func (l *Link) explainDepth(err error) error {
	tooDeep, isDepth := errors.AsType[*rdma.DepthError](err)
	if !isDepth || !l.posts {
		return err
	}
	most := tooDeep.Most - l.reservedSends
	if l.notified {
		most /= 2
	}
	return spec.TxDepth.Errorf("%d is more than %s allows for %s over %s; use at most %d",
		l.txDepth, tooDeep.Device, l.op, l.connection, most)
}

// Queue is for connecting the link.
func (l *Link) Queue() rdma.Queue { return l.queue }

// Memory is the link's buffer.
func (l *Link) Memory() rdma.Memory { return l.data.Memory }

// OnHost reports whether the CPU can address the buffer.
func (l *Link) OnHost() bool { return l.data.Bytes() != nil }

// Inline is the largest message that this end posts inline.
func (l *Link) Inline() int {
	if !l.posts || !l.OnHost() || l.op.Fetches() {
		return 0
	}
	return min(spec.Inline.Of(l.config.Spec), l.queue.Inline())
}

// Offer is what the peer must know.
func (l *Link) Offer() Offer {
	offer := Offer{
		Endpoints: l.queue.Endpoints(), Windows: make([]Window, l.qps),
		Control: Window{l.control.Addr(), l.control.region.RemoteKey()},
	}
	for i, state := range l.states {
		offer.Windows[i] = Window{state.Exposed, l.data.region.RemoteKey()}
	}
	if l.placed != nil {
		l.offerExtents(&offer)
	}
	return offer
}

// Start posts the receives of a connected link. Neither end may send before both have started.
func (l *Link) Start(peer Offer) error {
	if len(peer.Windows) != l.qps {
		return fmt.Errorf("the peer made %d QPs where this end made %d", len(peer.Windows), l.qps)
	}
	if l.placed != nil {
		if err := l.placed.aimAt(peer); err != nil {
			return err
		}
	}
	l.peerControl = peer.Control
	loop := l.baseLoop(l.largest)
	_, depth := l.depths()
	batch := make([]rdma.Request, depth)
	for qp, window := range peer.Windows {
		l.states[qp].Remote = window.Addr
		l.states[qp].RemoteKey = window.Key
		if !l.takesData && !l.takesCredit {
			continue
		}
		for n := range batch {
			switch {
			case !l.takesData || l.notified:
				batch[n] = creditReceive(&loop, uint32(qp))
			case l.placed != nil:
				batch[n] = placedReceive(&loop, uint32(qp), uint64(n))
			default:
				batch[n] = dataReceive(&loop, uint32(qp), l.states[qp].Exposed+slotOffset(&loop, uint64(n)))
			}
		}
		if _, err := l.queue.Post(batch); err != nil {
			return fmt.Errorf("posting receives: %w", err)
		}
	}
	return nil
}

// baseLoop is the part of a loop that the link and the size decide.
func (l *Link) baseLoop(size uint64) rdma.Loop {
	loop := rdma.Loop{
		Op:            l.op,
		Size:          uint32(size),
		Inline:        size <= uint64(l.Inline()),
		Posts:         l.config.Role != Target,
		Receives:      l.takesData,
		Lossy:         !l.connection.Traits().Reliable,
		Unordered:     !l.connection.Traits().Ordered,
		LocalKey:      l.data.region.LocalKey(),
		ReceivePrefix: uint32(l.connection.Traits().ReceivePrefix),
		ReceiveBytes:  uint32(l.largest + l.connection.Traits().ReceivePrefix),
		CreditWorth:   uint32(l.creditWorth),
		CreditDepth:   uint32(l.creditDepth()),
		CreditAddr:    l.control.Addr() + creditSource,
		CreditKey:     l.control.region.LocalKey(),
		QPs:           l.states,
		Meter:         new(rdma.Meter),
	}
	loop.Slots, loop.SlotBytes = l.slots(size)
	if l.placed != nil {
		loop.Placement = &l.placed.Placement
	}
	return loop
}

// Close releases the queue and the buffers. No job may be running.
func (l *Link) Close() error {
	if l.queue != nil {
		if err := l.queue.Close(); err != nil {
			return err // the device may still reach the buffers
		}
	}
	return errors.Join(l.data.close(), l.control.close())
}
