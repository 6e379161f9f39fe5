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

// Render writes a table for each side that is set against the baseline.
func (v Comparison) Render(w io.Writer, format report.Format, style report.Style) error {
	document := report.Document{Data: v.Comparison}
	switch format {
	case report.CSV:
		document.Tables = []report.Table{v.flatTable(style.Units)}
		v.addScanRows(&document.Tables[0], style.Units)
	case report.JUnit:
		document.Cases = v.cases(style.Units)
	default:
		for side := 1; side < len(v.Sides); side++ {
			tables := v.scanTables(side, style)
			if points := v.pointsTable(side, style); tables == nil || points.Rows != nil {
				tables = append(tables, points)
			}
			if format != report.Text { // the console has them as warnings
				last := &tables[len(tables)-1]
				last.Notes = append(last.Notes, v.problemsOf(side)...)
			}
			document.Tables = append(document.Tables, tables...)
			if table := v.differencesTable(side); len(table.Rows) > 0 && len(style.Columns) == 0 {
				document.Tables = append(document.Tables, table)
			}
		}
		if format == report.HTML || format == report.SVG {
			document.Summary = v.pageSummary()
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

func (v Comparison) sidesOf(side int) string {
	return fmt.Sprintf("A is %s, B is %s", v.sideName(0), v.sideName(side))
}

func unitOf(metric string, units report.Units) report.Unit {
	switch metric {
	case compare.Bandwidth:
		return units.Bandwidth()
	case compare.BusBandwidth:
		return report.BusRate
	case compare.Completion:
		return report.IterationTime
	}
	return units.Latency()
}

// measureOf is such as "Gb/s" or "p50 µs".
func measureOf(metric string, units report.Units) string {
	_, statistic, _ := strings.Cut(metric, ".")
	if metric == compare.Completion {
		statistic = "JCT"
	}
	return strings.TrimSpace(statistic + " " + unitOf(metric, units).Name)
}

func (v Comparison) problemsOf(side int) (messages []string) {
	for _, problem := range v.Problems {
		if problem.Side == side {
			messages = append(messages, problem.Message)
		}
	}
	return messages
}

// testOf names a point's test, with what sets it apart from others of that name.
func testOf(point compare.Point) string {
	if point.Variant == "" {
		return point.Test
	}
	return point.Test + " (" + point.Variant + ")"
}

func nameOf(point compare.Point) string {
	return testOf(point) + " at " + spec.FormatBytes(point.SizeBytes)
}

// How many names or values a cell lists in full.
const (
	mostNames  = 3
	mostValues = 4
)

func (v Comparison) pointsTable(side int, style report.Style) report.Table {
	points := slices.DeleteFunc(slices.Clone(v.Points), func(p compare.Point) bool { return p.Side != side })
	swept := sweptKeys(points)
	titles := []string{"Test"}
	for _, key := range swept {
		titles = append(titles, strings.ReplaceAll(key, "_", "-"))
	}
	titles = append(titles, ">Size", ">Unit", ">A", ">B", ">Repeats", ">Change", ">95% interval", "Verdict")
	table := report.Table{
		Title:   v.sidesOf(side),
		Columns: report.Columns(titles...),
	}
	table.Columns[slices.Index(titles, ">95% interval")].Key = "interval"
	showsWhy := len(style.Columns) > 0 ||
		slices.ContainsFunc(points, func(p compare.Point) bool { return p.Reason != "" })
	if showsWhy {
		table.Columns = append(table.Columns, report.Column{Title: "Why"})
	}
	for _, point := range points {
		unit := unitOf(point.Metric, style.Units)
		values := []string{"", ""}
		repeats := []string{"0", "0"}
		for i, estimate := range []*compare.Estimate{point.Baseline, point.Candidate} {
			if estimate != nil {
				values[i] = report.Figure(unit.Of(estimate.Value))
				repeats[i] = strconv.Itoa(estimate.Repeats)
			}
		}
		change, interval := changeOf(point)
		sweep := point
		if len(style.Columns) == 0 { // chosen columns may leave the values out
			sweep.Test = point.Swept.SweepName(point.Test)
		}
		row := append([]string{testOf(sweep)}, sweptCells(point, swept)...)
		row = append(row,
			spec.FormatBytes(point.SizeBytes),
			measureOf(point.Metric, style.Units),
			values[0],
			values[1],
			strings.Join(repeats, "/"),
			change,
			interval,
			string(point.Verdict),
			string(point.Reason),
		)
		table.Add(row[:len(table.Columns)]...)
	}
	table.Notes = append(notesOf(points), v.summary(side, points))
	return table
}

func sweptKeys(points []compare.Point) []string {
	return report.SweptKeys(points, func(point compare.Point) spec.Swept { return point.Swept })
}

func sweptCells(point compare.Point, keys []string) (cells []string) {
	for _, key := range keys {
		cells = append(cells, point.Swept.Text(key))
	}
	return cells
}

// notesOf gives each note once, with the points that it concerns.
func notesOf(points []compare.Point) []string {
	var notes []string
	concerned := map[string][]string{}
	for _, point := range points {
		if point.Note == "" {
			continue
		}
		if concerned[point.Note] == nil {
			notes = append(notes, point.Note)
		}
		concerned[point.Note] = append(concerned[point.Note], nameOf(point))
	}
	for i, note := range notes {
		names := concerned[note]
		subject := strings.Join(names, "; ") // a name may hold commas
		if len(names) > mostNames {
			subject = fmt.Sprintf("%s and %d more", names[0], len(names)-1)
		}
		notes[i] = subject + ": " + note
	}
	return notes
}

func (v Comparison) countPoints(points []compare.Point) string {
	return fmt.Sprintf("%s at a threshold of %g%%: %s.",
		report.Plural(len(points), "point"), v.ThresholdPercent, cmp.Or(CountVerdicts(points), "none"))
}

func (v Comparison) summary(side int, points []compare.Point) string {
	summary := v.countPoints(points)
	failing := Failing(points)
	if needed := cmp.Or(repeatsNeeded(failing), repeatsNeeded(points)); needed > 0 {
		summary += " " + sentence(repeatsAdvice(needed, "the uncertain ones"))
	}
	pooled := v.Sides[side].Runs
	mayBeStale := func(p compare.Point) bool {
		return p.Reason == compare.Noise || p.Verdict == compare.Worse && p.Reason == ""
	}
	if len(pooled) > 1 && slices.ContainsFunc(failing, mayBeStale) {
		summary += fmt.Sprintf(" B pools %d runs; if the older ones are stale, name the newest, %s.",
			len(pooled), ShortID(pooled[len(pooled)-1]))
	}
	return summary
}

// Failing returns the points that do not pass.
func Failing(points []compare.Point) []compare.Point {
	return slices.DeleteFunc(slices.Clone(points), func(p compare.Point) bool { return p.Passes })
}

// Advice says how many repeats would settle all of the points. It is empty if some would stay as they are,
// so that a clear regression is never taken for noise.
func Advice(points []compare.Point) string {
	isSettled := func(point compare.Point) bool { return point.RepeatsNeeded == 0 }
	if len(points) == 0 || slices.ContainsFunc(points, isSettled) {
		return ""
	}
	return repeatsAdvice(repeatsNeeded(points), "it")
}

func repeatsNeeded(points []compare.Point) (most int) {
	for _, point := range points {
		most = max(most, point.RepeatsNeeded)
	}
	return most
}

func repeatsAdvice(needed int, what string) string {
	if needed == compare.MostRepeats {
		return fmt.Sprintf("it would take over %d repeats to settle %s; try longer repeats, or a wider threshold",
			needed, what)
	}
	return fmt.Sprintf("about %d repeats on each side would settle %s: measure again with --repeat %[1]d", needed, what)
}

func changeOf(point compare.Point) (change, interval string) {
	if point.ChangePercent != nil {
		change = fmt.Sprintf("%+.1f%%", *point.ChangePercent)
	}
	if point.Interval != nil {
		interval = fmt.Sprintf("%+.1f to %+.1f%%", point.Interval.Low, point.Interval.High)
		const boundless = 1e4 // percent; so high an upper end says only that the repeats were noisy
		if point.Interval.High >= boundless {
			interval = fmt.Sprintf("%+.0f%% or more", math.Floor(point.Interval.Low))
		}
	}
	return change, interval
}

// CountVerdicts counts verdicts, the worst first.
func CountVerdicts(points []compare.Point) string {
	const tooFew = "with too few repeats"
	const inconclusiveTooFew = "inconclusive with too few repeats"
	counts := map[compare.Verdict]int{}
	for _, point := range points {
		if point.Verdict == compare.Unclear && point.Reason == compare.FewRepeats {
			point.Verdict = tooFew
		}
		if point.Verdict == compare.Inconclusive && point.Reason == compare.FewRepeats {
			point.Verdict = inconclusiveTooFew
		}
		counts[point.Verdict]++
	}
	return listCounts(counts, []compare.Verdict{
		compare.Worse, compare.Failed, compare.Missing, compare.Refused, compare.Inconclusive, inconclusiveTooFew,
		tooFew, compare.Unclear, compare.Same, compare.Better,
	})
}

// listCounts is such as "1 worse, 7 same".
func listCounts(counts map[compare.Verdict]int, order []compare.Verdict) string {
	var words []string
	for _, verdict := range order {
		if counts[verdict] > 0 {
			words = append(words, fmt.Sprintf("%d %s", counts[verdict], verdict))
		}
	}
	return strings.Join(words, ", ")
}

func (v Comparison) differencesTable(side int) report.Table {
	table := report.Table{Title: "What else differed", Columns: report.Columns("What", "A", "B", "Where")}
	short := func(values string) string {
		return cmp.Or(firstOf(strings.Split(values, ", "), mostValues), "not recorded")
	}
	for _, d := range v.Differences {
		if d.Side == side {
			table.Add(d.What, short(d.Baseline), short(d.Candidate), firstOf(d.Where, mostNames))
		}
	}
	return table
}
