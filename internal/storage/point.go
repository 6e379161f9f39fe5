package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// longestTick bounds how coarsely a window can be trimmed, and how long a stop takes.
	longestTick = 100 * time.Millisecond
	// startMargin is added to the lead of a start, for a busy client to wake its threads.
	startMargin = 20 * time.Millisecond
	// stopGrace is how long the I/O and the flush under way may take after an interrupt.
	stopGrace = 8 * time.Second
	// progressTicks is how often progress is shown.
	progressTicks = 2
)

// ticksOf divides an interval into equal ticks.
func ticksOf(interval time.Duration) (tick time.Duration, perInterval int) {
	perInterval = int((interval + longestTick - 1) / longestTick)
	return interval / time.Duration(perInterval), perInterval
}

func (r *run) measurePoint(ctx context.Context, point result.Point) error {
	if err := r.warmUp(ctx, point.SizeBytes); err != nil {
		return err
	}
	window := r.window(point.SizeBytes)
	if err := r.start(ctx, window, len(r.clients) > 1); err != nil {
		return err
	}
	builder := newPointBuilder(r, point, window)
	err := r.follow(ctx, builder.add)
	if err == nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil && r.Write && spec.Verify.Of(r.Spec) {
		err = r.untilOneFails(ctx, func(ctx context.Context, c *client) error {
			_, err := protocol.StorageCheck.Call(ctx, c.Client, 0, protocol.Nothing{})
			return err
		})
	}
	// After a failure, this is the point as it was last saved.
	measured := builder.latest
	if measured == nil || measured.point.Messages == 0 {
		return err
	}
	point = measured.point
	point.Partial = err != nil
	interrupted := ctx.Err() != nil
	point.Verified = spec.Verify.Of(r.Spec) && (err == nil || interrupted && !r.Write)
	r.rec.AddPoint(point)
	if err == nil || interrupted {
		r.rec.AddChecks(diagnose.StorageLimits(r.Spec, &point, measured.parts)...)
	}
	r.addFindings(point.Test, func(c *client) []result.Finding {
		return c.pointFindings(measured.totals[c.number], point.SizeBytes)
	})
	r.rec.AddFindings(measured.findings...)
	return err
}

func (r *run) window(size uint64) protocol.StorageWindow {
	window := protocol.StorageWindow{Size: size, Duration: spec.Duration.Of(r.Spec)}
	if spec.Count.In(r.Spec) {
		window.Count = uint64(spec.Count.Of(r.Spec))
		window.Duration = spec.Forever
	}
	tick, perInterval := ticksOf(spec.Interval.Of(r.Spec))
	window.Tick = tick
	window.TotalsTicks = int(result.CheckpointEvery / tick)
	if spec.Interval.In(r.Spec) {
		window.IntervalTicks = perInterval
	}
	return window
}

// warmUp flushes even if it is empty, so that the point does not pay for earlier writes.
func (r *run) warmUp(ctx context.Context, size uint64) error {
	window := protocol.StorageWindow{Size: size, Duration: spec.WarmUp.Of(r.Spec), Tick: longestTick}
	if err := r.start(ctx, window, false); err != nil {
		return err
	}
	err := r.follow(ctx, func([]protocol.StorageReading) {})
	return errors.Join(err, context.Cause(ctx))
}

// start opens a window on every client: together at one instant, or else as soon as each is told.
func (r *run) start(ctx context.Context, window protocol.StorageWindow, together bool) error {
	var at int64
	if together {
		nodes := make([]*cluster.Node, len(r.clients))
		for i, c := range r.clients {
			nodes[i] = c.Node
		}
		lead, err := cluster.SyncClocks(ctx, nodes)
		if err != nil {
			return cluster.RootCause(ctx, nodes, err)
		}
		at = rdma.Now() + int64(lead+startMargin)
	}
	return r.onAll(ctx, func(c *client) error {
		own := window
		if together {
			own.At = at + c.Clock.Offset
		}
		_, err := cluster.Ask(ctx, c.Node, protocol.StorageStart, own)
		return err
	})
}

// follow passes on all clients' readings of each tick, until the last. One that has ended keeps its last
// reading. When ctx ends, the clients are stopped, and still give their figures.
func (r *run) follow(ctx context.Context, add func([]protocol.StorageReading)) error {
	reading, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(stopGrace, giveUp) })()
	waiting := make([][]protocol.StorageReading, len(r.clients))
	current := make([]protocol.StorageReading, len(r.clients))
	for slices.ContainsFunc(current, isUnderWay) {
		stop := ctx.Err() != nil
		err := r.onAll(reading, func(c *client) (err error) {
			queue := &waiting[c.number]
			if current[c.number].Last {
				current[c.number].Interval = nil // it has been counted
				return nil
			}
			if len(*queue) == 0 {
				*queue, err = c.read(reading, stop)
				if err != nil {
					return err
				}
			}
			current[c.number] = (*queue)[0]
			*queue = (*queue)[1:]
			return nil
		})
		if err != nil {
			return err
		}
		add(current)
	}
	return nil
}

func isUnderWay(reading protocol.StorageReading) bool { return !reading.Last }

func (c *client) read(ctx context.Context, stop bool) ([]protocol.StorageReading, error) {
	// Far longer than a tick and the lead of a start. An agent reports storage that hangs by itself.
	const timeout = 10 * time.Minute
	readings, err := protocol.StorageRead.CallOrAbandon(ctx, c.Client, timeout, stop)
	if err != nil {
		return nil, err
	}
	parts := len(c.layout.Parts)
	isMalformed := func(r protocol.StorageReading) bool {
		if r.Totals == nil {
			return r.Last || len(r.Messages) != parts
		}
		return len(r.Messages) != parts || len(r.Totals.Parts) != parts || r.Totals.Latency == nil
	}
	if len(readings) == 0 || slices.ContainsFunc(readings, isMalformed) {
		return nil, fmt.Errorf("its readings are not those of its folders: %w", control.ErrProtocol)
	}
	return readings, nil
}
