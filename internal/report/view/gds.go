package view

import (
	"fmt"
	"strconv"
	"strings"

	"stride/internal/gds"
	"stride/internal/report"
	"stride/internal/result"
)

// GDSCheck is what stride gds check found.
type GDSCheck struct {
	Schema string `json:"schema"`
	File   string `json:"file"`
	// Host is absent where the host checks were skipped.
	Host     string        `json:"host,omitempty"`
	Errors   int           `json:"errors"`
	Warnings int           `json:"warnings"`
	Problems []gds.Problem `json:"problems"`
}

// Document counts the problems, and lays them out for the console as a compiler does.
func (d *GDSCheck) Document() report.Document {
	d.Schema = "stride.gds-check/1"
	table := report.Table{Columns: report.Columns(">Line", "Severity", "Check", "Key", "Message")}
	var text strings.Builder
	for _, p := range d.Problems {
		switch p.Severity {
		case result.Error:
			d.Errors++
		case result.Warning:
			d.Warnings++
		case result.Info:
		}
		table.Add(numberCell(p.Line), string(p.Severity), p.ID, p.Key, p.Message)
		place := strings.TrimSuffix(d.File+":"+strconv.Itoa(p.Line), ":0")
		heading := strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", place, p.Severity, p.Key), ": ")
		text.WriteString(report.Clean(heading) + "\n")
		text.WriteString(report.Paragraph("    ", p.Message))
	}
	summary := fmt.Sprintf("%s, %s.", report.Plural(d.Errors, "error"), report.Plural(d.Warnings, "warning"))
	if d.Host == "" {
		summary += " Addresses, topology and mounts were not checked."
	}
	table.Notes = []string{summary}
	return report.Document{Data: d, Tables: []report.Table{table}, Text: text.String() + summary + "\n"}
}
