package report

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/report/chart"
	"stride/internal/result"
)

// Outcome is a page's verdict.
type Outcome struct {
	Tone     chart.Tone
	Headline string
	Lines    []string
}

// worstOutcome is the tone and headline of the run that came out worst.
func worstOutcome(runs []*result.Run) Outcome {
	ranked := []struct {
		tone     chart.Tone
		headline string
		holds    func(*result.Run) bool
	}{
		{chart.Bad, "Fail", func(r *result.Run) bool { return r.Verdict == result.Fail }},
		{chart.Bad, "Run failed", func(r *result.Run) bool { return r.Status == result.Failed }},
		{chart.Doubtful, "Interrupted", func(r *result.Run) bool { return r.Status == result.Interrupted }},
		{chart.Doubtful, "Running", func(r *result.Run) bool { return r.Status == result.Running }},
		{chart.Doubtful, "Inconclusive", func(r *result.Run) bool { return r.Verdict == result.Inconclusive }},
		{chart.Good, "Pass", func(r *result.Run) bool { return r.Verdict == result.Pass }},
	}
	for _, rank := range ranked {
		if slices.ContainsFunc(runs, rank.holds) {
			return Outcome{Tone: rank.tone, Headline: rank.headline}
		}
	}
	return Outcome{Tone: chart.Neutral, Headline: "Completed"}
}

// outcomeOf adds to the worst outcome a line for each run or test that did not pass.
func outcomeOf(runs []*result.Run) Outcome {
	o := worstOutcome(runs)
	unjudged := 0
	passed := 0
	for _, run := range runs {
		var lines []string
		switch {
		case run.Verdict == "":
			unjudged++
		case len(runs) == 1:
			lines = append(lines, joined(": ", CheckSummary(run), firstMiss(run)))
		case run.Verdict == result.Pass:
			passed++
		default:
			lines = append(lines, cmp.Or(CheckSummary(run), string(run.Verdict)))
		}
		for i := range run.Tests {
			if run.Tests[i].Status != result.OK {
				lines = append(lines, failureLine(&run.Tests[i]))
			}
		}
		for _, line := range lines {
			if len(runs) > 1 {
				line = runTitle(run) + ": " + line
			}
			o.Lines = append(o.Lines, line)
		}
	}
	const most = 4 // so that the main chart stays on the first screen
	o.Lines = Abridged(o.Lines, most)
	if passed > 0 {
		o.Lines = append(o.Lines, fmt.Sprintf("%d of %d runs passed.", passed, len(runs)))
	}
	if unjudged == len(runs) {
		o.Lines = append(o.Lines, "No limits were set, so there is no pass or fail.")
	} else if unjudged > 0 {
		o.Lines = append(o.Lines, fmt.Sprintf("%d of %d runs had no limits.", unjudged, len(runs)))
	}
	return o
}

// firstMiss is the message of the first limit that was not met, unless faults say what is wrong.
func firstMiss(run *result.Run) string {
	i := slices.IndexFunc(run.Checks, func(check result.Check) bool { return check.Verdict == run.Verdict })
	if i < 0 || run.Verdict == result.Pass || run.Faults != nil {
		return ""
	}
	return joined(", ", run.Checks[i].Test, run.Checks[i].Message)
}

func limitsOf(groups []Group) Table {
	var checks []result.Check
	for _, group := range groups {
		for _, run := range group.Runs {
			for _, check := range run.Checks {
				if len(groups) > 1 {
					check.Test = group.Name + " · " + check.Test
				}
				checks = append(checks, check)
			}
		}
	}
	const few = 10
	return limitsInBrief(checks, few, mostRows)
}
