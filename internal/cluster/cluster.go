// Package cluster is the hosts of a run as its coordinator sees them: it gathers their agents, learns
// their ports and clocks, and calls them all at once. Package pair drives two nodes, and package fabric all.
//
// A node is one host's agent, a rank one of its ports, and a rail the ranks that should reach each
// other, usually one on each host. Each and All run a goroutine for each item, which writes only to
// that item, so nodes and ranks need no lock.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/plan"
	"stride/internal/launch"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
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

// Node is one agent: launched, dialled, or in this process.
type Node struct {
	Name string
	// Client is nil if the agent never joined, and absent then says why.
	Client *control.Client
	conn   *control.Conn
	absent error
	// Unusable says why the host has no port to test.
	Unusable error
	// Choices holds the local options that the host was given.
	Choices spec.Spec
	protocol.SurveyReply
	Ranks        []*Rank
	MissingPorts []*MissingPort
	// Clock is as of the last SyncClocks.
	Clock Clock
	// served is nil unless the agent runs in this process, and is closed when it has ended.
	served   chan struct{}
	sessions atomic.Uint64
}

// Join takes over the connection of the node's agent. A nameless node is called what its agent says.
func (n *Node) Join(conn *control.Conn, name string) {
	n.conn = conn
	n.Client = control.NewClient(conn)
	n.Name = cmp.Or(n.Name, name)
}

// OnLoss calls do, with an error that names the host, if a node that has joined is lost before stop is called.
func (n *Node) OnLoss(do func(error)) (stop func() bool) {
	return context.AfterFunc(n.conn.Context(), func() { do(fmt.Errorf("%s: %w", n.Name, n.Lost())) })
}

// Lost says why a host is out of reach, or is nil.
func (n *Node) Lost() error {
	if n.conn == nil {
		return n.absent
	}
	return context.Cause(n.conn.Context())
}

// Live lists the nodes that are within reach.
func (c *Cluster) Live() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.conn == nil || n.Lost() != nil })
}

// Survey learns each host's ports, and numbers the ranks: host by host, and within one by PCI address.
// It fails where no host answers, or where none can take the user's choices.
func (c *Cluster) Survey(ctx context.Context, config Config) error {
	local := config.Local
	request := protocol.SurveyRequest{
		Choices: config.Spec.Only(spec.Local), Traffic: config.Spec.Only(spec.Shared),
		Doctor: config.Doctor, Baseline: config.Baseline,
	}
	mayFallBack := local && !spec.MinBandwidth.In(config.Spec)
	All(c.Live(), func(_ int, n *Node) {
		n.Unusable = n.survey(ctx, request, mayFallBack)
	})
	for i, n := range c.Nodes {
		if n.Unusable != nil {
			continue
		}
		if local && len(n.Ranks) > 0 {
			// Each local agent gets one port. Those named by -d are dealt out in turn; without -d, all use the first.
			port := i % max(1, min(n.Offer.Rails, len(n.Ranks)))
			n.Ranks = n.Ranks[port : port+1]
			n.MissingPorts = nil
			n.Ranks[0].Shared = n.Offer.Rails < len(c.Nodes)
		}
		c.Ranks = append(c.Ranks, n.Ranks...)
	}
	return cmp.Or(context.Cause(ctx), c.Deserted(), c.Refusal())
}

// survey finds the host's ranks, or says why it has none.
func (n *Node) survey(ctx context.Context, request protocol.SurveyRequest, mayFallBack bool) (err error) {
	n.Choices = request.Choices
	n.SurveyReply, err = Ask(ctx, n, protocol.Survey, request)
	n.Offer.Facts.Name = n.Name
	switch {
	case err != nil:
		return err
	case n.Problem != "":
		return &control.Error{Cause: n.Cause, Message: n.Problem}
	case n.Offer.Fallback && !mayFallBack:
		return errFallback
	}
	n.findRanks()
	if len(n.Ranks) == 0 {
		ports := strings.Join(n.Offer.Inventory.Describe(), "; ")
		return fmt.Errorf("it has no working fabric port: %s; run stride doctor there, or name ports with -d", ports)
	}
	return nil
}

// findRanks makes a rank of each port that -d names, or else of each working fabric port.
func (n *Node) findRanks() {
	if n.Offer.Rails > 0 || n.Offer.Fallback {
		for i := range n.Offer.Candidates {
			n.addRank(i, i)
		}
		return
	}
	for place, member := range n.Offer.Members(n.Offer.Port) {
		if member.Works {
			isMember := func(c route.Candidate) bool { return c.Device == member.Device && c.Port == member.Port }
			n.addRank(slices.IndexFunc(n.Offer.Candidates, isMember), place)
			continue
		}
		port := n.Offer.Inventory.Find(member.Device, member.Port)
		reason := cmp.Or(n.Offer.Unusable[port.String()], port.Reason)
		n.MissingPorts = append(n.MissingPorts, &MissingPort{FabricPort: member, Node: n, Reason: reason, place: place})
	}
}

func (n *Node) addRank(candidate, place int) {
	offered := n.Offer.Candidates[candidate]
	device := n.Offer.Facts.Device(offered.Device)
	if device == nil || device.Port(offered.Port) == nil {
		return
	}
	r := &Rank{Node: n, Offer: n.Offer, Device: device, Port: device.Port(offered.Port), place: place}
	r.Offer.Candidates = n.Offer.Candidates[candidate : candidate+1]
	r.Offer.Rails = 0
	n.Ranks = append(n.Ranks, r)
}

// NewSession picks a number that no other session of the run has.
func (c *Cluster) NewSession() control.Session { return control.Session(c.sessions.Add(1)) }

// PlanRanks lists the ports as a plan knows them.
func (c *Cluster) PlanRanks() []plan.Rank {
	ranks := make([]plan.Rank, len(c.Ranks))
	for i, r := range c.Ranks {
		ranks[i] = plan.Rank{Host: r.Node.Name, Device: r.Name()}
	}
	return ranks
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
	All(c.Nodes, func(_ int, n *Node) {
		n.Close()
	})
	if c.job != nil {
		c.job.Stop(grace)
	}
}

// Stopped is an error if agents left because this process was frozen, which is no fault of their hosts.
func (c *Cluster) Stopped() error {
	for _, n := range c.Nodes {
		if err := n.Lost(); errors.Is(err, control.ErrStopped) {
			return err
		}
	}
	return nil
}

// Missing is an error that names the hosts that are lost or have no port, or nil.
func (c *Cluster) Missing() error {
	names, first := c.missing()
	if len(names) > 1 {
		first = fmt.Errorf("%s cannot take part; %w", hostlist.Brief(names), first)
	}
	return cmp.Or(c.Stopped(), first)
}

func (c *Cluster) missing() (names []string, first error) {
	for _, n := range c.Nodes {
		if err := cmp.Or(n.Lost(), n.Unusable); err != nil {
			names = append(names, n.Name)
			first = cmp.Or(first, fmt.Errorf("%s: %w", n.Name, err))
		}
	}
	return names, first
}

var errFallback = &control.Error{
	Cause:   control.Usage,
	Message: "it shows no RDMA device; run stride doctor there, or give -d soft0 to measure TCP",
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
