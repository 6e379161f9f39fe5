package fabric

import (
	"time"

	"stride/internal/flow"
	"stride/internal/pinger"
)

const (
	// longStall may have been the whole machine's, whose NIC or kernel then dropped what came for it.
	longStall = 500 * time.Millisecond
	// shortStall is well above the lateness of a timer on a host that has CPU to spare.
	shortStall = 5 * time.Millisecond
	// roundsInDoubt is for how many collections a host's trouble voids its flows. A probe is settled in the
	// collection after the one that tells of it, and is reported in the one after that.
	roundsInDoubt = 3
	// deadAfter is how many probes in a row a dead path has lost.
	deadAfter = 5
)

// hostTrouble holds the last rounds in which a host stalled or did not answer, or 0.
type hostTrouble struct {
	// troubled is for a long stall or no answer, and busy for any stall.
	troubled, busy int
}

func (t *hostTrouble) note(round int, health flow.Health) {
	if !health.Answered || health.Stall >= longStall {
		t.troubled = round
	}
	if health.Stall >= shortStall {
		t.busy = round
	}
}

func isRecent(then, round int) bool { return then > 0 && round-then < roundsInDoubt }

// probeCount is the probes whose fate is known, and those among them that are lost.
type probeCount struct{ sent, lost uint64 }

// flowTotals is what has been made of a flow's counts.
type flowTotals struct {
	// posted is the sender's count, and settled the flow's, in the last collection that both ends answered.
	posted            uint64
	settled, reported probeCount
	lostInARow        uint64
}

// settle takes both ends' totals. in is nil over TCP, whose sender knows what was lost.
//
// A loss is reported only if the next collection still has it. So a probe that was overtaken, or a resend that
// proves needless, is none.
func (t *flowTotals) settle(into *flow.Reading, out *pinger.Outbound, in *pinger.Inbound, void bool) {
	current := probeCount{sent: out.Sent, lost: out.Resent}
	if in != nil {
		// What was posted before the last collection has had its time, and so has what a later probe has passed.
		current.sent = max(t.posted, in.Highest)
		current.lost = excess(current.sent, in.Received)
	}
	confirmed := probeCount{sent: t.settled.sent, lost: min(t.settled.lost, current.lost)}
	sent := excess(confirmed.sent, t.reported.sent)
	lost := min(sent, excess(confirmed.lost, t.reported.lost))
	t.posted = out.Sent
	t.settled = current
	t.reported = confirmed

	switch {
	case void:
		into.Unjudged = sent
		return
	case lost < sent:
		t.lostInARow = 0
	default:
		t.lostInARow += lost
	}
	into.Sent = sent
	into.Lost = lost
	into.Dead = sent > 0 && t.lostInARow >= deadAfter
}

func excess(a, b uint64) uint64 { return a - min(a, b) }

// tripsOf leaves out the trips that a busy host may have made long, where no timestamps leave its delay out.
func tripsOf(measured []pinger.Trip, timing flow.Timing, busy bool) (trips []flow.Trip) {
	for _, trip := range measured {
		switch {
		case timing == flow.ByNIC:
			trips = append(trips, flow.Trip(trip))
		case timing == flow.ByKernel || !busy || trip.Network < shortStall:
			trips = append(trips, flow.Trip{Network: trip.Network})
		}
	}
	return trips
}
