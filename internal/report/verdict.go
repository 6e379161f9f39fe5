package report

import (
	"cmp"
	"strconv"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// FindingText lays a finding out for the console.
func FindingText(screen Screen, finding result.Finding) string {
	inks := map[result.Severity]Ink{result.Warning: Yellow, result.Error: Red}
	message := finding.Message
	if place := joined(" ", finding.Host, finding.Device); !strings.Contains(message, cmp.Or(finding.Device, finding.Host)) {
		message = place + ": " + message
	}
	label := Clean(string(finding.Severity)) + ": "
	text := screen.labelled(cmp.Or(inks[finding.Severity], Cyan), label, message)
	if finding.Fix != "" {
		text += screen.labelled(Faint, pad("fix: ", len(label), true), finding.Fix)
	}
	return text
}

// verdictText lists the limits that were not met, or all of them where they are few.
func verdictText(screen Screen, run *result.Run) string {
	text := limitsInBrief(run.Checks, 5, 30).text(screen.Width)
	inks := map[result.Verdict]Ink{result.Pass: Green, result.Fail: Red}
	return text + screen.Paint(cmp.Or(inks[run.Verdict], Yellow), "Verdict: "+Clean(verdictLine(run))) + "\n"
}

// summaryTable sets the tests of a suite side by side. It is empty for a single test.
func summaryTable(run *result.Run, units Units) Table {
	table := Table{
		Title: "Summary", Columns: Columns("Test", ">Size", ">Median", ">Range", ">Repeats", ">Share", ">p99"),
		Notes: []string{"A sweep is shown at its fastest size for bandwidth, and at its smallest for latency."},
	}
	sweeps := false
	for _, s := range seriesOf(Group{Runs: []*result.Run{run}}) {
		size := s.headlineSize()
		samples := s.bySize[size]
		value, unit := spreadOf(samples, headlineOf), headlineUnit(samples[0].Point, units)
		if value.count == 0 || samples[0].Fabric != nil {
			continue
		}
		var span, reached, tail string
		if value.count > 1 {
			span = unit.figure(unit.Of(value.low)) + " to " + unit.figure(unit.Of(value.high))
		}
		if percent := spreadOf(samples, share); percent.count > 0 {
			reached = showShare(percent.median)
		}
		if p99 := spreadOf(samples, p99Of); p99.count > 0 {
			tail = units.Latency().Show(p99.median)
		}
		table.Add(s.test, spec.FormatBytes(size), unit.Show(value.median), span, strconv.Itoa(value.count), reached, tail)
		sweeps = sweeps || len(s.bySize) > 1
	}
	if len(table.Rows) < 2 {
		return Table{}
	}
	if !sweeps {
		table.Notes = nil
	}
	return table.withoutEmptyColumns()
}
