// Package scan accepts a cluster, or names what is wrong with it: it inspects the hosts, has package
// isolate find the bad paths, and records the faults and the verdict.
package scan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/fabric/isolate"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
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

// Options says how to scan. The floors are worked out from the spec.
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
	// losses holds the verdict on what the ports counted during the sweep.
	losses []result.Check
	// running is the test under way, and saved is when its point was last offered for saving.
	running string
	saved   time.Time
}

func newScanRun(c *cluster.Cluster, rec *result.Recorder, asked spec.Spec) *scanRun {
	size, duration := plan.Writes(asked).Sizes()[0], Duration
	if spec.Duration.In(asked) {
		duration = spec.Duration.Of(asked)
	}
	return &scanRun{Pairs: fabric.NewPairs(c, asked, size, duration), size: size, rec: rec, asked: asked, rails: c.Rails()}
}

// Run finds the bad hosts, ports and pairs, and returns the hosts that are at fault. Where no host
// can do as asked, that is the user's mistake, and it returns no verdict.
func Run(ctx context.Context, c *cluster.Cluster, rec *result.Recorder, options Options) (failed []string, err error) {
	s := newScanRun(c, rec, options.Spec)
	s.inspectHosts()
	s.takeSample()
	options.Floor = s.floor
	options.FloorsHoldTogether = spec.MinBandwidth.In(s.asked)
	verdict, err := s.sweepAndRetest(ctx, options.Config)
	if blameless := cmp.Or(s.Stopped(), s.Mistake()); blameless != nil {
		rec.Run.Faults = nil
		return nil, blameless
	}
	if deserted := s.Deserted(); deserted != nil {
		return nil, deserted
	}
	s.nameLostHosts()
	s.nameFaults(verdict.Faults)
	if err == nil {
		s.conclude(verdict, options.Strict)
	}
	return s.failed, err
}

// takeSample keeps the first pair that can be planned. The sweep finds out about the others.
func (s *scanRun) takeSample() {
	for _, rail := range s.rails {
		for i := 1; i < len(rail); i++ {
			if sample, err := s.Outline(isolate.Pair{A: rail[i-1], B: rail[i]}); err == nil {
				s.sample = sample
				return
			}
		}
	}
}

func (s *scanRun) sweepAndRetest(ctx context.Context, config isolate.Config) (verdict isolate.Verdict, err error) {
	planned, began := 0, time.Now()
	for range isolate.Schedule(s.rails, config) {
		planned++
	}
	s.running = scanTest
	s.saved = began
	s.Ended = func() {
		s.rec.Progress(result.Progress{
			Test: scanTest, Repeat: 1, SizeBytes: s.size, Seconds: time.Since(began).Seconds(),
			Share: min(1, float64(s.Rounds)/float64(max(1, planned))),
		})
		s.checkpoint(func() {})
	}
	s.Tick = s.checkpoint
	scanner := isolate.New(s, s.rails, config)
	cluster.ReadCounters(ctx, s.Live(), false)
	s.rec.StartTest(s.test(scanTest))
	err = scanner.Sweep(ctx)
	if mistake := s.Mistake(); mistake != nil {
		return verdict, mistake
	}
	s.takeSample() // the ranks have since told of their routes and memory
	asRun := s.test(scanTest)
	s.rec.Run.Test(scanTest).Settings = asRun.Settings
	s.rec.Run.Test(scanTest).Ports = asRun.Ports
	counted, findings := cluster.ReadCounters(ctx, s.Live(), false)
	s.addPoint(scanTest, counted, err)
	sweep := &result.Point{Test: scanTest, Repeat: 1}
	s.losses = diagnose.PacketLossChecks(s.asked, sweep, findings, s.Stats.Packets.ByDevice())
	s.rec.AddFindings(cluster.Condense(scanTest, append(findings, s.sample.Findings...))...)
	if err != nil {
		return verdict, err
	}
	s.Stats = flow.NewStats(s.Ranks)
	s.running = retestTest
	verdict, err = scanner.Retest(ctx)
	if s.hasFlows() {
		s.startRetests()
		s.addPoint(retestTest, nil, err)
	}
	return verdict, err
}

// startRetests records that test once it has flows, since a healthy scan has none.
func (s *scanRun) startRetests() {
	if s.rec.Run.Test(retestTest) == nil {
		s.rec.StartTest(s.test(retestTest))
	}
}

// checkpoint offers the flows so far for saving, if that is due. poll fetches those that are under way.
func (s *scanRun) checkpoint(poll func()) {
	if time.Since(s.saved) < result.CheckpointEvery {
		return
	}
	poll()
	if !s.hasFlows() {
		return
	}
	if s.running == retestTest {
		s.startRetests()
	}
	s.rec.Checkpoint(s.point(s.running, nil))
	s.saved = time.Now()
}

func (s *scanRun) hasFlows() bool { return s.Stats.Count > 0 || len(s.UnderWay) > 0 }

func (s *scanRun) test(name string) result.Test {
	test := result.Test{Name: name, Spec: s.asked, Settings: slices.Clone(s.sample.Settings)}
	if name == scanTest {
		test.Ports = s.Ports(s.rails)
	}
	for i, setting := range test.Settings {
		if setting.Name == spec.Timeout.Key() && !spec.Timeout.In(s.asked) {
			test.Settings[i].Source, test.Settings[i].Why = result.FromDefault, "a dead path is met again in each retest"
		}
	}
	return test
}

// addPoint records the flows so far.
func (s *scanRun) addPoint(name string, counted cluster.Counts, stopped error) {
	if stopped != nil && cmp.Or(s.Stopped(), s.Deserted()) != nil {
		s.rec.EndTest(s.test(name), result.Failed, stopped)
	} else if stopped != nil {
		s.rec.EndTest(s.test(name), result.Interrupted, stopped)
	}
	if !s.hasFlows() {
		return
	}
	point := s.point(name, counted)
	point.Partial = stopped != nil
	s.rec.AddFabricPoint(point, s.Stats.Kept())
}

// point sums the flows so far up. They ran in turn, so its rate is that of a mean flow.
func (s *scanRun) point(name string, counted cluster.Counts) result.Point {
	point := result.Point{
		Test: name, Repeat: 1, SizeBytes: s.size,
		Fabric: s.Stats.Summary(result.ScanPattern, s.size, counted),
	}
	messages, seconds := s.Stats.Messages, s.Stats.Seconds
	for _, flow := range s.UnderWay {
		messages += flow.Messages
		seconds += flow.Active.Seconds()
		point.Fabric.Bytes += flow.Bytes
		point.Fabric.Flows++
		point.Fabric.FailedFlows++ // as is any flow that has not finished
	}
	point.Traffic = result.Delivered(messages, s.size, seconds)
	point.Fabric.Fairness = s.Stats.Fairness()
	point.Fabric.QPs = point.Fabric.Flows * s.sample.QPs
	if len(s.rails) == 1 {
		point.CeilingGbps = s.railCeiling(s.rails[0])
	}
	return point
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
