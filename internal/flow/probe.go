package flow

import (
	"context"
	"net/netip"
	"time"
)

// Key names a one-way flow. Equal keys take the same path, there and back, as far as Steering allows.
type Key struct {
	// From and To are ports, by their index among the cluster's ranks.
	From, To int
	// Variant counts from 0. Each has a source port, or else a QP, of its own, and so may take another path.
	Variant int
}

// Steering says what picks the path between two ports.
type Steering int

const (
	// BySourcePort is where stride sets the source port, so that a key's Header is known before it is probed.
	BySourcePort Steering = iota
	// ByQP is where the NIC or rdma_cm picks the ports. A key then stands for a QP that is kept.
	ByQP
	// ByLID is InfiniBand, where all variants take one path.
	ByLID
	// Sprayed is EFA, where every flow takes many paths.
	Sprayed
)

// Transport is the IP protocol that carries a flow. It is empty where packets have no IP header.
type Transport string

// The transports.
const (
	TCP Transport = "tcp"
	UDP Transport = "udp"
)

// RoCEPort is the UDP destination port of RoCE v2.
const RoCEPort = 4791

// MixedClasses is the TrafficClass of a flow whose QPs differ in it.
const MixedClasses = -1

// Header is what switches see of a flow's packets. What is not known is zero.
type Header struct {
	Transport           Transport
	Source, Destination netip.AddrPort
	// TrafficClass is the DSCP and the ECN bits.
	TrafficClass, ServiceLevel int
	SourceLID, DestinationLID  uint16
	// SourceQP and DestinationQP are the numbers of the flow's first QP, which some switches hash too.
	SourceQP, DestinationQP uint32
	// OtherPortBack is set on RoCE v2 where the receiver's NIC sends from a port of its own, which is not known.
	OtherPortBack bool
}

// Back is the header of the flow's acknowledgements. RoCE v2 sends them from the same port to the same port.
func (h Header) Back() Header {
	back := h
	back.Source, back.Destination = h.Destination, h.Source
	back.SourceLID, back.DestinationLID = h.DestinationLID, h.SourceLID
	back.SourceQP, back.DestinationQP = h.DestinationQP, h.SourceQP
	if h.Transport == UDP {
		back.Source = netip.AddrPortFrom(h.Destination.Addr(), h.Source.Port())
		back.Destination = netip.AddrPortFrom(h.Source.Addr(), h.Destination.Port())
	}
	if h.OtherPortBack {
		back.Source = netip.AddrPortFrom(h.Destination.Addr(), 0)
	}
	return back
}

// Kind is how much a probe does.
type Kind int

const (
	// Quick connects, times a few round trips, and sends one message that fills a packet of any MTU.
	Quick Kind = iota
	// Stream then writes as fast as it can, for the scan's duration.
	Stream
)

// Cause says why a probe gave no measurement.
type Cause int

const (
	// Unreachable paths carried nothing: no connection opened, or no round trip came back.
	Unreachable Cause = iota + 1
	// Broken paths carried round trips, and then stalled or failed on full packets.
	Broken
	// SenderRefused and ReceiverRefused mean that the port's device could not make its QPs.
	SenderRefused
	ReceiverRefused
	// HostLost means that an end's agent is gone.
	HostLost
	// Unplanned means that the two ports cannot run the test as it was asked, so nothing was sent.
	Unplanned
	// PortTaken means that another socket holds the key's source port. It says nothing of the fabric.
	PortTaken
)

// Error is a probe's failure.
type Error struct {
	Cause Cause
	Err   error
}

func (e *Error) Error() string { return e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// Loss is what a sender had to send again.
type Loss struct {
	// Packets counts those sent. It is 0 where nothing counts resends.
	Packets, Resends uint64
	// Shared is set where Resends is a port's count, to which other flows of the round added too.
	Shared bool
}

// Share is the resends for each packet sent.
func (l Loss) Share() float64 { return float64(l.Resends) / float64(max(1, l.Packets)) }

// Sample is one probe of one key.
type Sample struct {
	Key
	Kind   Kind
	Header Header
	// Round counts the prober's batches from 1.
	Round int
	// Bytes arrived within Elapsed. Both are 0 for a quick probe.
	Bytes   uint64
	Elapsed time.Duration
	// PacedGbps is the rate that the stream was held to, or 0.
	PacedGbps float64
	Loss      Loss
	// IdleRTT is the shortest of a few round trips, taken before any stream of the round began.
	IdleRTT time.Duration
	// NewQP is set where the probe made its QP. Under ByQP its path is then not that of the key's earlier samples.
	NewQP bool
	// Err is nil where the probe measured.
	Err *Error
}

// Gbps is the sample's rate, or 0 where it has none.
func (s Sample) Gbps() float64 {
	if s.Elapsed <= 0 {
		return 0
	}
	return float64(s.Bytes) * 8 / float64(s.Elapsed.Nanoseconds())
}

// Prober measures flows. It is not safe for concurrent use.
type Prober interface {
	// Probe runs the keys at once, and gives their samples in the same order. The keys must differ, but
	// may share ports. One key's failure is in its sample, and the error ends the scan.
	Probe(ctx context.Context, kind Kind, keys []Key) ([]Sample, error)
	// Steering says what picks the path from one port to another.
	Steering(from, to int) Steering
	// Alive is false once a port's host is lost.
	Alive(port int) bool
}
