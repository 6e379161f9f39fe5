package gds

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// heartbeat shows that a thread's calls still return. One into a dead mount may never do so.
type heartbeat struct {
	// place names what the thread works on.
	place string
	steps atomic.Uint64
}

func (h *heartbeat) step() { h.steps.Add(1) }

// watch does the work for each heartbeat at once. The first error cancels the rest, and is returned. It gives
// up on work that makes no step within the job's timeout, which then keeps the files and buffers from being freed.
func (b *Bench) watch(ctx context.Context, beats []*heartbeat, work func(ctx context.Context, i int) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type outcome struct {
		index int
		err   error
	}
	type progress struct {
		steps uint64
		// idle counts the checks since the steps changed. Unlike a time, it stands still with this process.
		idle int
	}
	ended := make(chan outcome, len(beats))
	running := map[int]*progress{}
	for i := range beats {
		running[i] = new(progress)
		b.threads.Go(func() { ended <- outcome{i, work(ctx, i)} })
	}
	const checksPerTimeout = 10
	checks := time.NewTicker(b.timeout() / checksPerTimeout)
	defer checks.Stop()
	var first error
	for len(running) > 0 {
		select {
		case end := <-ended:
			delete(running, end.index)
			if first == nil && end.err != nil {
				first = end.err
				cancel()
			}
		case <-checks.C:
			for i, last := range running {
				last.idle++
				if steps := beats[i].steps.Load(); steps != last.steps {
					*last = progress{steps: steps}
				}
				if last.idle >= checksPerTimeout {
					b.stuck.Store(true)
					return cmp.Or(first, b.noAnswer(beats[i]))
				}
			}
		}
	}
	return first
}

func (b *Bench) noAnswer(beat *heartbeat) error {
	return fmt.Errorf("%s has not answered for %v; check its mount and the kernel's log, or raise --timeout",
		beat.place, b.timeout())
}

// each is watch for all the workers.
func (b *Bench) each(ctx context.Context, work func(context.Context, *worker) error) error {
	beats := make([]*heartbeat, len(b.workers))
	for i, w := range b.workers {
		beats[i] = &w.heartbeat
	}
	return b.watch(ctx, beats, func(ctx context.Context, i int) error { return work(ctx, b.workers[i]) })
}

// alone is watch for one piece of work.
func (b *Bench) alone(ctx context.Context, beat *heartbeat, work func(context.Context) error) error {
	return b.watch(ctx, []*heartbeat{beat}, func(ctx context.Context, _ int) error { return work(ctx) })
}
