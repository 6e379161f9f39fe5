package flow

import (
	"context"
	"time"
)

// MaxRate is the most probes a second that a watched flow sends.
const MaxRate = 200

// Timing says whose clocks timed a flow's round trips.
type Timing string

// The timings.
const (
	// ByNIC and ByKernel note when a packet leaves and arrives, so no delay of a process is in Trip.Network.
	ByNIC    Timing = "nic"
	ByKernel Timing = "kernel"
	// ByCPU leaves the time that both agents took to wake up in Trip.Network, which is then an upper bound.
	ByCPU Timing = "cpu"
)

// Trip is one timed probe's round trip, along Header and then along Header.Back.
type Trip struct {
	Network time.Duration
	// Prober and Responder are the delays of the two hosts. They are known only under ByNIC.
	Prober, Responder time.Duration
}

// Reading is what has been settled of a watched flow since the last report. It is one or two reports old.
type Reading struct {
	Key
	// Sent counts the probes whose fate is known, and Lost those among them that the network lost on the way
	// there. Over TCP a probe is a segment or an attempt to connect, and is lost if it had to be sent again.
	Sent, Lost uint64
	// Unjudged counts the probes that say nothing of the network, since a host stalled or had no room for them.
	Unjudged uint64
	// Dead is set where Sent is not 0, and nothing has arrived for several probes in a row.
	// Over TCP the cause may also lie on the way back.
	Dead bool
	// Trips holds about one round trip a second. Over UD a slow flow has fewer: one for ten probes.
	Trips  []Trip
	Timing Timing
	// Err says why the flow is not being probed. It says nothing of the network, and is tried again by itself.
	Err *Error
}

// Health is what a host's agent has shown of itself since the last report.
type Health struct {
	// Answered is false for a host that is lost, or too slow for this report.
	Answered bool
	// Stall is the longest that the agent was kept from running.
	Stall time.Duration
}

// Report is one look at all watched flows.
type Report struct {
	// Flows has a reading for each key whose rate is not 0, in no order.
	Flows []Reading
	// Hosts is by the index among the cluster's nodes.
	Hosts []Health
}

// Watcher has agents probe flows by themselves, for as long as it likes. It is not safe for concurrent use.
// Its calls return within a few seconds whatever the hosts do, and make up later for what a host has missed.
type Watcher interface {
	// Set adds the keys that are new, and gives each its rate in probes a second. It leaves other keys alone.
	// A key at rate 0 has a Header but sends nothing and holds no TCP ports, so that it can be traced.
	Set(ctx context.Context, rates map[Key]float64)
	// Drop forgets the keys.
	Drop(ctx context.Context, keys []Key)
	// Collect asks every host once. Call it about once a second.
	Collect(ctx context.Context) Report
	// Header is that of a key's probes. It is zero until the key is set and both its ports are open,
	// and may change when a host returns.
	Header(key Key) Header
	// Steering says what picks the probes' path from one port to another.
	Steering(from, to int) Steering
	// Alive is false while a port's host is lost.
	Alive(port int) bool
	// Close stops all probes, and leaves the agents ready for other work.
	Close(ctx context.Context)
}
