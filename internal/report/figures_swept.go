package report

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"stride/internal/report/chart"
	"stride/internal/result"
	"stride/internal/spec"
)

// sweptOf is a test's swept values. A test that was stored without them has them in its name.
func sweptOf(test *result.Test) spec.Swept {
	if test.Swept != nil {
		return test.Swept
	}
	swept := spec.Swept{}
	for word := range strings.FieldsSeq(test.OwnName()) {
		key, text, isValue := strings.Cut(word, "=")
		if _, err := spec.Lookup(key); !isValue || err != nil {
			continue
		}
		swept[key] = text
		if count, err := strconv.ParseUint(text, 10, 32); err == nil {
			swept[key] = float64(count)
		}
	}
	return swept
}

// sweptAxis is a numeric option, with the series of a section that lie along it.
type sweptAxis struct {
	key   string
	marks []chart.Mark
	// lines holds the series that differ in nothing else, in rising order.
	lines []sweptLine
}

type sweptLine struct {
	// shared stands for what the series have in common, and names the line.
	shared *series
	along  []*series
}

// sweptAxes lists the options that a section sweeps, the one with the most values first.
func sweptAxes(section []*series) []sweptAxis {
	var axes []sweptAxis
	for _, key := range sweptKeysOf(section) {
		axis := axisOf(section, key)
		if slices.ContainsFunc(axis.lines, func(line sweptLine) bool { return len(line.along) > 1 }) {
			axes = append(axes, axis)
		}
	}
	// Among as many values, the load comes first: the other option is what it is tried with.
	isLoad := func(axis sweptAxis) float64 {
		return oneIf(axis.key == spec.Senders.Key() || axis.key == spec.Pace.Key())
	}
	slices.SortStableFunc(axes, func(a, b sweptAxis) int {
		return cmp.Or(cmp.Compare(len(b.marks), len(a.marks)), cmp.Compare(isLoad(b), isLoad(a)))
	})
	return axes
}

// axisOf leaves out the series whose value is no number, or is in another unit than the first one's.
func axisOf(section []*series, key string) sweptAxis {
	type lineKey struct {
		seriesKey
		group string
	}
	axis := sweptAxis{key: key}
	index := map[lineKey]int{}
	var firstUnit string
	for _, s := range section {
		number, unit, isNumber := s.sweptNumber(key)
		if !isNumber || axis.marks != nil && unit != firstUnit {
			continue
		}
		firstUnit = unit
		axis.marks = append(axis.marks, chart.Mark{Value: number, Text: Clean(s.swept.Text(key))})
		shared := lineKey{s.keyWithout(key), s.group}
		if _, known := index[shared]; !known {
			index[shared] = len(axis.lines)
			axis.lines = append(axis.lines, sweptLine{shared: s.without(key)})
		}
		line := &axis.lines[index[shared]]
		line.along = append(line.along, s)
	}
	slices.SortStableFunc(axis.marks, func(a, b chart.Mark) int { return cmp.Compare(a.Value, b.Value) })
	axis.marks = slices.CompactFunc(axis.marks, func(a, b chart.Mark) bool { return a.Value == b.Value })
	var named []*series
	for _, line := range axis.lines {
		slices.SortStableFunc(line.along, func(a, b *series) int { return cmp.Compare(axis.at(a), axis.at(b)) })
		named = append(named, line.shared)
	}
	nameSeries(named)
	return axis
}

// sweepsSize reports whether the series is one size of a matrix, which makes a test of each.
func (s *series) sweepsSize() bool {
	return len(s.bySize) == 1 && slices.ContainsFunc(s.swept.Keys(), isSizeKey)
}

func isSizeKey(key string) bool { return key == spec.Size.Key() || key == spec.PatternSize.Key() }

func (s *series) sweptNumber(key string) (number float64, unit string, ok bool) {
	if isSizeKey(key) {
		return float64(s.sizes()[0]), "B", s.sweepsSize()
	}
	return s.swept.Number(key)
}

// without stands for the series as if one option had not been given.
func (s *series) without(key string) *series {
	shared := *s
	shared.seriesKey = s.keyWithout(key)
	shared.swept = maps.Clone(s.swept)
	delete(shared.swept, key)
	return &shared
}

