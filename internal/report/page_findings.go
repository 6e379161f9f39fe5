package report

import (
	"cmp"
	"fmt"
	"slices"

	"stride/internal/result"
)

type pageFinding struct {
	result.Finding
	Where string
	// Alike counts the findings of the same kind that have other words, and Others holds the first of them.
	Alike  int
	Others []pageFinding
}

// Tried sums up the experiments behind the finding.
func (f pageFinding) Tried() string { return experimentsLine(f.Experiments) }

// findingsOf lists each finding once for each group, in its newest words, the most severe first.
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
	severities := []result.Severity{result.Info, result.Warning, result.Error}
	slices.SortStableFunc(findings, func(a, b pageFinding) int {
		return slices.Index(severities, b.Severity) - slices.Index(severities, a.Severity)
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

// topFinding brings the first error or warning up to the verdict. It is empty where there is none.
func topFinding(findings []pageFinding) string {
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
