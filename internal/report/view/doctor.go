package view

import (
	"cmp"
	"fmt"
	"strings"

	"stride/internal/diagnose"
	"stride/internal/doctor"
	"stride/internal/report"
	"stride/internal/result"
)

// Doctor is what stride doctor found.
type Doctor struct {
	Schema  string         `json:"schema"`
	Verdict result.Verdict `json:"verdict"`
	doctor.Report
}

// Document lays the checks out, in the colours that the screen has.
func (d *Doctor) Document(screen report.Screen) report.Document {
	d.Schema = "stride.doctor/1"
	d.Verdict = result.Pass
	if len(d.Failures()) > 0 {
		d.Verdict = result.Fail
	}
	return checksDocument(screen, &d.Report, d)
}

// checksDocument lays out a report's checks. data is what JSON shows.
func checksDocument(screen report.Screen, d *doctor.Report, data any) report.Document {
	outcomes := map[diagnose.Outcome]report.CaseOutcome{diagnose.Fail: report.Failed, diagnose.Unknown: report.Skipped}
	summary := fmt.Sprintf("Checks: %d pass, %d warn, %d fail, %d unknown.",
		d.Count(diagnose.Pass), d.Count(diagnose.Warn), d.Count(diagnose.Fail), d.Count(diagnose.Unknown))
	if d.Strict && d.Count(diagnose.Warn) > 0 {
		outcomes[diagnose.Warn] = report.Failed
		summary += " --strict fails the warnings."
	}
	table := report.Table{
		Columns: report.Columns("Status", "Check", "Host", "Device", "Evidence", "Fix"),
		Notes:   []string{summary},
	}
	var cases []report.Case
	for _, c := range d.Checks {
		table.Add(string(c.Outcome), c.ID, cmp.Or(c.Host, c.Pair), c.Subject(), c.Evidence, c.Fix)
		cases = append(cases, report.Case{
			Suite:   checkPlace(c),
			Name:    strings.TrimSpace(c.ID + " " + c.Subject()),
			Outcome: outcomes[c.Outcome],
			Message: strings.TrimSuffix(fmt.Sprintf("%s: %s; fix: %s", c.Outcome, c.Evidence, c.Fix), "; fix: "),
		})
	}
	return report.Document{
		Data:   data,
		Tables: []report.Table{table},
		Cases:  cases,
		Text:   checksText(screen, d.Checks) + summary + "\n",
	}
}

func checkPlace(check diagnose.Check) string {
	if check.Host == "" {
		return strings.TrimSpace("Path " + check.Pair)
	}
	return "Host " + check.Host
}

// checksText gives devices with the same answer one line, so that 256 VFs stay readable.
func checksText(screen report.Screen, checks []diagnose.Check) string {
	const mostNamed = 4
	var answers []diagnose.Check
	subjects := map[diagnose.Check][]string{}
	for _, check := range checks {
		subject := check.Subject()
		check.Device = ""
		check.Port = 0
		if subjects[check] == nil {
			answers = append(answers, check)
		}
		subjects[check] = append(subjects[check], subject)
	}
	inks := map[diagnose.Outcome]report.Ink{
		diagnose.Pass:    report.Green,
		diagnose.Warn:    report.Yellow,
		diagnose.Fail:    report.Red,
		diagnose.Unknown: report.Faint,
	}
	var text strings.Builder
	for i, answer := range answers {
		if i == 0 || checkPlace(answer) != checkPlace(answers[i-1]) {
			heading := strings.TrimSpace(report.Paragraph("", checkPlace(answer)))
			text.WriteString(screen.Paint(report.Bold, heading) + "\n")
		}
		evidence := answer.Evidence
		lead := fmt.Sprintf("  %-7s  %-14s  ", answer.Outcome, answer.ID)
		if names := subjects[answer]; names[0] != "" {
			evidence = report.SomeOf(names, mostNamed) + ": " + evidence
		}
		// Colour goes on after wrapping, which would count its codes as text.
		outcome := string(answer.Outcome)
		painted := screen.Paint(inks[answer.Outcome], outcome)
		text.WriteString(strings.Replace(report.Paragraph(lead, evidence), outcome, painted, 1))
		if answer.Fix != "" {
			text.WriteString(report.Paragraph(strings.Repeat(" ", len(lead))+"fix: ", answer.Fix))
		}
	}
	return text.String()
}
