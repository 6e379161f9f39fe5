package pair

import (
	"cmp"
	"context"
	"time"

	"stride/internal/result"
	"stride/internal/spec"
)

// follow has a phase report its progress and, for bandwidth, its intervals.
func (t *tally) follow(order *phaseOrder) {
	asked := t.test.Spec
	bandwidth := spec.Measure.Of(asked) == spec.Bandwidth
	interval := spec.Interval.Of(asked)
	ticksPerInterval := int((interval + longestTick - 1) / longestTick)
	if bandwidth {
		order.tick = interval / time.Duration(ticksPerInterval)
	}
	var previous struct {
		interval int
		now      [2]int64
		counts   [2]uint64
	}
	order.onReading = func(r reading) {
		var counts [2]uint64
		var goal uint64
		for job, task := range order.Jobs {
			if l := t.plan.Lanes[task.Lane]; !l.Load {
				count, end := t.delivered(order, r.ends, job)
				counts[end] += count
				goal += task.Task.Count * uint64(l.QPs)
			}
		}
		elapsed := time.Duration(max(0, r.ends[client].Now-r.start[client])).Seconds()
		progress := result.Progress{
			Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes,
			Messages: t.total.messages + counts[client] + counts[server], Seconds: t.point.Seconds + elapsed,
		}
		if goal > 0 {
			progress.Share = float64(counts[client]+counts[server]) / float64(goal)
		} else if order.duration > 0 {
			progress.Share = elapsed / order.duration.Seconds()
		}
		progress.Share = (float64(t.paths) + min(progress.Share, 1)) / float64(spec.Paths.Of(asked))
		if !bandwidth || r.ending || r.tick/ticksPerInterval == previous.interval {
			t.tellSoon(news{Progress: &progress})
			return
		}

		// Each end's count is divided by its own clock's time.
		var messages uint64
		var rate float64
		var seconds [2]float64
		for end, state := range r.ends {
			seconds[end] = time.Duration(state.Now - cmp.Or(previous.now[end], r.start[end])).Seconds()
			messages += counts[end] - previous.counts[end]
			rate += float64(counts[end]-previous.counts[end]) / max(seconds[end], 1e-9)
			previous.now[end] = state.Now
		}
		previous.interval, previous.counts = r.tick/ticksPerInterval, counts
		ended := result.Interval{Start: progress.Seconds - seconds[client], Seconds: seconds[client], Messages: messages}
		if rate > 0 {
			ended.Seconds = float64(messages) / rate
		}
		ended.BandwidthGbps = result.Delivered(messages, t.point.SizeBytes, ended.Seconds).BandwidthGbps
		t.intervals.Add(ended)
		latest := news{Progress: &progress}
		if spec.Interval.In(asked) {
			latest.Interval = &ended
		}
		t.tellSoon(latest)
	}
}

// tell records news, here and on the server.
func (s *session) tell(ctx context.Context, n news) {
	n.tell(s.rec)
	if !s.loopback {
		if late := s.takeUnsent(); late != nil {
			n.Progress, n.Interval = late.Progress, late.Interval
		}
		// The server only shows it. If the server is gone, the next step says so.
		_, _ = stepReport.call(context.WithoutCancel(ctx), s.ends[server], endTime, n)
	}
}

// tellSoon is tell for news of a running point, which must not wait for the server.
func (s *session) tellSoon(n news) {
	n.tell(s.rec)
	if !s.loopback {
		s.unsent = &n
	}
}

func (s *session) takeUnsent() *news {
	n := s.unsent
	s.unsent = nil
	return n
}
