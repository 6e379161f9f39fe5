package pinger

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"stride/internal/rdma"
)

// A timed probe has R-Pingmesh's six times. Each difference stays on one clock, so no two hosts need agree.
//
//	T1 posted    the prober's CPU      T4 left      the responder's wire
//	T2 left      the prober's wire     T5 returned  the prober's wire
//	T3 arrived   the responder's wire  T6 polled    the prober's CPU
//
// A reply cannot carry its own T4, so the next one tells how long this probe was held.

const (
	timedEvery = time.Second
	// maxTrip is beyond any network's delay. A clock that was set gives more.
	maxTrip = 2 * timedEvery
	// maxTrips bounds what a flow keeps for a coordinator that does not ask.
	maxTrips = 8
)

type kind uint8

const (
	counted kind = iota + 1
	timed
	reply
)

const messageBytes = 32

// message is a probe or a reply. Counted and timed probes are numbered apart, from 1.
type message struct {
	flow, number uint64
	// held, in a reply, is T4-T3 of the timed probe before this one, or 0.
	held time.Duration
	kind kind
}

func (m message) put(into []byte) {
	binary.BigEndian.PutUint64(into, m.flow)
	binary.BigEndian.PutUint64(into[8:], m.number)
	binary.BigEndian.PutUint64(into[16:], uint64(m.held))
	binary.BigEndian.PutUint64(into[24:], uint64(m.kind))
}

func parseMessage(from []byte) message {
	return message{
		flow:   binary.BigEndian.Uint64(from),
		number: binary.BigEndian.Uint64(from[8:]),
		held:   time.Duration(binary.BigEndian.Uint64(from[16:])),
		kind:   kind(from[messageBytes-1]),
	}
}

// Trip is a round trip in parts. The hosts' parts mean nothing over TCP, which answers only at its next tick.
type Trip struct {
	// Network is (T5-T2) - (T4-T3), Prober is (T6-T1) - (T5-T2), and Responder is T4-T3.
	Network   time.Duration `json:"n"`
	Prober    time.Duration `json:"p,omitempty"`
	Responder time.Duration `json:"r,omitempty"`
}

// probeTimes holds 0 for what is not known.
type probeTimes struct {
	number         uint64
	posted, polled int64
	left, returned uint64
}

// prober holds the times of the end that sends timed probes.
type prober struct {
	current, previous probeTimes
	// lastDue is when the last timed probe was, and phase spreads the flows' first ones over their interval.
	lastDue int64
	phase   float64
	trips   []Trip
}

func newProber() prober {
	return prober{lastDue: rdma.Now(), phase: rand.Float64(), trips: make([]Trip, 0, maxTrips)}
}

// due reports, once for each, that it is time for a timed probe.
func (p *prober) due(now int64, interval time.Duration) bool {
	// The next tick is half a tick away on average, so a probe is due that much early.
	if time.Duration(now-p.lastDue) < time.Duration((1-p.phase)*float64(interval))-tick/2 {
		return false
	}
	p.lastDue = now
	p.phase = 0
	return true
}

// datagramInterval spaces the timed probes of a slow flow over UD, where each wakes both hosts.
func datagramInterval(rate float64) time.Duration {
	const countedForEach = 10
	return max(timedEvery, time.Duration(countedForEach/max(rate, 1)*float64(time.Second)))
}

// start gives the next timed probe.
func (p *prober) start(flow uint64, posted int64) message {
	p.previous = p.current
	p.current = probeTimes{number: p.previous.number + 1, posted: posted}
	return message{kind: timed, flow: flow, number: p.current.number}
}

// answered takes a reply, which completes the probe before its own.
func (p *prober) answered(m message, returned uint64, polled int64, clock rdma.TickClock) {
	if m.number != p.current.number || p.current.polled != 0 {
		return
	}
	p.current.returned = returned
	p.current.polled = polled
	earlier := p.previous
	away, known := between(clock, earlier.left, earlier.returned)
	heldIsKnown := m.held > 0 && m.held <= maxTrip
	if !known || !heldIsKnown || len(p.trips) == maxTrips {
		return
	}
	p.trips = append(p.trips, Trip{
		Network:   max(0, away-m.held),
		Prober:    max(0, time.Duration(earlier.polled-earlier.posted)-away),
		Responder: m.held,
	})
}

// take gives the trips so far.
func (p *prober) take() []Trip {
	taken := append([]Trip(nil), p.trips...)
	p.trips = p.trips[:0]
	return taken
}

// responder is the end that answers timed probes. It holds the times of the last one, or 0.
type responder struct {
	number, arrived, left uint64
}

func (r *responder) answer(probe message, arrived uint64, clock rdma.TickClock) message {
	answer := message{kind: reply, flow: probe.flow, number: probe.number}
	if held, known := between(clock, r.arrived, r.left); known && probe.number == r.number+1 {
		answer.held = max(held, time.Nanosecond)
	}
	*r = responder{number: probe.number, arrived: arrived}
	return answer
}

func between(clock rdma.TickClock, from, to uint64) (elapsed time.Duration, known bool) {
	elapsed = clock.Between(from, to)
	if from == 0 || to == 0 || elapsed > maxTrip {
		return 0, false
	}
	return elapsed, true
}
