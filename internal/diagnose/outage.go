package diagnose

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/result"
)

const (
	// shortestOutage is longer than a few of a QP's resends.
	shortestOutage = 200 * time.Millisecond
	// shortestPause is longer than a busy scheduler keeps a thread waiting.
	shortestPause = 500 * time.Millisecond
	// burstsPerOutage is how many of a flow's bursts an outage must have had time for.
	burstsPerOutage = 3
	// burstsForPace is how many bursts show a flow's pace without its longest standstill.
	burstsForPace = 10
	// MaxOutages bounds those kept of a flow, and of a point.
	MaxOutages = 100
)

// OutageWatch finds where one flow stood still, from readings of its counter. It takes constant memory.
//
// A flow also stands still when a thread that drives it gets no CPU. So only time in which those
// threads were seen to run makes an outage. Any other long stop is a pause.
type OutageWatch struct {
	// Tick is the time between readings.
	Tick time.Duration
	// Burst is how many messages may rightly be counted at once, as where one completion stands for many.
	Burst float64
	// Grace is how long the flow may rightly wait on top of that.
	Grace time.Duration

	at        time.Duration
	delivered uint64
	current   standstill
	past      []standstill
}

// standstill is a run of readings in which nothing was delivered.
type standstill struct {
	start, length time.Duration
	// watched is how much of it the flow's threads ran.
	watched time.Duration
}

// Read takes the flow's total at a time since its start. absent is how much of the time since the
// last reading a thread that drives the flow did not run. Leave out readings once the flow is done.
func (w *OutageWatch) Read(at time.Duration, delivered uint64, absent time.Duration) {
	span := at - w.at
	if span <= 0 {
		return
	}
	if delivered == w.delivered {
		w.stand(span, absent)
	} else {
		w.stand(w.hiddenIn(span, delivered-w.delivered), absent)
		w.past = w.withCurrent()
		w.current = standstill{}
	}
	w.at = at
	w.delivered = delivered
}

// Late reports whether readings were missed, as when an outage takes the control connection with it.
func (w *OutageWatch) Late(span time.Duration) bool { return span > 2*w.Tick }

// hiddenIn is the time that a late reading's messages, at the flow's rate so far, leave unexplained.
func (w *OutageWatch) hiddenIn(span time.Duration, messages uint64) time.Duration {
	if !w.Late(span) || w.delivered == 0 {
		return 0
	}
	hidden := span - time.Duration(float64(w.at)*float64(messages)/float64(w.delivered))
	if hidden < span/3 {
		return 0 // a rate may vary that much
	}
	return hidden
}

func (w *OutageWatch) stand(span, absent time.Duration) {
	if w.current.length == 0 {
		w.current.start = w.at
	}
	w.current.length += span
	w.current.watched += max(0, span-absent)
}

// withCurrent gives the longest standstills so far.
func (w *OutageWatch) withCurrent() []standstill {
	if w.current.length < shortestOutage {
		return w.past
	}
	all := append(slices.Clone(w.past), w.current)
	slices.SortStableFunc(all, func(a, b standstill) int { return cmp.Compare(b.length, a.length) })
	return all[:min(len(all), MaxOutages)]
}

// Outages gives the standstills that the flow's own pace does not explain, the longest first.
func (w *OutageWatch) Outages() []result.Outage {
	standstills := w.withCurrent()
	if w.delivered == 0 || len(standstills) == 0 {
		return nil
	}
	moving := w.at
	if float64(w.delivered) >= burstsForPace*w.Burst {
		moving -= standstills[0].length // or a long outage would excuse itself
	}
	perMessage := float64(moving) / float64(w.delivered)
	natural := w.Grace + time.Duration(burstsPerOutage*w.Burst*perMessage)
	var outages []result.Outage
	for _, s := range standstills {
		outage := result.Outage{Start: s.start.Seconds(), Seconds: s.length.Seconds()}
		switch {
		case s.watched >= max(shortestOutage, natural):
			outages = append(outages, outage)
		case s.length >= max(shortestPause, natural):
			outage.Paused = true
			outages = append(outages, outage)
		}
	}
	return outages
}

// LongestOutages keeps at most MaxOutages, in the order of time. Pauses are the first to go.
func LongestOutages(outages []result.Outage) []result.Outage {
	outages = slices.Concat(longestFirst(outages, false), longestFirst(outages, true))
	outages = outages[:min(len(outages), MaxOutages)]
	slices.SortStableFunc(outages, func(a, b result.Outage) int { return cmp.Compare(a.Start, b.Start) })
	return outages
}

// longestFirst picks the pauses, or the true outages.
func longestFirst(outages []result.Outage, paused bool) []result.Outage {
	picked := slices.DeleteFunc(slices.Clone(outages), func(o result.Outage) bool { return o.Paused != paused })
	slices.SortStableFunc(picked, func(a, b result.Outage) int { return cmp.Compare(b.Seconds, a.Seconds) })
	return picked
}
