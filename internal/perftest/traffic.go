package perftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// peerPause allows for a stock peer's work between sizes, which no barrier covers.
	peerPause = 3 * time.Second
	// windDown is how long a timed job may take to drain. Its peer may have stopped already.
	windDown = 200 * time.Millisecond
)

// watched is a running job.
type watched struct {
	*engine.Job
	stallTimeout time.Duration
	// duplex Sends count in both directions.
	sends, arrivals bool
}

// stallTimeout is how long traffic of a size may stand still.
func (r *stockRun) stallTimeout(size uint64) time.Duration {
	return peerPause + engine.StallTimeout(r.plan.Spec, r.plan.Task(size), len(r.ours))
}

func (r *stockRun) start(job *engine.Job, size uint64) *watched {
	w := &watched{Job: job, stallTimeout: r.stallTimeout(size), sends: r.role() != engine.Target}
	w.arrivals = !w.sends || r.duplex() && r.is(spec.Send)
	job.Start(r.place, 0)
	return w
}

// reading is a count of messages and its time.
type reading struct {
	count uint64
	at    time.Time
}

func (w *watched) read() reading {
	completed, arrived := w.Progress()
	now := reading{at: time.Now()}
	if w.sends {
		now.count += completed
	}
	if w.arrivals {
		now.count += arrived
	}
	return now
}

// until waits for the job to end, or for a time unless that is zero, and fails if it stands still.
func (w *watched) until(ctx context.Context, when time.Time) error {
	var due <-chan time.Time
	if !when.IsZero() {
		due = time.After(time.Until(when))
	}
	const tick = 250 * time.Millisecond
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	last := w.read().count
	var stood time.Duration
	for stood < w.stallTimeout {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.Done():
			_, err := w.Wait()
			return err
		case <-due:
			return nil
		case <-ticker.C:
			stood += tick
			if w.read().count != last {
				last = w.read().count
				stood = 0
			}
		}
	}
	return fmt.Errorf("no RDMA traffic for %v; check that the peer runs with the same flags, "+
		"and the path with stride doctor", w.stallTimeout.Round(time.Second))
}

// stop ends the job, whatever state it is in.
func (w *watched) stop() (engine.Outcome, error) {
	w.Abort()
	return w.Wait()
}

// complete runs a job that ends by itself.
func (r *stockRun) complete(ctx context.Context, job *engine.Job, size uint64) (engine.Outcome, error) {
	w := r.start(job, size)
	err := w.until(ctx, time.Time{})
	outcome, _ := w.stop() // until has its error
	return outcome, err
}

// drive runs one size, and measures it as perftest does for the run's kind of length.
func (r *stockRun) drive(ctx context.Context, job *engine.Job, size uint64) (result.Point, error) {
	point := result.Point{Test: r.test.Name(), Repeat: 1, SizeBytes: size}
	kind, scale := engine.LatencyKind(r.plan.Spec)
	if r.duration > 0 {
		w := r.start(job, size)
		defer func() { _, _ = w.stop() }() // the window is over, and the peer may be gone
		var err error
		point.Traffic, err = r.sample(ctx, w, size)
		if err == nil && r.latency() {
			mean := scale * 1e9 / point.MessagesPerSecond
			point.Latency = &result.Latency{Kind: kind, Samples: point.Messages, Mean: mean}
		}
		return point, err
	}
	began := time.Now()
	outcome, err := r.complete(ctx, job, size)
	switch {
	case err != nil:
	case r.latency():
		point.Messages = uint64(spec.Count.Of(r.test))
		point.Latency = outcome.Samples.Summary(kind, scale)
		point.Samples = new([]result.Sample)
		for _, sample := range outcome.Trace {
			*point.Samples = append(*point.Samples, result.Sample{Nanoseconds: float64(sample.Nanoseconds) * scale})
		}
	case r.role() != engine.Target:
		span := time.Duration(outcome.Ended - outcome.Started)
		point.Traffic = result.Delivered(outcome.Completed, size, span.Seconds())
	default:
		// Messages that all came in one poll have no span of their own. The job's bounds it.
		span := cmp.Or(outcome.ArrivalSpan, time.Since(began))
		point.Traffic = result.Delivered(outcome.Arrived, size, span.Seconds())
	}
	return point, err
}

// sample counts between the margins of a timed run, or each period of an endless one.
func (r *stockRun) sample(ctx context.Context, w *watched, size uint64) (result.Traffic, error) {
	began := time.Now()
	window := func(from reading, end time.Time) (reading, result.Traffic, error) {
		err := w.until(ctx, end)
		to := w.read()
		if err == nil && to.count == from.count {
			err = errors.New("no message completed in the time measured; " +
				"lengthen -D, or check the path with stride doctor")
		}
		return to, result.Delivered(to.count-from.count, size, to.at.Sub(from.at).Seconds()), err
	}
	from := w.read()
	for r.endless {
		to, traffic, err := window(from, from.at.Add(r.duration))
		if err != nil {
			return traffic, err
		}
		r.rec.EndInterval(result.Progress{SizeBytes: size}, result.Interval{
			Seconds: traffic.Seconds, Messages: traffic.Messages, BandwidthGbps: traffic.BandwidthGbps,
		})
		from = to
	}
	if err := w.until(ctx, began.Add(r.margin)); err != nil {
		return result.Traffic{}, err
	}
	_, traffic, err := window(w.read(), began.Add(r.duration-r.margin))
	if err != nil {
		return traffic, err
	}
	// The peer's window ends on its own clock, so traffic goes on to the end. A fault no longer counts.
	_ = w.until(ctx, began.Add(r.duration))
	if w.sends {
		w.Finish()
	}
	_ = w.until(ctx, time.Now().Add(windDown))
	return traffic, ctx.Err()
}
