package pair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec"
)

// worthJudging is how long a point that is cut short must have run for its figures to say something
// of the path. A shorter one is kept only if it was interrupted, and is not judged.
const worthJudging = 2 * time.Second

func (s *session) measureAll(ctx context.Context) error {
	// The hosts are on record even if the ends never connect.
	s.tell(ctx, protocol.Update{Hosts: s.hostRecords()})
	if err := s.connectFor(ctx, s.tuned.Spec.Sizes()[0]); err != nil {
		return err
	}
	s.connected = true
	overruled, err := s.adoptRoutes()
	if err != nil {
		return err
	}
	findings := slices.Concat(overruled, s.setUpFindings(), s.tuned.Findings)
	s.tell(ctx, protocol.Update{Test: s.record(), Findings: s.named(findings)})
	for repeat := range spec.Repeat.Of(s.test.Spec) {
		for _, size := range s.tuned.Spec.Sizes() {
			if err := s.cutBlocksFor(ctx, size); err != nil {
				return err
			}
			if err := s.measurePoint(ctx, max(s.test.Repeat, 1)+repeat, size); err != nil {
				return err
			}
		}
	}
	if len(s.deadPaths) > 0 {
		return fmt.Errorf("%d of %d paths carried nothing; replay one with --udp-port %d",
			len(s.deadPaths), spec.Paths.Of(s.test.Spec), s.deadPaths[0])
	}
	return nil
}

// connectFor makes the queues that measure a size.
func (s *session) connectFor(ctx context.Context, size uint64) error {
	var load spec.Spec
	if s.load != nil {
		load = s.load.Spec
	}
	return s.connect(ctx, newPlan(s.tuned.LinkSpec(size), load, s.choice.Rails))
}

// named marks findings as this test's.
func (s *session) named(findings []result.Finding) []result.Finding {
	for i := range findings {
		findings[i].Test = s.test.Name
	}
	return findings
}

func (s *session) measurePoint(ctx context.Context, repeat int, size uint64) error {
	t := s.newPointTotals(repeat, size)
	ports := udpPorts(s.tuned.Spec)
	for _, port := range ports {
		if slices.Contains(s.deadPaths, port) {
			continue
		}
		before := t.intervals.Clone()
		err := s.measurePath(ctx, t, port)
		if ctx.Err() == nil && s.isDeadPath(err, t.paths) {
			// The point has none of that path's time, so neither do its intervals.
			s.deadPaths = append(s.deadPaths, port)
			t.intervals = before
			t.running = nil
			continue
		}
		if err != nil {
			s.keepCutShort(ctx, t)
			return cmp.Or(ctx.Err(), err)
		}
		if t.point.Partial {
			break
		}
	}
	point := t.finish()
	measureAgain := func(again *pointTotals, port int) error { return s.measurePath(ctx, again, port) }
	retestErr := s.retestSlowPaths(point, measureAgain)
	alone, aloneErr := s.retestRailsAlone(ctx, point)
	findings, err := s.judge(ctx, point, t.counters)
	findings = append(findings, diagnose.TogetherFindings(s.test.Spec, point, alone)...)
	findings = append(findings, diagnose.PathFindings(point, s.deadPaths)...)
	findings = append(findings, s.workingSetFindings(point)...)
	checks := append(s.limits(point, alone), s.packetLossChecks(point, findings)...)
	latest := protocol.Update{Point: point}
	if !point.Partial || point.Seconds >= worthJudging.Seconds() {
		latest.Checks = checks
		latest.Findings = s.noteForExperiments(point, s.named(findings))
	}
	s.tell(ctx, latest)
	return cmp.Or(ctx.Err(), retestErr, aloneErr, err)
}

// isDeadPath reports whether a path's failure is a result, after which the others are still measured.
// Several from the start mean that nothing passes.
func (s *session) isDeadPath(err error, measured int) bool {
	const mostDeadAtStart = 4
	othersLeft := len(s.deadPaths)+1 < spec.Paths.Of(s.tuned.Spec)
	othersMayPass := measured > 0 || len(s.deadPaths) < mostDeadAtStart
	return control.CauseOf(err) == control.NoPath && othersLeft && othersMayPass
}

// keepCutShort records what a point measured before it was interrupted or failed.
func (s *session) keepCutShort(ctx context.Context, t *pointTotals) {
	point := t.salvage()
	if point == nil || ctx.Err() == nil && point.Seconds < worthJudging.Seconds() {
		return
	}
	s.tell(ctx, protocol.Update{Point: point, Findings: diagnose.DeliveryFindings(point)})
}

// retestSlowPaths measures each slow path again over the same QPs, and marks those that then keep
// up, so that a passing disturbance on a host is not blamed on a path.
func (s *session) retestSlowPaths(point *result.Point, measure func(again *pointTotals, port int) error) error {
	const retests = 2
	if point.Partial || spec.WarmUp.Of(s.test.Spec) == 0 { // the user wants no uncounted traffic
		return nil
	}
	for range retests {
		slow, _ := diagnose.SlowPaths(point)
		for _, port := range slow {
			again := s.newPointTotals(point.Repeat, point.SizeBytes)
			again.silent = true
			if err := measure(again, port); err != nil || again.point.Partial {
				return err
			}
			diagnose.NoteRetest(point, port, again.point.Parts)
		}
	}
	return nil
}

