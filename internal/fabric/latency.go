package fabric

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/plan"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
)

const (
	// probesPerSecond spreads samples evenly over a load's time. Unpaced, most would fall in its lulls.
	probesPerSecond = 10_000
	// longestIdle bounds the time for which a probe is measured alone, unless it has its own.
	longestIdle = time.Second
)

// latencyJob is a probe beside a case's jobs. It is a test between two ends, on two of the run's ranks.
type latencyJob struct {
	plan.Workload
	from, to *cluster.Rank
	// asked is that test.
	asked spec.Spec
	// probe is nil unless the ends are connected.
	probe *pair.LatencyProbe
	// described is the probe's test as it was when they were, and idle its last samples alone.
	described result.Test
	idle      *result.Latency
}

// planProbe puts a probe on its own ranks, or else on the first flow into the load's busiest receiver. It
// travels as the load does, unless it has options of its own.
func planProbe(c *cluster.Cluster, w plan.Workload, load *job) *latencyJob {
	sender, flow := load.busiestFlow()
	p := &latencyJob{Workload: w, from: sender.Rank, to: load.members[sender.to[flow]].Rank}
	path := load.Spec
	if len(w.Ranks) > 0 {
		p.from = c.Ranks[w.Ranks[0]]
		p.to = c.Ranks[w.Ranks[1]]
	} else {
		path = path.Merge(load.classOf(sender, flow))
	}
	p.asked = spec.Pace.Set(path.Keeping(plan.Path...), spec.Rate{Value: probesPerSecond, Unit: spec.MessagesPerSecond})
	p.asked = spec.Duration.Set(p.asked, min(longestIdle, spec.Duration.Of(load.Spec)))
	p.asked = p.asked.Merge(plan.LatencyTest(w.Spec)).Without(spec.Repeat.Option)
	p.asked = p.asked.Merge(p.portOptions())
	return p
}

// busiestFlow gives a flow into the rank that has the most, from another host if there is one.
func (j *job) busiestFlow() (sender *member, flow int) {
	incoming := make([]int, len(j.members))
	for _, m := range j.active {
		for out, peer := range m.to {
			if !m.signalsOnly(out) {
				incoming[peer]++
			}
		}
	}
	receiver := j.members[slices.Index(incoming, slices.Max(incoming))]
	for in := range receiver.from {
		from, out := j.outgoingOf(receiver, in)
		isBetter := sender == nil || sender.Node == receiver.Node && from.Node != receiver.Node
		if isBetter && !from.signalsOnly(out) {
			sender = from
			flow = out
		}
	}
	return sender, flow
}

// classOf is the class that a plan or a list gives a flow's first QP.
func (j *job) classOf(from *member, flow int) spec.Spec {
	own := j.ownOptions(from, flow)
	if listed := j.listed(from, j.members[from.to[flow]]); len(listed) > 0 {
		return spec.TrafficClass.Set(own, listed[0].TrafficClass)
	}
	return own
}

// portOptions put the test's ends on the probe's ranks, in host memory.
func (p *latencyJob) portOptions() spec.Spec {
	options := p.from.Node.Choices.Keeping(spec.GIDIndex.Option, spec.DataAddress.Option, spec.CPUs.Option)
	options = spec.Device.Set(options, []spec.DeviceName{p.from.Name()})
	options = spec.RemoteDevice.Set(options, []spec.DeviceName{p.to.Name()})
	if cpus := slices.Clone(spec.CPUs.Of(options)); cpus != nil {
		slices.Reverse(cpus) // the ranks take theirs from the front
		options = spec.CPUs.Set(options, cpus)
	}
	return options
}

func (p *latencyJob) nodes() []*cluster.Node { return []*cluster.Node{p.from.Node, p.to.Node} }

func (p *latencyJob) wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the latency probe from %s to %s: %w", p.from, p.to, err)
}

// connect has the ends sleep where a machine is oversubscribed, as its ranks do.
func (p *latencyJob) connect(ctx context.Context, oversubscribed map[string]bool) (err error) {
	asked := p.asked
	if !spec.Events.In(asked) && (oversubscribed[p.from.Machine()] || oversubscribed[p.to.Machine()]) {
		asked = spec.Events.Set(asked, true)
	}
	p.probe, err = pair.Between(p.from.Node, p.to.Node).OpenProbe(ctx, pair.Test{Name: p.Name, Spec: asked})
	if err != nil {
		return p.wrap(err)
	}
	p.described = p.probe.Test
	// What the probe took from its load, or by default, is among the settings, so that it shows.
	for _, option := range asked.Only(spec.Shared).Options() {
		p.noteSetting(option, asked)
	}
	return nil
}

func (p *latencyJob) noteSetting(option *spec.Option, asked spec.Spec) {
	if option.Positional || option == spec.RemoteDevice.Option || option == spec.Size.Option {
		return
	}
	setting := result.Setting{Name: option.Key(), Value: option.Text(asked), Source: result.FromFlag}
	if !option.In(p.Spec) {
		setting.Source = result.FromDefault
		setting.Why = "what suits the jobs beside it"
	}
	isSame := func(known result.Setting) bool { return known.Name == setting.Name }
	p.described.Settings = append(slices.DeleteFunc(p.described.Settings, isSame), setting)
}

