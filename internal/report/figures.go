package report

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// figures draws series of one section that share a measure.
type figures struct {
	section []*series
	measure
}

// figuresOf gives small messages charts of their own, unless a sweep of sizes has both on it.
func figuresOf(section []*series, units Units) []figures {
	isLarge := func(s *series) bool { return !s.isSmall() }
	large := slices.DeleteFunc(slices.Clone(section), (*series).isSmall)
	small := slices.DeleteFunc(slices.Clone(section), isLarge)
	usual := measureOf(section[0].example(), units)
	switch {
	case len(large) == 0:
		return []figures{{small, messageRate}}
	case len(small) == 0 || mostSizes(large) > 1 || large[0].sweepsSize():
		return []figures{{section, usual}}
	}
	return []figures{{large, usual}, {small, messageRate}}
}

func mostSizes(section []*series) (most int) {
	for _, s := range section {
		most = max(most, len(s.bySize))
	}
	return most
}

// all lists the charts that have something to draw, the most telling first.
func (f figures) all() []chart.Figure {
	detailed := f
	if sweptAxes(f.section) != nil {
		detailed = f.some()
	}
	all := slices.DeleteFunc(append(f.overPairs().overview(), detailed.inDetail()...), chart.IsEmpty)
	if len(all) == 0 {
		all = slices.DeleteFunc([]chart.Figure{f.bars()}, chart.IsEmpty)
	}
	return all
}

// overPairs gives each value of a sweep one series, where several pairs of hosts measured it.
func (f figures) overPairs() figures {
	type identity struct{ group, sweep, values, options string }
	var pooled []*series
	index := map[identity]*series{}
	values := map[string]bool{}
	for _, s := range f.section {
		if s.pair == "" {
			return f
		}
		values[s.values()] = true
		id := identity{s.group, s.sweep, s.values(), s.options}
		if index[id] == nil {
			index[id] = new(*s)
			index[id].test = s.first.OwnName()
			index[id].pair = ""
			index[id].path = ""
			index[id].bySize = map[uint64][]sample{}
			pooled = append(pooled, index[id])
		}
		for size, samples := range s.bySize {
			index[id].bySize[size] = append(index[id].bySize[size], samples...)
		}
	}
	if len(values) < 2 {
		return f
	}
	nameSeries(pooled)
	return figures{pooled, f.measure}
}

// overview draws the figure of each point against what varied.
func (f figures) overview() (main []chart.Figure) {
	sizes := mostSizes(f.section)
	axes := sweptAxes(f.section)
	for _, axis := range axes {
		main = append(main, f.against(axis)...)
	}
	switch {
	case sizes > 1 && axes != nil && len(axes[0].marks) >= sizes:
		main = append(main, f.bySize()...)
	case sizes > 1:
		main = append(f.bySize(), main...)
	case f.needsBars(axes):
		main = append(main, f.bars())
	}
	return main
}

// needsBars is false where a sweep's chart has every series, or a lone bar would have nothing to be set against.
func (f figures) needsBars(axes []sweptAxis) bool {
	if axes != nil {
		return axes[0].seriesCount() < len(f.section)
	}
	_, hasBest := f.best(f.section[0].example())
	return len(f.section) > 1 || hasBest || f.section[0].example().Fabric != nil
}

// some keeps as many of a sweep's series as one chart can tell apart.
func (f figures) some() figures {
	if len(f.section) <= chart.Colours {
		return f
	}
	var kept []*series
	for colour, s := range spaced(f.section, chart.Colours) {
		kept = append(kept, new(*s))
		kept[colour].colour = colour
	}
	return figures{kept, f.measure}
}

func (f figures) bySize() (all []chart.Figure) {
	for some := range slices.Chunk(f.section, chart.Colours) {
		part := figures{some, f.measure}
		if some[0].timed() {
			all = append(all, part.latencyBySize())
			continue
		}
		all = append(all, part.measureBySize())
		if isStream(some[0].example()) && f.unit != megamessages {
			rates := messageRate
			if isStorage(some[0].example()) {
				rates.title = "I/O rate"
				rates.unit = Unit{Name: "IOPS", base: 1}
			}
			rates.best = noValue // at small sizes it would dwarf what was measured
			all = append(all, figures{some, rates}.measureBySize())
		}
	}
	return all
}

