package pair

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// tally turns the outcomes of a point's phases, one for each path, into the point.
type tally struct {
	*session
	point     result.Point
	paths     int
	total     sum
	intervals engine.Intervals
	// coreSeconds is each end's CPU time over the windows.
	coreSeconds [2]float64
	cpu         [2]result.CPUUse
	counters    [2]host.Counters
}

// sum is what some lanes delivered, and when, in nanoseconds on the client's clock.
type sum struct {
	messages, lost uint64
	lossy          bool
	started, ended int64
	samples        *latency.Histogram
}

func (s *sum) add(other sum) {
	if s.ended == 0 {
		s.started, s.ended = other.started, other.ended
	}
	s.started, s.ended = min(s.started, other.started), max(s.ended, other.ended)
	s.messages, s.lost, s.lossy = s.messages+other.messages, s.lost+other.lost, s.lossy || other.lossy
	if other.samples != nil {
		if s.samples == nil {
			s.samples = latency.New()
		}
		s.samples.Merge(other.samples)
	}
}

func (s *sum) seconds() float64 { return time.Duration(s.ended - s.started).Seconds() }

func (t *tally) traffic(s sum, size uint64, seconds float64) result.Traffic {
	traffic := result.Delivered(s.messages, size, seconds)
	if s.samples != nil {
		traffic = result.Traffic{Messages: s.messages, Seconds: seconds, Latency: s.samples.Summary(engine.LatencyKind(t.tuned.Spec))}
	}
	if s.lossy {
		traffic.Lost = new(s.lost)
	}
	return traffic
}

// laneSum is what one job delivered.
func (t *tally) laneSum(phase *phaseResult, job int) (sum, error) {
	l := t.plan.Lanes[phase.jobs[job].Lane]
	sender, receiver := phase.outcomes[l.Initiator][job], phase.outcomes[l.Initiator.other()][job]
	s := sum{messages: sender.Completed, started: sender.Started, ended: sender.Ended, samples: sender.Samples}
	if l.Initiator == server {
		s.started, s.ended = s.started-phase.serverAhead, s.ended-phase.serverAhead
	}
	switch {
	case t.countedOnArrival(l):
		// A sender is done before its last message lands, so the receiver may have taken longer.
		s.messages, s.lossy = min(receiver.Arrived, sender.Completed), true
		s.lost, s.ended = sender.Completed-s.messages, max(s.ended, s.started+int64(receiver.ArrivalSpan))
	case sender.Samples != nil && !rdma.Connection(spec.Connection.Of(t.plan.Spec)).Reliable():
		s.messages, s.lost, s.lossy = sender.Samples.Count(), sender.LostProbes, true
	}
	if s.messages == 0 || s.ended <= s.started {
		return s, &failure{fmt.Sprintf("%s, %s: none of %d messages arrived", t.ends[l.Initiator], stepAwait.doing, sender.Completed), causeSilence}
	}
	return s, nil
}

// add takes in the phase that measured one path. Its lanes ran at once, and so share one window.
func (t *tally) add(phase *phaseResult, port int) error {
	var all, load sum
	var parts []result.Part
	var sums []sum
	for job, task := range phase.jobs {
		s, err := t.laneSum(phase, job)
		if err != nil {
			return err
		}
		l := t.plan.Lanes[task.Lane]
		if l.Load {
			load.add(s)
			continue
		}
		all.add(s)
		part := t.partOf(l)
		i := slices.IndexFunc(parts, func(known result.Part) bool { return known.Name == part.Name })
		if i < 0 {
			i, parts, sums = len(parts), append(parts, part), append(sums, sum{})
		}
		sums[i].add(s)
	}
	for i, part := range parts {
		if len(parts) > 1 || port != 0 {
			part.Traffic, part.ActiveSeconds = t.traffic(sums[i], t.point.SizeBytes, all.seconds()), sums[i].seconds()
			t.point.Parts = append(t.point.Parts, part)
		}
	}
	if t.load != nil {
		t.point.Load = new(t.traffic(load, t.load.Spec.Sizes()[0], load.seconds()))
	}
	t.paths++
	t.total.add(all)
	t.point.Seconds += all.seconds()
	t.point.Partial = phase.partial
	t.addHostUse(phase, all.seconds())
	return nil
}

// partOf names a lane's part by whatever tells it from the others.
func (t *tally) partOf(l lane) result.Part {
	part := result.Part{Direction: result.ClientToServer, UDPPort: l.UDPPort}
	if l.Initiator == server {
		part.Direction = result.ServerToClient
	}
	var words []string
	if l.UDPPort != 0 {
		words = append(words, fmt.Sprintf("port %d", l.UDPPort))
	}
	if rail := t.plan.Rails[l.Rail]; len(t.plan.Rails) > 1 {
		part.Rail = fmt.Sprintf("%s-%s", rail.Client, rail.Server)
		if slices.IndexFunc(t.plan.Rails, func(other route.Rail) bool { return other == rail }) < l.Rail {
			part.Rail += fmt.Sprintf(" (%d)", l.Rail+1)
		}
		words = append(words, part.Rail)
	}
	if spec.Bidirectional.Of(t.plan.Spec) {
		words = append(words, part.Direction)
	}
	part.Name = strings.Join(words, " ")
	return part
}

func (t *tally) addHostUse(phase *phaseResult, seconds float64) {
	for end, outcomes := range phase.outcomes {
		use := &t.cpu[end]
		use.Host, use.Role, use.Threads = t.ends[end].host, side(end).String(), len(outcomes)
		for job, outcome := range outcomes {
			t.coreSeconds[end] += outcome.CPU * seconds
			l := t.plan.Lanes[phase.jobs[job].Lane]
			if busy := percent(outcome.Busy); l.Initiator == side(end) && !l.Load && outcome.Samples == nil && (use.BusyPercent == nil || busy > *use.BusyPercent) {
				use.BusyPercent = &busy
			}
		}
		if t.counters[end] == nil {
			t.counters[end] = phase.counters[end]
			continue
		}
		for source, counts := range t.counters[end] {
			for name := range counts {
				counts[name] += phase.counters[end][source][name]
			}
		}
	}
}

func percent(share float64) float64 { return math.Round(share*1000) / 10 }

func (t *tally) finish() *result.Point {
	point := &t.point
	point.Traffic = t.traffic(t.total, point.SizeBytes, point.Seconds)
	for end, use := range t.cpu {
		use.Percent = percent(t.coreSeconds[end] / point.Seconds)
		point.CPU = append(point.CPU, use)
	}
	if point.Latency == nil {
		t.intervals.Into(point)
		t.addCeiling(point)
	}
	return point
}

// salvage makes a point of the intervals that a long stream delivered before it failed, so that a
// soak is not lost in its last hour. It is nil if there is too little.
func (t *tally) salvage() *result.Point {
	point := &result.Point{Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes, Verified: t.point.Verified, Partial: true}
	t.intervals.Into(point)
	var messages uint64
	var elapsed float64
	for _, interval := range point.Intervals {
		messages, elapsed = messages+interval.Messages, elapsed+interval.Seconds
		if interval.Messages > 0 { // the wait for the failure is not part of the window
			point.Traffic = result.Delivered(messages, point.SizeBytes, elapsed)
		}
	}
	if point.Seconds < worthKeeping.Seconds() {
		return nil
	}
	t.addCeiling(point)
	return point
}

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
