package report

import (
	"slices"
	"strings"

	"stride/internal/result"
)

// Found prints a finding, once the table in progress has ended.
func (c *Console) Found(finding result.Finding) {
	if c.holdsBack(finding) {
		c.held = result.WithFinding(c.held, finding)
		return
	}
	// One that comes before a table's rows is about its set-up, and as a rule holds for all of them.
	if c.isNew(finding) {
		c.findingShown[FindingText(c.messages, finding)] = true
		c.tell(FindingText(c.messages, finding))
	}
}

func (c *Console) holdsBack(finding result.Finding) bool {
	awaitsAnswer := !c.scanAnswered && (finding.Test == result.ScanTest || c.deferred[result.ScanTest])
	return c.rows && (len(c.points) > 0 || awaitsAnswer)
}

// isNew is false for what was said already: the tests of a suite often find the same.
func (c *Console) isNew(finding result.Finding) bool {
	return !c.findingShown[FindingText(c.messages, finding)]
}

// releaseFindings prints those that were held back. Those of a sweep name their values, and are told once for all.
func (c *Console) releaseFindings() {
	held := c.held
	c.held = nil
	for _, alike := range c.sortAlike(held) {
		finding := alike[0]
		if c.holdsBack(finding) {
			c.held = append(c.held, alike...)
			continue
		}
		isNew := slices.ContainsFunc(alike, c.isNew)
		var values []string
		for _, other := range alike {
			c.findingShown[FindingText(c.messages, other)] = true
			values = append(values, sweptName(c.swept[other.Test]))
		}
		if isNew {
			finding.Message = joined(" ", finding.Message, valuesNote(values))
			c.tell(FindingText(c.messages, finding))
		}
	}
}

// valuesNote says at which values a finding arose. Its figures are those of the first.
func valuesNote(values []string) string {
	const most = 4
	if more := len(values) - most; more > 0 {
		values = append(values[:most:most], Plural(more, "more value"))
	}
	switch {
	case values[0] == "":
		return ""
	case len(values) == 1:
		return "(with " + values[0] + ")"
	}
	return "(with " + values[0] + "; likewise with " + strings.Join(values[1:], "; ") + ")"
}

// sortAlike gathers the findings of one kind and place that several values of a sweep had.
func (c *Console) sortAlike(findings []result.Finding) (sorted [][]result.Finding) {
	type kind struct {
		sweep, id, host, device, fix string
		severity                     result.Severity
	}
	index := map[kind]int{}
	for _, finding := range findings {
		swept := c.swept[finding.Test]
		key := kind{
			swept.SweepName(finding.Test), finding.ID, finding.Host, finding.Device, finding.Fix, finding.Severity,
		}
		// What experiments showed is told in full.
		mayJoin := sweptName(swept) != "" && !finding.Tested()
		if at, known := index[key]; known && mayJoin {
			sorted[at] = append(sorted[at], finding)
			continue
		}
		if mayJoin {
			index[key] = len(sorted)
		}
		sorted = append(sorted, []result.Finding{finding})
	}
	return sorted
}