// inDetail draws what lies within a point.
func (f figures) inDetail() (all []chart.Figure) {
	for some := range slices.Chunk(f.section, chart.Colours) {
		part := figures{some, f.measure}
		switch {
		case some[0].timed():
			all = append(all, part.percentiles(), part.shape(), part.distribution(), part.overTime())
		case isStream(some[0].example()):
			all = append(all, part.overTime())
		default:
			all = append(all, part.transferTimes())
		}
	}
	return append(all, f.parts())
}

// basis is empty for a single value.
func (s spread) basis(unit Unit) string {
	if s.count < 2 {
		return ""
	}
	return fmt.Sprintf("geometric mean of %d from %s to %s",
		s.count, unit.figure(unit.Of(s.low)), unit.figure(unit.Of(s.high)))
}

func (s spread) point(x float64, unit Unit, name string) chart.Point {
	return chart.Point{
		X:    x,
		Y:    unit.Of(s.mean),
		Low:  unit.Of(s.low),
		High: unit.Of(s.high),
		Tip:  name + ": " + joined(", ", unit.Show(s.mean), s.basis(unit)),
	}
}

func (s *series) at(size uint64) string { return s.name + " at " + showSize(size) }

func (s *series) line(name string, unit Unit, value func(*result.Point) (float64, bool)) chart.Series {
	line := chart.Series{Name: name, Colour: s.colour}
	for _, size := range s.sizes() {
		if values := spreadOf(s.bySize[size], value); values.count > 0 {
			line.Points = append(line.Points, values.point(float64(size), unit, name+" at "+showSize(size)))
		}
	}
	return line
}

func (f figures) spreadCaption() string {
	caption := ""
	for _, s := range f.section {
		for _, samples := range s.bySize {
			if slices.ContainsFunc(samples, func(other sample) bool { return other.Test != samples[0].Test }) {
				return "Lines are geometric means over the pairs of hosts; shading spans the pairs and their repeats."
			}
			if len(samples) > 1 {
				caption = "Lines are geometric means; shading spans the repeats."
			}
		}
	}
	return caption
}

var sizeAxis = chart.Axis{Label: "message size, bytes", Scale: chart.Sizes}

func (f figures) measureBySize() chart.Figure {
	lines := chart.Lines{
		Title:   f.title + " against size",
		X:       sizeAxis,
		Y:       chart.Axis{Label: f.unit.Name},
		Caption: f.spreadCaption(),
	}
	if f.isTime {
		lines.Y.Scale = chart.Log
	}
	if f.section[0].example().Fabric != nil {
		lines.X.Label = "size, bytes"
	}
	var bests []chart.Series
	for _, s := range f.section {
		lines.Series = append(lines.Series, s.line(s.name, f.unit, f.of))
		bests = append(bests, s.line(f.bestName+" of "+s.name, f.unit, f.best))
	}
	lines.Series = append(lines.Series, f.distinctBests(bests)...)
	return lines
}

// distinctBests dashes the ceilings of a chart's lines, and keeps one of those that are the same.
func (f figures) distinctBests(bests []chart.Series) (distinct []chart.Series) {
	samePlace := func(a, b chart.Point) bool { return a.X == b.X && float32(a.Y) == float32(b.Y) }
	for _, best := range bests {
		best.Dashed = true
		same := func(other chart.Series) bool { return slices.EqualFunc(other.Points, best.Points, samePlace) }
		if !slices.ContainsFunc(distinct, same) {
			distinct = append(distinct, best)
		}
	}
	if len(distinct) == 1 {
		distinct[0].Name = f.bestName
	}
	return distinct
}

// ofRate converts a point's Gb/s to what the figures show.
func (f figures) ofRate(gbps float64, point *result.Point) float64 {
	if f.unit == megamessages {
		return gbps * bytesPerGigabit / max(1, meanBytes(point))
	}
	return gbps
}

