package view

import (
	"cmp"
	"fmt"

	"stride/internal/compare"
	"stride/internal/report"
)

func (v Comparison) cases(units report.Units) []report.Case {
	var cases []report.Case
	for _, point := range v.Points {
		c := report.Case{Suite: v.suiteOf(point.Side), Name: nameOf(point), Message: string(point.Verdict)}
		c.Outcome = caseOutcome(point.Verdict, point.Passes)
		if point.Compared() {
			change, interval := changeOf(point)
			unit := unitOf(point.Metric, units)
			from := unit.Show(point.Baseline.Value)
			to := unit.Show(point.Candidate.Value)
			c.Message += fmt.Sprintf(": %s from %s to %s (%s)", change, from, to, cmp.Or(interval, "no interval"))
		}
		if point.Note != "" {
			c.Message += "; " + point.Note
		}
		if advice := Advice([]compare.Point{point}); advice != "" {
			c.Message += "; " + advice
		}
		cases = append(cases, c)
	}
	cases = append(cases, v.scanCases(units)...)
	for _, problem := range v.Problems {
		cases = append(cases, report.Case{
			Suite: v.suiteOf(problem.Side), Name: "runs", Outcome: report.Errored, Message: problem.Message,
		})
	}
	if len(cases) == 0 {
		cases = []report.Case{
			{Suite: "stride", Name: "compare", Outcome: report.Errored, Message: "no side has a point"},
		}
	}
	return cases
}

func (v Comparison) suiteOf(side int) string {
	return v.Sides[side].Name + " against " + v.Sides[0].Name
}

func (v Comparison) scanCases(units report.Units) (cases []report.Case) {
	for _, scan := range v.Scans {
		suite := v.suiteOf(scan.Side)
		add := func(name, message string, outcome report.CaseOutcome) {
			cases = append(cases, report.Case{Suite: suite, Name: name, Message: message, Outcome: outcome})
		}
		for _, fault := range scan.Faults {
			message := string(fault.Fate) + ": " + fault.Fault.Message
			add(report.FaultTitle(fault.Fault), message, caseOutcome(faultVerdicts[fault.Fate], fault.Passes))
		}
		for _, port := range scan.Ports {
			was := stateOf(port.Baseline, port.Direction, units.Bandwidth())
			is := stateOf(port.Candidate, port.Direction, units.Bandwidth())
			message := fmt.Sprintf("%s: from %s to %s", port.Verdict, was, is)
			add(port.Port, message, caseOutcome(port.Verdict, port.Passes))
		}
		if scan.Note != "" {
			add("scan", scan.Note, caseOutcome(compare.Unclear, scan.Passes))
		}
	}
	return cases
}

// caseOutcome makes a regression a failure, and anything else that does not pass an error.
func caseOutcome(verdict compare.Verdict, passes bool) report.CaseOutcome {
	switch {
	case verdict == compare.Worse:
		return report.Failed
	case !passes:
		return report.Errored
	}
	return report.Passed
}
