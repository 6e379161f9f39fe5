package monitor

import (
	"context"
	"errors"
	"slices"

	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/topology"
)

const (
	// windowRounds is how many rounds a flow's loss is taken over. Only those count in which a probe was judged.
	windowRounds = 60
	// A flow is broken after deadRounds in which nothing arrived, if its agents call it dead, and otherwise
	// after silentRounds.
	deadRounds   = 2
	silentRounds = 5
	// A flow is no evidence after so many rounds without a judged probe. A sound one goes sooner, since it would
	// clear a cable that has died meanwhile.
	soundStaleRounds = 3
	badStaleRounds   = 10
	// lossesToRecover is how many probes a flow's loss would have taken of those that have since all arrived,
	// for its fault to be taken as repaired. That happens by chance once in 22,000 times.
	lossesToRecover = 10
)

var errDead = &flow.Error{Cause: flow.Unreachable, Err: errors.New("no probe gets through")}

// watched is a flow that the agents probe.
type watched struct {
	*locate.Flow
	// seed marks one of the scan's flows, which stays even if others cover its path.
	seed bool
	rate float64

	window window
	delays delays
	// lastJudged is the last round in which a probe was judged.
	lastJudged int
	// cleanRounds and cleanProbes count those since the last loss, and failedRounds those since the last arrival.
	cleanRounds, failedRounds int
	cleanProbes               uint64
	// failure is set while the flow is broken.
	failure *flow.Error
	// idle is set while the flow cannot be probed, for a cause that is no fault of its ports.
	idle bool
	// faults counts the ongoing faults that account for it.
	faults int

	// links holds what its probes are known to cross, the hosts' own cables included.
	links []topology.Link
	tracing
}

// window is the probes of a flow's last windowRounds.
type window struct {
	rounds [windowRounds]struct{ sent, lost uint32 }
	next   int
	total  flow.Loss
}

func (w *window) add(sent, lost uint64) {
	oldest := &w.rounds[w.next]
	w.total.Packets += sent - uint64(oldest.sent)
	w.total.Resends += lost - uint64(oldest.lost)
	oldest.sent = uint32(sent)
	oldest.lost = uint32(lost)
	w.next = (w.next + 1) % windowRounds
}

// take adds a reading to its flow and to its ports.
func (m *monitor) take(reading flow.Reading) {
	f := m.byKey[reading.Key]
	if f == nil {
		return
	}
	from := m.ports[f.From]
	to := m.ports[f.To]
	m.Metrics.count(from.metrics, to.metrics, reading)
	f.delays.take(reading)
	idle := reading.Err != nil && !isRefusal(reading.Err)
	if idle != f.idle {
		f.idle = idle
		m.cover.due = true
	}
	wasBroken := f.broken()
	switch {
	case reading.Sent > 0:
		f.lastJudged = m.round
		f.count(reading)
		for _, end := range []*port{from, to} {
			end.judged += reading.Sent
			end.lost += reading.Lost
			end.lastJudged = m.round
		}
	case isRefusal(reading.Err):
		f.lastJudged = m.round
		f.fail(reading.Err, false)
	}
	if f.broken() != wasBroken {
		f.traceAfterChange()
	}
}

// isRefusal reports whether a port cannot take a flow, which a scan holds against that port too.
func isRefusal(err *flow.Error) bool {
	refusals := []flow.Cause{flow.SenderRefused, flow.ReceiverRefused, flow.Unplanned}
	return err != nil && slices.Contains(refusals, err.Cause)
}

func (f *watched) count(reading flow.Reading) {
	f.window.add(reading.Sent, reading.Lost)
	if reading.Lost >= reading.Sent {
		f.fail(errDead, reading.Dead)
		return
	}
	f.failedRounds = 0
	f.failure = nil
	if reading.Lost > 0 {
		f.cleanRounds = 0
		f.cleanProbes = 0
		return
	}
	f.cleanRounds++
	f.cleanProbes += reading.Sent
	// Once a fault is named, its old losses would only be taken for those of the next one.
	hasRecovered := float64(f.cleanProbes)*f.window.total.Share() >= lossesToRecover
	if f.faults > 0 && hasRecovered {
		f.window = window{}
	}
}

func (f *watched) fail(cause *flow.Error, isDead bool) {
	f.cleanRounds = 0
	f.cleanProbes = 0
	f.failedRounds++
	if f.failedRounds >= silentRounds || isDead && f.failedRounds >= deadRounds {
		f.failure = cause
	}
}

func (f *watched) broken() bool { return f.failure != nil }
func (f *watched) bad() bool    { return f.broken() || locate.CountIsBad(f.window.total) }
func (f *watched) sound() bool  { return !f.broken() && locate.CountIsSound(f.window.total) }

func (m *monitor) isEvidence(f *watched) bool {
	limit := badStaleRounds
	if f.sound() {
		limit = soundStaleRounds
	}
	isRecent := f.lastJudged > 0 && m.round-f.lastJudged <= limit
	// A flow that has only been refused so far has shown nothing.
	hasShown := f.broken() || f.window.total.Packets > 0 || f.cleanRounds > 0
	return isRecent && hasShown && m.bothAlive(f)
}

func (m *monitor) anyBad() bool {
	return slices.ContainsFunc(m.flows, func(f *watched) bool { return f.bad() && m.isEvidence(f) })
}

// appendTrials gives the flow as locate takes it.
func (f *watched) appendTrials(trials []locate.Trial) []locate.Trial {
	if f.broken() {
		failed := locate.Trial{Isolation: locate.Alone, Err: f.failure}
		return append(trials, slices.Repeat([]locate.Trial{failed}, locate.FailuresToConfirm)...)
	}
	return append(trials, locate.Trial{Isolation: locate.Alone, Gentle: true, Count: true, Loss: f.window.total})
}

// newFlow takes the first free variant from the given one on. The two directions of a pair have different
// ones, since many switches would send a flow's mirror image over the same cables.
func (m *monitor) newFlow(from, to, variant int) *watched {
	key := flow.Key{From: from, To: to, Variant: 2 * variant}
	if from > to {
		key.Variant++
	}
	for m.byKey[key] != nil {
		key.Variant += 2
	}
	f := &watched{Flow: &locate.Flow{Key: key}}
	m.byKey[key] = f
	m.flows = append(m.flows, f)
	return f
}

// open gives new flows their headers, and has them send nothing yet.
func (m *monitor) open(ctx context.Context, flows []*watched) {
	rates := map[flow.Key]float64{}
	for _, f := range flows {
		rates[f.Key] = 0
	}
	if len(rates) > 0 {
		m.Watcher.Set(ctx, rates)
	}
}

func (m *monitor) drop(ctx context.Context, flows []*watched) {
	if len(flows) == 0 {
		return
	}
	var keys []flow.Key
	for _, f := range flows {
		keys = append(keys, f.Key)
		delete(m.byKey, f.Key)
	}
	m.flows = slices.DeleteFunc(m.flows, func(f *watched) bool { return m.byKey[f.Key] != f })
	m.Watcher.Drop(ctx, keys)
	m.tracer.Forget(samplesOf(flows))
}
