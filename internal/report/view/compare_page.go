package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/compare"
	"stride/internal/report"
	"stride/internal/report/chart"
)

// pageSummary is the first screen of a comparison's page, and its slide.
func (v Comparison) pageSummary() *report.Summary {
	var candidates []string
	for _, side := range v.Sides[1:] {
		candidates = append(candidates, side.Name)
	}
	return &report.Summary{
		Brand:    "stride compare",
		Title:    firstOf(candidates, mostNames) + " against " + v.Sides[0].Name,
		Subtitle: report.Plural(v.runs(), "run"),
		Outcome:  v.outcome(),
		Figure:   v.changes(),
	}
}

func (v Comparison) runs() (count int) {
	for _, side := range v.Sides {
		count += len(side.Runs)
	}
	return count
}

// outcome is what the gate would say, with the most serious cause.
func (v Comparison) outcome() report.Outcome {
	var lines []string
	if len(v.Points) > 0 {
		lines = append(lines, v.countPoints(v.Points))
	}
	verdicts := map[compare.Verdict]bool{}
	for _, point := range v.Points {
		verdicts[point.Verdict] = true
	}
	for _, scan := range v.Scans {
		lines = append(lines, strings.Join(v.scanSummary(scan), " "))
		for _, port := range scan.Ports {
			verdicts[port.Verdict] = true
		}
		for _, fault := range scan.Faults {
			verdicts[faultVerdicts[fault.Fate]] = true
		}
	}
	for _, problem := range v.Problems {
		lines = append(lines, problem.Message)
	}
	const most = 4
	headed := func(tone chart.Tone, headline string) report.Outcome {
		return report.Outcome{Tone: tone, Headline: headline, Lines: report.Abridged(lines, most)}
	}
	switch {
	case verdicts[compare.Worse]:
		return headed(chart.Bad, "Worse")
	case verdicts[compare.Failed]:
		return headed(chart.Bad, "Failed")
	case !v.Passes:
		return headed(chart.Doubtful, "Inconclusive")
	case verdicts[compare.Better]:
		return headed(chart.Good, "Better")
	}
	return headed(chart.Good, "No regression")
}

var faultVerdicts = map[compare.Fate]compare.Verdict{
	compare.New: compare.Worse, compare.Worsened: compare.Worse, compare.Gone: compare.Better,
	compare.Remains: compare.Same, compare.NotMeasured: compare.Missing,
}

func toneOf(verdict compare.Verdict, passes bool) chart.Tone {
	switch {
	case verdict == compare.Worse || verdict == compare.Failed:
		return chart.Bad
	case !passes:
		return chart.Doubtful
	case verdict == compare.Better:
		return chart.Good
	}
	return chart.Neutral
}

// changes has a row for each point, fault and port. Of too many it keeps the worst, in their order.
func (v Comparison) changes() chart.Changes {
	const most = 24
	figure := chart.Changes{
		Title: "Changes", BandPercent: v.ThresholdPercent,
		Caption: fmt.Sprintf("The band is the threshold of %g%%.", v.ThresholdPercent),
	}
	add := func(side int, row chart.Change, change *float64) {
		if len(v.Sides) > 2 {
			row.Name = v.Sides[side].Name + ": " + row.Name
		}
		row.Name = report.Clean(row.Name)
		if change != nil {
			row.Measured = true
			row.Percent = *change
			row.Low = cmp.Or(row.Low, *change)
			row.High = cmp.Or(row.High, *change)
			row.Text = fmt.Sprintf("%+.1f%% %s", *change, row.Text)
		}
		figure.Rows = append(figure.Rows, row)
	}
	for _, scan := range v.Scans {
		for _, fault := range scan.Faults {
			tone := toneOf(faultVerdicts[fault.Fate], fault.Passes)
			row := chart.Change{Name: report.FaultTitle(fault.Fault), Text: string(fault.Fate), Tone: tone}
			add(scan.Side, row, nil)
		}
		for _, port := range slices.SortedStableFunc(slices.Values(scan.Ports), worstPortFirst) {
			row := chart.Change{Name: port.Port, Text: string(port.Verdict), Tone: toneOf(port.Verdict, port.Passes)}
			add(scan.Side, row, port.ChangePercent)
		}
	}
	for _, point := range v.Points {
		row := chart.Change{
			Name: nameOf(point) + ", " + measureOf(point.Metric, report.Units{}),
			Text: string(point.Verdict),
			Tone: toneOf(point.Verdict, point.Passes),
		}
		if point.Interval != nil {
			row.Low = point.Interval.Low
			row.High = point.Interval.High
		}
		add(point.Side, row, point.ChangePercent)
	}
	if len(v.Points) > 0 {
		figure.Caption += " A line is the 95% interval. A rate is better to the right, and a time to the left."
	}
	if len(figure.Rows) > most {
		figure.Caption += fmt.Sprintf(" The worst %d of %d.", most, len(figure.Rows))
		figure.Rows = worstRows(figure.Rows, most)
	}
	return figure
}

func worstRows(rows []chart.Change, most int) []chart.Change {
	room := map[chart.Tone]int{}
	for _, tone := range []chart.Tone{chart.Bad, chart.Doubtful, chart.Good, chart.Neutral} {
		for _, row := range rows {
			if row.Tone == tone && most > 0 {
				room[tone]++
				most--
			}
		}
	}
	return slices.DeleteFunc(rows, func(row chart.Change) bool {
		room[row.Tone]--
		return room[row.Tone] < 0
	})
}
