// Package cluster is the hosts of a run as its coordinator sees them: it gathers their agents, learns
// their ports and clocks, and calls them all at once. Package pair drives two nodes, and package fabric all.
//
// A node is one host's agent, a rank one of its ports, and a rail the ranks that should reach each
// other, usually one on each host. Each and All run a goroutine for each item, which writes only to
// that item, so nodes and ranks need no lock.
package cluster

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"stride/internal/control"
	"stride/internal/fabric/plan"
	"stride/internal/launch"
	"stride/internal/result"
)

// Cluster is the hosts of one run.
type Cluster struct {
	Nodes []*Node
	Ranks []*Rank
	job   *launch.Job
	// advice says what to check if no agent starts.
	advice   string
	sessions atomic.Uint64
}

// Live lists the nodes that are within reach.
func (c *Cluster) Live() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.conn == nil || n.Lost() != nil })
}

// NewSession picks a number that no other session of the run has.
func (c *Cluster) NewSession() control.Session { return control.Session(c.sessions.Add(1)) }

// PlanRanks lists the ports as a plan knows them.
func (c *Cluster) PlanRanks() []plan.Rank {
	ranks := make([]plan.Rank, len(c.Ranks))
	for i, r := range c.Ranks {
		ranks[i] = plan.Rank{Host: r.Node.Name, Device: r.Name()}
	}
	for rail, members := range c.Rails() {
		for _, member := range members {
			ranks[member].Rail = rail
		}
	}
	return ranks
}

// Labels gives each host's labels in Kubernetes by its name, and is empty under other launchers.
func (c *Cluster) Labels() map[string]map[string]string {
	byName := map[string]map[string]string{}
	if c.job == nil {
		return byName
	}
	for host, labels := range c.job.Labels {
		byName[c.Nodes[host].Name] = labels
	}
	return byName
}

// Record adds the hosts that joined to the run, and says what was chosen for the user.
func (c *Cluster) Record(rec *result.Recorder) {
	for _, n := range c.Nodes {
		if n.conn != nil {
			rec.AddHost(n.Offer.Facts.Record())
		}
	}
	rec.AddFindings(slices.Concat(c.leftOut(), c.onControlNetwork())...)
}

const (
	// launcherGrace is how long srun, mpirun or ssh gets to end by itself once its agents have.
	launcherGrace = 5 * time.Second
	// stuckLauncherGrace applies where a host is lost, since the launcher may then never end by itself.
	stuckLauncherGrace = time.Second
)

// Close ends the agents, and returns once their launchers have ended.
func (c *Cluster) Close() {
	grace := launcherGrace
	if len(c.Live()) < len(c.Nodes) {
		grace = stuckLauncherGrace
	}
	All(c.Nodes, func(_ int, n *Node) { n.Close() })
	if c.job != nil {
		c.job.Stop(grace)
	}
}

// HostWith gives, as a mapping's target, the port that has an address.
func (c *Cluster) HostWith(address netip.Addr) (string, bool) {
	i := slices.IndexFunc(c.Ranks, func(r *Rank) bool {
		isIt := func(own netip.Prefix) bool { return own.Addr() == address }
		return slices.ContainsFunc(r.Offer.Candidates[0].Addresses, isIt)
	})
	if i < 0 {
		return "", false
	}
	return c.Ranks[i].String(), true
}
