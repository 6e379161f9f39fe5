package traced

import "net/netip"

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

func (r *repeats) take(first, again netip.Addr) {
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
