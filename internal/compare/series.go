package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// series is the repeats of one point on one side.
type series struct {
	identity
	// asked holds the options that identity.options spells out, and test is the first that had them.
	asked spec.Spec
	test  *result.Test
	tests []*result.Test
	// whole holds the repeats that ran to their end, and partial the others.
	whole, partial []repeat
	// failure is a repeat that started and gave no number. Later runs do not make up for it.
	failure failure
	// The last run to try the point may not have finished it, or not have started, as when it could
	// not connect. A later run that does makes up for both.
	cutShort  *result.Run
	unstarted failure
	// abandoned is set where only older runs tried the point, and none of them got to it.
	abandoned bool
}

// repeat is a point and the run that measured it.
type repeat struct {
	*result.Point
	run *result.Run
}

// repeats leaves out those that were stopped early, unless there is no other.
func (s *series) repeats() []repeat {
	switch {
	case s == nil:
		return nil
	case len(s.whole) == 0:
		return s.partial
	}
	return s.whole
}

// failure says why a run gave no number. The zero value is none.
type failure struct {
	run   *result.Run
	cause string
}

// in names the run too where the side has several, so that it can be found and removed.
func (f failure) in(side Side) string {
	switch {
	case f.run == nil:
		return ""
	case len(side.Runs) > 1:
		return fmt.Sprintf("in run %.8s of %s: %s", f.run.ID, side.Name, f.cause)
	}
	return "in " + side.Name + ": " + f.cause
}

func (s *series) failureAsCandidate() failure {
	if s == nil {
		return failure{}
	}
	return cmp.Or(s.failure, s.unstarted)
}

// failureAsBaseline overlooks a run that never started, if others measured the point.
func (s *series) failureAsBaseline() failure {
	if len(s.repeats()) > 0 {
		return s.failure
	}
	return s.failureAsCandidate()
}

// identity is what points share if they measure the same thing.
type identity struct {
	options string
	shape
	latencyKind string
	verified    bool
	memory
	mixesRails bool
}

// memory is where a test had its buffers. The zero value is host memory.
type memory struct {
	onGPU bool
	// dataDirect is result.Test.DataDirectUse.
	dataDirect string
}

// memoryOf leaves out what the user asked to ignore.
func memoryOf(test *result.Test, ignore []*spec.Option) memory {
	ignoresGPU := slices.Contains(ignore, spec.GPU.Option) || slices.Contains(ignore, spec.RemoteGPU.Option)
	switch {
	case ignoresGPU || !test.OnGPU():
		return memory{}
	case slices.Contains(ignore, spec.GPUVia.Option):
		return memory{onGPU: true}
	}
	return memory{onGPU: true, dataDirect: test.DataDirectUse()}
}

// shape is the part of an identity that the options do not give.
type shape struct {
	size uint64
	// name is set only where the options do not tell a run's tests apart.
	name string
	// unknown is the options that this release cannot read.
	unknown string
	// traffic is the flow list that was sent, and the jobs beside.
	traffic string
	// nth counts a size that one repeat measures several times.
	nth int
	// A fabric point's ranks, and where those are swept, its flows and QPs.
	ranks, flows, qps int
}

// readFromPoints are options whose effect an identity takes from the points and settings, since a server may
// choose its own GPU, and one test may have points for several counts of senders.
var readFromPoints = []*spec.Option{
	spec.RemoteGPU.Option, spec.Senders.Option, spec.Streams.Option, spec.LatencyKind.Option,
}

// defining returns the options in which two tests must agree. Unlike a report, a comparison lets each side
// make its own local choices, such as the device.
func defining(test *result.Test, ignore []*spec.Option) spec.Spec {
	local := test.Spec.Only(spec.Local).Options()
	return test.Defining().Without(slices.Concat(readFromPoints, ignore, local)...)
}

// definition is what a test's options say is measured.
type definition struct {
	asked   spec.Spec
	options string
}

