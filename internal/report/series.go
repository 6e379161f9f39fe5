package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// sample is a point and the run that it came from.
type sample struct {
	run *result.Run
	*result.Point
}

// seriesKey says which points measure the same thing, so that they can be pooled.
type seriesKey struct {
	// kind keeps apart what may not share a chart.
	kind                string
	test, options, path string
}

// series is the points of one key within one group of runs, oldest first.
type series struct {
	seriesKey
	group  string
	name   string
	colour int
	bySize map[uint64][]sample
	// first is the oldest test. Its name is made of sweep, its swept values and, among several, its pair of hosts.
	first       *result.Test
	sweep, pair string
	swept       spec.Swept
	// heading is the title of the series' section.
	heading string
}

func newSeries(key seriesKey, group string, test *result.Test) *series {
	swept := sweptOf(test)
	return &series{
		seriesKey: key,
		group:     group,
		bySize:    map[uint64][]sample{},
		first:     test,
		sweep:     swept.SweepName(test.OwnName()),
		pair:      strings.TrimPrefix(strings.TrimPrefix(test.Name, test.OwnName()), ", "),
		swept:     swept,
		heading:   key.kind,
	}
}

// value is an option as the series had it, such as "qps 4".
func (s *series) value(key string) string {
	return flagName(key) + " " + cmp.Or(sweptText(s.first, s.swept, key), optionAsked(s.first, key), spec.Unset)
}

// values gives all that were swept.
func (s *series) values() string {
	var words []string
	for _, key := range s.swept.Keys() {
		words = append(words, s.value(key))
	}
	return strings.Join(words, ", ")
}

// label is the test's name in words.
func (s *series) label() string { return joined(", ", s.sweep, s.values(), s.pair) }

// sweptKeysOf lists the options that any of the series swept.
func sweptKeysOf(section []*series) []string {
	all := spec.Swept{}
	for _, s := range section {
		maps.Copy(all, s.swept)
	}
	return all.Keys()
}

// kindOf names what a point measures, as the title of its section.
func kindOf(run *result.Run, test *result.Test, point *result.Point) string {
	kind := test.Name
	if spec.Verb.In(test.Spec) && spec.Measure.In(test.Spec) && point.Fabric == nil {
		kind = test.Spec.Name()
	}
	if point.Fabric != nil && !isScan(point) {
		kind = cmp.Or(point.Fabric.Pattern, kind)
	}
	if isLatency(point) {
		kind = joined(", ", kind, point.Latency.Kind)
	}
	if run.MixesRails(point) {
		kind += ", not by rail"
	}
	if point.Verified {
		kind += ", verified"
	}
	return kind
}

// inKindOrPath lists the options that a series' kind or path already gives.
var inKindOrPath = []*spec.Option{
	spec.Verb.Option, spec.Measure.Option, spec.Pattern.Option,
	spec.Device.Option, spec.Port.Option, spec.DataPort.Option,
}

// optionsOf spells out what a test measures, beyond its kind and path.
func optionsOf(test *result.Test) string {
	options := test.Defining().Without(inKindOrPath...)
	words := append(options.Args(), test.UnknownOptions, test.OtherTraffic())
	if test.OnGPU() && !spec.GPU.In(options) && !spec.RemoteGPU.In(options) {
		words = append(words, "GPU memory")
	}
	words = append(words, test.DataDirectUse())
	return joined(" ", words...)
}

func pathOf(run *result.Run, test *result.Test) string {
	var rails []string
	for _, rail := range test.Rails {
		client := rail.Client.Host + " " + portName(rail.Client)
		server := rail.Server.Host + " " + portName(rail.Server)
		rails = append(rails, client+" → "+server)
	}
	if rails != nil && test.Loopback {
		return strings.Join(rails, ", ") + " (" + sharedMachine(test) + ")"
	}
	if rails != nil {
		return strings.Join(rails, ", ")
	}
	if len(run.Hosts) > 2 {
		return run.Hosts[0].Name + " and " + Plural(len(run.Hosts)-1, "more host")
	}
	var hosts []string
	for _, host := range run.Hosts {
		for _, device := range host.Devices {
			host.Name += " " + device.Name
		}
		hosts = append(hosts, host.Name)
	}
	return strings.Join(hosts, ", ")
}

