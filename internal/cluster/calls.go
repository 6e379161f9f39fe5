package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/fabric/hostlist"
)

// callTimeout bounds a call that moves no data.
const callTimeout = 2 * time.Minute

// Each calls do for all the items at once. The first error cancels the rest, and is returned.
func Each[T any](ctx context.Context, items []T, do func(ctx context.Context, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}

// All calls do for all the items at once, where one's failure is no concern of the others.
func All[T any](items []T, do func(i int, item T)) {
	var running sync.WaitGroup
	for i, item := range items {
		running.Go(func() { do(i, item) })
	}
	running.Wait()
}

// Ask makes a call that should be answered promptly.
func Ask[Request, Reply any](
	ctx context.Context,
	n *Node,
	method control.Method[Request, Reply],
	request Request,
) (Reply, error) {
	return method.Call(ctx, n.Client, callTimeout, request)
}

// RootCause calls the roll after a failure. A dead host's peers fail before its silence is noticed,
// and its loss is the better answer.
func RootCause(ctx context.Context, nodes []*Node, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	All(nodes, func(_ int, n *Node) { _, _ = Ask(ctx, n, protocol.Clock, protocol.Nothing{}) })
	c := Cluster{Nodes: nodes}
	switch names, first := c.absent(); {
	case len(names) > 1:
		err = fmt.Errorf("lost %s; %w", hostlist.Compress(names), first)
	case first != nil:
		err = fmt.Errorf("lost %w", first)
	}
	return cmp.Or(c.Stopped(), err)
}
