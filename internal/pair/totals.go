package pair

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// pointTotals turns the outcomes of a point's phases, one for each path, into the point.
type pointTotals struct {
	*session
	point     result.Point
	paths     int
	total     sum
	intervals engine.Intervals
	// lastCut is the running path's probes as of its last interval.
	lastCut sum
	// lastInterval is that with which the latest path ended, or nil.
	lastInterval *result.Interval
	// running is the phase that has begun and is not yet added, or nil.
	running *runningPhase
	// checkpointed is when the point began or was last offered for saving, by the client's clock.
	checkpointed int64
	// silent is set for a retest, which is neither shown nor saved.
	silent bool
	// coreSeconds is each end's CPU time over the windows.
	coreSeconds [2]float64
	cpu         [2]result.CPUUse
	counters    [2]host.Counters
}

func (s *session) newPointTotals(repeat int, size uint64) *pointTotals {
	point := result.Point{Test: s.test.Name, Repeat: repeat, SizeBytes: size, Verified: spec.Verify.Of(s.test.Spec)}
	t := &pointTotals{session: s, point: point, checkpointed: s.clientNow()}
	if spec.SizeMix.In(s.test.Spec) {
		t.intervals.MeanBytes = spec.SizeMix.Of(s.test.Spec).MeanBytes()
	}
	return t
}

// sum is what some workers delivered, and when, in nanoseconds on the client's clock.
type sum struct {
	messages, lost uint64
	// bytes is 0 unless sizes are mixed.
	bytes          uint64
	lossy          bool
	started, ended int64
	samples        *latency.Histogram
	// paced is the messages per second asked of workers that ran at once, or 0.
	paced   float64
	workers int
}

func (s *sum) add(other sum) {
	if s.ended == 0 {
		s.started = other.started
		s.ended = other.ended
	} else if other.ended != 0 {
		s.started = min(s.started, other.started)
		s.ended = max(s.ended, other.ended)
	}
	s.messages += other.messages
	s.bytes += other.bytes
	s.lost += other.lost
	s.lossy = s.lossy || other.lossy
	s.paced += other.paced
	s.workers += other.workers
	if other.samples != nil {
		if s.samples == nil {
			s.samples = latency.New()
		}
		s.samples.Merge(other.samples)
	}
}

func (s *sum) seconds() float64 { return time.Duration(s.ended - s.started).Seconds() }

func (t *pointTotals) traffic(s sum, size uint64, seconds float64) result.Traffic {
	traffic := result.Traffic{Messages: s.messages, Bytes: s.bytes}.Over(size, seconds)
	if s.samples != nil {
		traffic = result.Traffic{
			Messages: s.messages,
			Seconds:  seconds,
			Latency:  t.summaryOf(s.samples),
		}
	}
	if s.lossy {
		traffic.Lost = new(s.lost)
	}
	traffic.Pace = s.pace(size, seconds)
	if traffic.Pace != nil && s.bytes > 0 {
		traffic.Pace.AskedGbps *= t.intervals.MeanBytes / float64(size)
	}
	return traffic
}

// pace is nil unless a rate was asked for.
func (s *sum) pace(size uint64, seconds float64) *result.Pace {
	if s.paced == 0 || seconds <= 0 {
		return nil
	}
	if s.samples != nil {
		// Probes are timed until the last answer, and a stream until the next message is due.
		seconds += float64(s.workers) / s.paced
		size = 0
	}
	// What was lost on the way was sent in time, and is reported as loss.
	return diagnose.NewPace(s.paced, float64(s.messages+s.lost)/seconds, size)
}

// sumOf is what a job delivered, as far as its initiator can tell, on that end's clock.
func (s *session) sumOf(sender engine.Outcome) sum {
	total := sum{messages: sender.Completed, started: sender.Started, ended: sender.Ended, samples: sender.Samples}
	total.bytes = sender.Bytes
	if sender.Samples != nil && !s.plan.Spec.Transport().Reliable {
		total.messages = sender.Samples.Count()
		total.lost = sender.LostProbes
		total.lossy = true
	}
	return total
}

// workerSum is what one job delivered.
func (t *pointTotals) workerSum(phase *phaseResult, job int) (sum, error) {
	w := t.plan.Workers[phase.jobs[job].Worker]
	sender := phase.outcomes[w.Initiator][job]
	receiver := phase.outcomes[w.Initiator.Other()][job]
	s := t.sumOf(sender)
	if w.Initiator == server {
		s.started -= phase.serverAhead
		s.ended -= phase.serverAhead
	}
	if t.countedOnArrival(w) {
		// A sender is done before its last message lands, so the receiver may have taken longer.
		s.messages = min(receiver.Arrived, sender.Completed)
		s.lossy = true
		s.lost = sender.Completed - s.messages
		if s.lost > 0 {
			s.bytes = min(s.bytes, receiver.ArrivedBytes) // large messages are the likelier to be lost
		}
		s.ended = max(s.ended, s.started+int64(receiver.ArrivalSpan))
	}
	if s.messages == 0 || s.ended <= s.started {
		return s, &control.Error{
			Cause: control.NoPath,
			Message: fmt.Sprintf("%s, %s: none of %d messages arrived",
				t.ends[w.Initiator], stepAwait.doing, sender.Completed),
		}
	}
	return s, nil
}

