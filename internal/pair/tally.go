package pair

import (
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
	// cutShort is the samples of a latency phase that failed.
	cutShort sum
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

// sumOf is what a job delivered, as far as its initiator can tell, on that end's clock.
func (s *session) sumOf(sender engine.Outcome) sum {
	total := sum{messages: sender.Completed, started: sender.Started, ended: sender.Ended, samples: sender.Samples}
	if sender.Samples != nil && !rdma.Connection(spec.Connection.Of(s.plan.Spec)).Reliable() {
		total.messages, total.lost, total.lossy = sender.Samples.Count(), sender.LostProbes, true
	}
	return total
}

// laneSum is what one job delivered.
func (t *tally) laneSum(phase *phaseResult, job int) (sum, error) {
	l := t.plan.Lanes[phase.jobs[job].Lane]
	sender, receiver := phase.outcomes[l.Initiator][job], phase.outcomes[l.Initiator.other()][job]
	s := t.sumOf(sender)
	if l.Initiator == server {
		s.started, s.ended = s.started-phase.serverAhead, s.ended-phase.serverAhead
	}
	if t.countedOnArrival(l) {
		// A sender is done before its last message lands, so the receiver may have taken longer.
		s.messages, s.lossy = min(receiver.Arrived, sender.Completed), true
		s.lost, s.ended = sender.Completed-s.messages, max(s.ended, s.started+int64(receiver.ArrivalSpan))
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

// salvage makes a point of the intervals or samples of a long run before it failed, so that a
// soak is not lost in its last hour. It is nil if there is too little.
func (t *tally) salvage() *result.Point {
	point := &result.Point{Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes, Verified: t.point.Verified, Partial: true}
	if t.cutShort.samples != nil {
		seconds := t.point.Seconds + t.cutShort.seconds()
		if t.total.add(t.cutShort); seconds < worthKeeping.Seconds() {
			return nil
		}
		point.Traffic = t.traffic(t.total, point.SizeBytes, seconds)
		return point
	}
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
