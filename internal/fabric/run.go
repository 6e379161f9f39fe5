// Package fabric runs traffic among the ranks of a cluster: it connects them, starts them together
// and merges what they measured. Only one goroutine touches the recorder.
//
// A rank is one port of one host. Run takes the cases of package plan in turn. A case has one or
// more jobs, each a pattern with its connections (job.go), and an attempt is one run of one of a
// job's points (attempt.go). point.go sums an attempt up, and verdict.go judges it. Prober runs the
// same jobs one flow at a time, for scans and pings.
package fabric

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec"
)

// counterLag is how long drivers cache their counters.
const counterLag = 15 * time.Millisecond

// Run measures the cases in turn. It refuses what the devices cannot do before any traffic. A case
// that fails is recorded and the rest go on, unless a host was lost.
func Run(ctx context.Context, c *cluster.Cluster, rec *result.Recorder, cases []plan.Case) error {
	for _, workloads := range cases {
		if _, _, err := planCase(c, workloads); err != nil {
			return err
		}
	}
	for _, workloads := range cases {
		jobs, probes, err := planCase(c, workloads)
		if err != nil {
			return err
		}
		for _, j := range jobs {
			j.mostPorts = max(result.FewPorts, result.MaxPorts/len(cases))
		}
		r := &caseRun{cluster: c, rec: rec, jobs: jobs, probes: probes}
		r.current = []result.Test{jobs[0].test(jobs[0].Name)}
		err = r.measure(ctx)
		if err == nil {
			continue
		}
		err = r.nameDeadPorts(ctx, err)
		status := result.Failed
		if ctx.Err() != nil {
			status = result.Interrupted
		}
		for _, test := range r.current {
			rec.EndTest(test, status, err)
		}
		if strings.Contains(err.Error(), engine.VerifyFailed) { // it has crossed from an agent as text
			rec.AddFindings(diagnose.DamageFindings(r.current[0].Name, err)...)
		}
		if ctx.Err() != nil || c.Absent() != nil || len(cases) == 1 {
			return err
		}
	}
	return nil
}

func planCase(c *cluster.Cluster, workloads plan.Case) (jobs []*job, probes []*latencyJob, err error) {
	for _, w := range workloads {
		if w.Spec.IsProbe() {
			probes = append(probes, planProbe(c, w, jobs[0]))
			continue
		}
		j, err := planJob(c, w)
		for i := 0; err == nil && i < len(j.active); i++ {
			_, err = j.pace(j.active[i], w.Points[0].MessageBytes)
		}
		if err != nil {
			return nil, nil, err
		}
		jobs = append(jobs, j)
	}
	return jobs, probes, nil
}

func (j *job) test(name string) result.Test {
	oneMachine := !slices.ContainsFunc(j.active, func(m *member) bool { return m.Machine() != j.active[0].Machine() })
	test := result.Test{Name: name, Spec: j.Spec, Swept: j.Swept, Settings: j.settings, Loopback: oneMachine}
	if j.List != nil {
		test.FlowList = j.List.Record()
	}
	for _, m := range j.active[:min(len(j.active), j.mostPorts)] {
		test.Ports = append(test.Ports, m.record(j.resolved))
	}
	return test
}

// caseRun measures the jobs of one case, each alone and then all at once.
type caseRun struct {
	cluster *cluster.Cluster
	rec     *result.Recorder
	jobs    []*job
	probes  []*latencyJob
	// current holds the tests that a failure would end.
	current []result.Test
}

// oversubscribed holds the machines that have too few cores for the case's ranks to poll.
func (r *caseRun) oversubscribed() map[string]bool {
	var ranks []*cluster.Rank
	for _, j := range r.jobs {
		for _, m := range j.active {
			ranks = append(ranks, m.Rank)
		}
	}
	for _, p := range r.probes {
		ranks = append(ranks, p.from)
		if p.to.Machine() != p.from.Machine() { // a rank counts for two threads
			ranks = append(ranks, p.to)
		}
	}
	return cluster.Oversubscribed(ranks)
}

// measure connects the jobs and the probes, and runs all repeats on those connections.
func (r *caseRun) measure(ctx context.Context) error {
	oversubscribed := r.oversubscribed()
	repeats := 1
	for _, j := range r.jobs {
		repeats = max(repeats, spec.Repeat.Of(j.Spec))
		defer j.close(ctx)
		r.current = []result.Test{j.test(j.Name)}
		err := j.connect(ctx, oversubscribed)
		if _, common := errors.AsType[commonRefusal](err); common {
			err = cluster.Mistake(err)
		}
		if err != nil {
			return cluster.RootCause(ctx, j.nodes(), err)
		}
	}
	for _, p := range r.probes {
		defer func() { _ = p.close(ctx, nil) }() // its points are on record by then
		r.current = []result.Test{p.test(p.Name)}
		if err := p.connect(ctx, oversubscribed); err != nil {
			return cluster.RootCause(ctx, p.nodes(), err)
		}
	}
	for repeat := 1; repeat <= repeats; repeat++ {
		if err := r.measureRepeat(ctx, repeat); err != nil {
			return err
		}
	}
	return nil
}

func (r *caseRun) measureRepeat(ctx context.Context, repeat int) error {
	var solo []*attempt
	for _, j := range r.jobs {
		r.current = []result.Test{j.test(j.Name)}
		r.rec.StartTest(r.current[0])
		r.rec.AddFindings(j.setUpFindings()...)
		if repeat == 1 {
			j.recordGaps(r.cluster, r.rec)
		}
		for _, point := range j.Points {
			a, err := r.alone(ctx, j, point, repeat)
			if err != nil {
				return err
			}
			if len(r.jobs)+len(r.probes) > 1 {
				solo = append(solo, a)
			}
		}
	}
	if err := r.probeIdle(ctx, repeat); err != nil {
		return err
	}
	return r.atOnce(ctx, solo, repeat)
}