// add takes in the phase that measured one path.
func (t *pointTotals) add(phase *phaseResult, port int) error {
	sums := make([]sum, len(phase.jobs))
	for job := range phase.jobs {
		var err error
		sums[job], err = t.workerSum(phase, job)
		if err != nil {
			return err
		}
	}
	t.addTraces(phase, sums)
	seconds := t.addSums(phase.jobs, sums, port)
	t.tellLastInterval()
	t.running = nil
	t.point.Partial = phase.partial
	t.addHostUse(phase, seconds)
	return nil
}

// addSums takes in what each job of a path delivered. They ran at once, and so share one window,
// whose length it returns.
func (t *pointTotals) addSums(jobs []protocol.WorkerTask, sums []sum, port int) (seconds float64) {
	var all, load sum
	var parts []result.Part
	var partSums []sum
	ceilings := t.partCeilings()
	for job, task := range jobs {
		s := sums[job]
		s.paced = task.Task.Rate
		s.workers = 1
		w := t.plan.Workers[task.Worker]
		if w.Load {
			load.add(s)
			continue
		}
		all.add(s)
		part := t.partOf(w)
		i := slices.IndexFunc(parts, func(known result.Part) bool { return known.Name == part.Name })
		if i < 0 {
			if ceilings != nil {
				part.CeilingGbps = ceilings[w.Rail]
			}
			i = len(parts)
			parts = append(parts, part)
			partSums = append(partSums, sum{})
		}
		partSums[i].add(s)
	}
	if len(parts) > 1 || port != 0 {
		for i, part := range parts {
			t.addPart(part, partSums[i], all.seconds())
		}
	}
	if t.load != nil {
		t.point.Load = new(t.traffic(load, t.load.Spec.Sizes()[0], load.seconds()))
	}
	if t.running != nil {
		t.point.Outages = diagnose.LongestOutages(slices.Concat(t.point.Outages, t.running.outages(t.point.Seconds)))
	}
	if t.wantsLatencyIntervals() {
		t.lastInterval = t.cutProbes(all)
	}
	t.paths++
	t.total.add(all)
	// Paths take turns, each at the whole rate.
	t.total.paced = all.paced
	t.point.Seconds += all.seconds()
	if !t.timesProbes() {
		t.intervals.Close(t.total.messages, t.point.SizeBytes, t.point.Seconds)
	}
	return all.seconds()
}

func (t *pointTotals) addPart(part result.Part, s sum, window float64) {
	own := t.traffic(s, t.point.SizeBytes, s.seconds())
	part.Traffic = t.traffic(s, t.point.SizeBytes, window)
	part.ActiveSeconds = own.Seconds
	part.ActiveGbps = own.BandwidthGbps
	part.Pace = own.Pace
	t.point.Parts = append(t.point.Parts, part)
}

func (s *session) timesProbes() bool { return spec.Measure.Of(s.test.Spec) == spec.Latency }

// partCeilings gives each rail's ceiling in one direction, or nil.
func (t *pointTotals) partCeilings() []float64 {
	if t.timesProbes() {
		return nil
	}
	resolved := t.tuned.At(t.point.SizeBytes)
	ceilings := diagnose.RailCeilings(resolved, t.point.SizeBytes, t.diagnoseRails(resolved))
	for i := range ceilings {
		ceilings[i] /= float64(len(initiators(resolved)))
	}
	return ceilings
}

// partOf names a worker's part by whatever tells it from the others.
func (s *session) partOf(w protocol.Worker) result.Part {
	part := result.Part{Direction: result.ClientToServer, UDPPort: w.UDPPort}
	if w.Initiator == server {
		part.Direction = result.ServerToClient
	}
	var words []string
	if w.UDPPort != 0 {
		words = append(words, fmt.Sprintf("port %d", w.UDPPort))
	}
	if rail := s.plan.Rails[w.Rail]; len(s.plan.Rails) > 1 {
		part.Rail = fmt.Sprintf("%s-%s", rail.Client, rail.Server)
		sameEnds := func(other route.Rail) bool { return other.Client == rail.Client && other.Server == rail.Server }
		if slices.ContainsFunc(s.plan.Rails[:w.Rail], sameEnds) {
			part.Rail += fmt.Sprintf(" (%d)", w.Rail+1)
		}
		words = append(words, part.Rail)
	}
	if spec.Bidirectional.Of(s.plan.Spec) {
		words = append(words, part.Direction)
	}
	part.Name = strings.Join(words, " ")
	return part
}

func (t *pointTotals) addHostUse(phase *phaseResult, seconds float64) {
	for end, outcomes := range phase.outcomes {
		use := &t.cpu[end]
		use.Host = t.ends[end].host
		use.Role = protocol.Side(end).String()
		use.Threads = len(outcomes)
		for job, outcome := range outcomes {
			t.coreSeconds[end] += outcome.CPU * seconds
			w := t.plan.Workers[phase.jobs[job].Worker]
			postsStream := w.Initiator == protocol.Side(end) && !w.Load && outcome.Samples == nil
			busy := percent(outcome.Busy)
			if postsStream && (use.BusyPercent == nil || busy > *use.BusyPercent) {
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

func (t *pointTotals) finish() *result.Point {
	point := t.totalled()
	for end, use := range t.cpu {
		use.Percent = percent(t.coreSeconds[end] / point.Seconds)
		point.CPU = append(point.CPU, use)
	}
	return point
}

// totalled is the point of the paths that were added.
func (t *pointTotals) totalled() *result.Point {
	point := &t.point
	point.Traffic = t.traffic(t.total, point.SizeBytes, point.Seconds)
	if !t.timesProbes() {
		t.intervals.Into(point)
		t.addCeiling(point)
	} else {
		point.Intervals = t.intervals.List()
	}
	return point
}
