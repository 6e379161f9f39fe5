package perftest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// passiveWait bounds the wait of an end that cannot see the peer's traffic.
func (r *stockRun) passiveWait() time.Duration {
	const (
		slowestMessagesPerSecond = 100            // unless the test is paced lower still
		longestSeconds           = 30 * 24 * 3600 // keeps a huge count from overflowing a Duration
	)
	if r.endless {
		return 0
	}
	seconds := (2*stepTime + r.duration).Seconds()
	for _, size := range r.plan.Spec.Sizes() {
		messages := float64(spec.Count.Of(r.test)) * float64(len(r.ours))
		rate := min(slowestMessagesPerSecond, cmp.Or(r.plan.Task(size).Rate, slowestMessagesPerSecond))
		secondsEach := float64(size)/engine.SlowestBytesPerSecond + 1/rate
		seconds += r.stallTimeout(size).Seconds() + messages*secondsEach
	}
	return time.Duration(min(seconds, longestSeconds) * float64(time.Second))
}

func (r *stockRun) measureLatency(ctx context.Context) error {
	r.x.timeout = r.passiveWait()
	if !r.link.Polls() {
		return r.barrier()
	}
	// ib_write_lat has no barrier between sizes, so every size's last byte is cleared beforehand.
	sizes := r.plan.Spec.Sizes()
	jobs := make([]*engine.Job, len(sizes))
	for i, size := range sizes {
		task := r.plan.Task(size)
		task.TimeEchoes = true
		if !r.timed() {
			// As in perftest, n trips give n-1 samples. The first holds the peer's pause between sizes.
			task.Count = uint64(spec.Count.Of(r.test) - 1)
			task.WarmUpTrips = 1
		}
		if r.unsorted {
			task.Traced = int(task.Count)
		}
		job, err := r.link.NewJob(task)
		if err != nil {
			return err
		}
		jobs[i] = job
	}
	for i, size := range sizes {
		if r.is(spec.Send) || r.is(spec.Write) && i == 0 {
			if err := r.barrier(); err != nil {
				return err
			}
		}
		point, err := r.drive(ctx, jobs[i], size)
		if err != nil {
			return err
		}
		r.rec.AddPoint(point)
	}
	if r.is(spec.Write) {
		return nil
	}
	return r.barrier()
}

func (r *stockRun) measureBandwidth(ctx context.Context) error {
	r.x.timeout = r.passiveWait()
	var last report
	for _, size := range r.plan.Spec.Sizes() {
		if !r.link.Polls() {
			break
		}
		point, err := r.stream(ctx, size)
		if err != nil {
			return err
		}
		last = r.reportOf(&point)
		if err := r.afterStream(&point, last); err != nil {
			return err
		}
		r.rec.AddPoint(point)
	}
	if !r.is(spec.Send) && !r.duplex() {
		// The passive end shows the other's last row.
		_ = r.barrier() // the next step gives its error
		theirs := r.x.swapReport(last)
		if !r.link.Polls() {
			point, err := r.pointOf(theirs)
			if err != nil {
				return err
			}
			r.rec.AddPoint(point)
		}
	}
	return r.barrier()
}

func (r *stockRun) stream(ctx context.Context, size uint64) (result.Point, error) {
	task := r.plan.Task(size)
	if r.warmUp && !r.is(spec.Send) {
		task.Count = uint64(task.Depth)
		job, err := r.link.NewJob(task)
		if err != nil {
			return result.Point{}, err
		}
		if _, err := r.complete(ctx, job, size); err != nil {
			return result.Point{}, err
		}
	}
	task.Count = uint64(spec.Count.Of(r.test))
	job, err := r.link.NewJob(task)
	if err == nil && (r.is(spec.Send) || r.duplex()) {
		err = r.barrier()
	}
	if err != nil {
		return result.Point{}, err
	}
	return r.drive(ctx, job, size)
}

// afterStream does the exchanges that follow a size, and adds the peer's direction to the point.
func (r *stockRun) afterStream(point *result.Point, ours report) error {
	if r.allSizes && r.duplex() && !r.is(spec.Send) {
		_ = r.barrier() // the next step gives its error
	}
	if r.duplex() && (!r.is(spec.Send) || !r.timed()) {
		theirs, err := r.pointOf(r.x.swapReport(ours))
		if err != nil {
			return err
		}
		point.Parts = []result.Part{
			{Direction: r.direction(), Traffic: point.Traffic},
			{Direction: otherDirection[r.direction()], Traffic: theirs.Traffic},
		}
		point.Messages += theirs.Messages
		point.BandwidthGbps += theirs.BandwidthGbps
		point.MessagesPerSecond += theirs.MessagesPerSecond
	}
	if r.allSizes && r.is(spec.Send) {
		return r.barrier()
	}
	return r.x.err
}

func (r *stockRun) reportOf(point *result.Point) report {
	return report{
		size:        point.SizeBytes,
		iterations:  point.Messages,
		peak:        r.shown(r.peak(point)),
		average:     r.shown(point.BandwidthGbps),
		messageRate: point.MessagesPerSecond / 1e6,
	}
}

func (r *stockRun) pointOf(theirs report) (result.Point, error) {
	if !theirs.plausible() {
		r.x.fail("results", errors.New("its numbers are no measurement; give both ends the same command and flags"))
	}
	point := result.Point{Test: r.test.Name(), Repeat: 1, SizeBytes: theirs.size}
	point.Messages = theirs.iterations
	point.BandwidthGbps = theirs.gbps()
	point.MessagesPerSecond = theirs.messageRate * 1e6
	point.BestInterval = &result.Interval{BandwidthGbps: theirs.gbps() * theirs.peak / theirs.average}
	return point, r.x.err
}
