package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/rdma"
)

// syncClock measures a host's clock by the quickest of a few round trips.
func (n *Node) syncClock(ctx context.Context) error {
	const trips = 5
	for trip := range trips {
		sent := rdma.Now()
		theirs, err := Ask(ctx, n, protocol.Clock, protocol.Nothing{})
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		if offset, doubt := offsetOf(sent, theirs, rdma.Now()); trip == 0 || doubt < n.Doubt {
			n.Offset, n.Doubt = offset, doubt
		}
	}
	return nil
}

// offsetOf takes their clock to have been read half way through a round trip.
func offsetOf(sent, theirs, answered int64) (offset, doubt int64) {
	half := (answered - sent) / 2
	return theirs - sent - half, half
}

// SyncClocks also gives how long a start message may take to reach every host.
func SyncClocks(ctx context.Context, nodes []*Node) (lead time.Duration, err error) {
	began := time.Now()
	if err := Each(ctx, nodes, func(ctx context.Context, n *Node) error { return n.syncClock(ctx) }); err != nil {
		return 0, err
	}
	// Agents on one kernel read one clock, as long as the measurements agree with that.
	first := nodes[0]
	if !slices.ContainsFunc(nodes, func(n *Node) bool {
		boot := n.Offer.Facts.BootID
		return boot == "" || boot != first.Offer.Facts.BootID || max(n.Offset-first.Offset, first.Offset-n.Offset) > n.Doubt+first.Doubt
	}) {
		for _, n := range nodes {
			n.Offset, n.Doubt = first.Offset, 0
		}
	}
	return time.Since(began) + 5*time.Millisecond, nil
}
