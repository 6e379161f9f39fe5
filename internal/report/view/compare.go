package view

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"stride/internal/compare"
	"stride/internal/report"
	"stride/internal/spec"
)

// Comparison renders a comparison.
type Comparison struct{ *compare.Comparison }

func (v Comparison) Render(w io.Writer, format report.Format, style report.Style) error {
	document := report.Document{Data: v.Comparison}
	switch format {
	case report.CSV:
		document.Tables = []report.Table{v.flatTable(style.Units)}
	case report.JUnit:
		document.Cases = v.cases(style.Units)
	default:
		for side := 1; side < len(v.Sides); side++ {
			document.Tables = append(document.Tables, v.pointsTable(side, style.Units))
			if table := v.differencesTable(side); len(table.Rows) > 0 && len(style.Columns) == 0 {
				document.Tables = append(document.Tables, table)
			}
		}
	}
	return document.Render(w, format, style)
}

func (v Comparison) sideName(side int) string {
	record := v.Sides[side]
	if len(record.Runs) == 1 {
		if strings.HasPrefix(record.Runs[0], record.Name) {
			return record.Name
		}
		return fmt.Sprintf("%s (%s)", record.Name, ShortID(record.Runs[0]))
	}
	return fmt.Sprintf("%s (%d runs)", record.Name, len(record.Runs))
}

func unitOf(metric string, units report.Units) report.Unit {
	if metric == compare.Bandwidth {
		return units.Bandwidth()
	}
	return units.Latency()
}

// measureOf is such as "Gb/s" or "p50 µs".
func measureOf(metric string, units report.Units) string {
	_, statistic, _ := strings.Cut(metric, ".")
	return strings.TrimSpace(statistic + " " + unitOf(metric, units).Name)
}

func (v Comparison) pointsTable(side int, units report.Units) report.Table {
	table := report.Table{
		Title:   fmt.Sprintf("A is %s, B is %s", v.sideName(0), v.sideName(side)),
		Columns: report.Columns("Test", ">Size", ">Unit", ">A", ">B", ">Repeats", ">Change", ">95% interval", "Verdict"),
	}
	table.Columns[7].Key = "interval"
	points := slices.DeleteFunc(slices.Clone(v.Points), func(p compare.Point) bool { return p.Side != side })
	var notes []string
	concerned := map[string][]string{}
	for _, point := range points {
		values, repeats := []string{"", ""}, []string{"0", "0"}
		for i, estimate := range []*compare.Estimate{point.Baseline, point.Candidate} {
			if estimate != nil {
				values[i], repeats[i] = report.Figure(unitOf(point.Metric, units).Of(estimate.Value)), strconv.Itoa(estimate.Repeats)
			}
		}
		change, interval := changeOf(point)
		table.Add(point.Test, spec.FormatBytes(point.SizeBytes), measureOf(point.Metric, units), values[0], values[1],
			strings.Join(repeats, "/"), change, interval, string(point.Verdict))
		if tests := concerned[point.Note]; point.Note != "" && !slices.Contains(tests, point.Test) {
			if concerned[point.Note] = append(tests, point.Test); tests == nil {
				notes = append(notes, point.Note)
			}
		}
	}
	for _, note := range notes {
		table.Notes = append(table.Notes, firstOf(concerned[note], 3)+": "+note)
	}
	summary := fmt.Sprintf("%s at a threshold of %g%%: %s.", report.Plural(len(points), "point"), v.ThresholdPercent, cmp.Or(Tally(points), "none"))
	if slices.ContainsFunc(points, func(p compare.Point) bool { return p.Verdict == compare.Unclear && p.Interval != nil }) {
		summary += " More or longer repeats would settle what is unclear."
	}
	if slices.ContainsFunc(points, func(p compare.Point) bool { return p.Verdict == compare.Unclear && p.Interval == nil }) {
		summary += fmt.Sprintf(" Measure each side with --repeat %d, or again under the same --label.", compare.MinRepeats)
	}
	table.Notes = append(table.Notes, summary)
	return table
}

