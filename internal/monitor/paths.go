package monitor

import (
	"context"
	"slices"
	"sync"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/topology"
	"stride/internal/topology/traced"
	"stride/internal/ttl"
)

// A flow is traced while it works, and its path is kept when it dies, since a dead cable answers no trace.
// But routes change. So each path is checked now and then, and before a fault is named on its word. Once one
// flow has moved, all are checked.
const (
	// checkRounds is the time in which every flow has its turn.
	checkRounds = 60
	// A path that stays unknown is traced so many times, and a check that goes unanswered is made so many.
	traceTries = 5
	checkTries = 3
	// A TCP flow pauses for a trace, and then runs for retryRounds before the next.
	retryRounds = 3
	// tracesOfPort is what a switch answers at once.
	tracesOfPort = 6
	// traceTimeout keeps a stuck host from holding a round up for long.
	traceTimeout = 2 * time.Second
	// headerRounds is for how long after a host's return its flows' headers may change.
	headerRounds = 10
)

// tracing is how well a flow's path is known.
type tracing struct {
	// exact is set where every cable of both ways is known, and inferred where one of them has never answered.
	exact, inferred bool
	// exactThere is set where those of the way there are.
	exactThere bool
	// traces and checks count the tries that it is due.
	traces, checks int
	// begun is set once it has had a try, and tried is the round of the last.
	begun bool
	tried int
	// confirmed is the last round in which switches showed its path.
	confirmed int
	// outdated asks for what is known of it to be forgotten first.
	outdated bool
	// asDead is set once the tracer has been told that it carries nothing.
	asDead bool
	// headerUntil is the last round in which to ask for its header again.
	headerUntil int
}

type pathState struct {
	// unsure is set from the start, and from each change of routes, until every path has been asked.
	unsure bool
	// changed is the last round in which routes were seen to change, and next the flow whose turn it is.
	changed, next int
	// stuck holds the nodes that have not answered a trace in this round.
	stuck sync.Map

	// learning is set while the site is read again, and read is the round in which that last began.
	learning bool
	read     int
	learnt   chan layout
}

// followPaths traces and checks as many flows as the switches will answer for.
func (m *monitor) followPaths(ctx context.Context) {
	m.readHeaders()
	m.takeTurns()
	batch := m.nextBatch()
	m.pause(ctx, batch)
	m.paths.stuck.Clear()
	m.check(ctx, batch)
	m.trace(ctx, batch)
	// A trace over a dead cable may never be answered. That is one of a broken flow, whose own fault waits for
	// it where that helps, or the way back of a datagram, which cannot lose it.
	isOpen := func(f *watched) bool {
		lacksOnlyWayBack := f.exactThere && f.checks == 0 && f.Header.Transport == flow.UDP
		return !f.broken() && !lacksOnlyWayBack && m.isDue(f)
	}
	m.paths.unsure = m.paths.unsure && (m.round <= m.paths.changed+retryRounds || slices.ContainsFunc(m.flows, isOpen))
}

func (m *monitor) readHeaders() {
	var outdated []flow.Sample
	for _, f := range m.flows {
		isKnown := f.Header != flow.Header{} && m.round > f.headerUntil
		if isKnown || !m.bothAlive(f) {
			continue
		}
		header := m.Watcher.Header(f.Key)
		if header == (flow.Header{}) || header == f.Header {
			continue
		}
		// A QP is new with each agent, and no trace has it.
		keepsPath := header.Source == f.Header.Source && header.Destination == f.Header.Destination
		if !keepsPath {
			outdated = append(outdated, f.sample())
			f.tracing = tracing{traces: traceTries, headerUntil: f.headerUntil}
		}
		f.Flow = &locate.Flow{Key: f.Key, Header: header} // locate keeps a flow's path
		m.follow(f)
	}
	m.tracer.Forget(outdated)
}

func (f *watched) sample() flow.Sample { return flow.Sample{Key: f.Key, Header: f.Header} }

func samplesOf(flows []*watched) []flow.Sample {
	samples := make([]flow.Sample, len(flows))
	for i, f := range flows {
		samples[i] = f.sample()
	}
	return samples
}

// canTrace reports whether a trace of the flow could tell anything at present.
func (m *monitor) canTrace(f *watched) bool {
	answers := m.ports[f.From].host.answers() && m.ports[f.To].host.answers()
	showsPaths := !m.tracer.Silent() && !m.topo.Varies
	return answers && showsPaths && m.bothAlive(f) && m.tracer.Traceable(f.sample())
}

func (m *monitor) isDue(f *watched) bool { return f.traces+f.checks > 0 && m.canTrace(f) }

func (m *monitor) isTracing() bool { return slices.ContainsFunc(m.flows, m.isDue) }

// takeTurns has the next few flows checked.
func (m *monitor) takeTurns() {
	for range (len(m.flows) + m.round%checkRounds) / checkRounds {
		m.paths.next = (m.paths.next + 1) % len(m.flows)
		if f := m.flows[m.paths.next]; !f.broken() {
			m.askCheck(f, 1)
		}
	}
}

// askCheck passes over a flow that crosses no known cable between switches.
func (m *monitor) askCheck(f *watched, tries int) {
	if slices.ContainsFunc(f.links, m.isTrunk) {
		f.checks = max(f.checks, tries)
	}
}

// traceAfterChange is for a flow that has died or come back. Where its traces stop, or what they were blind
// to, may show then.
func (f *watched) traceAfterChange() {
	if f.exact && !f.inferred && !f.asDead {
		return
	}
	f.traces = traceTries
	f.outdated = !f.broken()
}

