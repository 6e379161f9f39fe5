// Package scan is stride fabric scan: it accepts a cluster, or names what is wrong with it.
//
// Run first inspects the hosts (inspect.go). Package locate then decides which flows to probe, and
// fabric.Prober runs them. What locate confirms is worded as the result's faults (faults.go, parts.go),
// from which the verdict follows (verdict.go). record.go stores the ports, the switches and the coverage.
package scan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/topology"
	"stride/internal/topology/cabling"
	"stride/internal/topology/site"
	"stride/internal/topology/traced"
)

// The names of a scan's tests.
const (
	scanTest   = result.ScanTest
	retestTest = "scan retests"
)

// Duration is how long each flow runs, unless the spec says otherwise.
const Duration = 250 * time.Millisecond

// defaultTolerance is wider than healthy flows differ, and narrower than a link at half its width or speed loses.
const defaultTolerance = 0.2

// What an idle round trip may exceed similar ones by: some kilometres of fibre, or in software a wait for a CPU.
const (
	hardwareDelaySlack = 50 * time.Microsecond
	softwareDelaySlack = time.Millisecond
)

// traceBudget is how long one batch of traces may wait for switches that limit their answers. A dead cable takes 3 s.
const traceBudget = 3500 * time.Millisecond

// Options says how to scan. The floors are worked out from the spec.
type Options struct {
	locate.Config
	Spec spec.Spec
	// Strict fails the scan on a warning too.
	Strict bool
	// Launch holds the flags by which a fault's replay reaches its hosts.
	Launch []string
	// Topology holds the user's topology files, and may be nil.
	Topology *cabling.Files
}

// Defaults is a scan of a few rounds.
func Defaults() Options {
	return Options{Config: locate.Config{Rounds: locate.FewRounds, Limits: locate.Limits{Tolerance: defaultTolerance}}}
}

// scanRun is a scan under way.
type scanRun struct {
	*fabric.Prober
	tracer *traced.Tracer
	site   *site.Site
	size   uint64
	rec    *result.Recorder
	asked  spec.Spec
	rails  [][]int
	// sample is one pair, whose settings stand for all.
	sample fabric.Outline
	faults []result.Fault
	// losses holds the verdict on what the ports counted during the sweep.
	losses []result.Check
	// running is the test under way, and saved is when its point was last offered for saving.
	running string
	saved   time.Time
}

func newScanRun(ctx context.Context, c *cluster.Cluster, rec *result.Recorder, asked spec.Spec) *scanRun {
	size := plan.Writes(asked).Sizes()[0]
	duration := Duration
	if spec.Duration.In(asked) {
		duration = spec.Duration.Of(asked)
	}
	prober := fabric.NewProber(ctx, c, asked, size, duration)
	return &scanRun{Prober: prober, tracer: traced.New(c), size: size, rec: rec, asked: asked, rails: c.Rails()}
}

// Trace is where the scan's knowledge of the switches comes from.
func (s *scanRun) Trace(ctx context.Context, samples []flow.Sample) (*topology.Map, error) {
	if err := s.tracer.Trace(ctx, samples, traceBudget); err != nil {
		return nil, err
	}
	return s.site.Merge(s.tracer.Map()), nil
}

// Run finds the bad hosts, ports, cables and switches, and returns the hosts that are at fault. Where no host
// can do as asked, that is the user's mistake, and it returns no verdict.
func Run(ctx context.Context, c *cluster.Cluster, rec *result.Recorder, options Options) (failed []string, err error) {
	known, err := site.Learn(ctx, c, options.Topology)
	if err != nil {
		return nil, err
	}
	s := newScanRun(ctx, c, rec, options.Spec)
	defer s.Close(ctx)
	s.site = known
	s.Launch = options.Launch
	s.inspectHosts()
	rec.AddFaults(s.faults...) // so that a scan that is killed keeps them
	s.takeSample()
	options.Floor = s.floor
	options.FloorsHoldTogether = spec.MinBandwidth.In(s.asked)
	options.DelaySlack = s.delaySlack()
	verdict, err := s.sweepAndRetest(ctx, options.Config)
	if cause := cmp.Or(s.Stopped(), s.Mistake()); cause != nil {
		rec.Run.Faults = nil // no host is at fault for either
		return nil, cause
	}
	if deserted := s.NoneAnswer(); deserted != nil {
		return nil, deserted
	}
	s.nameLostHosts(ctx)
	for _, fault := range verdict.Faults {
		s.addFault(s.wording().Fault(fault, verdict.Map))
	}
	s.addSwitchFaults(ctx)
	rec.Run.Faults = nil
	rec.AddFaults(s.faults...)
	rec.EndScan(s.summary(verdict))
	if err == nil {
		s.conclude(verdict, options.Strict)
	}
	return s.failedHosts(), err
}

