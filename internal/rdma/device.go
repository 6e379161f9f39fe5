// Package rdma is the interface between stride and its devices: batched Post and Poll, and the
// set-up around them. It holds no device. Packages verbs and iwarp implement it, engine drives it,
// and conformance checks that an implementation keeps its contract.
//
// Ownership: a Device may be used from any goroutine. A Queue belongs to one goroutine at a
// time, except for Wake. Close queues, then regions, then the device, then the memory.
package rdma

import (
	"context"
	"net/netip"
	"time"
)

// Provider finds and opens the devices of one implementation.
type Provider interface {
	// List returns every device, those that cannot be opened too (see Info.Problem).
	List() ([]Info, error)
	Open(name string) (Device, error)
}

// Device is an open device with one protection domain.
type Device interface {
	Info() Info
	Register(memory Memory, access Access) (Region, error)
	NewQueue(config QueueConfig) (Queue, error)
	// Listen opens a connection-manager port on one of the device's addresses. Port 0 picks one.
	Listen(addr netip.AddrPort) (Listener, error)
	// Faults delivers asynchronous errors, such as a port going down. It may be nil.
	Faults() <-chan *AsyncError
	Close() error
}

// Access is a set of rights on a region. Local reading is always allowed.
type Access uint8

// The rights and the options of a region.
const (
	LocalWrite Access = 1 << iota
	RemoteWrite
	RemoteRead
	RemoteAtomic
	// RelaxedOrdering is a hint: a device that lacks it registers the memory all the same.
	RelaxedOrdering
	// OnDemand leaves the pages unpinned, for the device to fault in. It needs Info.Paging.
	OnDemand
	// DataDirect has the NIC reach a dma-buf through its second PCI function, Info.DataDirect.
	DataDirect
)

// Region is registered memory. Requests address it by Memory.Addr plus an offset.
type Region interface {
	LocalKey() uint32
	RemoteKey() uint32
	Close() error
}

// QueueConfig describes a group of QPs that share one completion queue.
type QueueConfig struct {
	Connection Connection
	Port       int
	PKeyIndex  int
	QPs        int
	// ServiceLevel is for EFA, which takes it when a QP is made. Other devices take the Path's.
	ServiceLevel int
	// SendDepth and ReceiveDepth are per QP. With SharedReceive, one queue holds QPs x ReceiveDepth.
	// XRC and DC always share.
	SendDepth     int
	ReceiveDepth  int
	SharedReceive bool
	// Inline is the largest inline payload wanted. The device grants what it can: see Queue.Inline.
	Inline int
	// Ops lists what will be posted, for devices that must know in advance.
	Ops []Op
	// ExtendedPost asks for ibv_wr_* and LockFree for a thread domain. Both are hints.
	ExtendedPost bool
	LockFree     bool
	// Direct asks for a ConnectX's own rings, on RC without SharedReceive. It is a hint too: see Poster.
	Direct bool
	// NoScatter keeps payloads out of completions, which the CPU would copy to device memory.
	NoScatter bool
	// Timestamps asks the NIC to time each completion. It is a hint: see DatagramQueue.
	Timestamps bool
}

// Endpoint names one QP to its peer. On iWARP the numbers are only labels.
type Endpoint struct {
	QPN uint32 `json:"qpn"`
	PSN uint32 `json:"psn"`
	// On XRC and DC, QPN only posts, and the peer's requests go to Target and its SRQ. A stock perftest
	// may lack either half, whose number is then 0.
	Target uint32 `json:"target,omitempty"`
	SRQ    uint32 `json:"srq,omitempty"`
}

// Path says how one QP reaches its peer.
type Path struct {
	// These address the peer where no connection manager does.
	Remote    Endpoint
	RemoteLID uint16
	RemoteGID netip.Addr // the zero value sends no global route header
	GIDIndex  int
	MTU       int

	ServiceLevel int
	TrafficClass int
	// ClassAsked makes a TrafficClass of 0 count. Otherwise rdma_cm takes the port's default.
	ClassAsked bool
	FlowLabel  uint32
	// SourcePort, unless 0, is the dialling end's TCP port, on devices that let the caller choose.
	SourcePort int
	// Timeout is the exponent n of 4.096 µs x 2^n.
	Timeout       int
	Retries       int
	RNRRetries    int
	ReadsIssued   int
	ReadsAccepted int
	// CRC asks for MPA's checksum on devices that let the caller choose.
	CRC bool
}

// ClassOfDSCP is the traffic class that carries a DSCP. Without its ECN bit, switches would drop
// where they could mark.
func ClassOfDSCP(dscp int) int {
	const ecnCapable = 2
	return dscp<<2 | ecnCapable
}

// UDPPortOf is the RoCE v2 source port that a flow label gives, or 0 for label 0, which leaves it to the driver.
func UDPPortOf(label uint32) uint16 {
	const firstPort, lowBits = 0xC000, 14
	if label == 0 {
		return 0
	}
	return uint16(firstPort | (label&(1<<lowBits-1) ^ label>>lowBits))
}

// Listener waits for connection-manager requests. Queue.Accept takes them.
type Listener interface {
	Addr() netip.AddrPort
	Close() error
}

// SharedListener is a Listener whose one port can serve several Accepts at once.
type SharedListener interface {
	Listener
	// For gives a listener that takes the requests with this nonce. Closing it leaves the port open.
	For(nonce Nonce) Listener
}

// Target is one QP behind a listener.
type Target struct {
	Listener netip.AddrPort
	// QP is the index in the queue that accepts.
	QP int
}