// close returns the best account of a failure of the probe, which may be nil.
func (p *latencyJob) close(ctx context.Context, failure error) error {
	if p.probe != nil {
		failure = p.probe.Close(ctx, failure)
		p.probe = nil
	}
	return p.wrap(failure)
}

// test lists the probe's two ports, the sender's first.
func (p *latencyJob) test(name string) result.Test {
	test := result.Test{
		Name: name, Spec: p.Spec.AsLatencyTest(), Swept: p.Swept,
		Settings: slices.Clone(p.described.Settings), Loopback: p.from.Machine() == p.to.Machine(),
	}
	for _, rail := range p.described.Rails {
		test.Ports = append(test.Ports, rail.Client, rail.Server)
	}
	if p.Hosts != nil {
		hosts := result.Setting{Name: plan.HostsKey, Value: hostlist.InOrder(p.Hosts), Source: result.FromFlag}
		test.Settings = append(test.Settings, hosts)
	}
	return test
}

// describe says what a job sends, for the tests that run beside it.
func (j *job) describe() string {
	sent := j.Spec.Without(spec.Pattern.Option, spec.Count.Option, spec.Duration.Option, spec.Repeat.Option,
		spec.Timeout.Option, spec.MinBandwidth.Option, spec.PatternSize.Option)
	words := []string{j.Pattern, "of", spec.FormatBytes(j.Points[0].Size), "on", fmt.Sprint(len(j.active)), "ranks"}
	if j.List != nil {
		words = slices.Insert(words, 1, j.List.Digest)
	}
	return strings.Join(append(words, sent.Args()...), " ")
}

// loadsBeside describes the jobs other than own, which may be nil. A pattern is known by its name alone
// beside other patterns.
func (r *caseRun) loadsBeside(own *job) (loads []string) {
	for _, j := range r.jobs {
		if j != own && (own == nil || j.List != nil) {
			loads = append(loads, j.describe())
		}
	}
	return loads
}

// probeIdle measures each probe while no job runs.
func (r *caseRun) probeIdle(ctx context.Context, repeat int) error {
	for _, p := range r.probes {
		r.current = []result.Test{p.test(p.Name)}
		r.rec.StartTest(r.current[0])
		r.rec.AddFindings(p.probe.Findings...)
		traffic, err := p.probe.Idle(ctx)
		if err != nil {
			return cluster.RootCause(ctx, p.nodes(), p.close(ctx, err))
		}
		p.idle = traffic.Latency
		r.recordProbe(p, result.Point{Test: p.Name, Repeat: repeat, Traffic: traffic})
	}
	return nil
}

// tryWithProbes runs attempts while the probes do, and records those once record has the attempts.
func (r *caseRun) tryWithProbes(ctx context.Context, repeat int, attempts []*attempt, record func(error) error) error {
	var expected time.Duration
	for _, a := range attempts { // they still hold the replies of their runs alone
		expected = max(expected, a.delay+a.took())
	}
	var samplings []*pair.Sampling
	for _, p := range r.probes {
		test := p.test(p.Name + plan.TogetherSuffix)
		test.Beside = r.loadsBeside(nil)
		r.current = append(r.current, test)
		samplings = append(samplings, p.probe.Start(ctx, expected))
	}
	failure := r.try(ctx, repeat, attempts...)
	began, ended := attempts[0].window()
	for _, a := range attempts[1:] {
		from, to := a.window()
		began = min(began, from)
		ended = max(ended, to)
	}
	loaded := make([]result.Traffic, len(r.probes))
	failures := make([]error, len(r.probes))
	cluster.All(samplings, func(i int, s *pair.Sampling) { loaded[i], failures[i] = s.Stop(began, ended) })
	if err := record(failure); err != nil {
		return err
	}
	r.current = r.current[len(attempts):]
	for i, p := range r.probes {
		r.rec.StartTest(r.current[0])
		if failures[i] != nil {
			return cluster.RootCause(ctx, p.nodes(), p.close(ctx, failures[i]))
		}
		r.recordProbe(p, result.Point{Test: r.current[0].Name, Repeat: repeat, Traffic: loaded[i], Idle: p.idle})
		r.current = r.current[1:]
	}
	return nil
}

func (r *caseRun) recordProbe(p *latencyJob, point result.Point) {
	point.SizeBytes = p.Points[0].Size
	if point.Latency != nil {
		r.rec.AddPoint(point)
	}
	checks := diagnose.Limits(p.Spec.Keeping(spec.MaxP99.Option), &point)
	tooFew := point.Idle != nil && cmp.Or(point.Latency, new(result.Latency)).P99 == 0
	if tooFew {
		finding := result.Finding{
			ID: "little-overlap", Severity: result.Warning, Test: point.Test,
			Message: fmt.Sprintf("the load lasted %.3g ms, in which the probe made %d round trips; "+
				"a 99th percentile needs 100", point.Seconds*1e3, point.Messages),
			Fix: "give the load more iterations (-n), or a longer time (-D)",
		}
		r.rec.AddFindings(finding)
	}
	r.rec.AddChecks(checks...)
}
