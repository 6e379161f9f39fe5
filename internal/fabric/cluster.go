// Package fabric is the coordinator of a run on many hosts: it gathers agents, connects their ranks,
// starts them together and merges what they measured. Only one goroutine touches the recorder.
package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/fabric/launch"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/protocol"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// callTimeout bounds a call that moves no data.
const callTimeout = 2 * time.Minute

// Cluster is the hosts of one run.
type Cluster struct {
	nodes    []*node
	ranks    []*rank
	fleet    *launch.Fleet
	sessions atomic.Uint64
}

// node is a launched agent.
type node struct {
	name   string
	conn   *control.Conn
	client *protocol.Client
	// absent says why the agent never joined, and problem why it has no port.
	absent, problem error
	// choices holds the local options that the host was given.
	choices spec.Spec
	protocol.SurveyReply
	ranks []*rank
	// offset is the agent's clock less the coordinator's, to within doubt.
	offset, doubt int64
}

// rank is one port.
type rank struct {
	node *node
	// offer holds this port alone.
	offer  route.Offer
	device *host.Device
	port   *host.Port
	// shared is set where local ranks have one port between them, so that its counters are no one rank's.
	shared bool
}

func newCluster(hosts []string) *Cluster {
	c := new(Cluster)
	for _, name := range hosts {
		c.nodes = append(c.nodes, &node{name: shortName(name)})
	}
	return c
}

func (n *node) join(conn *control.Conn, name string) {
	n.conn, n.client, n.name = conn, protocol.NewClient(conn), cmp.Or(n.name, name)
}

// lost says why a host is out of reach, or is nil.
func (n *node) lost() error {
	if n.conn == nil {
		return n.absent
	}
	return context.Cause(n.conn.Context())
}

func (r *rank) name() spec.DeviceName {
	if len(r.device.Ports) == 1 {
		return spec.DeviceName{Name: r.device.Name}
	}
	return spec.DeviceName{Name: r.device.Name, Port: r.port.Number}
}

func (r *rank) String() string { return r.node.name + "/" + r.name().String() }

// each calls do for all the items at once. The first error cancels the rest, and is returned.
func each[T any](ctx context.Context, items []T, do func(ctx context.Context, item T) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var running sync.WaitGroup
	var first atomic.Pointer[error]
	for _, item := range items {
		running.Go(func() {
			if err := do(ctx, item); err != nil && first.CompareAndSwap(nil, &err) {
				cancel(err)
			}
		})
	}
	running.Wait()
	if err := first.Load(); err != nil {
		return *err
	}
	return nil
}

// all calls do for all the items at once, where one's failure is no concern of the others.
func all[T any](items []T, do func(i int, item T)) {
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { do(i, item) })
	}
	running.Wait()
}

// ask makes a call that should be answered promptly.
func ask[Request, Reply any](ctx context.Context, n *node, method protocol.Method[Request, Reply], request Request) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return method.Call(ctx, n.client, request)
}

func (c *Cluster) live() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.conn == nil || n.lost() != nil })
}

// survey learns each host's ports, and numbers the ranks: host by host, and within one by PCI address.
func (c *Cluster) survey(ctx context.Context, config Config) error {
	local := config.Launch.Method == launch.Local
	request := protocol.SurveyRequest{Choices: config.Spec.Only(spec.Local), Traffic: config.Spec.Only(spec.Shared), Doctor: config.Doctor}
	all(c.live(), func(_ int, n *node) {
		n.choices = request.Choices
		n.SurveyReply, n.problem = ask(ctx, n, protocol.Survey, request)
		if n.Offer.Facts.Name = n.name; n.Problem != "" {
			n.problem = errors.New(n.Problem)
		} else if n.Offer.Fallback && (!local || spec.MinBandwidth.In(config.Spec)) {
			n.problem = errFallback
		}
	})
	for i, n := range c.nodes {
		if n.problem != nil {
			continue
		}
		n.findRanks()
		// Local ranks are one port each, as if each were a host.
		if local && len(n.ranks) > 0 {
			n.ranks = n.ranks[i%max(1, min(n.Offer.Rails, len(n.ranks))):][:1]
			n.ranks[0].shared = n.Offer.Rails < len(c.nodes)
		}
		c.ranks = append(c.ranks, n.ranks...)
	}
	return context.Cause(ctx)
}

