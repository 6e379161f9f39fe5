package gds

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

// window is a stretch in which every worker does I/O, each until its count or the duration is reached.
type window struct {
	size     uint64
	count    uint64
	duration time.Duration
	start    time.Time
	// done is for progress. A worker adds to it a few times a second.
	done atomic.Uint64

	// mu guards end, the time of the last completion.
	mu  sync.Mutex
	end time.Duration
}

func (win *window) work(ctx context.Context, w *worker) error {
	const reportEvery = 100 * time.Millisecond
	samples := w.samples
	var now, reportedAt time.Duration
	var reported uint64
	defer func() {
		win.mu.Lock()
		defer win.mu.Unlock()
		win.end = max(win.end, now)
	}()
	for samples.Count() < win.count && now < win.duration {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		offset := w.next(win.size)
		began := time.Since(win.start)
		if err := w.move(int(win.size), offset); err != nil {
			return err
		}
		now = time.Since(win.start)
		samples.Record(int64(now - began))
		if now-reportedAt > reportEvery {
			win.done.Add(samples.Count() - reported)
			reported, reportedAt = samples.Count(), now
		}
	}
	return nil
}

// run opens a window, and calls progress while it lasts.
func (b *bench) run(ctx context.Context, win *window, progress func()) error {
	for _, w := range b.workers {
		w.samples = latency.New()
	}
	win.start = time.Now()
	ended := make(chan error, 1)
	go func() { ended <- b.each(ctx, win.work) }()
	ticks := time.NewTicker(250 * time.Millisecond)
	defer ticks.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-ticks.C:
			progress()
		}
	}
}

func (b *bench) measurePoint(ctx context.Context, point result.Point) error {
	size := point.SizeBytes
	if warmUp := spec.WarmUp.Of(b.Spec); warmUp > 0 {
		if err := b.run(ctx, &window{size: size, count: math.MaxUint64, duration: warmUp}, func() {}); err != nil {
			return err
		}
	}
	win := &window{size: size, count: math.MaxUint64, duration: spec.Duration.Of(b.Spec)}
	if spec.Count.In(b.Spec) {
		win.count, win.duration = uint64(spec.Count.Of(b.Spec)), spec.Forever
	}
	err := b.run(ctx, win, func() {
		done, seconds := win.done.Load(), time.Since(win.start).Seconds()
		share := max(seconds/win.duration.Seconds(), float64(done)/float64(win.count)/float64(len(b.workers)))
		if !spec.Count.In(b.Spec) && win.duration == spec.Forever {
			share = 0
		}
		b.rec.Progress(result.Progress{Test: point.Test, Repeat: point.Repeat, SizeBytes: size, Messages: done, Seconds: seconds, Share: min(share, 1)})
	})
	samples := latency.New()
	for _, w := range b.workers {
		samples.Merge(w.samples)
	}
	if point.Partial = err != nil; err == nil || ctx.Err() != nil && samples.Count() > 0 {
		point.Traffic = result.Delivered(samples.Count(), size, win.end.Seconds())
		point.Latency = samples.Summary(result.StorageIO, 1)
		b.rec.AddPoint(point)
	}
	return err
}
