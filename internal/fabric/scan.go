package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"stride/internal/fabric/plan"
	"stride/internal/fabric/scan"
	"stride/internal/result"
	"stride/internal/spec"
)

// The names of a scan's tests.
const (
	scanTest   = "scan"
	retestTest = "scan retests"
)

// ScanDuration is how long each flow of a scan runs, unless the spec says otherwise.
const ScanDuration = 250 * time.Millisecond

// ScanOptions says how to scan. Floors is worked out from the spec.
type ScanOptions struct {
	scan.Config
	Spec spec.Spec
	// Strict fails the scan on a warning too.
	Strict bool
}

// scanRun is a scan under way.
type scanRun struct {
	*pairRunner
	rec   *result.Recorder
	asked spec.Spec
	rails [][]int
	// sample is one pair's job, whose settings stand for all.
	sample *job
	// failed holds the hosts that a fault lies with.
	failed []string
}

// Scan finds the bad hosts, ports and pairs, and returns the hosts that are at fault.
func (c *Cluster) Scan(ctx context.Context, rec *result.Recorder, options ScanOptions) (failed []string, err error) {
	size, duration := plan.Writes(options.Spec).Sizes()[0], ScanDuration
	if spec.Duration.In(options.Spec) {
		duration = spec.Duration.Of(options.Spec)
	}
	s := &scanRun{pairRunner: c.newPairRunner(options.Spec, size, duration), rec: rec, asked: options.Spec, rails: c.rails()}
	warnings := s.inspectHosts()
	var verdict scan.Verdict
	if rail := slices.IndexFunc(s.rails, func(rail []int) bool { return len(rail) > 1 }); rail >= 0 {
		s.sample, err = s.planPair(scan.Pair{A: s.rails[rail][0], B: s.rails[rail][1]})
		if _, mistake := errors.AsType[*spec.Error](err); mistake {
			return nil, err
		}
	}
	options.Floors = s.floors()
	verdict, err = s.sweepAndRetest(ctx, options.Config)
	s.nameLostHosts()
	s.nameFaults(verdict.Faults)
	if err == nil {
		s.conclude(verdict, options, warnings)
	}
	return s.failed, err
}

func (s *scanRun) sweepAndRetest(ctx context.Context, config scan.Config) (verdict scan.Verdict, err error) {
	planned, began := 0, time.Now()
	for range scan.Schedule(s.rails, config) {
		planned++
	}
	s.ended = func() {
		s.rec.Progress(result.Progress{
			Test: scanTest, Repeat: 1, SizeBytes: s.point.Size, Seconds: time.Since(began).Seconds(), Share: min(1, float64(s.rounds)/float64(max(1, planned))),
		})
	}
	scanner, nodes := scan.New(s, s.rails, config), s.live()
	readCounters(ctx, nodes, false)
	s.rec.StartTest(s.test(scanTest))
	err = scanner.Sweep(ctx)
	counted, findings := readCounters(ctx, s.live(), false)
	s.addPoint(scanTest, counted, err)
	s.rec.AddFindings(inTest(scanTest, condense(findings))...)
	if err != nil {
		return verdict, err
	}
	s.books = newLedger(s.ranks)
	if verdict, err = scanner.Retest(ctx); s.books.count > 0 {
		s.rec.StartTest(s.test(retestTest))
		s.addPoint(retestTest, nil, err)
	}
	return verdict, err
}

func (s *scanRun) test(name string) result.Test {
	test := result.Test{Name: name, Spec: s.asked}
	if s.sample != nil {
		test.Settings = slices.Clone(s.sample.settings)
	}
	for i, setting := range test.Settings {
		if setting.Name == spec.Timeout.Key() && !spec.Timeout.In(s.asked) {
			test.Settings[i].Source, test.Settings[i].Why = result.FromDefault, "a dead path is met again in each retest"
		}
	}
	return test
}

// addPoint records the flows so far. They ran in turn, so the point's rate is that of a mean flow.
func (s *scanRun) addPoint(name string, counted counts, stopped error) {
	if stopped != nil {
		s.rec.EndTest(s.test(name), result.Interrupted, stopped)
	}
	if s.books.count == 0 {
		return
	}
	point := result.Point{
		Test: name, Repeat: 1, SizeBytes: s.point.Size, Traffic: result.Delivered(s.books.messages, s.point.Size, s.books.seconds),
		Fabric: s.books.summary(result.ScanPattern, s.point.Size, counted), Partial: stopped != nil,
	}
	point.Fabric.Fairness = s.books.fairness()
	if s.sample != nil {
		point.Fabric.QPs = s.books.count * spec.QPs.Of(s.sample.resolved)
	}
	if len(s.rails) == 1 {
		point.CeilingGbps = s.railCeiling(s.rails[0])
	}
	s.rec.AddFabricPoint(point, s.books.kept())
}

// railCeiling is that of the rail's typical port, so that a port with a slow link does not lower its own bar.
func (s *scanRun) railCeiling(rail []int) float64 {
	const samples = 31
	var ceilings []float64
	for i := 0; i < len(rail) && len(rail) > 1; i += max(1, len(rail)/samples) {
		if j, err := s.planPair(scan.Pair{A: rail[i], B: rail[(i+1)%len(rail)]}); err == nil {
			ceilings = append(ceilings, j.ceilingBesideSiblings(s.point.Size, j.members[0]))
		}
	}
	if slices.Sort(ceilings); ceilings == nil {
		return 0
	}
	return ceilings[len(ceilings)/2]
}

