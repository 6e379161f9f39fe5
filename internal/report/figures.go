package report

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// figures draws the series of one section.
type figures struct {
	section []*series
	unit    Unit
}

// all lists the charts, most telling first. Those with nothing to draw come out empty.
func (f figures) all() []chart.Figure {
	sweep := slices.ContainsFunc(f.section, func(s *series) bool { return len(s.bySize) > 1 })
	timed := f.section[0].timed()
	var all []chart.Figure
	if !sweep && (!timed || len(f.section) > 1) {
		all = append(all, f.bars())
	}
	for some := range slices.Chunk(f.section, chart.Colours) {
		part := figures{some, f.unit}
		switch {
		case timed && sweep:
			all = append(all, part.latencyBySize(), part.percentiles(), part.distribution())
		case timed:
			all = append(all, part.percentiles(), part.distribution())
		case sweep:
			all = append(all, part.bandwidthBySize(), part.rateBySize(), part.overTime())
		default:
			all = append(all, part.overTime())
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
	for _, s := range f.section {
		for _, samples := range s.bySize {
			if len(samples) > 1 {
				return "Lines are geometric means; shading spans the repeats."
			}
		}
	}
	return ""
}

var sizeAxis = chart.Axis{Label: "message size, bytes", Scale: chart.Sizes}

func (f figures) bandwidthBySize() chart.Figure {
	lines := chart.Lines{
		Title:   "Bandwidth against size",
		X:       sizeAxis,
		Y:       chart.Axis{Label: f.unit.Name},
		Caption: f.spreadCaption(),
	}
	samePlace := func(a, b chart.Point) bool { return a.X == b.X && a.Y == b.Y }
	var ceilings []chart.Series
	for _, s := range f.section {
		lines.Series = append(lines.Series, s.line(s.name, f.unit, headlineOf))
		ceiling := s.line("ceiling of "+s.name, f.unit, ceilingOf)
		ceiling.Dashed = true
		same := func(other chart.Series) bool { return slices.EqualFunc(other.Points, ceiling.Points, samePlace) }
		if !slices.ContainsFunc(ceilings, same) {
			ceilings = append(ceilings, ceiling)
		}
	}
	if len(ceilings) == 1 {
		ceilings[0].Name = "ceiling"
	}
	lines.Series = append(lines.Series, ceilings...)
	return lines
}

func (f figures) rateBySize() chart.Figure {
	millions := Unit{Name: "Mmsg/s", base: 1e6}
	lines := chart.Lines{Title: "Message rate against size", X: sizeAxis, Y: chart.Axis{Label: millions.Name}}
	for _, s := range f.section {
		lines.Series = append(lines.Series, s.line(s.name, millions, rateOf))
	}
	return lines
}

func (f figures) overTime() chart.Figure {
	lines := chart.Lines{
		Title: "Bandwidth over time",
		X:     chart.Axis{Label: "seconds"},
		Y:     chart.Axis{Label: f.unit.Name},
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
			y := f.unit.Of(interval.BandwidthGbps)
			start := chart.Point{X: interval.Start / step, Y: y}
			end := chart.Point{X: (interval.Start + interval.Seconds) / step, Y: y}
			line.Points = append(line.Points, start, end)
		}
		lines.Series = append(lines.Series, line)
		if worst := point.WorstInterval; worst != nil {
			sentence := fmt.Sprintf("Worst interval of %s: %s at %s.",
				f.section[i].name, f.unit.Show(worst.BandwidthGbps), elapsed(worst.Start))
			lines.Caption = joined(" ", lines.Caption, sentence)
		}
	}
	return lines
}

func (f figures) bars() chart.Figure {
	bars := chart.Bars{Title: "Bandwidth"}
	if f.section[0].timed() {
		bars.Title = "Median latency"
	}
	for _, s := range f.section {
		size := s.headlineSize()
		value := spreadOf(s.bySize[size], headlineOf)
		ceiling := spreadOf(s.bySize[size], ceilingOf)
		bar := chart.Bar{
			Name:   s.at(size),
			Text:   f.unit.Show(value.mean),
			Detail: value.basis(f.unit),
			Colour: s.colour,
			Value:  value.mean,
		}
		if ceiling.count > 0 && !s.timed() {
			bar.Ceiling = ceiling.mean
			bars.Caption = "The dashed mark is the ceiling."
			reached := showShare(100*value.mean/ceiling.mean) + " of " + f.unit.Show(ceiling.mean)
			bar.Detail = joined("; ", reached, bar.Detail)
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
		for _, part := range point.Parts {
			value := cmp.Or(part.ActiveGbps, headlineValue(&result.Point{Traffic: part.Traffic}))
			bars.Bars = append(bars.Bars, chart.Bar{
				Name:   s.at(point.SizeBytes) + " · " + Clean(part.Name),
				Text:   f.unit.Show(value),
				Colour: s.colour,
				Value:  value,
			})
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
