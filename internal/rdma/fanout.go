package rdma

import (
	"context"
	"net/netip"
)

// Target is one QP behind a listener.
type Target struct {
	Listener netip.AddrPort
	// QP is the index in the queue that accepts. It travels with the ticket, as Dial's own index does.
	QP int
}

// FanOut is a Queue whose QPs can each dial a different peer. The other ends call Accept as
// usual, so one accepting queue may be filled by many diallers that share a ticket.
type FanOut interface {
	// DialEach is Dial with QP i going to targets[i].
	DialEach(ctx context.Context, from netip.Addr, targets []Target, ticket Ticket, paths []Path) error
}
