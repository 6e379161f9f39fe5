package report

import (
	"fmt"
	"io"
	"strconv"

	"stride/internal/result"
)

// Group is runs that are drawn as one, such as those that bear a label. The oldest is first.
type Group struct {
	Name string
	Runs []*result.Run
}

// Runs renders several runs together.
type Runs struct {
	Groups []Group
	// History holds other runs, among which the page looks for trends.
	History []*result.Run
}

// all lists each run once.
func (r Runs) all() []*result.Run {
	var runs []*result.Run
	seen := map[string]bool{}
	for _, group := range r.Groups {
		for _, run := range group.Runs {
			if run.ID == "" || !seen[run.ID] {
				runs = append(runs, run)
				seen[run.ID] = true
			}
		}
	}
	return runs
}

// Summary has a row for each run.
func (r Runs) Summary() Table {
	table := Table{Columns: Columns("Name", "Run", "Started", "Status", "Verdict", ">Points", ">Findings")}
	for _, group := range r.Groups {
		for _, run := range group.Runs {
			table.Add(
				group.Name,
				run.ID,
				showTime(run.Started),
				string(run.Status),
				string(run.Verdict),
				strconv.Itoa(len(run.Points)),
				strconv.Itoa(len(run.Findings)),
			)
		}
	}
	return table
}

// Render writes the runs. In JSON and YAML, several are a list of results.
func (r Runs) Render(w io.Writer, format Format, style Style) error {
	if err := CheckStyle(style); err != nil {
		return err
	}
	runs := r.all()
	switch {
	case format == HTML || format == SVG:
		return pageOf(r, style).write(w, format)
	case len(runs) == 1:
		return Result{runs[0]}.Render(w, format, style)
	}
	document := Document{Data: runs}
	switch format {
	case JSON, YAML:
		// Data is all that they need.
	case CSV:
		var table Table
		for _, run := range runs {
			table.extend(pointsCSV(run, style))
		}
		document.Tables = []Table{table}
	case Prometheus:
		for _, run := range runs {
			document.Samples = append(document.Samples, samplesOf(run)...)
		}
	case JUnit:
		for _, run := range runs {
			for _, c := range casesOf(run) {
				c.Suite = runTitle(run) + ": " + c.Suite
				document.Cases = append(document.Cases, c)
			}
		}
	default:
		return renderInTurn(w, runs, format, style)
	}
	return document.Render(w, format, Style{})
}

// renderInTurn writes one run after another.
func renderInTurn(w io.Writer, runs []*result.Run, format Format, style Style) error {
	for i, run := range runs {
		if i > 0 && (format == Text || format == Markdown) {
			_, _ = fmt.Fprintln(w) // a failure shows in the next write
		}
		if err := (Result{run}).Render(w, format, style); err != nil {
			return err
		}
	}
	return nil
}
