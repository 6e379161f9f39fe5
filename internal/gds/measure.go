package gds

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// A window's workers only list their completions. One more goroutine sorts those into ticks by their
// times, so that a reading is exact however late it is taken, and sends the readings to Read.

const (
	// waitingReadings may pile up while the coordinator is busy.
	waitingReadings = 256
	// readingsPerReply keeps a reply with histograms within the size of a message.
	readingsPerReply = 16
	// These bound what a coordinator may ask for.
	shortestTick = time.Millisecond
	longestTick  = time.Second
	longestLead  = 5 * time.Minute
)

type completion struct{ began, ended time.Duration }

// workerLog is one worker's part of a window. mu guards all of it.
type workerLog struct {
	mu sync.Mutex
	// fresh holds the completions that no reading has yet, in order.
	fresh []completion
	// done is set after the last completion, and flushed is when the flush after that ended.
	done    bool
	flushed time.Duration
	waited  time.Duration
	cached  bool
}

func (l *workerLog) update(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

// partLog is what the readings have taken from a part's workers.
type partLog struct {
	workers      []*workerLog
	samples      *latency.Histogram
	began, ended time.Duration
}

type window struct {
	protocol.StorageWindow
	percentiles []float64
	start       time.Time
	parts       []*partLog
	// interval is nil unless intervals were asked for.
	interval *latency.Histogram
	// taken is the sampler's own.
	taken []completion

	// stopped ends the I/O, and abandon the readings too.
	stopped atomic.Bool
	abandon func()
	// readings is closed after the last one, or after err is set.
	readings chan protocol.StorageReading
	err      error
	// delivered is set once Read has given the last reading.
	delivered bool
}

// Start opens a window.
func (b *Bench) Start(asked protocol.StorageWindow) error {
	var lead time.Duration
	if asked.At != 0 {
		lead = time.Duration(asked.At - rdma.Now())
	}
	inBounds := asked.Tick >= shortestTick && asked.Tick <= longestTick && lead.Abs() <= longestLead
	if !b.idle() || !inBounds || !slices.Contains(b.Spec.Sizes(), asked.Size) {
		return ErrOutOfTurn
	}
	ctx, cancel := context.WithCancel(context.Background())
	win := &window{
		StorageWindow: asked,
		percentiles:   spec.Percentiles.Of(b.Spec),
		abandon:       cancel,
		readings:      make(chan protocol.StorageReading, waitingReadings),
	}
	if asked.IntervalTicks > 0 {
		win.interval = latency.New()
	}
	logs := map[*worker]*workerLog{}
	for _, p := range b.parts {
		log := &partLog{samples: latency.New(), began: math.MaxInt64}
		for _, w := range p.workers {
			logs[w] = new(workerLog)
			log.workers = append(log.workers, logs[w])
		}
		win.parts = append(win.parts, log)
	}
	win.start = time.Now()
	if asked.At != 0 {
		win.start = win.start.Add(time.Duration(asked.At - rdma.Now()))
	}
	b.window = win
	ended := make(chan error, 1)
	b.threads.Go(func() {
		ended <- b.each(ctx, func(ctx context.Context, w *worker) error { return win.work(ctx, w, logs[w]) })
	})
	go func() {
		defer cancel()
		win.err = win.sample(ctx, ended)
		close(win.readings)
	}()
	return nil
}

// Read waits for the window's next readings. With stop, the window ends early.
func (b *Bench) Read(ctx context.Context, stop bool) (readings []protocol.StorageReading, err error) {
	win := b.window
	if win == nil || win.delivered {
		return nil, ErrOutOfTurn
	}
	if stop {
		win.stopped.Store(true)
	}
	for len(readings) == 0 || len(win.readings) > 0 && len(readings) < readingsPerReply {
		select {
		case reading, open := <-win.readings:
			if !open {
				return nil, win.err
			}
			readings = append(readings, reading)
			win.delivered = reading.Last
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return readings, nil
}

func (win *window) work(ctx context.Context, w *worker, log *workerLog) error {
	// The kernel counts I/O for each thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	watch := w.watchCache()
	waitedBefore := w.waited()
	for time.Until(win.start) > 0 && ctx.Err() == nil {
		w.step()
		time.Sleep(min(time.Until(win.start), 10*time.Millisecond))
	}
	var last request
	var done uint64
	for now := time.Duration(0); now < win.Duration && (done < win.Count || win.Count == 0); done++ {
		if ctx.Err() != nil || win.stopped.Load() {
			break
		}
		last = w.next(win.Size)
		began, ended, err := w.do(last, win.start)
		if err != nil {
			return err
		}
		now = ended
		log.update(func() { log.fresh = append(log.fresh, completion{began, ended}) })
	}
	log.update(func() { log.done = true })
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	var flushed time.Duration
	if w.job.Write {
		// O_DIRECT passes by the page cache, but not a drive's or a server's.
		if err := w.flush(); err != nil {
			return err
		}
		flushed = time.Since(win.start)
	}
	cached := watch.served(last, done)
	log.update(func() {
		log.flushed = flushed
		log.waited = w.waited() - waitedBefore
		log.cached = cached
	})
	return nil
}

// waited is how long the worker has been without data to write.
func (w *worker) waited() time.Duration {
	if w.supply == nil {
		return 0
	}
	return w.supply.waited
}

// sample takes a reading for each tick that passes before the workers have ended, and then the last.
func (win *window) sample(ctx context.Context, ended <-chan error) error {
	send := func(reading protocol.StorageReading) error {
		select {
		case win.readings <- reading:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	over := false
	for tick := 1; ; tick++ {
		until := time.Duration(tick) * win.Tick
		if !over {
			due := time.After(time.Until(win.start.Add(until)))
			if len(ended) > 0 {
				due = nil // a sampler that is behind must not make up ticks after the end
			}
			select {
			case err := <-ended:
				if err != nil {
					return err
				}
				over = true
			case <-due:
			}
		}
		if over && !win.lastsUntil(until) {
			return send(win.read(math.MaxInt64, true, true))
		}
		isEvery := func(ticks int) bool { return ticks > 0 && tick%ticks == 0 }
		if err := send(win.read(until, isEvery(win.IntervalTicks), isEvery(win.TotalsTicks))); err != nil {
			return err
		}
	}
}

// lastsUntil reports whether a completion or a flush came after a time. The workers must have ended.
func (win *window) lastsUntil(until time.Duration) bool {
	for _, part := range win.parts {
		for _, log := range part.workers {
			if log.flushed > until || len(log.fresh) > 0 && log.fresh[len(log.fresh)-1].ended > until {
				return true
			}
		}
	}
	return false
}

// read takes in the completions up to a time.
func (win *window) read(until time.Duration, withInterval, withTotals bool) protocol.StorageReading {
	reading := protocol.StorageReading{Last: until == math.MaxInt64}
	for _, part := range win.parts {
		for _, log := range part.workers {
			log.update(func() {
				count := len(log.fresh)
				for count > 0 && log.fresh[count-1].ended > until {
					count--
				}
				win.taken = append(win.taken[:0], log.fresh[:count]...)
				log.fresh = slices.Delete(log.fresh, 0, count)
				reading.Busy = reading.Busy || !log.done || len(log.fresh) > 0
			})
			for _, c := range win.taken {
				part.samples.Record(int64(c.ended - c.began))
				part.began = min(part.began, c.began)
				part.ended = max(part.ended, c.ended)
				if win.interval != nil {
					win.interval.Record(int64(c.ended - c.began))
				}
			}
		}
		reading.Messages = append(reading.Messages, part.samples.Count())
	}
	if withInterval && win.interval != nil {
		reading.Interval = win.interval
		win.interval = latency.New()
	}
	if withTotals {
		reading.Totals = win.totals()
	}
	return reading
}

func (win *window) totals() *protocol.StorageTotals {
	totals := &protocol.StorageTotals{Latency: latency.New()}
	var waited, worked time.Duration
	for _, part := range win.parts {
		totals.Latency.Merge(part.samples)
		own := protocol.StoragePartTotals{
			Latency: part.samples.Summary(result.StorageIO, 1, win.percentiles...),
			Began:   min(part.began, part.ended),
			Ended:   part.ended,
		}
		if own.Latency != nil {
			own.Latency.Histogram = nil // one for each of thousands of parts would swamp the result
		}
		for _, log := range part.workers {
			log.update(func() {
				own.Flush = max(own.Flush, log.flushed-part.ended)
				own.Cached = own.Cached || log.cached
				waited += log.waited
			})
		}
		worked += (own.Ended + own.Flush) * time.Duration(len(part.workers))
		totals.Parts = append(totals.Parts, own)
	}
	if worked > 0 {
		totals.WaitedShare = waited.Seconds() / worked.Seconds()
	}
	return totals
}
