package report

import (
	"slices"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// trend follows a section's series through all the runs that measured the same thing.
func (f figures) trend(history map[seriesKey]*series, reported map[string]bool) chart.Figure {
	lines := chart.Lines{
		Title:   Clean(f.section[0].heading),
		X:       chart.Axis{Label: "UTC", Scale: chart.Dates},
		Y:       chart.Axis{Label: f.unit.Name},
		Caption: "Runs with the same options on the same path. Large dots are the runs of this report.",
	}
	var distinct []*series
	for _, s := range f.section {
		seen := slices.ContainsFunc(distinct, func(d *series) bool { return d.seriesKey == s.seriesKey })
		if !seen && len(distinct) < chart.Colours {
			distinct = append(distinct, new(*s))
			distinct[len(distinct)-1].group = "" // a trend runs through all of them
		}
	}
	nameSeries(distinct)
	for _, s := range distinct {
		size := s.headlineSize()
		line := chart.Series{Name: s.at(size), Colour: s.colour}
		samples := orZero(history[s.seriesKey]).bySize[size]
		for len(samples) > 0 {
			run := samples[0].run
			end := slices.IndexFunc(samples, func(s sample) bool { return s.run != run })
			if end < 0 {
				end = len(samples)
			}
			started := float64(run.Started.UnixMilli()) / 1000
			name := Clean(runTitle(run)) + ", " + showTime(run.Started)
			values := spreadOf(samples[:end], f.of)
			point := values.point(started, f.unit, name)
			point.Ringed = reported[run.ID]
			if !run.Started.IsZero() && values.count > 0 {
				line.Points = append(line.Points, point)
			}
			samples = samples[end:]
		}
		if len(line.Points) > 1 {
			lines.Series = append(lines.Series, line)
		}
	}
	return lines
}

// historyOf sorts the report's runs and the earlier ones into series, and says which are the report's.
func historyOf(report Runs) (map[seriesKey]*series, map[string]bool) {
	reported := map[string]bool{}
	for _, run := range report.all() {
		reported[run.ID] = true
	}
	runs := Runs{Groups: append(slices.Clone(report.Groups), Group{Runs: report.History})}.all()
	slices.SortStableFunc(runs, func(a, b *result.Run) int { return a.Started.Compare(b.Started) })
	history := map[seriesKey]*series{}
	for _, s := range seriesOf(Group{Runs: runs}) {
		history[s.seriesKey] = s
	}
	return history, reported
}
