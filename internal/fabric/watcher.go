package fabric

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/flow"
	"stride/internal/pinger"
	"stride/internal/spec"
)

const (
	// A host has answerWait for a call, and more in a large cluster, where the coordinator is busy too.
	answerWait  = 800 * time.Millisecond
	waitPerHost = 500 * time.Microsecond
	// openWait is for opening a host's ports, which takes a NIC's firmware.
	openWait = 3 * time.Second
	// flightTime is the least between two collections. A probe that was sent before one has arrived by the next.
	flightTime = 200 * time.Millisecond
	// retryAfter is how long a port or a flow that was refused is left alone.
	retryAfter = 10 * time.Second
)

// Watcher is the flow.Watcher of a cluster. Ports are the cluster's ranks.
//
// It holds what is wanted, and each call brings the agents closer to that (watcher_sync.go). So a host that
// missed a call, or that came back on a new connection, needs nothing special. watcher_plan.go works out a key's
// packets, and watcher_settle.go turns both ends' counts into losses.
type Watcher struct {
	cluster *cluster.Cluster
	spec    spec.Spec
	flows   map[flow.Key]*watchedFlow
	hosts   map[*cluster.Node]*watchedHost
	// lastID starts at random, so that a probe of another monitor's is not taken for one of ours.
	lastID uint64
	// round counts the collections, and collected is when the last one ended.
	round     int
	collected time.Time
}

// watchedHost is one connection to an agent.
type watchedHost struct {
	node   *cluster.Node
	client *control.Client
	ports  map[portKey]*watchedPort
	// lastPort is the number of the newest port.
	lastPort int
	// owed is what the agent has still to close and drop.
	owed pinger.Change
	// slow is set from a call that the agent did not answer until it answers a collection.
	slow bool
	// seen is the number of its last reading.
	seen uint64
	hostTrouble
}

// watchedFlow is a key with the rate that is wanted of it.
type watchedFlow struct {
	key  flow.Key
	rate float64
	// plan is nil until both hosts are there.
	*flowPlan
	// run is nil while the flow is not to be probed.
	run *flowRun
	// refusal holds until retryAt.
	refusal *flow.Error
	retryAt time.Time
}

// flowRun is the life of one ID. The sender is told only once the receiver counts.
type flowRun struct {
	id       uint64
	expected bool
	// toldRate is the rate that the sender is known to have.
	toldRate float64
	// out and in are the ends' totals in the collection under way, or nil.
	out *pinger.Outbound
	in  *pinger.Inbound
	flowTotals
}

// NewWatcher sends nothing until keys are set. Its hosts must have been surveyed.
func NewWatcher(c *cluster.Cluster, s spec.Spec) *Watcher {
	return &Watcher{
		cluster: c,
		spec:    s,
		flows:   map[flow.Key]*watchedFlow{},
		hosts:   map[*cluster.Node]*watchedHost{},
		lastID:  rand.Uint64N(1 << 40),
	}
}

// Set adds keys and changes rates.
func (w *Watcher) Set(ctx context.Context, rates map[flow.Key]float64) {
	for key, rate := range rates {
		if w.flows[key] == nil {
			w.flows[key] = &watchedFlow{key: key}
		}
		w.flows[key].rate = min(max(rate, 0), flow.MaxRate)
	}
	w.sync(ctx)
}

// Drop forgets the keys.
func (w *Watcher) Drop(ctx context.Context, keys []flow.Key) {
	for _, key := range keys {
		if f := w.flows[key]; f != nil {
			f.stop()
			delete(w.flows, key)
		}
	}
	w.sync(ctx)
}

// Alive is false while a port's host is lost.
func (w *Watcher) Alive(port int) bool { return w.cluster.Ranks[port].Node.Lost() == nil }

