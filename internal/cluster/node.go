package cluster

import (
	"context"
	"net/netip"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/host"
)

// InProcess starts an agent in this process. address, if valid, is this host's on the way to its peer.
func InProcess(system host.System, address netip.Addr) *Node {
	near, far := control.Pipe()
	n := &Node{served: make(chan struct{})}
	n.Join(near, system.Facts().Name)
	go func() {
		defer close(n.served)
		options := agent.Options{Access: agent.Owner, System: system, Address: address}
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
