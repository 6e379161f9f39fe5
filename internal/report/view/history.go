package view

import (
	"io"
	"slices"
	"strconv"
	"time"

	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/store"
)

// History is a table of runs, shortened on the console.
type History []store.Summary

// Render writes the runs. CSV has whole ids, times and lists.
func (l History) Render(w io.Writer, format report.Format, style report.Style) error {
	document := report.Document{Data: []store.Summary(l)}
	if !slices.Contains([]report.Format{report.Text, report.Markdown, report.CSV}, format) {
		return document.Render(w, format, style)
	}
	table := report.Table{
		Columns: report.Columns("ID", "Started", "Label", "Status", "Tests", "Hosts", "Devices", ">Points"),
	}
	for _, run := range l {
		id := run.ID
		started := run.Started.Format(time.RFC3339)
		most := len(run.Tests) + len(run.Hosts) + len(run.Devices)
		if format != report.CSV {
			id = ShortID(run.ID)
			started = run.Started.Local().Format("2006-01-02 15:04")
			most = 2
		}
		status := string(run.Status)
		if run.Status == result.OK && run.Verdict != "" {
			status = string(run.Verdict)
		}
		table.Add(
			id,
			started,
			run.Label,
			status,
			firstOf(run.Tests, most),
			firstOf(run.Hosts, most),
			firstOf(run.Devices, most),
			strconv.Itoa(run.Points),
		)
	}
	document.Tables = []report.Table{table}
	return document.Render(w, format, style)
}
