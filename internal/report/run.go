package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"

	"stride/internal/result"
)

// Result renders a run.
type Result struct{ Run *result.Run }

// CheckStyle refuses columns and template fields that no result has.
func CheckStyle(style Style) error {
	if _, err := pickFields(style.Columns, consoleUnits); err != nil {
		return err
	}
	if style.Template == nil {
		return nil
	}
	return style.Template.Check(result.Run{})
}

// Render writes the run.
func (r Result) Render(w io.Writer, format Format, style Style) error {
	if err := CheckStyle(style); err != nil {
		return err
	}
	document := Document{Data: r.Run}
	switch format {
	case Text:
		return showRun(w, r.Run, style)
	case HTML, SVG:
		group := Group{Name: cmp.Or(r.Run.Label, runTitle(r.Run)), Runs: []*result.Run{r.Run}}
		return pageOf(Runs{Groups: []Group{group}}, style).write(w, format)
	case JSONLines:
		stream := NewStream(w, r.Run)
		replay(r.Run, stream)
		return stream.Finish()
	case CSV:
		document.Tables = []Table{pointsCSV(r.Run, style)}
	case Markdown:
		document.Tables = runTables(r.Run, style)
	case Prometheus:
		document.Samples = samplesOf(r.Run)
	case JUnit:
		document.Cases = casesOf(r.Run)
	}
	return document.Render(w, format, Style{Template: style.Template})
}

// testPoints is a test with its points.
type testPoints struct {
	*result.Test
	points []*result.Point
	// others holds the further tests of a sweep, whose points are here too.
	others []*result.Test
}

// testsOf groups a run's points by test. A point whose test was not recorded gets a bare one.
func testsOf(run *result.Run) []testPoints {
	var tests []testPoints
	index := map[string]int{}
	for i := range run.Tests {
		tests = append(tests, testPoints{Test: &run.Tests[i]})
		index[run.Tests[i].Name] = i
	}
	for p := range run.Points {
		point := &run.Points[p]
		i, known := index[point.Test]
		if !known {
			i = len(tests)
			index[point.Test] = len(tests)
			tests = append(tests, testPoints{Test: &result.Test{Name: point.Test, Status: result.OK}})
		}
		tests[i].points = append(tests[i].points, point)
	}
	return tests
}

func (t testPoints) repeated() bool {
	return slices.ContainsFunc(t.points, func(p *result.Point) bool { return p.Repeat > 1 })
}

func (t testPoints) rows(run *result.Run) []row {
	var rows []row
	for _, point := range t.points {
		rows = append(rows, rowsOf(run, point, true)...)
	}
	return rows
}

// table is the test's points as a person reads them.
func (t testPoints) table(run *result.Run, style Style) Table {
	if len(t.points) == 0 {
		return Table{}
	}
	rows := t.rows(run)
	table := tableOf(rows, fieldsFor(rows, style, t.repeated()), false)
	table.Notes = pointNotes(t.points, style.Units)
	return table
}

func allRows(run *result.Run) (rows []row) {
	for i := range run.Points {
		rows = append(rows, rowsOf(run, &run.Points[i], true)...)
	}
	return rows
}

// pointsCSV has the same columns whatever was measured, so that files can be joined.
// A scan, a sweep and further percentiles add theirs after them.
func pointsCSV(run *result.Run, style Style) Table {
	units := style.Units.or(documentUnits)
	fields := slices.DeleteFunc(pointFields(units), func(f field) bool { return f.name == "cpu" })
	isScan := run.Scanned() != nil || run.Faults != nil
	if isScan {
		fields = append(fields, scanFields(fields)...)
	}
	rows := allRows(run)
	further, _ := pickFields(append(askedPercentiles(rows), sweptColumns), units, rows...) // the names are our own
	for _, next := range further {
		// A swept device, say, has its column already.
		if !slices.ContainsFunc(fields, func(f field) bool { return f.Key == next.Key }) {
			fields = append(fields, next)
		}
	}
	if len(style.Columns) > 0 {
		fields, _ = pickFields(style.Columns, units, rows...) // checked by CheckStyle
	}
	table := tableOf(rows, fields, true)
	tellsRowsApart := func(f field) bool { return f.name == "part" || slices.Contains(scanKeys, f.name) }
	if isScan && slices.ContainsFunc(fields, tellsRowsApart) {
		addScanRows(&table, run)
	}
	return table
}

func runTitle(run *result.Run) string {
	title := "Run " + run.ID
	if run.Label != "" {
		title += " (" + run.Label + ")"
	}
	return title
}

func showTime(at time.Time) string { return at.UTC().Format("2006-01-02 15:04:05 UTC") }

