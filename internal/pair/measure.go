package pair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// worthKeeping is how long a point must have run to be kept when it is cut short.
const worthKeeping = 2 * time.Second

func (s *session) measureAll(ctx context.Context) error {
	var load spec.Spec
	if s.load != nil {
		load = s.load.Spec
	}
	// The hosts are on record even if the ends never connect.
	s.tell(ctx, news{Hosts: s.hostRecords()})
	if err := s.connect(ctx, newPlan(s.tuned.Spec, load, s.choice.Rails)); err != nil {
		return err
	}
	overruled, err := s.adoptRoutes()
	if err != nil {
		return err
	}
	s.tell(ctx, news{Test: s.record(), Findings: s.named(slices.Concat(overruled, s.setUpFindings(), s.tuned.Findings))})
	for repeat := range spec.Repeat.Of(s.test.Spec) {
		for _, size := range s.tuned.Spec.Sizes() {
			if err := s.measurePoint(ctx, max(s.test.Repeat, 1)+repeat, size); err != nil {
				return err
			}
		}
	}
	if len(s.deadPaths) > 0 {
		return fmt.Errorf("%d of %d paths carried nothing; replay one with --udp-port %d", len(s.deadPaths), spec.Paths.Of(s.test.Spec), s.deadPaths[0])
	}
	return nil
}

// named marks findings as this test's.
func (s *session) named(findings []result.Finding) []result.Finding {
	for i := range findings {
		findings[i].Test = s.test.Name
	}
	return findings
}

func (s *session) measurePoint(ctx context.Context, repeat int, size uint64) error {
	t := &tally{session: s, point: result.Point{Test: s.test.Name, Repeat: repeat, SizeBytes: size, Verified: spec.Verify.Of(s.test.Spec)}}
	ports := udpPorts(s.tuned.Spec)
	for _, port := range ports {
		if slices.Contains(s.deadPaths, port) {
			continue
		}
		before := t.intervals.Clone()
		err := s.measurePath(ctx, t, port)
		// One dead path is a result. Several from the start mean that nothing passes.
		const hopeless = 4
		if causeOf(err) == causeSilence && len(s.deadPaths)+1 < len(ports) && (t.paths > 0 || len(s.deadPaths) < hopeless) {
			// The point has none of that path's time, so neither do its intervals.
			s.deadPaths, t.intervals, t.cutShort, err = append(s.deadPaths, port), before, sum{}, nil
		}
		if err != nil {
			if point := t.salvage(); point != nil {
				s.tell(ctx, news{Point: point})
			}
			return err
		}
		if t.point.Partial {
			break
		}
	}
	point := t.finish()
	findings, err := s.judge(ctx, point, t.counters)
	findings = append(findings, diagnose.PathFindings(point, s.deadPaths)...)
	s.tell(ctx, news{Point: point, Checks: diagnose.Limits(s.test.Spec, point), Findings: s.named(findings)})
	return cmp.Or(ctx.Err(), err)
}

// measurePath warms up and then measures the lanes of one source port.
func (s *session) measurePath(ctx context.Context, t *tally, port int) error {
	asked := s.test.Spec
	duration, warmUp := spec.Duration.Of(asked), spec.WarmUp.Of(asked)
	if !spec.WarmUp.In(asked) {
		warmUp = min(warmUp, duration/10)
	}
	if spec.Count.In(asked) || duration == spec.Forever {
		duration = 0
	}
	order := &phaseOrder{duration: duration, keepAfter: worthKeeping}
	if spec.Duration.Of(asked) == spec.Forever {
		order.keepAfter = 1
	}
	order.Jobs, order.patience = s.tasks(t.point.SizeBytes, port, warmUp)

	if spec.Measure.Of(asked) == spec.Latency {
		if duration > 0 {
			order.duration += warmUp
		}
	} else if warmUp > 0 {
		// With a count, the warm-up ends there at the latest.
		if _, err := s.runPhase(ctx, &phaseOrder{armArgs: order.armArgs, duration: warmUp, patience: order.patience}); err != nil {
			return err
		}
	}
	order.Counters = true
	t.follow(order)
	began := time.Now()
	outcome, err := s.runPhase(ctx, order)
	if err != nil {
		if spec.Measure.Of(asked) == spec.Latency && time.Since(began) >= worthKeeping {
			t.cutShort = s.abandon(ctx, order)
		}
		return err
	}
	return t.add(outcome, port)
}

// abandon fetches the samples of a latency phase that has failed, if the end that took them still answers.
func (s *session) abandon(ctx context.Context, order *phaseOrder) (taken sum) {
	from := s.ends[s.initiator(order, 0)]
	answer, err := stepAbandon.call(context.WithoutCancel(ctx), from, endTime, none{})
	if err != nil {
		return taken
	}
	for _, outcome := range answer.Outcomes {
		if outcome.Samples != nil && outcome.Samples.Count() > 0 {
			taken.add(s.sumOf(outcome))
		}
	}
	return taken
}

// tasks gives the jobs of one size and source port, and how long they may rightly deliver nothing.
func (s *session) tasks(size uint64, port int, warmUp time.Duration) (jobs []laneTask, patience time.Duration) {
	for i, l := range s.plan.Lanes {
		if l.UDPPort != port {
			continue
		}
		tuned, taskSize := s.tuned, size
		if l.Load {
			tuned, taskSize = s.load, s.load.Spec.Sizes()[0]
		}
		task := tuned.Task(taskSize)
		task.Rate *= float64(l.QPs) / float64(spec.QPs.Of(tuned.Spec)*len(s.plan.Rails))
		if !l.Load {
			task.Count, task.WarmUp, task.PollMemory = uint64(spec.Count.Of(s.test.Spec)), warmUp, s.pollsMemory(size)
		}
		jobs = append(jobs, laneTask{i, task})
		patience = max(patience, engine.Patience(tuned.Spec, task, l.QPs))
	}
	if spec.Timeout.In(s.test.Spec) {
		patience = spec.Timeout.Of(s.test.Spec)
	}
	return jobs, patience
}

// echoesWrites reports whether the test is a ping-pong of Writes.
func (s *session) echoesWrites() bool {
	return spec.Verb.Of(s.tuned.Spec) == spec.Write && engine.Echoed(s.tuned.Spec)
}

// safeToPoll reports whether a Write's last byte is sure to land last.
func (s *session) safeToPoll(size uint64) bool {
	const cacheLine = 64
	return (s.writesInOrder || size <= cacheLine) && !spec.RelaxedOrdering.Of(s.tuned.Spec)
}

// pollsMemory reports whether Writes of a size are noticed by their last byte. That is the faster
// way, taken where it is safe, and where there is no other.
func (s *session) pollsMemory(size uint64) bool {
	resolved := s.tuned.Spec
	if !s.echoesWrites() || !spec.Immediate.Of(resolved) {
		return s.echoesWrites()
	}
	return s.safeToPoll(size) && s.opened[client].Lanes[0].OnHost && s.opened[server].Lanes[0].OnHost &&
		spec.Connection.Of(resolved) == "RC" && !spec.Immediate.Of(s.test.Spec) && !spec.Events.Of(resolved) && !spec.SRQ.Of(resolved)
}