// nextBatch takes those flows first that a suspected fault waits for.
func (m *monitor) nextBatch() (batch []*watched) {
	load := make([]int, len(m.ports))
	for _, f := range slices.Concat(m.faults.toCheck(), m.flows) {
		if !f.isRested(m.round) || load[f.From] == tracesOfPort || load[f.To] == tracesOfPort || !m.isDue(f) {
			continue
		}
		load[f.From]++
		load[f.To]++
		f.begun = true
		f.tried = m.round
		batch = append(batch, f)
	}
	return batch
}

// isRested reports whether a flow may be paused again. One that is paused before it has shown whether it
// works would never show that.
func (f *watched) isRested(round int) bool {
	rest := round - f.tried
	switch {
	case !f.begun:
		return true
	case f.broken():
		return rest > 0
	case f.lastJudged > f.tried && f.failedRounds == 0:
		return rest >= retryRounds
	}
	return rest >= badStaleRounds
}

// pause frees the ports of TCP flows, which a trace needs. setRates starts them again.
func (m *monitor) pause(ctx context.Context, batch []*watched) {
	rates := map[flow.Key]float64{}
	for _, f := range batch {
		if f.Header.Transport == flow.TCP && f.rate > 0 {
			f.rate = 0
			rates[f.Key] = 0
		}
	}
	if len(rates) > 0 {
		m.Watcher.Set(ctx, rates)
	}
}

func (m *monitor) check(ctx context.Context, batch []*watched) {
	flows := slices.DeleteFunc(slices.Clone(batch), func(f *watched) bool { return f.checks == 0 })
	anyMoved := false
	for i, outcome := range m.tracer.Recheck(ctx, samplesOf(flows)) {
		f := flows[i]
		f.checks--
		switch outcome {
		case traced.Same:
			f.checks = 0
			f.confirmed = m.round
		case traced.Moved:
			anyMoved = true
			f.checks = 0
			f.traces = traceTries
			m.noteMove(f)
		case traced.Unanswered:
		}
	}
	if !anyMoved || m.paths.unsure {
		return
	}
	m.paths.unsure = true
	m.paths.changed = m.round
	clear(m.cover.tries)
	for _, f := range m.flows {
		if f.tried < m.round {
			m.askCheck(f, f.checksWorthMaking())
		}
	}
}

// noteMove forgets a flow's losses, which are those of another path.
func (m *monitor) noteMove(f *watched) {
	f.window = window{}
	m.Metrics.moved.Inc()
}

// checksWorthMaking is one for a broken flow, whose silence is no surprise.
func (f *watched) checksWorthMaking() int {
	if f.broken() {
		return 1
	}
	return checkTries
}

func (m *monitor) trace(ctx context.Context, batch []*watched) {
	flows := slices.DeleteFunc(batch, func(f *watched) bool { return f.traces == 0 })
	if len(flows) == 0 {
		return
	}
	// The tracer takes a dead cable to be one that has never answered. Where one has, it would make up another.
	onKnownCables := func(f *watched) bool { return f.broken() && f.exact && !f.inferred && f.traces == 0 }
	isExplained := slices.ContainsFunc(m.flows, onKnownCables)
	var outdated []*watched
	samples := samplesOf(flows)
	for i, f := range flows {
		if f.outdated {
			outdated = append(outdated, f)
		}
		f.outdated = false
		f.asDead = f.failure == errDead && (f.asDead || !isExplained)
		if f.asDead {
			samples[i].Err = errDead
		}
	}
	m.tracer.Forget(samplesOf(outdated))
	if m.tracer.Trace(ctx, samples, 0) != nil {
		return // the monitor is ending
	}
	m.remap()
	for _, f := range flows {
		f.traces--
		if f.exact {
			f.traces = 0
			f.confirmed = m.round
		}
	}
}

// remap takes what the tracer knows. Links are numbered anew in each map.
func (m *monitor) remap() {
	m.topo = m.site.Merge(m.tracer.Map())
	m.cover.due = true
	for _, f := range m.flows {
		wasExact := f.exact
		m.follow(f)
		// Its path may have followed from the answers of a flow that is forgotten.
		if wasExact && !f.exact && f.traces == 0 {
			f.traces = traceTries
		}
	}
}

// follow looks a flow's path up.
func (m *monitor) follow(f *watched) {
	var path topology.Path
	isPlaced := m.leafOf(f.From) != topology.NoNode && m.leafOf(f.To) != topology.NoNode
	if isPlaced && !m.topo.Varies {
		path = m.topo.Path(f.Key, f.Header)
	}
	isInferred := func(link topology.Link) bool { return m.topo.Cables[link.Cable()].Inferred }
	f.links = path.There.Links
	f.exactThere = f.links != nil && path.There.Exact()
	f.exact = f.exactThere && path.Back.Exact()
	f.inferred = slices.ContainsFunc(path.There.Links, isInferred) || slices.ContainsFunc(path.Back.Links, isInferred)
}

// sendTraces is the tracer's Sender. A host that is late has sent nothing, which says nothing of the switches.
func (m *monitor) sendTraces(ctx context.Context, port int, probes []ttl.Probe) ([]ttl.Answer, error) {
	node := m.cluster.Ranks[port].Node
	unsent := slices.Repeat([]ttl.Answer{{Unsent: "its agent did not answer in time"}}, len(probes))
	if _, isStuck := m.paths.stuck.Load(node); isStuck {
		return unsent, nil
	}
	replies := make(chan []ttl.Answer, 1)
	go func() {
		answers, _ := cluster.Ask(ctx, node, protocol.Trace, probes) // there are none after an error
		replies <- answers
	}()
	select {
	case answers := <-replies:
		if len(answers) == len(probes) {
			return answers, nil
		}
	case <-time.After(traceTimeout):
	case <-ctx.Done():
	}
	m.paths.stuck.Store(node, true)
	return unsent, nil
}
