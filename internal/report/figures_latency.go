package report

import (
	"fmt"

	"stride/internal/report/chart"
	"stride/internal/result"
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
		typical := s.line(s.name+", p50", f.unit, p50Of)
		tail := s.line(s.name+", p99", f.unit, p99Of)
		if typical.Points == nil {
			typical = s.line(s.name+", mean", f.unit, headlineOf)
		}
		tail.Dashed = true
		lines.Series = append(lines.Series, typical, tail)
	}
	return lines
}

func (f figures) percentiles() chart.Figure {
	names := []string{"min", "p50", "p99", "p99.9", "max"}
	values := []func(*result.Point) (float64, bool){
		latencyValue(func(l result.Latency) float64 { return l.Min }),
		p50Of,
		p99Of,
		latencyValue(func(l result.Latency) float64 { return l.P999 }),
		latencyValue(func(l result.Latency) float64 { return l.Max }),
	}
	lines := chart.Lines{
		Title: "Latency percentiles",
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