// definitions works each test out once. The runs of a long history share their tests.
type definitions struct {
	ignore []*spec.Option
	known  map[*result.Test]definition
}

func (d definitions) of(test *result.Test) definition {
	found, known := d.known[test]
	if !known {
		found.asked = defining(test, d.ignore)
		found.options = strings.Join(found.asked.Args(), " ")
		d.known[test] = found
	}
	return found
}

// gather sorts each side's points into series, in the order in which they ran.
func gather(sides []Side, ignore []*spec.Option) [][]*series {
	defined := definitions{ignore, map[*result.Test]definition{}}
	shared := sharedOptions(sides, defined)
	all := make([][]*series, len(sides))
	for i, side := range sides {
		g := gatherer{definitions: defined, shared: shared, index: map[identity]*series{}}
		for _, run := range side.Runs {
			g.addRun(run)
		}
		for _, s := range g.series {
			s.abandoned = len(s.repeats()) == 0 && s.failure.run == nil && s.unstarted.run != side.newest()
		}
		all[i] = g.series
	}
	return all
}

type optionsAndSize struct {
	options string
	size    uint64
}

// sharedOptions finds where two tests of one run ask for the same, such as on two devices.
func sharedOptions(sides []Side, defined definitions) map[optionsAndSize]bool {
	shared := map[optionsAndSize]bool{}
	for _, side := range sides {
		for _, run := range side.Runs {
			seen := map[optionsAndSize]bool{}
			points := pointsByTest(run)
			for i := range run.Tests {
				test := &run.Tests[i]
				options := defined.of(test).options
				for _, size := range sizesOf(test, points[test.Name]) {
					key := optionsAndSize{options, size}
					shared[key] = shared[key] || seen[key]
					seen[key] = true
				}
			}
		}
	}
	return shared
}

func pointsByTest(run *result.Run) map[string][]*result.Point {
	points := map[string][]*result.Point{}
	for i := range run.Points {
		points[run.Points[i].Test] = append(points[run.Points[i].Test], &run.Points[i])
	}
	return points
}

// sizesOf lists, once each, the sizes that a test measured or, had it not failed, would have.
func sizesOf(test *result.Test, points []*result.Point) []uint64 {
	var sizes []uint64
	switch {
	case test.Status == result.OK && len(points) > 0:
		// The points tell all.
	case spec.PatternSize.In(test.Spec):
		sizes = slices.Clone(spec.PatternSize.Of(test.Spec))
	case len(points) == 0 || spec.Size.In(test.Spec):
		sizes = slices.Clone(test.Spec.Sizes())
	}
	for _, point := range points {
		sizes = append(sizes, point.SizeBytes)
	}
	slices.Sort(sizes)
	return slices.Compact(sizes)
}

// gatherer builds the series of one side.
type gatherer struct {
	definitions
	shared map[optionsAndSize]bool
	index  map[identity]*series
	series []*series
}

func (g *gatherer) addRun(run *result.Run) {
	points := pointsByTest(run)
	for i := range run.Tests {
		g.addTest(run, &run.Tests[i], points[run.Tests[i].Name])
	}
}

func (g *gatherer) seriesOf(test *result.Test, id identity) *series {
	defined := g.of(test)
	id.options = defined.options
	id.memory = memoryOf(test, g.ignore)
	knownByName := !spec.Verb.In(test.Spec) && test.FlowList == nil
	if g.shared[optionsAndSize{id.options, id.size}] || knownByName {
		id.name = test.Name
	}
	s := g.index[id]
	if s == nil {
		s = &series{identity: id, asked: defined.asked, test: test}
		g.index[id] = s
		g.series = append(g.series, s)
	}
	if len(s.repeats()) == 0 {
		s.test = test // one that never started has no settings to line up by
	}
	if len(s.tests) == 0 || s.tests[len(s.tests)-1] != test {
		s.tests = append(s.tests, test)
	}
	return s
}

