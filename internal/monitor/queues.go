package monitor

import (
	"fmt"
	"slices"
	"time"

	"stride/internal/flow"
	"stride/internal/result"
)

// A queue that jobs fill drops probes on a sound cable. It also delays the probes that it lets through, which
// a bad cable does not. So a part is congested, and not at fault, if its flows have met far longer round trips
// than the sound flows of their ports.
const (
	timesAsLong = 2
	// A full queue adds at least this too. Software needs more, since its own times vary.
	leastQueueByNIC = 50 * time.Microsecond
	leastQueue      = 2 * time.Millisecond
	// A sound flow with fewer probes may only have been lucky in a full queue.
	probesToCompare = 100
	// noticeRounds lie between two notices of congestion.
	noticeRounds = 600
)

// delays is a flow's round trips.
type delays struct {
	timing flow.Timing
	last   time.Duration
	// peaks holds the longest time that two in a row took, in the latest thirds of a window and one more. Jobs
	// fill queues in bursts, and a single probe may only have waited for a resend.
	peaks  [4]time.Duration
	rounds int
}

func (d *delays) take(reading flow.Reading) {
	d.rounds++
	if d.rounds%(windowRounds/3) == 0 {
		d.peaks = [4]time.Duration{0, d.peaks[0], d.peaks[1], d.peaks[2]}
	}
	for _, trip := range reading.Trips {
		d.timing = reading.Timing
		d.peaks[0] = max(d.peaks[0], min(d.last, trip.Network))
		d.last = trip.Network
	}
}

func (d *delays) peak() time.Duration { return slices.Max(d.peaks[:]) }

// isCongested compares lower quartiles, since all flows over a full queue are delayed. It compares medians too,
// since under a load that delays many flows, the quartiles differ by chance.
func (m *monitor) isCongested(c *candidate) bool {
	var lossy, sound []time.Duration
	ends := map[int]bool{}
	least := leastQueueByNIC
	for _, bad := range c.found.Bad {
		f := m.byKey[bad.Key]
		lossy = append(lossy, f.delays.peak())
		ends[f.From] = true
		ends[f.To] = true
		if f.delays.timing != flow.ByNIC {
			least = leastQueue
		}
	}
	if quartile(lossy, 1) < least {
		return false
	}
	for _, f := range m.flows {
		sharesPort := ends[f.From] || ends[f.To]
		if sharesPort && f.sound() && f.window.total.Packets >= probesToCompare {
			sound = append(sound, f.delays.peak())
		}
	}
	isLonger := func(number int) bool { return quartile(lossy, number) >= timesAsLong*quartile(sound, number)+least }
	return isLonger(1) && isLonger(2)
}

func quartile(times []time.Duration, number int) time.Duration {
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[number*(len(times)-1)/4]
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
