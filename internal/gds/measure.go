package gds

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

// mostWaiting is the share of their time that writers may wait for data before that is a finding.
const mostWaiting = 0.05

// window is a stretch in which every worker does I/O, each until its count or the duration is reached.
type window struct {
	size     uint64
	count    uint64
	duration time.Duration
	start    time.Time
	totals   map[*worker]*workerTotals
}

// workerTotals is one worker's part of a window. mu lets it be read while the worker goes on.
type workerTotals struct {
	mu      sync.Mutex
	samples *latency.Histogram
	// end is the time of the last completion, or of the flush after it.
	end time.Duration
}

func (t *workerTotals) record(began, ended time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples.Record(int64(ended - began))
	t.end = ended
}

func (win *window) work(ctx context.Context, w *worker) error {
	totals := win.totals[w]
	var now time.Duration
	for done := uint64(0); done < win.count && now < win.duration && ctx.Err() == nil; done++ {
		buffer, err := w.nextBuffer(int(win.size))
		if err != nil {
			return err
		}
		offset := w.next(win.size)
		began := time.Since(win.start)
		if err := w.move(buffer, int(win.size), offset); err != nil {
			return err
		}
		now = time.Since(win.start)
		totals.record(began, now)
	}
	if w.job.Write {
		// O_DIRECT passes by the page cache, but not a drive's or a server's.
		if err := w.flush(); err != nil {
			return err
		}
		totals.mu.Lock()
		totals.end = time.Since(win.start)
		totals.mu.Unlock()
	}
	return context.Cause(ctx)
}

// done counts the I/Os of all workers so far.
func (win *window) done() (count uint64) {
	for _, totals := range win.totals {
		totals.mu.Lock()
		count += totals.samples.Count()
		totals.mu.Unlock()
	}
	return count
}

// share is how far the window has come, or 0 if it has no end.
func (win *window) share(done uint64, elapsed time.Duration) float64 {
	switch {
	case win.count != math.MaxUint64:
		return float64(done) / float64(win.count) / float64(len(win.totals))
	case win.duration == spec.Forever:
		return 0
	}
	return min(elapsed.Seconds()/win.duration.Seconds(), 1)
}

// measured gives the point with the window's figures so far.
func (win *window) measured(point result.Point) result.Point {
	samples := latency.New()
	var end time.Duration
	for _, totals := range win.totals {
		totals.mu.Lock()
		samples.Merge(totals.samples)
		end = max(end, totals.end)
		totals.mu.Unlock()
	}
	if samples.Count() > 0 {
		point.Traffic = result.Delivered(samples.Count(), win.size, end.Seconds())
		point.Latency = samples.Summary(result.StorageIO, 1)
	}
	return point
}

// run opens a window, and calls tick a few times a second while it lasts.
func (b *bench) run(ctx context.Context, win *window, tick func()) error {
	win.totals = map[*worker]*workerTotals{}
	for _, w := range b.workers {
		win.totals[w] = &workerTotals{samples: latency.New()}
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
			tick()
		}
	}
}

func (b *bench) measurePoint(ctx context.Context, point result.Point) error {
	size := point.SizeBytes
	// Even an empty warm-up flushes, so that the point does not pay for earlier writes.
	warmUp := &window{size: size, count: math.MaxUint64, duration: spec.WarmUp.Of(b.Spec)}
	if err := b.run(ctx, warmUp, func() {}); err != nil {
		return err
	}
	win := &window{size: size, count: math.MaxUint64, duration: spec.Duration.Of(b.Spec)}
	if spec.Count.In(b.Spec) {
		win.count = uint64(spec.Count.Of(b.Spec))
		win.duration = spec.Forever
	}
	waitedBefore := b.waited()
	err := b.run(ctx, win, b.reporter(win, point))
	point = win.measured(point)
	point.Partial = err != nil
	failed := err != nil && ctx.Err() == nil // an interrupted point is kept
	if point.Messages == 0 || failed {
		return err
	}
	b.rec.AddPoint(point)
	b.rec.AddFindings(b.waitingFindings(point, b.waited()-waitedBefore)...)
	return err
}

// reporter gives the function that passes on a window's progress, and now and then its figures.
func (b *bench) reporter(win *window, point result.Point) func() {
	var checkpoint time.Duration
	return func() {
		done := win.done()
		elapsed := time.Since(win.start)
		b.rec.Progress(result.Progress{
			Test: point.Test, Repeat: point.Repeat, SizeBytes: win.size,
			Messages: done, Seconds: elapsed.Seconds(), Share: win.share(done, elapsed),
		})
		if done > 0 && elapsed-checkpoint >= result.CheckpointEvery {
			checkpoint = elapsed
			b.rec.Checkpoint(win.measured(point))
		}
	}
}

// waited adds up the time that the workers have been without data. They must be idle.
func (b *bench) waited() (total time.Duration) {
	for _, w := range b.workers {
		if w.supply != nil {
			total += w.supply.waited
		}
	}
	return total
}

func (b *bench) waitingFindings(point result.Point, waited time.Duration) []result.Finding {
	share := waited.Seconds() / float64(len(b.workers)) / point.Seconds
	if share <= mostWaiting {
		return nil
	}
	return []result.Finding{{
		ID: "gds-data-bound", Severity: result.Warning, Test: point.Test, Host: b.host,
		Message: fmt.Sprintf("at size %s the threads waited %.0f%% of the time for new data to write, "+
			"so the storage may be faster",
			spec.FormatBytes(point.SizeBytes), 100*share),
		Fix: "leave a CPU free for each thread, and run for longer",
	}}
}
