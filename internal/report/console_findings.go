package report

import (
	"cmp"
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
		text := findingText(c.messages, finding)
		c.findingShown[text] = true
		c.tell(text)
	}
}

func (c *Console) holdsBack(finding result.Finding) bool {
	awaitsAnswer := !c.scanAnswered && (finding.Test == result.ScanTest || c.deferred[result.ScanTest])
	return c.rows && (len(c.points) > 0 || awaitsAnswer)
}

// isNew is false for what was said already: the tests of a suite often find the same.
func (c *Console) isNew(finding result.Finding) bool {
	return !c.findingShown[findingText(c.messages, finding)]
}

// releaseFindings prints those that were held back. Those of a sweep name their values, and are told once for all.
func (c *Console) releaseFindings() {
	held := c.held
	c.held = nil
	for _, alike := range c.groupAlike(held) {
		finding := alike[0]
		if c.holdsBack(finding) {
			c.held = append(c.held, alike...)
			continue
		}
		isNew := slices.ContainsFunc(alike, c.isNew)
		var values []string
		for _, other := range alike {
			c.findingShown[findingText(c.messages, other)] = true
			values = append(values, sweptName(c.swept[other.Test]))
		}
		if isNew {
			finding.Message = joined(" ", finding.Message, valuesNote(values))
			c.tell(findingText(c.messages, finding))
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

// groupAlike gathers the findings of one kind and place that several values of a sweep had.
func (c *Console) groupAlike(findings []result.Finding) (sorted [][]result.Finding) {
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

// findingText lays a finding out for the console.
func findingText(screen Screen, finding result.Finding) string {
	inks := map[result.Severity]Ink{result.Warning: Yellow, result.Error: Red}
	message := finding.Message
	namesPlace := strings.Contains(message, cmp.Or(finding.Device, finding.Host))
	if !namesPlace {
		message = joined(" ", finding.Host, finding.Device) + ": " + message
	}
	label := Clean(string(finding.Severity)) + ": "
	text := screen.labelled(cmp.Or(inks[finding.Severity], Cyan), label, message)
	if finding.Fix != "" {
		text += screen.labelled(Faint, padLeft("fix: ", len(label)), finding.Fix)
	}
	if finding.Tested() {
		text += screen.labelled(Faint, padLeft("tried: ", len(label)), experimentsLine(finding.Experiments))
	}
	return text
}
