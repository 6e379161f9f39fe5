package report

import (
	"cmp"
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

func failureLine(test *result.Test) string {
	if test.Status == result.Interrupted {
		return test.Name + " was interrupted"
	}
	return joined(": ", test.Name+" failed", test.Error)
}
