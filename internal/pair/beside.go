package pair

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/latency"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// besideTick is how soon a probe is known to run, and how soon it stops.
	besideTick = 50 * time.Millisecond
	// A probe keeps its samples for so many times as long as it is expected to run, and for so much longer.
	tracedTimes  = 4
	tracedMargin = 5 * time.Second
)

// LatencyProbe is a latency test whose ends stay connected, to be measured beside another coordinator's traffic.
type LatencyProbe struct {
	s *session
	// Test and Findings describe the connected ends.
	Test     result.Test
	Findings []result.Finding
}

// OpenProbe connects a paced test of one size. Unless it fails, close the probe.
func (c *Client) OpenProbe(ctx context.Context, test Test) (*LatencyProbe, error) {
	p := &LatencyProbe{s: &session{Client: c, test: test}}
	if err := p.open(ctx); err != nil {
		return nil, p.Close(ctx, err)
	}
	return p, nil
}

func (p *LatencyProbe) open(ctx context.Context) error {
	s := p.s
	if err := s.begin(ctx); err != nil {
		return err
	}
	if err := s.tune(); err != nil {
		return err
	}
	if err := s.connect(ctx, newPlan(s.tuned.Spec, spec.Spec{}, s.choice.Rails)); err != nil {
		return err
	}
	overruled, err := s.adoptRoutes()
	if err != nil {
		return err
	}
	p.Test = *s.record()
	p.Findings = s.named(slices.Concat(overruled, s.setUpFindings(), s.tuned.Findings))
	return nil
}

// Close ends the test at both ends, and returns the best account of why it failed, if it did.
func (p *LatencyProbe) Close(ctx context.Context, reason error) error { return p.s.end(ctx, reason) }

// order keeps every sample singly. For a long time that takes a slower pace.
func (p *LatencyProbe) order(warmUp, expected time.Duration) *phaseOrder {
	order := new(phaseOrder)
	order.Jobs, order.stallTimeout = p.s.tasks(p.s.tuned.Spec.Sizes()[0], 0, warmUp)
	seconds := tracedTimes*expected.Seconds() + tracedMargin.Seconds()
	most := float64(latency.MaxTraced / len(order.Jobs))
	for i := range order.Jobs {
		task := &order.Jobs[i].Task
		task.Rate = min(cmp.Or(task.Rate, most), most/seconds)
		task.Traced = int(min(most, max(task.Rate*seconds, float64(task.Count))))
	}
	return order
}

// Idle measures for the test's count or duration.
func (p *LatencyProbe) Idle(ctx context.Context) (result.Traffic, error) {
	asked := p.s.test.Spec
	order := p.order(warmUpOf(asked), spec.Duration.Of(asked))
	if !spec.Count.In(asked) {
		order.duration = spec.Duration.Of(asked) + warmUpOf(asked)
	}
	phase, err := p.s.runPhase(ctx, order)
	if err != nil {
		return result.Traffic{}, err
	}
	first := phase.outcomes[client][0]
	return p.traffic(phase, first.Started, first.Ended), nil
}

// traffic gives the round trips that were under way between two times of the client's clock.
func (p *LatencyProbe) traffic(phase *phaseResult, began, ended int64) result.Traffic {
	traffic := result.Traffic{Seconds: time.Duration(ended - began).Seconds()}
	samples := latency.New()
	for job, outcome := range phase.outcomes[client] {
		gap := time.Duration(float64(time.Second) / phase.jobs[job].Task.Rate)
		traffic.Messages += recordWithin(samples, outcome.Trace, began, ended, gap)
		if outcome.Samples == nil || outcome.Samples.Count() == uint64(len(outcome.Trace)) {
			continue
		}
		// Those past the trace's end can only be counted as they are.
		traced := latency.New()
		for _, sample := range outcome.Trace {
			traced.Record(sample.Nanoseconds)
		}
		rest := outcome.Samples.Since(traced)
		samples.Merge(rest)
		traffic.Messages += rest.Count()
	}
	traffic.Latency = p.s.summaryOf(samples)
	return traffic
}

// recordWithin counts a round trip once for each gap between probes that it lasted, since no other is sent
// meanwhile. Otherwise a stall through most of a load would be one sample among those of its lulls.
func recordWithin(
	samples *latency.Histogram,
	trace latency.Trace,
	began, ended int64,
	gap time.Duration,
) (trips uint64) {
	for _, sample := range trace {
		within := min(sample.End, ended) - max(sample.End-sample.Nanoseconds, began)
		if within <= 0 {
			continue
		}
		trips++
		for range max(1, within/int64(max(1, gap))) {
			samples.Record(sample.Nanoseconds)
		}
	}
	return trips
}

// Sampling is a probe that runs until it is stopped.
type Sampling struct {
	probe   *LatencyProbe
	stopped atomic.Bool
	// done is closed once phase and err are set.
	done  chan struct{}
	phase *phaseResult
	err   error
}

// Start returns once round trips are under way, or have failed. Stop says which. expected is about how
// long they are needed.
func (p *LatencyProbe) Start(ctx context.Context, expected time.Duration) *Sampling {
	sampling := &Sampling{probe: p, done: make(chan struct{})}
	order := p.order(0, expected)
	for i := range order.Jobs {
		order.Jobs[i].Task.Count = 0
	}
	running := make(chan struct{})
	announce := sync.OnceFunc(func() { close(running) })
	order.tick = besideTick
	order.enough = func(r reading) bool {
		if r.ends[client].Jobs[0].Completed > 0 {
			announce()
		}
		return sampling.stopped.Load()
	}
	go func() {
		defer announce()
		defer close(sampling.done)
		sampling.err = p.s.readClocks(ctx, p.s.stepTime())
		if sampling.err == nil {
			sampling.phase, sampling.err = p.s.runPhase(ctx, order)
		}
	}()
	<-running
	return sampling
}

// Stop gives the round trips that were under way between two times of this process's clock.
func (s *Sampling) Stop(began, ended int64) (result.Traffic, error) {
	s.stopped.Store(true)
	<-s.done
	if s.err != nil {
		return result.Traffic{}, s.err
	}
	offset := s.probe.s.clocks[client].Offset
	return s.probe.traffic(s.phase, began+offset, ended+offset), nil
}
