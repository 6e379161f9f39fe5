package pair

import (
	"fmt"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

// What a latency test can give beyond its summary: figures for each interval, and every sample.

// summaryOf gives samples' statistics, with the percentiles that the test asked for.
func (s *session) summaryOf(samples *latency.Histogram) *result.Latency {
	kind, scale := engine.LatencyKind(s.tuned.Spec)
	return samples.Summary(kind, scale, spec.Percentiles.Of(s.test.Spec)...)
}

func (s *session) wantsLatencyIntervals() bool {
	return s.timesProbes() && spec.Interval.In(s.test.Spec)
}

// probesSoFar is what the running phase's latency jobs had measured at a reading.
func (t *pointTotals) probesSoFar(r reading) (all sum) {
	sums, _ := t.running.sums(r)
	for job, f := range t.running.flows {
		if !f.worker.Load {
			all.add(sums[job])
		}
	}
	return all
}

// cutProbes ends an interval with the running path's probes so far. It is nil where none was answered since the
// last cut, as in the warm-up: a probe that is held up counts in the interval in which it ends.
func (t *pointTotals) cutProbes(soFar sum) *result.Interval {
	if soFar.samples == nil {
		return nil
	}
	fresh := soFar.samples.Since(t.lastCut.samples)
	from := max(soFar.started, t.lastCut.ended)
	if fresh.Count() == 0 {
		return nil
	}
	interval := &result.Interval{
		Start:    t.point.Seconds + time.Duration(from-soFar.started).Seconds(),
		Seconds:  time.Duration(soFar.ended - from).Seconds(),
		Messages: fresh.Count(),
		Latency:  t.summaryOf(fresh),
	}
	interval.Latency.Histogram = nil
	interval.Latency.Fine = nil
	t.lastCut = soFar
	t.intervals.Add(*interval)
	return interval
}

// tellLastInterval shows what a path measured after its last reading, where a long stall may lie.
func (t *pointTotals) tellLastInterval() {
	if t.lastInterval == nil || t.silent {
		return
	}
	progress := result.Progress{
		Test: t.point.Test, Repeat: t.point.Repeat, SizeBytes: t.point.SizeBytes,
		Messages: t.total.messages, Seconds: t.point.Seconds,
	}
	t.tellSoon(protocol.Update{Progress: &progress, Interval: t.lastInterval})
}

// askForTraces shares the samples that a point may keep among its latency jobs, where a watcher wants them.
func (t *pointTotals) askForTraces(jobs []protocol.WorkerTask) {
	if !t.timesProbes() || !t.rec.WantsSamples || t.silent {
		return
	}
	var probing []*engine.Task
	for i := range jobs {
		if !t.plan.Workers[jobs[i].Worker].Load {
			probing = append(probing, &jobs[i].Task)
		}
	}
	for _, task := range probing {
		task.Traced = latency.MaxTraced / len(probing) / spec.Paths.Of(t.test.Spec)
	}
}

// addTraces takes in the samples that a phase kept. It comes before the phase is added to the point's time.
func (t *pointTotals) addTraces(phase *phaseResult, sums []sum) {
	_, scale := engine.LatencyKind(t.tuned.Spec)
	var probes sum
	for job, task := range phase.jobs {
		if !t.plan.Workers[task.Worker].Load {
			probes.add(sum{started: sums[job].started, ended: sums[job].ended})
		}
	}
	for job, task := range phase.jobs {
		w := t.plan.Workers[task.Worker]
		outcome := phase.outcomes[w.Initiator][job]
		if len(outcome.Trace) == 0 {
			continue
		}
		if t.point.Samples == nil {
			t.point.Samples = new([]result.Sample)
		}
		part := t.partOf(w).Name
		// A job's samples are by its own end's clock, and its sum is by the client's.
		origin := outcome.Started - (sums[job].started - probes.started)
		for _, sample := range outcome.Trace {
			start := time.Duration(max(0, sample.End-sample.Nanoseconds-origin))
			*t.point.Samples = append(*t.point.Samples, result.Sample{
				Part: part, Start: t.point.Seconds + start.Seconds(), Nanoseconds: float64(sample.Nanoseconds) * scale,
			})
		}
		if uint64(len(outcome.Trace)) < outcome.Samples.Count() {
			t.rec.AddFindings(samplesCut(t.test.Name))
		}
	}
}

func samplesCut(test string) result.Finding {
	return result.Finding{
		ID: "samples-cut", Severity: result.Warning, Test: test,
		Message: fmt.Sprintf("the file of samples holds only the first of a point's, up to %d; its figures are of all",
			latency.MaxTraced),
		Fix: "shorten --duration, or pace the probes with --rate",
	}
}
