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

func (r *ration) hasRoom(now time.Time) bool { return r.full.Sub(now) <= (burst-1)*refill }

// spend counts an answer. Several switches share a hop, so more may come than one of them would give.
func (r *ration) spend(now time.Time) {
	used := min(max(r.full.Sub(now), 0)+refill, burst*refill)
	r.full = now.Add(used)
}

// rest puts questions off until there is room.
func (r *ration) rest() { r.resume = r.full.Add(-(burst - 1) * refill) }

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
