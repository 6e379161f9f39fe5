package pair

import (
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
	// besideTraced is how many samples are kept singly, so that those outside a load's time can be left
	// out. Among more, the few at the two ends do not count.
	besideTraced = 1 << 18
)

// LatencyProbe is a latency test whose ends stay connected, to be measured beside another coordinator's traffic.
type LatencyProbe struct {
	s *session
	// Test and Findings describe the connected ends.
	Test     result.Test
	Findings []result.Finding
}

// OpenProbe connects a test of one size. Unless it fails, close the probe.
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

func (p *LatencyProbe) order(warmUp time.Duration) *phaseOrder {
	order := new(phaseOrder)
	order.Jobs, order.stallTimeout = p.s.tasks(p.s.tuned.Spec.Sizes()[0], 0, warmUp)
	return order
}

// Idle measures for the test's count or duration.
func (p *LatencyProbe) Idle(ctx context.Context) (result.Traffic, error) {
	asked := p.s.test.Spec
	order := p.order(warmUpOf(asked))
	if !spec.Count.In(asked) {
		order.duration = spec.Duration.Of(asked) + warmUpOf(asked)
	}
	phase, err := p.s.runPhase(ctx, order)
	if err != nil {
		return result.Traffic{}, err
	}
	samples := latency.New()
	var took time.Duration
	for _, outcome := range phase.outcomes[client] {
		if outcome.Samples != nil {
			samples.Merge(outcome.Samples)
		}
		took = max(took, time.Duration(outcome.Ended-outcome.Started))
	}
	return p.traffic(samples, took), nil
}

func (p *LatencyProbe) traffic(samples *latency.Histogram, took time.Duration) result.Traffic {
	return result.Traffic{Messages: samples.Count(), Seconds: took.Seconds(), Latency: p.s.summaryOf(samples)}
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

// Start returns once round trips are under way, or have failed. Stop says which.
func (p *LatencyProbe) Start(ctx context.Context) *Sampling {
	sampling := &Sampling{probe: p, done: make(chan struct{})}
	order := p.order(0)
	for i := range order.Jobs {
		order.Jobs[i].Task.Count = 0
		order.Jobs[i].Task.Traced = besideTraced / len(order.Jobs)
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
		if sampling.err = p.s.readClocks(ctx, p.s.stepTime()); sampling.err == nil {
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
	samples := latency.New()
	for _, outcome := range s.phase.outcomes[client] {
		if outcome.Samples != nil && outcome.Samples.Count() > uint64(len(outcome.Trace)) {
			samples.Merge(outcome.Samples)
		} else {
			recordWithin(samples, outcome.Trace, began+offset, ended+offset)
		}
	}
	return s.probe.traffic(samples, time.Duration(ended-began)), nil
}

func recordWithin(samples *latency.Histogram, trace latency.Trace, began, ended int64) {
	for _, sample := range trace {
		if sample.End > began && sample.End-sample.Nanoseconds < ended {
			samples.Record(sample.Nanoseconds)
		}
	}
}