func (g *gatherer) addTest(run *result.Run, test *result.Test, points []*result.Point) {
	type visit struct {
		identity
		repeat int
	}
	visits := map[visit]int{}
	measured := map[uint64][]*series{}
	for _, point := range points {
		id := identityOf(test, point)
		id.mixesRails = run.MixesRails(point)
		key := visit{id, point.Repeat}
		id.nth = visits[key]
		visits[key]++
		s := g.seriesOf(test, id)
		s.add(repeat{point, run})
		unfinished := run.Status == result.Interrupted || run.Status == result.Running
		if point.Partial || unfinished || test.Status == result.Interrupted {
			s.cutShort = run
		} else if s.cutShort != run {
			s.cutShort = nil
		}
		measured[point.SizeBytes] = append(measured[point.SizeBytes], s)
	}
	// The test did not end well. Say so at each size, even those that it never got to.
	if test.Status == result.OK && len(points) > 0 {
		return
	}
	failed := failure{run, cmp.Or(test.Error, "not measured")}
	for _, size := range sizesOf(test, points) {
		if measured[size] == nil {
			s := g.seriesOf(test, identityOf(test, &result.Point{SizeBytes: size}))
			s.unstarted = failed
			measured[size] = []*series{s}
		}
		if test.Status == result.Failed && started(run) {
			for _, s := range measured[size] {
				s.failure = failed
			}
		}
	}
}

// started reports whether a run got as far as connecting a test.
func started(run *result.Run) bool {
	connected := func(test result.Test) bool { return len(test.Settings) > 0 || len(test.Rails) > 0 }
	return len(run.Points) > 0 || slices.ContainsFunc(run.Tests, connected)
}

func identityOf(test *result.Test, point *result.Point) identity {
	id := identity{
		shape:    shape{size: point.SizeBytes, unknown: test.UnknownOptions, traffic: test.OtherTraffic()},
		verified: point.Verified || spec.Verify.Of(test.Spec),
	}
	verb := spec.Verb.Of(test.Spec)
	isLatencyTest := spec.Measure.Of(test.Spec) == spec.Latency
	switch {
	case point.Latency != nil && (point.BandwidthGbps == 0 || isLatencyTest):
		id.latencyKind = point.Latency.Kind
	case !isLatencyTest:
		// Bandwidth has no kind.
	case verb == spec.Read || verb == spec.Atomic:
		id.latencyKind = cmp.Or(spec.LatencyKind.Of(test.Spec), spec.RoundTrip)
	default:
		id.latencyKind = cmp.Or(spec.LatencyKind.Of(test.Spec), spec.HalfRoundTrip)
	}
	if fabric := point.Fabric; fabric != nil {
		id.ranks = fabric.Ranks
		if spec.Senders.In(test.Spec) || spec.Streams.In(test.Spec) {
			id.flows = fabric.Flows
			id.qps = fabric.QPs
		}
	}
	return id
}

func (s *series) add(r repeat) {
	s.unstarted = failure{}
	isDead := func(part result.Part) bool { return part.Messages == 0 && !delivered(&part.Traffic) }
	deadPart := slices.IndexFunc(r.Parts, isDead)
	switch {
	case r.Fabric != nil && r.Fabric.FailedFlows > 0:
		s.failure = failure{r.run, fmt.Sprintf("%d of %d flows failed", r.Fabric.FailedFlows, r.Fabric.Flows)}
	case r.Partial && !delivered(&r.Traffic):
		s.unstarted = failure{r.run, "stopped before anything was delivered"}
	case r.Partial:
		s.partial = append(s.partial, r)
	case !delivered(&r.Traffic):
		s.failure = failure{r.run, "nothing was delivered"}
	case deadPart >= 0:
		s.failure = failure{r.run, r.Parts[deadPart].Name + " delivered nothing"}
		s.whole = append(s.whole, r)
	default:
		s.whole = append(s.whole, r)
	}
}

func delivered(traffic *result.Traffic) bool {
	return traffic.BandwidthGbps > 0 || traffic.Latency != nil && traffic.Latency.Samples > 0
}
