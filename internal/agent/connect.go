package agent

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"

	"stride/internal/rdma"
	"stride/internal/route"
)

// connection is how one queue reaches its peers.
type connection struct {
	own   route.End
	paths []rdma.Path
	// managed is set where a connection manager connects the QPs. The queue then accepts on listener,
	// or without one dials the targets.
	managed  bool
	listener rdma.Listener
	targets  []rdma.Target
	nonce    rdma.Nonce
}

func (c connection) connect(ctx context.Context, queue rdma.Queue) error {
	switch {
	case !c.managed:
		return queue.Connect(c.paths)
	case c.listener != nil:
		return queue.Accept(ctx, c.listener, c.nonce, c.paths)
	}
	for i, target := range c.targets {
		c.targets[i].Listener = netip.AddrPortFrom(scoped(target.Listener.Addr(), c.own), target.Listener.Port())
	}
	return queue.Dial(ctx, scoped(c.own.Address, c.own), c.targets, c.nonce, c.paths)
}

// listen opens a connection manager's port on an end's address. Port 0 is any free one.
func listen(device rdma.Device, own route.End, port int) (rdma.Listener, error) {
	return device.Listen(netip.AddrPortFrom(scoped(own.Address, own), uint16(port)))
}

// scoped names the interface that a link-local address needs.
func scoped(addr netip.Addr, own route.End) netip.Addr {
	if addr.IsLinkLocalUnicast() {
		return addr.WithZone(cmp.Or(own.GID.Netdev, own.Address.Zone()))
	}
	return addr
}

// routeOf is what a connection manager chose for a queue, or the zero value.
func routeOf(queue rdma.Queue) rdma.Route {
	if routed, managed := queue.(rdma.Routed); managed {
		return routed.Route()
	}
	return rdma.Route{}
}

// checkOffered keeps a coordinator to the ports that the host's own choices allow.
func checkOffered(offer *route.Offer, own route.End) error {
	isOwn := func(c route.Candidate) bool { return c.Device == own.Device && c.Port == own.Port }
	if !slices.ContainsFunc(offer.Candidates, isOwn) {
		return fmt.Errorf("the client's plan uses %.80q, which this end did not offer", own)
	}
	return nil
}

// postingOf is how a session's queues post. One that gave up the direct path speaks for all.
func postingOf(queues ...rdma.Queue) (posting rdma.Posting) {
	for _, queue := range queues {
		if poster, chooses := queue.(rdma.Poster); chooses && posting.DirectFailure == "" {
			posting = poster.Posting()
		}
	}
	return posting
}
