package pair

import (
	"cmp"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// runningPhase is what the readings have shown of a phase that has given no outcome yet.
type runningPhase struct {
	*session
	order *phaseOrder
	// flows has an entry for each job.
	flows []flow
	// lastMoved is the latest reading at which something had been delivered since the one before.
	lastMoved reading
}

// flow is one job as the readings show it.
type flow struct {
	worker    protocol.Worker
	watch     diagnose.OutageWatch
	threads   [2]absences
	readAt    time.Duration
	delivered uint64
	// over is set once the flow has no more to send.
	over bool
	// samples is a latency job's latest outcome so far, or nil.
	samples *engine.Outcome
}

func (s *session) newRunningPhase(order *phaseOrder) *runningPhase {
	p := &runningPhase{session: s, order: order}
	for _, task := range order.Jobs {
		w := s.plan.Workers[task.Worker]
		watch := diagnose.OutageWatch{Tick: cmp.Or(order.tick, longestTick)}
		watch.Burst, watch.Grace = engine.Burst(s.plan.SpecOf(w), task.Task, w.QPs, s.overTCP(w))
		p.flows = append(p.flows, flow{worker: w, watch: watch})
	}
	return p
}

func (s *session) overTCP(w protocol.Worker) bool { return s.plan.Rails[w.Rail].Protocol == rdma.IWARP }

func (p *runningPhase) read(r reading) {
	for job := range p.flows {
		f := &p.flows[job]
		sender := r.ends[f.worker.Initiator].Jobs[job]
		f.samples = cmp.Or(sender.SoFar, f.samples)
		count, counter := p.delivered(p.order, r.ends, job)
		if count > f.delivered {
			p.lastMoved = r
		}
		f.delivered = count
		if f.over {
			continue
		}
		at := time.Duration(r.ends[counter].Now - r.start[counter])
		late := f.watch.Late(at - f.readAt)
		f.readAt = at
		var absent time.Duration
		for end, state := range r.ends {
			absent = max(absent, f.threads[end].since(state.Jobs[job].Absent, late))
		}
		// Nothing is counted while TCP drains.
		goal := p.order.Jobs[job].Task.Count * uint64(f.worker.QPs)
		timeUp := p.order.duration > 0 && at > p.order.duration
		countReached := !p.timesProbes() && goal > 0 && count >= goal
		draining := p.overTCP(f.worker) && (timeUp || countReached)
		f.over = sender.Done || draining
		if !f.over {
			f.watch.Read(at, count, absent)
		} else if late && timeUp {
			f.watch.Read(p.order.duration, count, absent) // it was sending until then at least
		}
	}
}

// outages gives the flows' outages, in a point whose earlier paths took so many seconds.
func (p *runningPhase) outages(earlier float64) []result.Outage {
	var outages []result.Outage
	for _, f := range p.flows {
		name := p.partOf(f.worker).Name
		if f.worker.Load {
			name = "the load"
		}
		for _, outage := range f.watch.Outages() {
			outage.Part = name
			outage.Start += earlier
			outages = append(outages, outage)
		}
	}
	return outages
}

// takeSamples takes the outcomes of a latency phase that was abandoned.
func (p *runningPhase) takeSamples(outcomes []engine.Outcome) {
	for job, outcome := range outcomes[:min(len(outcomes), len(p.flows))] {
		if outcome.Samples != nil && outcome.Samples.Count() > 0 {
			p.flows[job].samples = &outcome
		}
	}
}

// sums gives what each job had delivered at a reading.
func (p *runningPhase) sums(r reading) (sums []sum, delivered bool) {
	sums = make([]sum, len(p.flows))
	for job, f := range p.flows {
		end := f.worker.Initiator
		switch {
		case f.samples != nil:
			sums[job] = p.sumOf(*f.samples)
		case r.ends[end].Jobs == nil || p.timesProbes() && !f.worker.Load:
			continue
		default:
			// What is still on its way cannot be told from loss, so none is counted.
			sums[job].messages, end = p.delivered(p.order, r.ends, job)
			if spec.SizeMix.In(p.plan.SpecOf(f.worker)) {
				sums[job].bytes = uint64(float64(sums[job].messages) * spec.SizeMix.Of(p.plan.Spec).MeanBytes())
			}
			sums[job].started = r.start[end]
			sums[job].ended = max(r.ends[end].Now, r.start[end])
		}
		ahead := r.start[end] - r.start[client]
		sums[job].started -= ahead
		sums[job].ended -= ahead
		delivered = delivered || !f.worker.Load && sums[job].messages > 0
	}
	return sums, delivered
}

// soFar is the point as it stood at a reading of the running phase, or nil if nothing was delivered.
func (t *pointTotals) soFar(r reading) *result.Point {
	draft := *t
	draft.point.Partial = true
	draft.point.Parts = slices.Clone(t.point.Parts)
	draft.intervals = t.intervals.Clone()
	draft.total = sum{}
	draft.total.add(t.total)
	if t.running != nil {
		if sums, delivered := t.running.sums(r); delivered {
			draft.addSums(t.running.order.Jobs, sums, t.running.flows[0].worker.UDPPort)
		}
	}
	if draft.total.messages == 0 {
		return nil
	}
	return draft.totalled()
}

// salvage is the point of a run that was cut off, so that a soak is not lost in its last hour. The
// wait for the failure is not part of its window.
func (t *pointTotals) salvage() *result.Point {
	if t.running == nil {
		return t.soFar(reading{})
	}
	return t.soFar(t.running.lastMoved)
}

// absences follows how long a job's thread at one end did not run.
type absences struct{ total, latest time.Duration }

// since takes the thread's total, and gives what of it falls in the time since the last reading.
func (a *absences) since(total time.Duration, late bool) time.Duration {
	before := a.latest
	a.latest = max(0, total-a.total)
	a.total = max(a.total, total)
	if late {
		// An end that was stopped answers late itself, and so delays the other's next reading.
		return before + a.latest
	}
	return a.latest
}
