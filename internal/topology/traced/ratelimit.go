package traced

import "time"

// Switches limit the rate of their ICMP answers. Linux answers each source burst times at once, and then
// once every refill.
const (
	burst  = 6
	refill = time.Second
)

// rateLimit follows how many answers the switches at one hop are sure to have left for one port. While one
// is left, silence says something about the path. Once none is, silence says nothing.
type rateLimit struct {
	// full is when the whole burst will be allowed again.
	full time.Time
	// resume is when asking will be worth while again.
	resume time.Time
}

// hasRoom says that an answer is left of a burst of size.
func (r *rateLimit) hasRoom(now time.Time, size int) bool { return !r.roomAt(size).After(now) }

func (r *rateLimit) roomAt(size int) time.Time { return r.full.Add(-time.Duration(size-1) * refill) }

// spend counts an answer. Several switches share a hop, so more may come than one of them would give.
func (r *rateLimit) spend(now time.Time, size int) {
	used := min(max(r.full.Sub(now), 0)+refill, time.Duration(size)*refill)
	r.full = now.Add(used)
}

// rest puts questions off until there is room.
func (r *rateLimit) rest(size int) { r.resume = r.roomAt(size) }

// lateAnswersToDoubt is how many hops must answer only after a pause, before the switches are taken to
// allow no burst at all.
const lateAnswersToDoubt = 4

func (t *Tracer) burstSize() int {
	if t.lateAnswers >= lateAnswersToDoubt {
		return 1
	}
	return burst
}

// noteLateAnswer withdraws the silences that counted, once they prove to have been the rate limit's.
func (t *Tracer) noteLateAnswer() {
	t.lateAnswers++
	if t.lateAnswers != lateAnswersToDoubt {
		return
	}
	for _, one := range t.ordered {
		for i := range one.hops {
			one.hops[i].silences = 0
		}
	}
}
