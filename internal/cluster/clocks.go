package cluster

import (
	"context"
	"fmt"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/rdma"
)

const (
	// clockTrips is enough round trips for one to meet no queue and no scheduler.
	clockTrips = 8
	// startMargin is added to a start's lead for the threads to wake.
	startMargin = 5 * time.Millisecond
)

// Clock is an agent's clock less the coordinator's, in nanoseconds. The truth is within Error of Offset.
type Clock struct{ Offset, Error int64 }

// ReadClock measures the agent's clock by the quickest of a few round trips. If the timeout passes or
// ctx ends, it returns at once.
func (n *Node) ReadClock(ctx context.Context, timeout time.Duration) (Clock, error) {
	var best Clock
	if n.served != nil {
		return best, nil // it is this process's own
	}
	for trip := range clockTrips {
		sent := rdma.Now()
		theirs, err := protocol.Clock.CallOrAbandon(ctx, n.Client, timeout, protocol.Nothing{})
		if err != nil {
			return Clock{}, err
		}
		clock := clockOf(sent, theirs, rdma.Now())
		if trip == 0 || clock.Error < best.Error {
			best = clock
		}
	}
	return best, nil
}

// clockOf takes their clock to have been read half way through a round trip.
func clockOf(sent, theirs, answered int64) Clock {
	half := (answered - sent) / 2
	return Clock{Offset: theirs - sent - half, Error: half}
}

// SyncClocks sets each node's Clock, and gives how long a start message may take to reach every host.
func SyncClocks(ctx context.Context, nodes []*Node) (lead time.Duration, err error) {
	began := time.Now()
	err = Each(ctx, nodes, func(ctx context.Context, n *Node) error {
		clock, err := n.ReadClock(ctx, callTimeout)
		if err != nil {
			return fmt.Errorf("%s: %w", n.Name, err)
		}
		n.Clock = clock
		return nil
	})
	if err != nil {
		return 0, err
	}
	if shareAClock(nodes) {
		shared := Clock{Offset: nodes[0].Clock.Offset}
		for _, n := range nodes {
			n.Clock = shared
		}
	}
	return time.Since(began) + startMargin, nil
}

// shareAClock reports whether the agents run on one kernel, and the measurements agree with that.
func shareAClock(nodes []*Node) bool {
	first := nodes[0]
	for _, n := range nodes {
		boot := n.Offer.Facts.BootID
		apart := max(n.Clock.Offset-first.Clock.Offset, first.Clock.Offset-n.Clock.Offset)
		if boot == "" || boot != first.Offer.Facts.BootID || apart > n.Clock.Error+first.Clock.Error {
			return false
		}
	}
	return true
}