// Targets lists the first QPs behind one listener.
func Targets(listener netip.AddrPort, qps int) []Target {
	targets := make([]Target, qps)
	for i := range targets {
		targets[i] = Target{listener, i}
	}
	return targets
}

// Nonce is the connect nonce: a random value that a test's ends share. It travels as the private data
// of a connection request, with the QP's index, so that a listener admits only its peer.
type Nonce [16]byte

// Queue is a group of QPs with one completion queue. QPs are known by their index in it.
//
// A software device moves data only inside Post, Poll and Wait, so even the passive end of a
// Write or Read must keep calling Wait and Poll while its peer is active.
type Queue interface {
	// Post queues requests in order, and returns how many it took before an error. The caller
	// keeps within the depths: a send slot is free once its own or a later completion of that
	// QP was polled, and so is its buffer. Neighbouring requests for one QP share a doorbell.
	Post(batch []Request) (accepted int, err error)
	// Poll fills in completions without blocking. A failed one is returned, after the good
	// ones before it, as a *CompletionError; so is a broken iWARP connection.
	Poll(into []Completion) (filled int, err error)
	// Wait sleeps until Poll may have work, Wake is called or the timeout passes. It may return
	// early, and it never sleeps through a completion that came before the call.
	Wait(timeout time.Duration) error
	// Wake ends the current Wait, or else the next. Any goroutine may call it, until Close.
	Wake()

	Endpoints() []Endpoint
	// Inline is the largest payload that may be posted inline.
	Inline() int
	// WritesInOrder reports whether a Write's last byte lands last. Ask once connected.
	WritesInOrder() bool

	// Connect readies QP i for paths[i] with no connection manager. On UD and SRD it sets
	// where that QP's requests go.
	Connect(paths []Path) error
	// Dial connects QP i to to[i], with paths[i], through the connection manager. from may be the
	// zero value. Many diallers that share a nonce may fill one accepting queue.
	Dial(ctx context.Context, from netip.Addr, to []Target, nonce Nonce, paths []Path) error
	// Accept is Dial's other end. It rejects requests that lack the nonce, and goes on waiting.
	// A listener serves one Accept at a time, and any number in turn.
	Accept(ctx context.Context, listener Listener, nonce Nonce, paths []Path) error

	Close() error
}

// Route is what a connection's packets carry, where the connection manager or the device chooses that.
type Route struct {
	// GID is this end's, or the zero value where packets carry none.
	GID GID `json:"gid,omitzero"`
	MTU int `json:"mtu"`
	// TrafficClass holds where there is a GID.
	TrafficClass int `json:"traffic_class,omitempty"`
	// ECE holds the vendor's options that the two NICs agreed on.
	ECE uint32 `json:"ece,omitempty"`
	// LevelIgnored is set where EFA's library or driver refused the service level.
	LevelIgnored bool `json:"level_ignored,omitempty"`
}

// Routed is a Queue whose connection manager may not choose what the paths asked for.
type Routed interface {
	// Route is that of the QPs. It has an MTU only after Dial or Accept.
	Route() Route
}

// The ways of posting, as --post-api names them.
const (
	PostSend     = "ibv_post_send"
	PostExtended = "ibv_wr"
	PostDirect   = "direct"
)

// Posting is how a queue hands its requests to the device.
type Posting struct {
	API string `json:"api"`
	// DirectFailure says why the direct path was given up, on a device that has it.
	DirectFailure string `json:"direct_failure,omitempty"`
}

// Poster is a Queue of a device that has several ways of posting.
type Poster interface {
	Posting() Posting
}

// Preparer is a Queue whose endpoints may be incomplete until it knows its paths: a DC target has no number
// before then.
type Preparer interface {
	// Prepare comes before Endpoints and Connect. It ignores each path's Remote.
	Prepare(paths []Path) error
}

// Prepare prepares a queue, if it is a Preparer.
func Prepare(queue Queue, paths []Path) error {
	if preparer, prepares := queue.(Preparer); prepares {
		return preparer.Prepare(paths)
	}
	return nil
}

// Inspector is a Queue that can ask its device about a QP.
type Inspector interface {
	// State names the QP's state, such as RTS or ERR. It is empty if the device does not answer.
	State(qp int) string
}

// QPReport is what a device knows of a connected QP's packets. What it does not know is 0.
type QPReport struct {
	SourcePort uint16 `json:"source_port,omitempty"`
	// Packets counts those with data since the QP connected, and Resends those among them that replaced a lost one.
	Packets uint64 `json:"packets,omitempty"`
	Resends uint64 `json:"resends,omitempty"`
}

// Since leaves out the packets of an earlier report.
func (r QPReport) Since(before QPReport) QPReport {
	r.Packets -= min(before.Packets, r.Packets)
	r.Resends -= min(before.Resends, r.Resends) // an earlier resend may since have proved needless
	return r
}

// Reporter is a Queue that knows its QPs' source ports, or counts their resends.
type Reporter interface {
	Report(qp int) QPReport
}

// Multicaster is a Queue whose UD QPs can join a multicast group.
type Multicaster interface {
	// Join makes the port a member of the group, attaches every QP if receive is set, and
	// points their requests at the group. It takes the place of Connect.
	Join(ctx context.Context, group netip.Addr, receive bool, paths []Path) error
}

// Addresser is a Queue whose UD and SRD requests can name their own destination.
type Addresser interface {
	// AddDestination returns the value of Request.Destination that reaches the path's peer.
	AddDestination(path Path) (uint32, error)
}
