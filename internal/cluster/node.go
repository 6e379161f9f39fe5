package cluster

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync/atomic"

	"stride/internal/agent"
	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/spec"
)

// Node is one agent: launched, dialled, or in this process.
type Node struct {
	Name string
	// Login is the host as the user named it, with any user name. It is empty where the agent brought its name.
	Login string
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
	index int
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

// IsWithheld reports whether the host is out of reach only because it is drained or cordoned.
// Such a host is never blamed, and a run that lacks it never passes.
func (n *Node) IsWithheld() bool { return control.CauseOf(n.absent) == control.Withheld }

// Unfit says why a host cannot take part: it is out of reach, or has no port to test. Otherwise it is nil.
func (n *Node) Unfit() error { return cmp.Or(n.Lost(), n.Unusable) }

// InProcess starts an agent in this process. address, if valid, is this host's on the way to its peer.
func InProcess(system host.System, address netip.Addr) *Node {
	return InProcessWith(agent.Options{System: system, Address: address})
}

// InProcessWith is InProcess for an agent with more options.
func InProcessWith(options agent.Options) *Node {
	options.Access = agent.Owner
	near, far := control.Pipe()
	n := &Node{served: make(chan struct{})}
	n.Join(near, options.System.Facts().Name)
	go func() {
		defer close(n.served)
		_ = agent.Serve(context.Background(), far, options) // its errors reach the coordinator as replies
		_ = far.Close()
	}()
	return n
}

// NewSession picks a number that none of the node's other ends has.
func (n *Node) NewSession() control.Session { return control.Session(n.sessions.Add(1)) }

// Close leaves the agent. For one in this process, it waits a little for it to let go of its devices.
func (n *Node) Close() {
	if n.conn != nil {
		_ = n.conn.Close() // never fails
	}
	if n.served != nil {
		<-n.served
	}
}