// keyWithout is the series' key as if one option had not been given.
func (s *series) keyWithout(key string) seriesKey {
	without := s.seriesKey
	without.test = spec.Swept{key: s.swept[key]}.SweepName(s.test)
	test := *s.first
	if option, err := spec.Lookup(key); err == nil {
		test.Spec = test.Spec.Without(option)
	}
	if key == spec.Streams.Key() {
		test.Spec = test.Spec.Without(spec.QPs.Option) // as which each value runs
	}
	without.options = optionsOf(&test)
	return without
}

func (a sweptAxis) at(s *series) float64 {
	number, _, _ := s.sweptNumber(a.key)
	return number
}

func (a sweptAxis) seriesCount() (count int) {
	for _, line := range a.lines {
		count += len(line.along)
	}
	return count
}

// label is the option in the field's own words.
func (a sweptAxis) label() string {
	words := map[string]string{
		spec.QPs.Key():         "QPs",
		spec.Streams.Key():     "QPs per flow",
		spec.Pace.Key():        "offered load",
		spec.MTU.Key():         "MTU",
		spec.PatternSize.Key(): "size",
	}
	return cmp.Or(words[a.key], Clean(strings.ReplaceAll(a.key, "_", "-")))
}

// spaced picks at most so many items, evenly and with the last among them.
func spaced[T any](items []T, most int) []T {
	if len(items) <= most {
		return items
	}
	picked := make([]T, most)
	for i := range picked {
		picked[most-1-i] = items[len(items)-1-i*(len(items)-1)/max(1, most-1)]
	}
	return picked
}

// sweptCurve is one line of a chart against an option.
type sweptCurve struct {
	sweptLine
	name string
	// size is 0 where each series has one size, which may follow from the option.
	size uint64
}

// curves gives each line for a few of its sizes.
func (a sweptAxis) curves(timed bool) []sweptCurve {
	const mostSizes = 5
	var curves []sweptCurve
	for _, line := range a.lines {
		name := line.shared.name
		sizes := line.along[0].sizes()
		if len(sizes) == 1 {
			curves = append(curves, sweptCurve{line, name, 0})
			continue
		}
		if len(a.lines) == 1 {
			name = ""
		}
		room := min(mostSizes, max(1, chart.Colours/len(a.lines)))
		if timed && room == 1 {
			sizes = sizes[:1]
		}
		for _, size := range spaced(sizes, room) {
			curves = append(curves, sweptCurve{line, joined(" at ", name, showSize(size)), size})
		}
	}
	return curves
}

// against draws the section's measure against an option, with a line for each value of any other.
func (f figures) against(axis sweptAxis) []chart.Figure {
	timed := f.section[0].timed()
	var all []chart.Figure
	for curves := range slices.Chunk(axis.curves(timed), chart.Colours) {
		lines := chart.Lines{
			Title:   f.title + " against " + axis.label(),
			X:       chart.Axis{Label: axis.label(), Scale: chart.Marked, Marks: axis.marks},
			Y:       chart.Axis{Label: f.unit.Name},
			Caption: f.spreadCaption(),
		}
		var bests []chart.Series
		for colour, curve := range curves {
			draw := func(name string, value func(*result.Point) (float64, bool)) chart.Series {
				return f.curve(axis, curve, chart.Series{Name: name, Colour: colour}, value)
			}
			if timed {
				lines.Y.Scale = chart.Log
				lines.Series = append(lines.Series, typicalAndTail(curve.name, draw)...)
				continue
			}
			lines.Series = append(lines.Series, draw(curve.name, f.of))
			bests = append(bests, draw(f.bestName+" of "+curve.name, f.best))
		}
		lines.Series = append(lines.Series, f.distinctBests(bests)...)
		all = append(all, lines)
	}
	return all
}

func (f figures) curve(
	axis sweptAxis, curve sweptCurve, line chart.Series, value func(*result.Point) (float64, bool),
) chart.Series {
	for _, s := range curve.along {
		size := cmp.Or(curve.size, s.sizes()[0])
		if values := spreadOf(s.bySize[size], value); values.count > 0 {
			name := line.Name + " with " + Clean(s.value(axis.key))
			line.Points = append(line.Points, values.point(axis.at(s), f.unit, name))
		}
	}
	return line
}
