// Package pair coordinates a test between two ends. It touches no device: it takes two nodes of a
// cluster through the steps of package protocol, wherever they run, and turns what they answer into
// points and findings.
//
// A test starts at Client.Run, in session.go. ports.go chooses its rails, tune.go and plan.go divide it
// among workers, measure.go and watch.go run its phases, and totals.go adds them up. experiments.go then
// decides whether to ask why it was slow, and trial.go runs the traffic that package diagnose asks for.
//
// A rail is one port at each end, and a worker one thread's QPs on a rail. A phase is one start and
// stop of some workers. A point is the result at one message size: a phase for each path, added up.
package pair

import (
	"cmp"
	"context"
	"net/netip"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/devices"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	client = protocol.Client
	server = protocol.Server
)

// cleanUpTimeout bounds the steps that tidy up after a failure, so that Ctrl-C is prompt.
const cleanUpTimeout = 3 * time.Second

// Client runs tests, one at a time, between two nodes. Clients on different nodes may run at once.
type Client struct {
	ends [2]*remote
	// owned lists the nodes that Close closes.
	owned []*cluster.Node
	// loopback is set where one host's ports are both ends.
	loopback bool
	// sharesChoices is set where local options, such as -d, hold for the server too.
	sharesChoices bool
	// usesNodeNames is set where the ends go by their nodes' names, and not by what their hosts call themselves.
	usesNodeNames bool
	// clocks are the ends' as last read.
	clocks [2]cluster.Clock
	// probed holds what was wrong with each rail that was probed, or "".
	probed map[probeKey]string
	// studies holds what is known of each test's or sweep's slowness.
	studies map[string]*study
}

// Between returns a client of two nodes that have joined, which stay the caller's. A test's local
// options hold for both, unless --remote-device or --remote-gpu says otherwise for the server.
func Between(clientNode, serverNode *cluster.Node) *Client {
	c := &Client{loopback: clientNode == serverNode, sharesChoices: true, usesNodeNames: true}
	for i, node := range []*cluster.Node{clientNode, serverNode} {
		c.ends[i] = &remote{node: node, session: node.NewSession(), side: protocol.Side(i), host: node.Name}
	}
	return c
}

// NewClient returns a client between this host and the server at the other end of conn, which it then
// owns. A test's local options hold for this host alone.
func NewClient(conn *control.Conn, system host.System) *Client {
	return NewClientAt(cluster.InProcess(system, conn.LocalAddr().Addr()), conn)
}

// NewClientAt is NewClient with this host's node given, which it then owns too.
func NewClientAt(here *cluster.Node, conn *control.Conn) *Client {
	there := new(cluster.Node)
	there.Join(conn, conn.RemoteAddr().Addr().String())
	c := Between(here, there)
	c.owned = []*cluster.Node{here, there}
	c.sharesChoices = false
	c.usesNodeNames = false
	return c
}

// Loopback returns a client that runs both ends in this process. Each opens the device for itself.
func Loopback(system host.System) *Client {
	nodes := []*cluster.Node{cluster.InProcess(system, netip.Addr{}), cluster.InProcess(system, netip.Addr{})}
	c := Between(nodes[client], nodes[server])
	c.owned = nodes
	c.loopback = true
	return c
}

// OnQueued has tell called when the server is busy with other clients' tests. Call it before any test.
func (c *Client) OnQueued(tell func(ahead int)) { c.ends[server].node.Client.Queued = tell }

// Lost says why the connection to an end is over, after which no test can run. Until then it is nil.
func (c *Client) Lost() error { return cmp.Or(c.ends[server].node.Lost(), c.ends[client].node.Lost()) }

// Close leaves the nodes that the client made itself.
func (c *Client) Close() error {
	cluster.All(c.owned, func(_ int, node *cluster.Node) { node.Close() })
	return nil
}

// beginRequest is what an end is told of a test.
func (c *Client) beginRequest(at protocol.Side, name string, test spec.Spec) protocol.BeginRequest {
	request := protocol.BeginRequest{Side: at, Name: name, Spec: test, Builtin: devices.NamesBuiltin(test)}
	if at == client || c.sharesChoices {
		return request
	}
	if spec.IsAll(spec.RemoteDevice.Of(test)) { // a server offers all its ports unasked
		test = test.Without(spec.RemoteDevice.Option)
	}
	request.Spec = test.Only(spec.Shared)
	return request
}

// Survey describes the client's host and the server's, even where no test could start. Of test it
// takes the options that choose devices.
func (c *Client) Survey(ctx context.Context, test spec.Spec) ([2]host.Facts, error) {
	test = surveyed(test)
	timeout := protocol.SetUpTimeout(spec.Spec{}, 0)
	surveys, err := stepSurvey.both(ctx, c, timeout, c.beginRequest(client, "", test), c.beginRequest(server, "", test))
	if err != nil {
		return surveys, err
	}
	for _, end := range c.ends {
		c.settleName(end, &surveys[end.side])
	}
	return surveys, nil
}

// settleName gives an end and its facts the same name.
func (c *Client) settleName(end *remote, facts *host.Facts) {
	if c.usesNodeNames {
		facts.Name = end.node.Name
	}
	end.host = facts.Name
}

// readClocks measures both ends' clocks.
func (c *Client) readClocks(ctx context.Context, timeout time.Duration) error {
	for _, end := range c.ends {
		clock, err := end.node.ReadClock(ctx, timeout)
		if err != nil {
			return end.explain("comparing clocks", err)
		}
		c.clocks[end.side] = clock
	}
	return nil
}

// clientNow is the time by the client's clock, in which a test's times are kept.
func (c *Client) clientNow() int64 { return rdma.Now() + c.clocks[client].Offset }
