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
	asked  spec.Spec
	test   *result.Test
	tests  []*result.Test
	points []*result.Point
	// failure says why a repeat gave no number.
	failure string
}

// identity is what points share if they measure the same thing.
type identity struct {
	options string
	shape
	latencyKind string
	verified    bool
	onGPU       bool
}

// shape is the part of an identity that the options do not give.
type shape struct {
	size uint64
	// name is set only where the options do not tell a run's tests apart.
	name string
	// unknown is the options that this release cannot read.
	unknown string
	// nth counts a size that one repeat measures several times.
	nth int
	// A fabric point's ranks, and where those are swept, its flows and QPs.
	ranks, flows, qps int
}

// incidental options say how long to measure, or list several points. The last two are read from
// the points themselves.
var incidental = []*spec.Option{
	spec.Size.Option, spec.Count.Option, spec.Duration.Option, spec.WarmUp.Option, spec.Repeat.Option,
	spec.Interval.Option, spec.Timeout.Option, spec.RemoteDevice.Option, spec.RemoteGPU.Option,
	spec.PatternSize.Option, spec.Senders.Option, spec.Streams.Option,
	spec.LatencyKind.Option, spec.Verify.Option,
}

// defining returns the options of a test that say what is measured.
func defining(test *result.Test, ignore []*spec.Option) spec.Spec {
	drop := slices.Concat(incidental, ignore, test.Spec.Only(spec.Local).Options(), test.Spec.Only(spec.Judging).Options())
	return test.Spec.Without(drop...)
}

func spelled(s spec.Spec) string { return strings.Join(s.Args(), " ") }

// gather sorts each side's points into series, in the order in which they ran.
func gather(sides []Side, ignore []*spec.Option) [][]*series {
	shared := sharedOptions(sides, ignore)
	all := make([][]*series, len(sides))
	for i, side := range sides {
		g := gatherer{ignore: ignore, shared: shared, index: map[identity]*series{}}
		for _, run := range side.Runs {
			g.addRun(run)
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
func sharedOptions(sides []Side, ignore []*spec.Option) map[optionsAndSize]bool {
	shared := map[optionsAndSize]bool{}
	for _, side := range sides {
		for _, run := range side.Runs {
			seen := map[optionsAndSize]bool{}
			points := pointsByTest(run)
			for i := range run.Tests {
				test := &run.Tests[i]
				options := spelled(defining(test, ignore))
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

type gatherer struct {
	ignore []*spec.Option
	shared map[optionsAndSize]bool
	index  map[identity]*series
	series []*series
}

func (g *gatherer) addRun(run *result.Run) {
	points := pointsByTest(run)
	for i := range run.Tests {
		g.addTest(&run.Tests[i], points[run.Tests[i].Name])
	}
}

func (g *gatherer) addTest(test *result.Test, points []*result.Point) {
	asked := defining(test, g.ignore)
	options := spelled(asked)
	onGPU := test.OnGPU() && !slices.Contains(g.ignore, spec.GPU.Option) && !slices.Contains(g.ignore, spec.RemoteGPU.Option)
	seriesOf := func(id identity) *series {
		id.options, id.onGPU = options, onGPU
		if g.shared[optionsAndSize{options, id.size}] || !spec.Verb.In(test.Spec) {
			id.name = test.Name
		}
		s := g.index[id]
		if s == nil {
			s = &series{identity: id, asked: asked, test: test}
			g.index[id], g.series = s, append(g.series, s)
		}
		if len(s.tests) == 0 || s.tests[len(s.tests)-1] != test {
			s.tests = append(s.tests, test)
		}
		return s
	}

	type visit struct {
		identity
		repeat int
	}
	visits, measured := map[visit]int{}, map[uint64][]*series{}
	for _, point := range points {
		id := identityOf(test, point)
		key := visit{id, point.Repeat}
		id.nth = visits[key]
		visits[key]++
		s := seriesOf(id)
		s.add(point)
		measured[point.SizeBytes] = append(measured[point.SizeBytes], s)
	}
	if test.Status == result.OK && len(points) > 0 {
		return
	}
	for _, size := range sizesOf(test, points) {
		if measured[size] == nil {
			measured[size] = []*series{seriesOf(identityOf(test, &result.Point{SizeBytes: size}))}
		}
		// An interruption spoils only the sizes that it kept from being measured at all.
		for _, s := range measured[size] {
			if test.Status == result.Failed || len(s.points) == 0 {
				s.failure = cmp.Or(test.Error, "not measured")
			}
		}
	}
}

func identityOf(test *result.Test, point *result.Point) identity {
	id := identity{shape: shape{size: point.SizeBytes, unknown: test.UnknownOptions}, verified: point.Verified || spec.Verify.Of(test.Spec)}
	switch verb := spec.Verb.Of(test.Spec); {
	case point.Latency != nil && (point.BandwidthGbps == 0 || spec.Measure.Of(test.Spec) == spec.Latency):
		id.latencyKind = point.Latency.Kind
	case spec.Measure.Of(test.Spec) != spec.Latency:
	case verb == spec.Read || verb == spec.Atomic:
		id.latencyKind = cmp.Or(spec.LatencyKind.Of(test.Spec), spec.RoundTrip)
	default:
		id.latencyKind = cmp.Or(spec.LatencyKind.Of(test.Spec), spec.HalfRoundTrip)
	}
	if fabric := point.Fabric; fabric != nil {
		id.ranks = fabric.Ranks
		if spec.Senders.In(test.Spec) || spec.Streams.In(test.Spec) {
			id.flows, id.qps = fabric.Flows, fabric.QPs
		}
	}
	return id
}

func (s *series) add(point *result.Point) {
	switch {
	case point.Fabric != nil && point.Fabric.FailedFlows > 0:
		s.failure = fmt.Sprintf("%d of %d flows failed", point.Fabric.FailedFlows, point.Fabric.Flows)
	case point.BandwidthGbps == 0 && (point.Latency == nil || point.Latency.Samples == 0):
		s.failure = "nothing was delivered"
	case point.Partial && point.Repeat > 1:
		// A repeat that was cut short is no equal of the whole ones before it.
	default:
		s.points = append(s.points, point)
	}
}