// Collect asks every host once.
func (w *Watcher) Collect(ctx context.Context) flow.Report {
	w.sync(ctx)
	select {
	case <-time.After(time.Until(w.collected.Add(flightTime))):
	case <-ctx.Done():
	}
	w.round++
	report := flow.Report{Hosts: make([]flow.Health, len(w.cluster.Nodes))}
	runs := make(map[uint64]*flowRun, len(w.flows))
	for _, f := range w.flows {
		if f.run != nil {
			runs[f.run.id] = f.run
		}
	}
	cluster.All(w.cluster.Nodes, func(i int, n *cluster.Node) {
		if h := w.hosts[n]; h != nil {
			report.Hosts[i] = w.read(ctx, h, runs)
		}
	})
	w.collected = time.Now()
	report.Flows = make([]flow.Reading, 0, len(w.flows))
	for _, f := range w.flows {
		if f.rate > 0 {
			report.Flows = append(report.Flows, w.reading(f))
		}
	}
	return report
}

// read hands a host's totals to the runs. Each field of a run has only one host that writes it.
func (w *Watcher) read(ctx context.Context, h *watchedHost, runs map[uint64]*flowRun) flow.Health {
	reading, err := protocol.WatchRead.Call(ctx, h.client, protocol.WatchSession, w.wait(answerWait), h.seen)
	health := flow.Health{Answered: err == nil, Stall: reading.Stall}
	h.slow = err != nil
	h.note(w.round, health)
	if err != nil {
		return health
	}
	h.seen = reading.Number
	for i, out := range reading.Out {
		if run := runs[out.ID]; run != nil {
			run.out = &reading.Out[i]
		}
	}
	for i, in := range reading.In {
		if run := runs[in.ID]; run != nil {
			run.in = &reading.In[i]
		}
	}
	for _, trouble := range reading.Ports {
		for _, port := range h.ports {
			if port.number == trouble.Port {
				port.note(w.round, trouble)
			}
		}
	}
	return health
}

func (w *Watcher) wait(usual time.Duration) time.Duration {
	return usual + time.Duration(len(w.cluster.Nodes))*waitPerHost
}

// reading uses up the totals that a flow's ends have just given.
func (w *Watcher) reading(f *watchedFlow) flow.Reading {
	reading := flow.Reading{Key: f.key, Err: w.obstacle(f)}
	if f.run == nil || !f.ready() {
		return reading
	}
	out := f.run.out
	in := f.run.in
	f.run.out = nil
	f.run.in = nil
	if out == nil || f.to.host.slow || f.overUD() && in == nil {
		return reading
	}
	void := isRecent(max(f.from.host.troubled, f.to.host.troubled, f.to.overflowed), w.round)
	f.run.settle(&reading, out, in, void)
	reading.Timing = f.timing()
	if !void {
		busy := isRecent(max(f.from.host.busy, f.to.host.busy), w.round)
		reading.Trips = tripsOf(out.Trips, reading.Timing, busy)
	}
	if out.Problem != "" {
		reading.Err = &flow.Error{Cause: flow.SenderRefused, Err: f.from.rank.Wrap(errors.New(out.Problem))}
		if out.PortTaken {
			reading.Err.Cause = flow.PortTaken
		}
	}
	return reading
}

// obstacle says why a flow cannot be probed, or is nil.
func (w *Watcher) obstacle(f *watchedFlow) *flow.Error {
	for _, port := range []int{f.key.From, f.key.To} {
		rank := w.cluster.Ranks[port]
		if lost := rank.Node.Lost(); lost != nil {
			return &flow.Error{Cause: flow.HostLost, Err: rank.Wrap(lost)}
		}
	}
	switch {
	case f.flowPlan != nil && f.from.failure != nil:
		return &flow.Error{Cause: flow.SenderRefused, Err: f.from.failure}
	case f.flowPlan != nil && f.to.failure != nil:
		return &flow.Error{Cause: flow.ReceiverRefused, Err: f.to.failure}
	}
	return f.refusal
}

// Close stops all probes. A host that does not answer stops its own when the connection ends.
func (w *Watcher) Close(ctx context.Context) {
	cluster.All(w.cluster.Nodes, func(_ int, n *cluster.Node) {
		if h := w.hosts[n]; h != nil {
			_, _ = protocol.WatchEnd.Call(ctx, h.client, protocol.WatchSession, w.wait(openWait), protocol.Nothing{})
		}
	})
	clear(w.flows)
	clear(w.hosts)
}
