package cluster

import (
	"context"
	"slices"

	"stride/internal/agent/protocol"
	"stride/internal/control"
)

// Recall gives a new node for the host at an index: a new agent if old is lost, and otherwise the same one,
// surveyed again. It is for a cluster that shares its servers, and whose launcher is lasting. It changes nothing
// in the cluster, so it may run beside other work.
func (c *Cluster) Recall(ctx context.Context, config Config, index int, old *Node) (*Node, error) {
	if old.Lost() == nil {
		n := &Node{Name: old.Name, Login: old.Login, Client: old.Client, conn: old.conn}
		return n.surveyed(ctx, config, index)
	}
	conn, err := c.job.Restart(ctx, index)
	if err != nil {
		return nil, err
	}
	return old.Successor(ctx, config, index, conn)
}

// Successor is the node of the same host's next agent. It takes the connection over.
func (n *Node) Successor(ctx context.Context, config Config, index int, conn *control.Conn) (*Node, error) {
	next := &Node{Name: n.Name, Login: n.Login}
	next.Join(conn, "")
	_, _ = Ask(ctx, next, protocol.Share, protocol.Nothing{}) // the survey fails in the same way
	return next.surveyed(ctx, config, index)
}

func (n *Node) surveyed(ctx context.Context, config Config, index int) (*Node, error) {
	n.findPorts(ctx, config, index, len(config.Hosts))
	if err := n.Lost(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// Replace puts a node from Recall in its place. Its ports get the numbers that they had, and new ones the next.
// A port that has not come back stays a rank of the old node.
func (c *Cluster) Replace(index int, n *Node) {
	old := c.Nodes[index]
	if old.conn != n.conn {
		old.Close()
	}
	c.Nodes[index] = n
	for _, r := range n.Ranks {
		isSame := func(known *Rank) bool { return known.Node.index == index && known.Name() == r.Name() }
		if number := slices.IndexFunc(c.Ranks, isSame); number >= 0 {
			c.Ranks[number] = r
		} else {
			c.Ranks = append(c.Ranks, r)
		}
	}
}

// Index is the node's place among the cluster's, once it has been surveyed.
func (n *Node) Index() int { return n.index }