func (s *scanRun) floors() []float64 {
	if !spec.MinBandwidth.In(s.spec) {
		return nil
	}
	limit, floors := spec.MinBandwidth.Of(s.spec), make([]float64, len(s.rails))
	for i, rail := range s.rails {
		if floors[i] = limit.Value; limit.Unit == spec.PercentOfCeiling {
			floors[i] = limit.Value / 100 * s.railCeiling(rail)
		}
	}
	return floors
}

// addFault records a fault and the hosts that it lies with.
func (s *scanRun) addFault(fault result.Fault, hosts ...string) {
	s.rec.Run.Faults, s.failed = append(s.rec.Run.Faults, fault), append(s.failed, hosts...)
}

func (s *scanRun) nameLostHosts() {
	for _, n := range s.nodes {
		if err := n.lost(); err != nil {
			how := "was lost during the scan"
			if n.conn == nil {
				how = "could not be reached"
			}
			s.addFault(result.Fault{Kind: result.Unreachable, Host: n.name, Message: fmt.Sprintf("%s %s: %v", n.name, how, err)}, n.name)
		}
	}
}

// nameFaults joins the two directions of a port or pair that failed alike.
func (s *scanRun) nameFaults(faults []scan.Fault) {
	byEnds := map[scan.Pair]scan.Fault{}
	for _, fault := range faults {
		byEnds[scan.Pair{A: fault.From, B: fault.To}] = fault
	}
	for _, fault := range faults {
		back, mirrored := byEnds[scan.Pair{A: fault.To, B: fault.From}]
		switch both := mirrored && (back.Err == "") == (fault.Err == ""); {
		case fault.From == scan.Nobody && fault.To == scan.Nobody:
			s.nameRail(fault)
		case !both:
			s.namePath(fault, false)
		case fault.To == scan.Nobody || fault.From != scan.Nobody && fault.From < fault.To:
			fault.Gbps = max(fault.Gbps, back.Gbps)
			s.namePath(fault, true)
		}
	}
}

// describe starts a fault, with the end of its sentence.
func describe(fault scan.Fault) (result.Fault, string) {
	if fault.Err != "" {
		return result.Fault{Kind: result.Broken}, fault.Err
	}
	return result.Fault{Kind: result.Slow, Gbps: fault.Gbps, WantedGbps: fault.Wanted}, fmt.Sprintf("%.4g Gb/s where %.4g would pass", fault.Gbps, fault.Wanted)
}

func (s *scanRun) namePath(fault scan.Fault, both bool) {
	named, evidence := describe(fault)
	port, way := fault.From, "outbound"
	if named.Direction = result.Outbound; port == scan.Nobody {
		port, way, named.Direction = fault.To, "inbound", result.Inbound
	}
	if both {
		way, named.Direction = "both ways", result.BothWays
	}
	own := s.ranks[port]
	named.Host, named.Device = own.node.name, own.name().String()
	if fault.From == scan.Nobody || fault.To == scan.Nobody {
		named.Message = fmt.Sprintf("%s is %s %s against known-good peers: %s", own, named.Kind, way, evidence)
		s.addFault(named, named.Host)
		return
	}
	peer := s.ranks[fault.To]
	named.Peer, named.PeerDevice = peer.node.name, peer.name().String()
	if named.Message = fmt.Sprintf("the path from %s to %s is %s: %s", own, peer, named.Kind, evidence); both {
		named.Message = fmt.Sprintf("the path between %s and %s is %s both ways: %s", own, peer, named.Kind, evidence)
	}
	s.addFault(named, named.Host, named.Peer)
}

func (s *scanRun) railName(rail int) string {
	return fmt.Sprintf("rail %d (%s and its like)", rail, s.ranks[s.rails[rail][0]])
}

func (s *scanRun) nameRail(fault scan.Fault) {
	named, evidence := describe(fault)
	if fault.Rails[0] != fault.Rails[1] {
		named.Rail = fmt.Sprintf("%d-%d", fault.Rails[0], fault.Rails[1])
		named.Message = fmt.Sprintf("all paths between %s and %s are %s: %s", s.railName(fault.Rails[0]), s.railName(fault.Rails[1]), named.Kind, evidence)
		s.addFault(named)
		return
	}
	named.Rail, named.Message = fmt.Sprint(fault.Rails[0]), fmt.Sprintf("%s is %s all over: %s", s.railName(fault.Rails[0]), named.Kind, evidence)
	s.addFault(named, s.hostsOf(s.rails[fault.Rails[0]])...)
}

func (c *Cluster) hostsOf(ports []int) []string {
	hosts := make([]string, len(ports))
	for i, port := range ports {
		hosts[i] = c.ranks[port].node.name
	}
	return hosts
}

// conclude gives the scan its verdict.
func (s *scanRun) conclude(verdict scan.Verdict, options ScanOptions, warnings int) {
	add := func(limit string, verdict result.Verdict, format string, args ...any) {
		s.rec.AddChecks(result.Check{Test: scanTest, Repeat: 1, Limit: limit, Verdict: verdict, Message: fmt.Sprintf(format, args...)})
	}
	switch faults := len(s.rec.Run.Faults); {
	case faults > 0:
		add("faults", result.Fail, "%d found, on %s", faults, cmp.Or(shortList(s.failed), "paths between rails"))
	case len(verdict.Untested) < len(s.ranks):
		add("faults", result.Pass, "none (ports %d, rails %d, rounds %d)", len(s.ranks)-len(verdict.Untested), len(s.rails), s.rounds)
	}
	if verdict.Untested != nil {
		add("coverage", result.Inconclusive, "ports without a peer on their rail: %d, first %s; leave them out with -d, or try --cross-rail",
			len(verdict.Untested), s.ranks[verdict.Untested[0]])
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

// firstLine cuts an error short for a table.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