// seriesOf sorts a group's points into series, in the order that they first appear.
func seriesOf(group Group) []*series {
	var all []*series
	index := map[seriesKey]*series{}
	for _, run := range group.Runs {
		for _, test := range testsOf(run) {
			key := seriesKey{test: test.Name, options: optionsOf(test.Test), path: pathOf(run, test.Test)}
			for _, point := range test.points {
				key.kind = kindOf(run, test.Test, point)
				if index[key] == nil {
					index[key] = newSeries(key, group.Name, test.Test)
					all = append(all, index[key])
				}
				index[key].bySize[point.SizeBytes] = append(index[key].bySize[point.SizeBytes], sample{run, point})
			}
		}
	}
	return all
}

// nameSeries names each of a section's series by what sets it apart from the others.
func nameSeries(section []*series) {
	traits := []func(*series) string{
		func(s *series) string { return s.group },
		func(s *series) string { return s.sweep },
	}
	for _, key := range sweptKeysOf(section) {
		traits = append(traits, func(s *series) string { return s.value(key) })
	}
	traits = append(traits,
		func(s *series) string { return s.pair },
		func(s *series) string { return s.options },
		func(s *series) string { return s.path },
	)
	// Each is spelled once, since a sweep has up to thousands of series.
	spelled := map[*series][]string{}
	for _, s := range section {
		for _, trait := range traits {
			spelled[s] = append(spelled[s], trait(s))
		}
	}
	for i, s := range section {
		s.colour = i
		s.name = ""
		ambiguous := section // those that the name so far could also stand for
		for n, trait := range spelled[s] {
			differs := func(other *series) bool { return spelled[other][n] != trait }
			alike := slices.DeleteFunc(slices.Clone(ambiguous), differs)
			if len(alike) < len(ambiguous) {
				s.name = joined(" · ", s.name, cmp.Or(trait, "no options"))
			}
			ambiguous = alike
		}
		s.name = Clean(cmp.Or(s.name, s.label()))
	}
}

// sharedBy says what the names of a section's series leave out, since all have it.
func sharedBy(section []*series) string {
	options := section[0].options
	path := section[0].path
	for _, s := range section {
		if s.options != options {
			options = ""
		}
		if s.path != path {
			path = ""
		}
	}
	return joined(" · ", path, options)
}

func (s *series) sizes() []uint64 { return slices.Sorted(maps.Keys(s.bySize)) }

// latest is the newest point of a size.
func (s *series) latest(size uint64) sample { return s.bySize[size][len(s.bySize[size])-1] }

// example is one of the series' points, which are all of one kind.
func (s *series) example() *result.Point { return s.latest(s.sizes()[0]).Point }

func (s *series) timed() bool { return isLatency(s.example()) }

// isSmall reports whether the series is a stream of only small messages.
func (s *series) isSmall() bool {
	_, counted := rateOf(s.example())
	return counted && isStream(s.example()) && slices.Max(s.sizes()) < smallMessageBytes
}

// spread is the geometric mean and range of the values that were measured.
type spread struct {
	mean, low, high float64
	count           int
}

// spreadOf leaves out points that were stopped early, unless there is no other.
func spreadOf(samples []sample, value func(*result.Point) (float64, bool)) spread {
	var whole, all []float64
	for _, s := range samples {
		if v, known := value(s.Point); known {
			all = append(all, v)
			if !s.Partial {
				whole = append(whole, v)
			}
		}
	}
	if whole == nil {
		whole = all
	}
	if whole == nil {
		return spread{}
	}
	return spread{result.GeometricMean(whole), slices.Min(whole), slices.Max(whole), len(whole)}
}

// headlineSize is the size that stands for a series: the smallest for latency, else the fastest.
func (s *series) headlineSize() uint64 {
	if s.timed() {
		return s.sizes()[0]
	}
	return slices.MaxFunc(s.sizes(), func(a, b uint64) int {
		return cmp.Compare(spreadOf(s.bySize[a], headlineOf).mean, spreadOf(s.bySize[b], headlineOf).mean)
	})
}

// sizeShown is the size at which a series is set beside others: the first one's, if it has that.
func (s *series) sizeShown(section []*series) uint64 {
	if size := section[0].headlineSize(); s.bySize[size] != nil {
		return size
	}
	return s.headlineSize()
}
