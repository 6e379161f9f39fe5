package protocol

import (
	"time"

	"stride/internal/control"
	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/route"
)

// The calls by which a scan probes flows. Each flow has a session at either end, which Open and Connect set up.
const (
	// Listen gives the TCP port on which an end of soft0 takes every probe, until the connection ends.
	Listen control.Method[route.End, uint16] = "fabric-listen"
	// Probe takes the place of Load and Run, at the sender.
	Probe control.Method[ProbeRequest, ProbeReply] = "fabric-probe"
)

// ProbeRequest has a rank with one outgoing flow time round trips, send one transfer, and stream, in that order.
// What is 0 is left out.
type ProbeRequest struct {
	Session    control.Session `json:"session"`
	RoundTrips uint64          `json:"round_trips,omitempty"`
	Bytes      uint64          `json:"bytes,omitempty"`
	Duration   time.Duration   `json:"duration_ns,omitempty"`
	// BytesPerSecond paces the stream.
	BytesPerSecond float64       `json:"bytes_per_second,omitempty"`
	Stall          time.Duration `json:"stall_ns"`
}

// ProbeReply is what a probe measured, up to any failure.
type ProbeReply struct {
	// RTT is the shortest round trip.
	RTT    time.Duration     `json:"rtt_ns,omitempty"`
	Stream engine.FlowTotals `json:"stream,omitzero"`
	// Report counts the stream's packets, or without a stream all of the probe's.
	Report rdma.QPReport `json:"report,omitzero"`
	// ByPort is set where the resends are all that the port counted meanwhile.
	ByPort  bool     `json:"by_port,omitempty"`
	Failure *Failure `json:"failure,omitempty"`
}