func changeOf(point compare.Point) (change, interval string) {
	if point.ChangePercent != nil {
		change = fmt.Sprintf("%+.1f%%", *point.ChangePercent)
	}
	if point.Interval != nil {
		interval = fmt.Sprintf("%+.1f to %+.1f%%", point.Interval.Low, point.Interval.High)
		if point.Interval.High >= 1e4 {
			interval = fmt.Sprintf("%+.0f%% or more", math.Floor(point.Interval.Low))
		}
	}
	return change, interval
}

// Tally counts verdicts, the gravest first.
func Tally(points []compare.Point) string {
	const tooFew = "with too few repeats"
	counts := map[compare.Verdict]int{}
	for _, point := range points {
		if point.Verdict == compare.Unclear && point.Interval == nil {
			point.Verdict = tooFew
		}
		counts[point.Verdict]++
	}
	var words []string
	for _, verdict := range []compare.Verdict{
		compare.Worse, compare.Failed, compare.Missing, compare.Refused, tooFew, compare.Unclear, compare.Same, compare.Better,
	} {
		if counts[verdict] > 0 {
			words = append(words, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return strings.Join(words, ", ")
}

func (v Comparison) differencesTable(side int) report.Table {
	table := report.Table{Title: "What else differed", Columns: report.Columns("What", "A", "B", "Where")}
	short := func(values string) string { return cmp.Or(firstOf(strings.Split(values, ", "), 4), "not recorded") }
	for _, d := range v.Differences {
		if d.Side == side {
			table.Add(d.What, short(d.Baseline), short(d.Candidate), firstOf(d.Where, 3))
		}
	}
	return table
}

// flatTable has a plain number in each cell, for spreadsheets.
func (v Comparison) flatTable(units report.Units) report.Table {
	table := report.Table{Columns: report.Columns("baseline", "candidate", "test", "size_bytes", "unit", "latency_kind",
		"baseline_value", "baseline_repeats", "candidate_value", "candidate_repeats",
		"change_percent", "low_percent", "high_percent", "p_value", "verdict", "note")}
	number := func(value *float64) string {
		if value == nil {
			return ""
		}
		return strconv.FormatFloat(*value, 'g', 8, 64)
	}
	for _, point := range v.Points {
		row := []string{v.Sides[0].Name, v.Sides[point.Side].Name, point.Test, strconv.FormatUint(point.SizeBytes, 10), measureOf(point.Metric, units), point.LatencyKind}
		for _, estimate := range []*compare.Estimate{point.Baseline, point.Candidate} {
			if estimate == nil {
				row = append(row, "", "0")
			} else {
				row = append(row, number(new(unitOf(point.Metric, units).Of(estimate.Value))), strconv.Itoa(estimate.Repeats))
			}
		}
		var low, high *float64
		if point.Interval != nil {
			low, high = &point.Interval.Low, &point.Interval.High
		}
		table.Add(append(row, number(point.ChangePercent), number(low), number(high), number(point.PValue), string(point.Verdict), point.Note)...)
	}
	return table
}

func (v Comparison) cases(units report.Units) []report.Case {
	var cases []report.Case
	for _, point := range v.Points {
		c := report.Case{
			Suite: v.Sides[point.Side].Name + " against " + v.Sides[0].Name,
			Name:  point.Test + " at " + spec.FormatBytes(point.SizeBytes), Message: string(point.Verdict),
		}
		if change, interval := changeOf(point); point.Compared() {
			unit := unitOf(point.Metric, units)
			c.Message += fmt.Sprintf(": %s from %s to %s (%s)", change, unit.Show(point.Baseline.Value), unit.Show(point.Candidate.Value), cmp.Or(interval, "no interval"))
		}
		if point.Note != "" {
			c.Message += "; " + point.Note
		}
		if point.Verdict == compare.Worse {
			c.Outcome = report.Failed
		} else if !point.Passes() {
			c.Outcome = report.Errored
		}
		cases = append(cases, c)
	}
	if len(cases) == 0 {
		cases = []report.Case{{Suite: "stride", Name: "compare", Outcome: report.Errored, Message: "no side has a point"}}
	}
	return cases
}
