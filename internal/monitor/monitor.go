// Package monitor is stride fabric monitor: it watches a fabric with small probes until it is stopped.
//
// The agents probe by themselves. Once a second, a round on one goroutine:
//
//   - notes the hosts that have gone or come back (hosts.go);
//   - adds each flow's probes to its window (flows.go) and to the metrics (metrics.go);
//   - has locate judge the windows, and names the faults that hold (faults.go) and are no congestion (queues.go);
//   - keeps every port and cable covered (cover.go), and the flows' paths true (layout.go, paths.go);
//   - speeds the flows up that a suspicion rests on (rates.go).
//
// Whatever may wait for long runs beside the rounds: the start of an agent, InfiniBand's tools, a scrape and
// the output (events.go). Times are counted in rounds, so that a coordinator that stalls sees no time pass.
package monitor

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"stride/internal/cluster"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/topology"
	"stride/internal/topology/cabling"
	"stride/internal/topology/site"
	"stride/internal/topology/traced"
)

const (
	roundTime = time.Second
	// coverageRounds is how often a fabric without a bad flow is judged, for its coverage alone.
	coverageRounds = 10
)

// Options says what to watch, and whom to tell.
type Options struct {
	Watcher   flow.Watcher
	CrossRail bool
	// Topology holds the user's topology files, and may be nil.
	Topology *cabling.Files
	// Duration is 0 for a monitor that runs until it is stopped.
	Duration time.Duration
	// Recall gives a node to take the place of one that is lost or lacks ports. It may take long.
	Recall  func(ctx context.Context, index int, old *cluster.Node) (*cluster.Node, error)
	Metrics *Metrics
	// Event and Notice must not wait. A notice is a line for the user that is no fault.
	Event  func(Event)
	Notice func(line string)
}

// monitor is a run. Ports are the cluster's ranks, and keep their numbers.
type monitor struct {
	Options
	cluster *cluster.Cluster
	round   int
	random  *rand.Rand
	// background holds the goroutines that run beside the rounds.
	background sync.WaitGroup

	hosts    []*hostState
	recalled chan recall
	// ports holds those that have a place in the site. A late one is a rank a little sooner.
	ports []*port
	rails [][]int
	flows []*watched
	byKey map[flow.Key]*watched

	site   *site.Site
	tracer *traced.Tracer
	topo   *topology.Map
	paths  pathState
	cover  coverState

	evidence *locate.Evidence
	coverage locate.Coverage
	faults   faultState
}

// port is a rank as the monitor knows it.
type port struct {
	host *hostState
	rail int
	// judged and lost count the probes from it and to it over the whole run.
	judged, lost uint64
	// lastJudged is the last round in which one was judged.
	lastJudged int
	metrics    *portMetrics
}

// Run watches until the duration is over or ctx ends. It fails only where it cannot begin.
func Run(ctx context.Context, c *cluster.Cluster, options Options) (Summary, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	m, err := start(ctx, c, options)
	if err != nil {
		return Summary{}, err
	}
	m.Notice(fmt.Sprintf("watching %d ports on %d of %d hosts", len(m.ports), len(c.Live()), len(c.Nodes)))
	began := time.Now()
	ticker := time.NewTicker(roundTime)
	defer ticker.Stop()
	for ctx.Err() == nil && (m.Duration == 0 || time.Since(began) < m.Duration) {
		select {
		case <-ticker.C:
			m.runRound(ctx)
		case <-ctx.Done():
		}
	}
	m.judge()
	summary := m.summary()
	cancel()
	m.background.Wait()
	m.closeUnclaimed()
	return summary, nil
}

func start(ctx context.Context, c *cluster.Cluster, options Options) (*monitor, error) {
	known, err := site.Learn(ctx, c, options.Topology)
	if err != nil {
		return nil, err
	}
	m := &monitor{
		Options:  options,
		cluster:  c,
		random:   rand.New(rand.NewPCG(1, 2)), // the same hosts get the same flows
		recalled: make(chan recall, len(c.Nodes)),
		byKey:    map[flow.Key]*watched{},
		paths:    pathState{unsure: true, learnt: make(chan layout, 1)},
		cover:    coverState{tries: map[string]int{}},
		faults:   faultState{ended: map[place]int{}},
	}
	m.tracer = traced.NewWith(nil, m.sendTraces)
	m.addHosts()
	m.layOut(ctx, layout{site: known, rails: c.Rails(), ports: len(c.Ranks)})
	m.steer(ctx)
	return m, nil
}

func (m *monitor) runRound(ctx context.Context) {
	began := time.Now()
	m.round++
	report := m.Watcher.Collect(ctx)
	if ctx.Err() != nil {
		return
	}
	for _, reading := range report.Flows {
		m.take(reading)
	}
	m.followHosts(ctx, report.Hosts) // after the readings, which a host's new ports make void
	var verdict locate.Verdict
	if m.anyBad() || m.round%coverageRounds == 0 {
		verdict = m.judge()
	}
	m.updateFaults(verdict)
	m.publish()
	m.steer(ctx)
	m.Metrics.endRound(time.Since(began))
}

// steer decides what is probed until the next round.
func (m *monitor) steer(ctx context.Context) {
	m.followSite(ctx)
	m.keepCovered(ctx)
	m.followPaths(ctx)
	m.setRates(ctx)
}

func (m *monitor) alive(port int) bool {
	return m.cluster.Ranks[port].Node.Lost() == nil
}

func (m *monitor) bothAlive(f *watched) bool { return m.alive(f.From) && m.alive(f.To) }

// judge hands locate the flows that have had a probe judged lately.
func (m *monitor) judge() locate.Verdict {
	m.evidence.Map = m.topo
	m.evidence.Flows = m.evidence.Flows[:0]
	for _, f := range m.flows {
		if m.isEvidence(f) {
			f.Trials = f.appendTrials(f.Trials[:0])
			m.evidence.Flows = append(m.evidence.Flows, f.Flow)
		}
	}
	verdict := locate.Judge(m.evidence, locate.Limits{})
	m.coverage = verdict.Coverage
	return verdict
}
