package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/fabric/hostlist"
	"stride/internal/spec"
)

// keepAliveInterval is well within the 10 minutes after which a server drops a client that asks for nothing.
const keepAliveInterval = time.Minute

// reserveServers waits until the run has every server to itself. Every coordinator takes their turns
// one by one in the order of their IDs, so no two can each hold a turn that the other waits for.
// A server that is lost meanwhile is left for the caller to find.
func (c *Cluster) reserveServers(ctx context.Context, config Config) error {
	if err := c.misconfigured(); err != nil {
		return err
	}
	if err := c.Absent(); err != nil && config.NeedAll {
		return err
	}
	servers, err := c.identifyServers(ctx, config.Notice)
	if err != nil {
		return err
	}
	if config.Share {
		All(c.Live(), func(_ int, n *Node) {
			_, _ = Ask(ctx, n, protocol.Share, protocol.Nothing{}) // the survey fails in the same way
		})
		return context.Cause(ctx)
	}
	defer c.keepAlive(ctx)()
	for _, id := range slices.Sorted(maps.Keys(servers)) {
		n := servers[id]
		// The runs ahead may take any length of time.
		_, err := protocol.Reserve.Call(ctx, n.Client, 0, protocol.Nothing{})
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if control.CauseOf(err).IsRefusal() {
			return &spec.Error{Reason: fmt.Sprintf("%s: %v", n.Name, err)}
		}
	}
	return nil
}

// misconfigured is the user's mistake if a server has another token or release, or a name is unknown.
// That says nothing of a host's health, so a scan must not go on and list it as failed.
func (c *Cluster) misconfigured() error {
	var names []string
	var first error
	for _, n := range c.Nodes {
		if control.CauseOf(n.absent) == control.Usage {
			names = append(names, n.Name)
			first = cmp.Or(first, n.absent)
		}
	}
	if first == nil {
		return nil
	}
	return &spec.Error{Reason: fmt.Sprintf("cannot use %s: %s; %v", hostlist.Brief(names), c.advice, first)}
}

// identifyServers gives the nodes by their servers' IDs. It refuses a server that has two names in the
// run, which would wait for its own turn.
func (c *Cluster) identifyServers(ctx context.Context, notice func(string)) (map[string]*Node, error) {
	nodes := c.Live()
	ids := make([]string, len(nodes))
	All(nodes, func(i int, n *Node) {
		n.Client.Queued = func(ahead int) {
			notice(fmt.Sprintf("%s is busy: waiting for its turn, with %d ahead", n.Name, ahead))
		}
		identity, _ := Ask(ctx, n, protocol.Identify, protocol.Nothing{}) // the survey fails in the same way
		ids[i] = identity.ID
	})
	servers := map[string]*Node{}
	for i, id := range ids {
		if id == "" {
			continue
		}
		if same := servers[id]; same != nil {
			reason := fmt.Sprintf("%s and %s are the same server; name each host once", same.Name, nodes[i].Name)
			return nil, &spec.Error{Reason: reason}
		}
		servers[id] = nodes[i]
	}
	return servers, nil
}

// keepAlive calls the servers now and then, so that those further down the order keep the connection.
func (c *Cluster) keepAlive(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var calling sync.WaitGroup
	calling.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(keepAliveInterval):
				All(c.Live(), func(_ int, n *Node) { _, _ = Ask(ctx, n, protocol.Identify, protocol.Nothing{}) })
			}
		}
	})
	return func() {
		cancel()
		calling.Wait()
	}
}
