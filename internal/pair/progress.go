package pair

import (
	"cmp"
	"context"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/result"
	"stride/internal/spec"
)

// follow has a phase report its progress, its intervals and, now and then, the point so far.
func (t *pointTotals) follow(order *phaseOrder) {
	interval := spec.Interval.Of(t.test.Spec)
	cutter := intervalCutter{ticks: int((interval + longestTick - 1) / longestTick)}
	if !t.timesProbes() || t.wantsLatencyIntervals() {
		order.tick = interval / time.Duration(cutter.ticks)
	}
	if t.timesProbes() {
		// A short path has only one reading.
		order.withSamples = t.checkpointDue(t.clientNow()) || t.wantsLatencyIntervals()
		t.lastCut = sum{}
		t.askForTraces(order.Jobs)
	}
	t.running = t.newRunningPhase(order)
	order.onReading = func(r reading) {
		t.running.read(r)
		if t.silent {
			return
		}
		progress, counts := t.progressAt(order, r)
		latest := protocol.Update{Progress: &progress, SoFar: t.checkpoint(order, r)}
		if !t.timesProbes() && cutter.due(r) {
			ended := cutter.cut(r, counts, progress)
			if mean := t.intervals.MeanBytes; mean > 0 {
				ended.BandwidthGbps *= mean / float64(progress.SizeBytes) // which is rounded
			}
			t.intervals.Add(ended)
			if spec.Interval.In(t.test.Spec) {
				latest.Interval = &ended
			}
		}
		if t.wantsLatencyIntervals() && cutter.due(r) {
			cutter.number = r.tick / cutter.ticks
			latest.Interval = t.cutProbes(t.probesSoFar(r))
		}
		t.tellSoon(latest)
	}
}

// progressAt also gives the phase's messages, by the end that counts them.
func (t *pointTotals) progressAt(order *phaseOrder, r reading) (progress result.Progress, counts [2]uint64) {
	var goal uint64
	for job, task := range order.Jobs {
		if w := t.plan.Workers[task.Worker]; !w.Load {
			count, end := t.delivered(order, r.ends, job)
			counts[end] += count
			goal += task.Task.Count * uint64(w.QPs)
		}
	}
	elapsed := time.Duration(max(0, r.ends[client].Now-r.start[client])).Seconds()
	progress = result.Progress{
		Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes,
		Messages: t.total.messages + counts[client] + counts[server], Seconds: t.point.Seconds + elapsed,
	}
	if goal > 0 {
		progress.Share = float64(counts[client]+counts[server]) / float64(goal)
	} else if order.duration > 0 {
		progress.Share = elapsed / order.duration.Seconds()
	}
	progress.Share = (float64(t.paths) + min(progress.Share, 1)) / float64(spec.Paths.Of(t.test.Spec))
	return progress, counts
}

// checkpointDue is a reading early, so that none is late.
func (t *pointTotals) checkpointDue(now int64) bool {
	return time.Duration(now-t.checkpointed) >= result.CheckpointEvery-longestTick
}

// checkpoint gives the point so far where that is due, and else nil.
func (t *pointTotals) checkpoint(order *phaseOrder, r reading) *result.Point {
	now := r.ends[client].Now
	if !t.checkpointDue(now) {
		return nil
	}
	if t.timesProbes() && !order.withSamples {
		order.withSamples = true
		return nil
	}
	order.withSamples = t.wantsLatencyIntervals()
	t.checkpointed = now
	return t.soFar(r)
}

// intervalCutter turns a stream's readings into intervals.
type intervalCutter struct {
	// ticks is how many make an interval.
	ticks int
	// The rest is as of the last cut.
	number int
	now    [2]int64
	counts [2]uint64
}

func (c *intervalCutter) due(r reading) bool { return !r.ending && r.tick/c.ticks != c.number }

func (c *intervalCutter) cut(r reading, counts [2]uint64, progress result.Progress) result.Interval {
	// Each end's count is divided by its own clock's time.
	var messages uint64
	var rate float64
	var seconds [2]float64
	for end, state := range r.ends {
		seconds[end] = time.Duration(state.Now - cmp.Or(c.now[end], r.start[end])).Seconds()
		messages += counts[end] - c.counts[end]
		rate += float64(counts[end]-c.counts[end]) / max(seconds[end], 1e-9)
		c.now[end] = state.Now
	}
	c.number = r.tick / c.ticks
	c.counts = counts
	ended := result.Interval{Start: progress.Seconds - seconds[client], Seconds: seconds[client], Messages: messages}
	if rate > 0 {
		ended.Seconds = float64(messages) / rate
	}
	ended.BandwidthGbps = result.Delivered(messages, progress.SizeBytes, ended.Seconds).BandwidthGbps
	return ended
}

// tell records an update, here and on the server.
func (s *session) tell(ctx context.Context, n protocol.Update) {
	n.AddTo(s.rec)
	if !s.loopback {
		if late := s.takeUnsent(); late != nil {
			n.Progress = late.Progress
			n.Interval = late.Interval
		}
		// The server only shows it. If the server is gone, the next step says so.
		_, _ = stepReport.call(context.WithoutCancel(ctx), s.ends[server], s.cleanUpTime(), n)
	}
}

// tellSoon is tell for an update of a running point, which must not wait for the server.
func (s *session) tellSoon(n protocol.Update) {
	n.AddTo(s.rec)
	if !s.loopback {
		s.unsent = &n
	}
}

func (s *session) takeUnsent() *protocol.Update {
	n := s.unsent
	s.unsent = nil
	return n
}