func (f figures) overTime() chart.Figure {
	lines := chart.Lines{
		Title: f.title + " over time",
		X:     chart.Axis{Label: "seconds"},
		Y:     chart.Axis{Label: f.unit.Name},
	}
	heightOf := func(interval result.Interval, point *result.Point) float64 {
		return f.ofRate(interval.BandwidthGbps, point)
	}
	if f.section[0].timed() {
		lines.Title = "Latency over time"
		lines.Caption = "The 99th percentile of each interval, or its slowest sample where it has fewer than 100."
		heightOf = func(interval result.Interval, _ *result.Point) float64 {
			return cmp.Or(orZero(interval.Latency).P99, orZero(interval.Latency).Max)
		}
	}
	var shown []sample
	longest := 0.0
	for _, s := range f.section {
		point := s.latest(s.sizeShown(f.section))
		shown = append(shown, point)
		longest = max(longest, point.Seconds)
	}
	const minute, hour = 60, 3600
	step := 1.0
	if longest > 2*hour {
		step = hour
		lines.X.Label = "hours"
	} else if longest > 5*minute {
		step = minute
		lines.X.Label = "minutes"
	}
	for i, point := range shown {
		if len(point.Intervals) < 2 {
			continue
		}
		line := chart.Series{Name: f.section[i].at(point.SizeBytes), Colour: f.section[i].colour}
		for _, interval := range point.Intervals {
			y := f.unit.Of(heightOf(interval, point.Point))
			start := chart.Point{X: interval.Start / step, Y: y}
			end := chart.Point{X: (interval.Start + interval.Seconds) / step, Y: y}
			line.Points = append(line.Points, start, end)
		}
		lines.Series = append(lines.Series, line)
		if worst := point.WorstInterval; worst != nil && len(shown) <= mostNames {
			sentence := fmt.Sprintf("Worst interval of %s: %s at %s.",
				f.section[i].name, f.unit.Show(f.ofRate(worst.BandwidthGbps, point.Point)), elapsed(worst.Start))
			lines.Caption = joined(" ", lines.Caption, sentence)
		}
	}
	return lines
}

func (f figures) bars() chart.Figure {
	bars := chart.Bars{Title: f.title}
	if f.section[0].timed() {
		bars.Title = "Median latency"
	}
	for _, s := range f.section {
		size := s.headlineSize()
		value := spreadOf(s.bySize[size], f.of)
		best := spreadOf(s.bySize[size], f.best)
		if value.count == 0 {
			continue
		}
		bar := chart.Bar{
			Name:   s.at(size),
			Text:   f.unit.Show(value.mean),
			Detail: value.basis(f.unit),
			Colour: s.colour,
			Value:  value.mean,
		}
		if best.count > 0 {
			bar.Ceiling = best.mean
			bars.Caption = "The dashed mark is the " + f.bestName + "."
			bar.Detail = joined("; ", f.againstBest(value.mean, best.mean), bar.Detail)
		}
		bars.Bars = append(bars.Bars, bar)
	}
	return bars
}

// parts sets the directions, rails or paths of a point side by side.
func (f figures) parts() chart.Figure {
	const most = 64
	bars := chart.Bars{Title: "Parts"}
	for _, s := range f.section {
		point := s.latest(s.sizeShown(f.section))
		add := func(name string, value float64) {
			bars.Bars = append(bars.Bars, chart.Bar{
				Name:   s.at(point.SizeBytes) + " · " + Clean(name),
				Text:   f.unit.Show(value),
				Colour: s.colour,
				Value:  value,
			})
		}
		for _, part := range point.Parts {
			value := cmp.Or(part.ActiveGbps, headlineValue(&result.Point{Traffic: part.Traffic}))
			add(part.Name, f.ofRate(value, point.Point))
		}
		for _, rail := range severalRails(point.Point) {
			add(rail.Name()+" ("+rail.Device+")", rail.BusBandwidth)
		}
	}
	if len(bars.Bars) > most {
		slices.SortStableFunc(bars.Bars, func(a, b chart.Bar) int { return cmp.Compare(a.Value, b.Value) })
		if f.section[0].timed() {
			slices.Reverse(bars.Bars)
		}
		bars.Caption = fmt.Sprintf("The slowest %d of %d.", most, len(bars.Bars))
		bars.Bars = bars.Bars[:most]
	}
	return bars
}
