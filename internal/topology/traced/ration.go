package traced

import (
	"net/netip"
	"time"
)

// Linux answers each source burst times at once, and then once every refill. Switches are as sparing.
const (
	burst  = 6
	refill = time.Second
)

// ration is the least that any switch at one hop may still have left for one port. While it has an
// answer left, silence says something about the path; once it has none, silence says nothing.
type ration struct {
	// full is when it will be whole again.
	full time.Time
	// resume is when asking will be worth while again.
	resume time.Time
}

// hasRoom says that an answer is left of a ration that holds size of them.
func (r *ration) hasRoom(now time.Time, size int) bool { return !r.roomAt(size).After(now) }

func (r *ration) roomAt(size int) time.Time { return r.full.Add(-time.Duration(size-1) * refill) }

// spend counts an answer. Several switches share a hop, so more may come than one of them would give.
func (r *ration) spend(now time.Time, size int) {
	used := min(max(r.full.Sub(now), 0)+refill, time.Duration(size)*refill)
	r.full = now.Add(used)
}

// rest puts questions off until there is room.
func (r *ration) rest(size int) { r.resume = r.roomAt(size) }

// lateAnswersToDoubt is how many hops must answer only after a pause, before the switches are taken to
// allow no burst at all.
const lateAnswersToDoubt = 4

func (t *Tracer) rationSize() int {
	if t.lateAnswers >= lateAnswersToDoubt {
		return 1
	}
	return burst
}

// noteLateAnswer withdraws the silences that counted, once they prove to have been the ration's.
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

// repeats is the test of whether a header keeps to one path: hop 2 of a few traces is asked again.
type repeats struct {
	asked, answered, differed int
}

const (
	// With packets sprayed over two uplinks, fewer than 2 of 12 answers differ 3 times in 1,000.
	repeatsWanted  = 12
	repeatsToVary  = 2
	repeatsPerPort = 2
	maxRepeatsSent = 4 * repeatsWanted
)

func (r *repeats) hear(first, again netip.Addr) {
	if !again.IsValid() {
		return
	}
	r.answered++
	if again != first {
		r.differed++
	}
}

func (r *repeats) varies() bool { return r.differed >= repeatsToVary }

func (r *repeats) missing() int { return min(repeatsWanted-r.answered, maxRepeatsSent-r.asked) }
