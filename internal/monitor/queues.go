package monitor

import (
	"fmt"
	"slices"
	"time"

	"stride/internal/flow"
	"stride/internal/result"
)

// A queue that jobs keep full drops probes on a sound cable. It also delays every probe that it lets through,
// which a bad cable does not. So a part is congested, and not at fault, if its flows lost their probes while
// their round trips were far longer than those of their ports' other flows.
const (
	timesAsLong = 2
	// A full queue adds at least this too. Software needs more, since its own times vary.
	leastQueueByNIC = 50 * time.Microsecond
	leastQueue      = 2 * time.Millisecond
	// noticeRounds lie between two notices of congestion.
	noticeRounds = 600
)

// delays is a flow's round trips.
type delays struct {
	timing flow.Timing
	// latest holds the last few, and atLoss their median in each of the last rounds with a loss. Medians
	// leave out the odd probe that waited for a resend.
	latest, atLoss recent
}

// recent holds the last three times.
type recent struct {
	times [3]time.Duration
	count int
}

func (r *recent) add(d time.Duration) {
	r.times[r.count%len(r.times)] = d
	r.count++
}

// median is 0 until there are two, and then the shorter.
func (r recent) median() time.Duration {
	slices.Sort(r.times[:])
	return r.times[1]
}

func (d *delays) take(reading flow.Reading) {
	for _, trip := range reading.Trips {
		d.timing = reading.Timing
		d.latest.add(trip.Network)
	}
	if reading.Lost > 0 {
		d.atLoss.add(d.latest.median())
	}
}

// isCongested compares lower quartiles, since all flows over a full queue are delayed, and others may meet
// queues of their own.
func (m *monitor) isCongested(c *candidate) bool {
	var lossy, others, near []time.Duration
	ends := map[int]bool{}
	least := leastQueueByNIC
	for _, bad := range c.found.Bad {
		f := m.byKey[bad.Key]
		lossy = append(lossy, f.delays.atLoss.median())
		ends[f.From] = true
		ends[f.To] = true
		if f.delays.timing != flow.ByNIC {
			least = leastQueue
		}
	}
	delay := lowerQuartile(lossy)
	if delay < least {
		return false
	}
	for _, f := range m.flows {
		if !ends[f.From] && !ends[f.To] || !f.sound() || !m.isEvidence(f) {
			continue
		}
		others = append(others, f.delays.latest.median())
		if m.leafOf(f.From) == m.leafOf(f.To) {
			near = append(near, f.delays.latest.median())
		}
	}
	usual := lowerQuartile(others)
	// Where all uplinks are full, only the few flows within a leaf meet none of them.
	if near != nil {
		usual = min(usual, lowerQuartile(near))
	}
	return delay >= timesAsLong*usual+least
}

func lowerQuartile(times []time.Duration) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[len(times)/4]
}

// noteCongestion keeps a candidate from being named for as long as it is congested.
func (m *monitor) noteCongestion(c *candidate) {
	if c.fault.Kind != result.Lossy || !m.isCongested(c) {
		c.congestedRounds = 0
		return
	}
	c.rounds = 0
	c.roundsOfKind = 0
	c.congestedRounds++
	m.faults.sawCongestion = true
	if c.congestedRounds >= lossyHold && m.round >= m.faults.nextNotice {
		m.faults.nextNotice = m.round + noticeRounds
		m.Notice(fmt.Sprintf("full queues are dropping %.2g%% of the probes at %s, which is no fault",
			c.fault.LossPercent, c.fault.Blames.Name))
	}
}
