// Package scan accepts a cluster, or names what is wrong with it: it inspects the hosts, has package
// isolate find the bad paths, and records the faults and the verdict.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/fabric"
	"stride/internal/fabric/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/fabric/isolate"
	"stride/internal/fabric/ledger"
	"stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec"
)

// The names of a scan's tests.
const (
	scanTest   = "scan"
	retestTest = "scan retests"
)

// Duration is how long each flow runs, unless the spec says otherwise.
const Duration = 250 * time.Millisecond

// Options says how to scan. Floors is worked out from the spec.
type Options struct {
	isolate.Config
	Spec spec.Spec
	// Strict fails the scan on a warning too.
	Strict bool
}

// Defaults is a scan of a few rounds.
func Defaults() Options {
	return Options{Config: isolate.Config{Rounds: isolate.FewRounds, Tolerance: 0.2}}
}

// scanRun is a scan under way.
type scanRun struct {
	*fabric.Pairs
	size  uint64
	rec   *result.Recorder
	asked spec.Spec
	rails [][]int
	// sample is one pair, whose settings stand for all.
	sample fabric.Outline
	// failed holds the hosts that a fault lies with.
	failed []string
}

func newScanRun(c *cluster.Cluster, rec *result.Recorder, asked spec.Spec) *scanRun {
	size, duration := plan.Writes(asked).Sizes()[0], Duration
	if spec.Duration.In(asked) {
		duration = spec.Duration.Of(asked)
	}
	return &scanRun{Pairs: fabric.NewPairs(c, asked, size, duration), size: size, rec: rec, asked: asked, rails: c.Rails()}
}

// Run finds the bad hosts, ports and pairs, and returns the hosts that are at fault.
func Run(ctx context.Context, c *cluster.Cluster, rec *result.Recorder, options Options) (failed []string, err error) {
	s := newScanRun(c, rec, options.Spec)
	warnings := s.inspectHosts()
	var verdict isolate.Verdict
	err = s.takeSample()
	if _, mistake := errors.AsType[*spec.Error](err); mistake {
		return nil, err
	}
	options.Floors = s.floors()
	verdict, err = s.sweepAndRetest(ctx, options.Config)
	if stopped := s.Stopped(); stopped != nil {
		return nil, stopped
	}
	s.nameLostHosts()
	s.nameFaults(verdict.Faults)
	if err == nil {
		s.conclude(verdict, options, warnings)
	}
	return s.failed, err
}

func (s *scanRun) takeSample() (err error) {
	if rail := slices.IndexFunc(s.rails, func(rail []int) bool { return len(rail) > 1 }); rail >= 0 {
		s.sample, err = s.Outline(isolate.Pair{A: s.rails[rail][0], B: s.rails[rail][1]})
	}
	return err
}

func (s *scanRun) sweepAndRetest(ctx context.Context, config isolate.Config) (verdict isolate.Verdict, err error) {
	planned, began := 0, time.Now()
	for range isolate.Schedule(s.rails, config) {
		planned++
	}
	s.Ended = func() {
		if s.Rounds == 1 {
			// Only now are rdma_cm's routes known, and the scanner has yet to read its floors.
			copy(config.Floors, s.floors())
		}
		s.rec.Progress(result.Progress{
			Test: scanTest, Repeat: 1, SizeBytes: s.size, Seconds: time.Since(began).Seconds(), Share: min(1, float64(s.Rounds)/float64(max(1, planned))),
		})
	}
	scanner, nodes := isolate.New(s, s.rails, config), s.Live()
	cluster.ReadCounters(ctx, nodes, false)
	s.rec.StartTest(s.test(scanTest))
	err = scanner.Sweep(ctx)
	if s.takeSample() == nil { // the ranks have since told of their routes and memory
		s.rec.Run.Test(scanTest).Settings = s.test(scanTest).Settings
	}
	counted, findings := cluster.ReadCounters(ctx, s.Live(), false)
	s.addPoint(scanTest, counted, err)
	s.rec.AddFindings(cluster.Condense(scanTest, append(findings, s.sample.Findings...))...)
	if err != nil {
		return verdict, err
	}
	s.Books = ledger.New(s.Ranks)
	if verdict, err = scanner.Retest(ctx); s.Books.Count > 0 {
		s.rec.StartTest(s.test(retestTest))
		s.addPoint(retestTest, nil, err)
	}
	return verdict, err
}