// measurePath warms up and then measures the workers of one source port.
func (s *session) measurePath(ctx context.Context, t *pointTotals, port int) error {
	asked := s.test.Spec
	duration := spec.Duration.Of(asked)
	warmUp := warmUpOf(asked)
	if spec.Count.In(asked) || duration == spec.Forever {
		duration = 0
	}
	order := &phaseOrder{duration: duration, keep: true}
	order.Jobs, order.stallTimeout = s.tasks(t.point.SizeBytes, port, warmUp)

	if spec.Measure.Of(asked) == spec.Latency {
		if duration > 0 {
			order.duration += warmUp
		}
	} else if warmUp > 0 {
		warmed, err := s.warmUp(ctx, order, warmUp)
		if err != nil {
			return s.inspectStall(ctx, err)
		}
		t.addWarmUp(warmed)
	}
	order.Counters = true
	t.follow(order)
	outcome, err := s.runPhase(ctx, order)
	if err != nil {
		err = s.inspectStall(ctx, err)
		if spec.Measure.Of(asked) == spec.Latency {
			t.running.takeSamples(s.abandon(ctx, s.initiator(order, 0)).Outcomes)
		}
		return err
	}
	return t.add(outcome, port)
}

// abandon ends a phase that has failed. The answer is empty if the end gives none.
func (s *session) abandon(ctx context.Context, at protocol.Side) protocol.CollectReply {
	answer, err := stepAbandon.call(context.WithoutCancel(ctx), s.ends[at], cleanUpTimeout, protocol.Nothing{})
	if err != nil {
		return protocol.CollectReply{}
	}
	return answer
}

// tasks gives the jobs of one size and source port, and how long they may rightly deliver nothing.
func (s *session) tasks(
	size uint64,
	port int,
	warmUp time.Duration,
) (jobs []protocol.WorkerTask, stallTimeout time.Duration) {
	for i, w := range s.plan.Workers {
		if w.UDPPort != port || s.onlyRail != nil && w.Rail != *s.onlyRail {
			continue
		}
		tuned := s.tuned
		taskSize := size
		if w.Load {
			tuned = s.load
			taskSize = s.load.Spec.Sizes()[0]
		}
		task := tuned.Task(taskSize)
		task.Rate *= s.paceShare(tuned.Spec, taskSize, w.Rail) * float64(w.QPs) / float64(spec.QPs.Of(tuned.Spec))
		if !w.Load {
			task.Count = uint64(spec.Count.Of(s.test.Spec))
			task.WarmUp = warmUp
			task.PollMemory = s.pollsMemory(size)
		}
		jobs = append(jobs, protocol.WorkerTask{Worker: i, Task: task})
		stallTimeout = max(stallTimeout, engine.StallTimeout(tuned.Spec, task, w.QPs))
	}
	if spec.Timeout.In(s.test.Spec) {
		stallTimeout = spec.Timeout.Of(s.test.Spec)
	}
	return jobs, stallTimeout
}

// paceShare is a rail's share of a paced rate. A percentage holds for each rail, whatever its speed.
func (s *session) paceShare(resolved spec.Spec, size uint64, rail int) float64 {
	even := 1 / float64(len(s.plan.Rails))
	if spec.Pace.Of(resolved).Unit != spec.PercentOfCeiling {
		return even
	}
	ceilings := diagnose.RailCeilings(resolved.Without(spec.Bidirectional.Option), size, s.diagnoseRails(resolved))
	if ceilings == nil {
		return even
	}
	return ceilings[rail] / s.oneWayCeiling(resolved, size)
}

// echoesWrites reports whether the test is a ping-pong of Writes.
func (s *session) echoesWrites() bool {
	return spec.Verb.Of(s.tuned.Spec) == spec.Write && engine.Echoed(s.tuned.Spec)
}

// safeToPoll reports whether a Write's last byte is sure to land last.
func (s *session) safeToPoll(size uint64) bool {
	const cacheLine = 64
	largest := s.tuned.Spec.MixAt(size).Largest()
	return (s.writesInOrder || largest <= cacheLine) && !spec.RelaxedOrdering.Of(s.tuned.Spec)
}

// pollsMemory reports whether Writes of a size are noticed by their last byte. That is the faster
// way, taken where it is safe, and where there is no other.
func (s *session) pollsMemory(size uint64) bool {
	resolved := s.tuned.Spec
	if !s.echoesWrites() || !spec.Immediate.Of(resolved) {
		return s.echoesWrites()
	}
	inHostMemory := s.opened[client].Workers[0].OnHost && s.opened[server].Workers[0].OnHost
	needsCompletions := spec.Immediate.Of(s.test.Spec) || spec.Events.Of(resolved) || spec.SRQ.Of(resolved)
	return s.safeToPoll(size) && inHostMemory && resolved.Transport().Acknowledged && !needsCompletions
}
