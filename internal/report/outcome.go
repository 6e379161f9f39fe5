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

// outcomeOf is the worst of the runs'.
func outcomeOf(runs []*result.Run) Outcome {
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
	o := Outcome{Tone: chart.Neutral, Headline: "Completed"}
	for _, rank := range ranked {
		if slices.ContainsFunc(runs, rank.holds) {
			o.Tone = rank.tone
			o.Headline = rank.headline
			break
		}
	}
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

type pageFinding struct {
	result.Finding
	Where string
	// Alike counts the findings of the same kind that have other words, and Others holds the first of them.
	Alike  int
	Others []pageFinding
}

// gravestFinding brings the first error or warning up to the verdict. It is empty where there is none.
func gravestFinding(findings []pageFinding) string {
	const longest = 220 // letters, which make two lines
	if len(findings) == 0 || findings[0].Severity == result.Info {
		return ""
	}
	lines := wrap(Clean(findings[0].Message), longest)
	text := string(findings[0].Severity) + ": " + lines[0]
	if len(lines) > 1 {
		text += " …"
	}
	if more := len(findings) - 1; more > 0 {
		text += " (" + Plural(more, "more finding") + " below)"
	}
	return text
}

// Tried sums up the experiments behind the finding.
func (f pageFinding) Tried() string { return experimentsLine(f.Experiments) }

// findingsOf lists each finding once for each group, in its newest words, the gravest first.
func findingsOf(groups []Group) []pageFinding {
	var findings []pageFinding
	for _, group := range groups {
		index := map[[4]string]int{}
		for _, run := range group.Runs {
			for _, finding := range run.Findings {
				key := [4]string{finding.ID, finding.Test, finding.Host, finding.Device}
				if _, seen := index[key]; !seen {
					index[key] = len(findings)
					findings = append(findings, pageFinding{})
				}
				where := joined(" · ", finding.Test, joined(" ", finding.Host, finding.Device))
				if len(groups) > 1 {
					where = joined(" · ", group.Name, where)
				}
				findings[index[key]] = pageFinding{Finding: finding, Where: where}
			}
		}
	}
	findings = mergeKinds(mergeAlike(findings))
	gravity := []result.Severity{result.Info, result.Warning, result.Error}
	slices.SortStableFunc(findings, func(a, b pageFinding) int {
		return slices.Index(gravity, b.Severity) - slices.Index(gravity, a.Severity)
	})
	if more := len(findings) - mostRows; more > 0 {
		note := result.Finding{Severity: result.Info, Message: fmt.Sprintf("%d more are in the JSON result.", more)}
		findings = append(findings[:mostRows], pageFinding{Finding: note})
	}
	return findings
}

// mergeAlike makes one finding of those that say the same, naming the first few places.
func mergeAlike(findings []pageFinding) []pageFinding {
	const most = 8
	var merged []pageFinding
	wordsOf := func(f pageFinding) [3]string { return [3]string{string(f.Severity), f.Message, f.Fix} }
	places := map[[3]string][]string{}
	for _, finding := range findings {
		words := wordsOf(finding)
		if places[words] == nil {
			merged = append(merged, finding)
		}
		places[words] = append(places[words], finding.Where)
	}
	for i := range merged {
		merged[i].Where = joined("; ", Abridged(places[wordsOf(merged[i])], most)...)
	}
	return merged
}

// mergeKinds makes one entry of the findings of one kind. The first speaks for the others.
func mergeKinds(findings []pageFinding) []pageFinding {
	const most = 50
	var merged []pageFinding
	index := map[[2]string]int{}
	for _, finding := range findings {
		kind := [2]string{cmp.Or(finding.ID, finding.Message), string(finding.Severity)}
		i, seen := index[kind]
		if !seen {
			index[kind] = len(merged)
			merged = append(merged, finding)
			continue
		}
		if finding.Fix == merged[i].Fix {
			finding.Fix = ""
		}
		merged[i].Others = append(merged[i].Others, finding)
	}
	for i := range merged {
		merged[i].Alike = len(merged[i].Others)
		merged[i].Others = merged[i].Others[:min(merged[i].Alike, most)]
	}
	return merged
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

// limitsInBrief lists the checks that did not pass, or all of them where they are few.
func limitsInBrief(checks []result.Check, few, most int) Table {
	if len(checks) > few {
		checks = slices.DeleteFunc(slices.Clone(checks), func(c result.Check) bool { return c.Verdict == result.Pass })
	}
	table := shortened(checksTable(checks), most)
	table.Title = ""
	return table
}