func (s *scanRun) test(name string) result.Test {
	test := result.Test{Name: name, Spec: s.asked, Settings: slices.Clone(s.sample.Settings)}
	for i, setting := range test.Settings {
		if setting.Name == spec.Timeout.Key() && !spec.Timeout.In(s.asked) {
			test.Settings[i].Source, test.Settings[i].Why = result.FromDefault, "a dead path is met again in each retest"
		}
	}
	return test
}

// addPoint records the flows so far. They ran in turn, so the point's rate is that of a mean flow.
func (s *scanRun) addPoint(name string, counted cluster.Counts, stopped error) {
	if stopped != nil && s.Stopped() != nil {
		s.rec.EndTest(s.test(name), result.Failed, stopped)
	} else if stopped != nil {
		s.rec.EndTest(s.test(name), result.Interrupted, stopped)
	}
	if s.Books.Count == 0 {
		return
	}
	point := result.Point{
		Test: name, Repeat: 1, SizeBytes: s.size, Traffic: result.Delivered(s.Books.Messages, s.size, s.Books.Seconds),
		Fabric: s.Books.Summary(result.ScanPattern, s.size, counted), Partial: stopped != nil,
	}
	point.Fabric.Fairness, point.Fabric.QPs = s.Books.Fairness(), s.Books.Count*s.sample.QPs
	if len(s.rails) == 1 {
		point.CeilingGbps = s.railCeiling(s.rails[0])
	}
	s.rec.AddFabricPoint(point, s.Books.Kept())
}

// railCeiling is that of the rail's typical port, so that a port with a slow link does not lower its own bar.
func (s *scanRun) railCeiling(rail []int) float64 {
	const samples = 31
	var ceilings []float64
	for i := 0; i < len(rail) && len(rail) > 1; i += max(1, len(rail)/samples) {
		if pair, err := s.Outline(isolate.Pair{A: rail[i], B: rail[(i+1)%len(rail)]}); err == nil {
			ceilings = append(ceilings, pair.CeilingGbps)
		}
	}
	if slices.Sort(ceilings); ceilings == nil {
		return 0
	}
	return ceilings[len(ceilings)/2]
}

func (s *scanRun) floors() []float64 {
	if !spec.MinBandwidth.In(s.asked) {
		return nil
	}
	limit, floors := spec.MinBandwidth.Of(s.asked), make([]float64, len(s.rails))
	for i, rail := range s.rails {
		if floors[i] = limit.Value; limit.Unit == spec.PercentOfCeiling {
			floors[i] = limit.Value / 100 * s.railCeiling(rail)
		}
	}
	return floors
}

// conclude gives the scan its verdict.
func (s *scanRun) conclude(verdict isolate.Verdict, options Options, warnings int) {
	add := func(limit string, verdict result.Verdict, format string, args ...any) {
		s.rec.AddChecks(result.Check{Test: scanTest, Repeat: 1, Limit: limit, Verdict: verdict, Message: fmt.Sprintf(format, args...)})
	}
	switch faults := len(s.rec.Run.Faults); {
	case faults > 0:
		add("faults", result.Fail, "%d found, on %s", faults, cmp.Or(hostlist.Brief(s.failed), "paths between rails"))
	case len(verdict.Untested) < len(s.Ranks):
		add("faults", result.Pass, "none (ports %d, rails %d, rounds %d)", len(s.Ranks)-len(verdict.Untested), len(s.rails), s.Rounds)
	}
	if verdict.Untested != nil {
		add("coverage", result.Inconclusive, "ports without a peer on their rail: %d, first %s; leave them out with -d, or try --cross-rail",
			len(verdict.Untested), s.Ranks[verdict.Untested[0]])
	}
	if verdict.Unsettled > 0 {
		add("tolerance", result.Inconclusive, "%d slow flows were too many to retest; the fabric is uneven or oversubscribed, so raise --tolerance", verdict.Unsettled)
	}
	if slices.Contains(options.Floors, 0) {
		add(spec.MinBandwidth.Key(), result.Inconclusive, "no ceiling is known for some rail; give a rate such as 380Gb/s")
	}
	if options.Strict && warnings > 0 {
		add("strict", result.Fail, "warnings about the hosts: %d", warnings)
	}
}