func (n *node) findRanks() {
	for i, candidate := range n.Offer.Candidates {
		r := &rank{node: n, offer: n.Offer, device: n.Offer.Facts.Device(candidate.Device)}
		r.offer.Candidates, r.offer.Rails = n.Offer.Candidates[i:i+1], 0
		if r.device != nil && r.device.Port(candidate.Port) != nil {
			r.port, n.ranks = r.device.Port(candidate.Port), append(n.ranks, r)
		}
	}
	if n.Offer.Rails == 0 {
		slices.SortStableFunc(n.ranks, func(a, b *rank) int { return cmp.Compare(a.slot(), b.slot()) })
	}
}

func (r *rank) slot() string {
	if r.device.PCI == nil {
		return r.device.Name
	}
	return r.device.PCI.Address
}

// Ranks lists the ports that take part.
func (c *Cluster) Ranks() []plan.Rank {
	ranks := make([]plan.Rank, len(c.ranks))
	for i, r := range c.ranks {
		ranks[i] = plan.Rank{Host: r.node.name, Device: r.name()}
	}
	return ranks
}

// Record adds the hosts that joined to the run.
func (c *Cluster) Record(rec *result.Recorder) {
	for _, n := range c.nodes {
		if n.conn != nil {
			rec.AddHost(n.Offer.Facts.Record())
		}
	}
}

// Close sends the agents home, and returns once their launchers have ended.
func (c *Cluster) Close() {
	patience := 5 * time.Second
	if len(c.live()) < len(c.nodes) {
		patience = time.Second // a launcher that has not delivered will not end by itself
	}
	all(c.nodes, func(_ int, n *node) {
		if n.conn != nil {
			_ = n.conn.Close()
		}
	})
	if c.fleet != nil {
		c.fleet.Stop(patience)
	}
}

// syncClock measures a host's clock by the quickest of a few round trips.
func (n *node) syncClock(ctx context.Context) error {
	const trips = 5
	for trip := range trips {
		sent := rdma.Now()
		theirs, err := ask(ctx, n, protocol.Clock, protocol.Nothing{})
		if err != nil {
			return fmt.Errorf("%s: %w", n.name, err)
		}
		if half := (rdma.Now() - sent) / 2; trip == 0 || half < n.doubt {
			n.offset, n.doubt = theirs-sent-half, half
		}
	}
	return nil
}

// syncClocks also gives how long a start message may take to reach every host.
func syncClocks(ctx context.Context, nodes []*node) (lead time.Duration, err error) {
	began := time.Now()
	if err := each(ctx, nodes, func(ctx context.Context, n *node) error { return n.syncClock(ctx) }); err != nil {
		return 0, err
	}
	// Agents on one kernel read one clock, as long as the measurements agree with that.
	first := nodes[0]
	if !slices.ContainsFunc(nodes, func(n *node) bool {
		boot := n.Offer.Facts.BootID
		return boot == "" || boot != first.Offer.Facts.BootID || max(n.offset-first.offset, first.offset-n.offset) > n.doubt+first.doubt
	}) {
		for _, n := range nodes {
			n.offset, n.doubt = first.offset, 0
		}
	}
	return time.Since(began) + 5*time.Millisecond, nil
}

// crowded finds the machines that lack a core for each of the two threads of every one of these ranks.
func crowded(ranks []*rank) map[string]bool {
	threads, machines := map[string]int{}, map[string]bool{}
	for _, r := range ranks {
		facts := &r.node.Offer.Facts
		threads[r.machine()] += 2
		needed := threads[r.machine()]
		if needed > len(host.ParseCPUs(facts.AllowedCPUs)) || facts.CPUQuota > 0 && float64(needed) > facts.CPUQuota {
			machines[r.machine()] = true
		}
	}
	return machines
}

func (r *rank) machine() string { return cmp.Or(r.node.Offer.Facts.BootID, r.node.name) }

// counts is how far the counters of each rank's port rose.
type counts map[*rank]map[diagnose.Meaning]uint64

// readCounters takes the hosts' counters since the last reading. A host that does not answer has none.
func readCounters(ctx context.Context, nodes []*node, slow bool) (counts, []result.Finding) {
	replies := make([]protocol.CountersReply, len(nodes))
	all(nodes, func(i int, n *node) {
		replies[i], _ = ask(ctx, n, protocol.Counters, protocol.CountersRequest{Slow: slow})
	})
	read := counts{}
	var findings []result.Finding
	for i, n := range nodes {
		for _, r := range n.ranks {
			if !r.shared {
				read[r] = replies[i].Ports[host.PortSource(r.device.Name, r.port.Number)]
			}
		}
		for _, finding := range replies[i].Findings {
			finding.Host = n.name
			findings = append(findings, finding)
		}
	}
	return read, findings
}
