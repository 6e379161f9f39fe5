package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"stride/internal/report/chart"
	"stride/internal/result"
	"stride/internal/spec"
)

func latencyValue(stat func(result.Latency) float64) func(*result.Point) (float64, bool) {
	return func(point *result.Point) (float64, bool) { return present(stat(orZero(point.Latency))) }
}

var (
	p50Of = latencyValue(func(l result.Latency) float64 { return l.P50 })
	p99Of = latencyValue(func(l result.Latency) float64 { return l.P99 })
)

func (f figures) latencyBySize() chart.Figure {
	lines := chart.Lines{
		Title:   "Latency against size",
		X:       sizeAxis,
		Y:       chart.Axis{Label: f.unit.Name, Scale: chart.Log},
		Caption: f.spreadCaption(),
	}
	for _, s := range f.section {
		draw := func(name string, value func(*result.Point) (float64, bool)) chart.Series {
			return s.line(name, f.unit, value)
		}
		lines.Series = append(lines.Series, typicalAndTail(s.name, draw)...)
	}
	return lines
}

// lineDrawer draws one statistic of some points.
type lineDrawer func(name string, value func(*result.Point) (float64, bool)) chart.Series

// typicalAndTail is a line for p50, or for the mean where there is none, and a dashed one for p99.
func typicalAndTail(name string, draw lineDrawer) []chart.Series {
	typical := draw(name+", p50", p50Of)
	if typical.Points == nil {
		typical = draw(name+", mean", headlineOf)
	}
	tail := draw(name+", p99", p99Of)
	tail.Dashed = true
	return []chart.Series{typical, tail}
}

func (f figures) percentiles() chart.Figure {
	percents := slices.Collect(maps.Keys(usualPercentiles))
	for _, s := range f.section {
		for _, asked := range orZero(s.example().Latency).Percentiles {
			percents = append(percents, asked.Percent)
		}
	}
	slices.Sort(percents)
	names := []string{"min"}
	values := []func(*result.Point) (float64, bool){latencyValue(func(l result.Latency) float64 { return l.Min })}
	for _, percent := range slices.Compact(percents) {
		names = append(names, "p"+spec.FormatPercentile(percent))
		values = append(values, latencyValue(func(l result.Latency) float64 { return l.At(percent) }))
	}
	names = append(names, "max")
	values = append(values, latencyValue(func(l result.Latency) float64 { return l.Max }))
	return f.statistics("Latency percentiles", names, values)
}

// transferTimes shows how far a pattern's slowest transfers, which its ranks wait for, lag the others.
func (f figures) transferTimes() chart.Figure {
	timeOf := func(stat func(result.FlowTimes) float64) func(*result.Point) (float64, bool) {
		return func(point *result.Point) (float64, bool) {
			return present(stat(orZero(orZero(point.Fabric).FlowTimes)))
		}
	}
	values := []func(*result.Point) (float64, bool){
		timeOf(func(t result.FlowTimes) float64 { return t.Min }),
		timeOf(func(t result.FlowTimes) float64 { return t.P50 }),
		timeOf(func(t result.FlowTimes) float64 { return t.P95 }),
		timeOf(func(t result.FlowTimes) float64 { return t.Max }),
	}
	f.unit = IterationTime
	return f.statistics("Time of a transfer (FCT)", []string{"min", "p50", "p95", "max"}, values)
}

// statistics draws a line for each series through the named values.
func (f figures) statistics(title string, names []string, values []func(*result.Point) (float64, bool)) chart.Figure {
	lines := chart.Lines{
		Title: title,
		X:     chart.Axis{Scale: chart.Names, Names: names},
		Y:     chart.Axis{Label: f.unit.Name, Scale: chart.Log},
	}
	for _, s := range f.section {
		size := s.sizeShown(f.section)
		line := chart.Series{Name: s.at(size), Colour: s.colour}
		for i, value := range values {
			if stat := spreadOf(s.bySize[size], value); stat.count > 0 {
				line.Points = append(line.Points, stat.point(float64(i), f.unit, line.Name+", "+names[i]))
			}
		}
		lines.Series = append(lines.Series, line)
	}
	return lines
}

// shape shows where most samples lie. Buckets differ in width, so their height is samples for each unit of time.
func (f figures) shape() chart.Figure {
	lines := chart.Lines{
		Title:   "Latency histogram",
		Caption: "How densely the samples lie, up to the 99th percentile or three times the median.",
		X:       chart.Axis{Label: f.unit.Name},
		Y:       chart.Axis{Label: "% of the densest"},
	}
	density := func(bucket result.Bucket) float64 { return float64(bucket.Count) / (bucket.To - bucket.From) }
	for _, s := range f.section {
		point := s.latest(s.sizeShown(f.section))
		measured := orZero(point.Latency)
		const medians = 3 // a longer tail would squeeze the shape into a line
		end := min(cmp.Or(measured.P99, measured.Max), medians*measured.P50)
		inTail := func(bucket result.Bucket) bool { return bucket.From > end || bucket.To <= bucket.From }
		buckets := slices.DeleteFunc(slices.Clone(measured.Histogram), inTail)
		densest := 0.0
		for _, bucket := range buckets {
			densest = max(densest, density(bucket))
		}
		line := chart.Series{Name: s.at(point.SizeBytes), Colour: s.colour}
		add := func(nanoseconds, height float64) {
			line.Points = append(line.Points, chart.Point{X: f.unit.Of(nanoseconds), Y: height})
		}
		for i, bucket := range buckets {
			if i == 0 || buckets[i-1].To < bucket.From {
				add(bucket.From, 0)
			}
			add(bucket.From, 100*density(bucket)/densest)
			add(bucket.To, 100*density(bucket)/densest)
			if i == len(buckets)-1 || bucket.To < buckets[i+1].From {
				add(bucket.To, 0)
			}
		}
		lines.Series = append(lines.Series, line)
	}
	return lines
}

// distribution shows how many samples were slower than each time, which keeps the tail in sight.
func (f figures) distribution() chart.Figure {
	lines := chart.Lines{
		Title:   "Latency tail",
		Caption: "The share of samples that took at least this long.",
		X:       chart.Axis{Label: f.unit.Name, Scale: chart.Log},
		Y:       chart.Axis{Label: "% of samples", Scale: chart.Log},
	}
	for _, s := range f.section {
		point := s.latest(s.sizeShown(f.section))
		line := chart.Series{Name: s.at(point.SizeBytes), Colour: s.colour}
		buckets := orZero(point.Latency).Histogram
		var total uint64
		for _, bucket := range buckets {
			total += bucket.Count
		}
		left := total
		for i, bucket := range buckets {
			percent := 100 * float64(left) / float64(total)
			if i > 0 && buckets[i-1].To < bucket.From {
				line.Points = append(line.Points, chart.Point{X: f.unit.Of(buckets[i-1].To), Y: percent})
			}
			tip := fmt.Sprintf("%s: %d of %d samples took %s or more", line.Name, left, total, f.unit.Show(bucket.From))
			line.Points = append(line.Points, chart.Point{X: f.unit.Of(bucket.From), Y: percent, Tip: tip})
			left -= bucket.Count
		}
		lines.Series = append(lines.Series, line)
	}
	return lines
}