// commandLine quotes the run's command for a shell, which is left to expand ~.
func commandLine(run *result.Run) string {
	words := make([]string, len(run.Command))
	for i, word := range run.Command {
		words[i] = shellescape.Quote(word)
		if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
			words[i] = "~/" + shellescape.Quote(rest)
		}
	}
	return strings.Join(words, " ")
}

// runTables is the whole run as tables: the outcome first, then each test.
func runTables(run *result.Run, style Style) []Table {
	summary := Table{
		Title: runTitle(run),
		Notes: []string{fmt.Sprintf("Started %s; status %s.", showTime(run.Started), run.Status)},
	}
	if run.Command != nil {
		summary.Notes = append(summary.Notes, "Command: "+commandLine(run))
	}
	if run.Verdict != "" {
		summary.Notes = append(summary.Notes, "Verdict: "+verdictLine(run))
	}
	if usesBuiltin(run) {
		summary.Notes = append(summary.Notes, builtinNotice)
	}
	if coverage := coverageLine(run); coverage != "" {
		summary.Notes = append(summary.Notes, "Coverage: "+coverage)
	}
	tables := []Table{
		summary, faultsTable(run), checksTable(run.Checks), findingsTable(run.Findings),
		summaryTable(run, style.Units), prechecksTable(run), portsTable(run.Scanned(), style.Units, mostRows),
	}
	for _, test := range tablesOf(run, style) {
		table := test.table(run, style)
		heading := headingOf(test.Test, style)
		table.Title = testTitle(heading)
		members := append([]*result.Test{test.Test}, test.others...)
		for _, member := range members {
			if member.Status != result.OK {
				table.Notes = append(table.Notes, failureLine(member))
			}
		}
		for _, fact := range testFacts(run, heading) {
			table.Notes = append(table.Notes, fact.name+": "+fact.text)
		}
		tables = append(tables, table)
		for _, member := range members {
			tables = append(tables, experimentsTable(run, member.Name, style.Units))
		}
		if style.Explain {
			tables = append(tables, explanation(test.Test))
		}
	}
	return tables
}

func findingsTable(findings []result.Finding) Table {
	if len(findings) == 0 {
		return Table{}
	}
	table := Table{Title: "Findings", Columns: Columns("Severity", "Where", "Finding", "Fix")}
	for _, finding := range findings {
		where := joined(", ", finding.Test, joined(" ", finding.Host, finding.Device))
		table.Add(string(finding.Severity), where, finding.Message, finding.Fix)
	}
	return table
}

// checksTable lists limits, those that were not met first. The first repeat to come out one way
// stands for the others that did.
func checksTable(checks []result.Check) Table {
	if len(checks) == 0 {
		return Table{}
	}
	keyOf := func(check result.Check) string {
		check.Repeat = 0
		return fmt.Sprint(check.Verdict, "\n", check.Test, "\n", checkName(check))
	}
	repeats := map[string][]int{}
	for _, check := range checks {
		if key := keyOf(check); !slices.Contains(repeats[key], check.Repeat) {
			repeats[key] = append(repeats[key], check.Repeat)
		}
	}
	table := Table{Title: "Limits", Columns: Columns("Verdict", "Test", "Limit", "Result")}
	for _, verdict := range []result.Verdict{result.Fail, result.Inconclusive, result.Pass} {
		for _, check := range checks {
			alike := repeats[keyOf(check)]
			if check.Verdict != verdict || check.Repeat != alike[0] {
				continue
			}
			name := checkName(check)
			if len(alike) > 1 {
				name += " and " + Plural(len(alike)-1, "more repeat")
			}
			table.Add(string(check.Verdict), check.Test, name, check.Message)
		}
	}
	return table
}

// CheckSummary names a run's faults, or counts its limits by how they came out. It is empty where it has neither.
func CheckSummary(run *result.Run) string {
	if len(run.Faults) > 0 {
		return faultSummary(run)
	}
	counts := map[result.Verdict]int{}
	for _, check := range run.Checks {
		counts[check.Verdict]++
	}
	part := func(verdict result.Verdict, words string) string {
		if counts[verdict] == 0 {
			return ""
		}
		return fmt.Sprintf("%d of %s %s", counts[verdict], Plural(len(run.Checks), "check"), words)
	}
	if counts[result.Pass] == len(run.Checks) {
		return part(result.Pass, "passed")
	}
	return joined(", ", part(result.Fail, "failed"), part(result.Inconclusive, "could not be judged"))
}

func verdictLine(run *result.Run) string {
	summary := CheckSummary(run)
	if run.Verdict == result.Inconclusive && run.Status != result.OK {
		summary = joined(", and ", summary, "not every test ran to its end")
	}
	return joined(": ", string(run.Verdict), summary)
}

func failureLine(test *result.Test) string {
	if test.Status == result.Interrupted {
		return test.Name + " was interrupted"
	}
	return joined(": ", test.Name+" failed", test.Error)
}