// alone measures a point. Without a count, uncounted runs find one that fills the duration.
func (r *caseRun) alone(ctx context.Context, j *job, point plan.Point, repeat int) (*attempt, error) {
	a := &attempt{job: j, point: point, count: 1, warmUp: true}
	target := spec.Duration.Of(j.Spec)
	if err := r.try(ctx, repeat, a); err != nil {
		return nil, err
	}
	a.warmUp = false
	switch {
	case spec.Count.In(j.Spec):
		a.count = uint64(spec.Count.Of(j.Spec))
	case j.List != nil && !spec.Duration.In(j.Spec): // a list is sent once
	case point.Shape.Streams() && spec.Duration.In(j.Spec):
		a.duration = target
	default:
		for settled := false; !settled; {
			err := r.try(ctx, repeat, a)
			oneFillsTarget := a.count == 1 && a.took() >= target
			if err != nil || oneFillsTarget {
				return a, r.record(ctx, repeat, err, nil, a)
			}
			a.count, settled = nextCount(a.count, a.took(), target)
		}
	}
	return a, r.record(ctx, repeat, r.try(ctx, repeat, a), nil, a)
}

// nextCount is the count that fills the target, if the last run was long enough to tell. Otherwise it
// is that of a longer uncounted run.
func nextCount(count uint64, took, target time.Duration) (next uint64, settled bool) {
	const (
		mostExtrapolation = 20  // a shorter run is too much start-up to scale from
		runsPerTarget     = 10  // an uncounted run aims at a tenth of the target
		mostGrowth        = 100 // bounds the cost of a run that was fast by chance
	)
	scale := float64(target) / float64(took)
	settled = scale <= mostExtrapolation
	if !settled {
		scale = min(scale/runsPerTarget, mostGrowth)
	}
	return min(max(1, uint64(float64(count)*scale+0.5)), spec.MaxCount), settled
}

// atOnce repeats the solo attempts side by side.
func (r *caseRun) atOnce(ctx context.Context, solo []*attempt, repeat int) error {
	if solo == nil {
		return nil
	}
	var shared []*attempt
	r.current = nil
	for _, a := range solo {
		again := *a
		again.accompanied = len(solo) > 1
		again.delay = spec.Delay.Of(a.Spec)
		shared = append(shared, &again)
		test := a.test(a.Name + plan.TogetherSuffix)
		test.Beside = r.loadsBeside(a.job)
		r.current = append(r.current, test)
	}
	record := func(failure error) error { return r.record(ctx, repeat, failure, solo, shared...) }
	return r.tryWithProbes(ctx, repeat, shared, record)
}

func nodesOfAttempts(attempts []*attempt) []*cluster.Node {
	jobs := make([]*job, len(attempts))
	for i, a := range attempts {
		jobs[i] = a.job
	}
	return nodesOf(jobs...)
}

// try runs attempts from a fresh reading of the counters, and shows the first one's progress.
func (r *caseRun) try(ctx context.Context, repeat int, attempts ...*attempt) error {
	first := attempts[0]
	nodes := nodesOfAttempts(attempts)
	if !first.warmUp {
		cluster.ReadCounters(ctx, nodes, false)
	}
	err := together(ctx, attempts, func(ctx context.Context) { r.show(ctx, repeat, attempts...) })
	if err != nil {
		return cluster.RootCause(ctx, nodes, err)
	}
	return nil
}

// record adds a point for each attempt, and returns failure. solo, if given, holds the same attempts run alone.
func (r *caseRun) record(ctx context.Context, repeat int, failure error, solo []*attempt, attempts ...*attempt) error {
	time.Sleep(counterLag)
	slow := failure == nil && len(attempts) == 1 && attempts[0].fellShort()
	counted, findings := cluster.ReadCounters(ctx, nodesOfAttempts(attempts), slow)
	for i, a := range attempts {
		point, flows := a.summarise(counted, failure)
		point.Test = r.current[i].Name
		point.Repeat = repeat
		if solo != nil {
			r.rec.StartTest(r.current[i])
		}
		if solo != nil && failure == nil {
			alone, _ := solo[i].summarise(nil, nil)
			point.Fabric.Slowdown = alone.BandwidthGbps / point.BandwidthGbps
			point.Fabric.OverlapPercent = new(overlap(a, attempts))
		}
		r.rec.AddFabricPoint(point, flows)
		if failure != nil {
			continue
		}
		r.rec.AddChecks(a.checks(point, findings, carriedBy(attempts...))...)
		own := append(caveats(point), a.diagnosis(&point, findings)...)
		if i == 0 {
			own = append(own, findings...) // the hosts count for all jobs together
		}
		r.rec.AddFindings(cluster.Condense(point.Test, own)...)
	}
	return failure
}

// overlap is the percentage of an attempt's window during which the longest-running other one ran too.
func overlap(a *attempt, attempts []*attempt) (percent float64) {
	if len(attempts) == 1 {
		return 100 // only probes ran beside it, and they outlast it
	}
	began, ended := a.window()
	for _, other := range attempts {
		if from, to := other.window(); other != a {
			percent = max(percent, 100*float64(min(ended, to)-max(began, from))/float64(a.took()))
		}
	}
	return percent
}