// addSwitchFaults joins what the switches themselves show with the faults so far.
func (s *scanRun) addSwitchFaults(ctx context.Context) {
	replay := func(from, to int) string { return s.Replay(flow.Key{From: from, To: to}) }
	faults, findings := s.site.Conclude(ctx, s.faults, replay)
	s.faults = faults
	for _, finding := range findings {
		finding.Test = scanTest
		s.rec.AddFindings(finding)
	}
}

func (s *scanRun) delaySlack() time.Duration {
	if slices.ContainsFunc(s.Ranks, func(r *cluster.Rank) bool { return r.Device.Kind != rdma.Hardware }) {
		return softwareDelaySlack
	}
	return hardwareDelaySlack
}

// takeSample keeps the first pair that can be planned. The sweep finds out about the others.
func (s *scanRun) takeSample() {
	for _, rail := range s.rails {
		for i := 1; i < len(rail); i++ {
			if sample, err := s.Outline(rail[i-1], rail[i]); err == nil {
				s.sample = sample
				return
			}
		}
	}
}

// sweepAndRetest runs locate's two stages, and records each as a test.
func (s *scanRun) sweepAndRetest(ctx context.Context, config locate.Config) (locate.Verdict, error) {
	s.reportProgress(config)
	scanner := locate.NewSearch(s, s.rails, config)
	if err := s.sweep(ctx, scanner); err != nil {
		return locate.Verdict{}, err
	}
	return s.retest(ctx, scanner)
}

// reportProgress has the rounds to come show their progress, and offer their flows for saving.
func (s *scanRun) reportProgress(config locate.Config) {
	planned := 0
	began := time.Now()
	for range locate.Schedule(s.rails, config) {
		planned += 2 // one way, and back
	}
	s.saved = began
	s.Ended = func() {
		s.rec.Progress(result.Progress{
			Test: scanTest, Repeat: 1, SizeBytes: s.size, Seconds: time.Since(began).Seconds(),
			Share: min(1, float64(s.Rounds)/float64(max(1, planned))),
		})
		s.checkpoint(func() {})
	}
	s.Tick = s.checkpoint
}

func (s *scanRun) sweep(ctx context.Context, scanner *locate.Search) error {
	s.running = scanTest
	cluster.ReadCounters(ctx, s.Live(), false) // the reading that the next one counts from
	s.rec.StartTest(s.test(scanTest))
	err := scanner.Sweep(ctx)
	if mistake := s.Mistake(); mistake != nil {
		return mistake
	}
	s.takeSample() // the ranks have since told of their routes and memory
	asRun := s.test(scanTest)
	s.rec.Run.Test(scanTest).Settings = asRun.Settings
	s.rec.Run.Test(scanTest).Ports = asRun.Ports
	counted, findings := cluster.ReadCounters(ctx, s.Live(), false)
	s.addPoint(scanTest, counted, err)
	point := &result.Point{Test: scanTest, Repeat: 1}
	s.losses = diagnose.PacketLossChecks(s.asked, point, findings, s.Stats.Packets.ByDevice())
	s.rec.AddFindings(cluster.Condense(scanTest, append(findings, s.sample.Findings...))...)
	return err
}

func (s *scanRun) retest(ctx context.Context, scanner *locate.Search) (locate.Verdict, error) {
	s.running = retestTest
	s.Stats = flow.NewStats(s.Ranks)
	verdict, err := scanner.Retest(ctx)
	if s.hasFlows() {
		s.startRetests()
		s.addPoint(retestTest, nil, err)
	}
	return verdict, err
}

// startRetests records that test once it has flows, since a healthy scan may have none.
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
	return test
}

// addPoint records the flows so far.
func (s *scanRun) addPoint(name string, counted cluster.Counts, stopped error) {
	if stopped != nil && cmp.Or(s.Stopped(), s.NoneAnswer()) != nil {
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
	messages := s.Stats.Messages
	seconds := s.Stats.Seconds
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
	const samples = 31 // enough for a median, where planning every pair of a long rail is slow
	if len(rail) < 2 {
		return 0
	}
	var ceilings []float64
	for i := 0; i < len(rail); i += max(1, len(rail)/samples) {
		if pair, err := s.Outline(rail[i], rail[(i+1)%len(rail)]); err == nil {
			ceilings = append(ceilings, pair.CeilingGbps)
		}
	}
	slices.Sort(ceilings)
	if ceilings == nil {
		return 0
	}
	return ceilings[len(ceilings)/2]
}
