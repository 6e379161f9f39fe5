package report

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"stride/internal/result"
)

func (t Table) markdown() string {
	var blocks []string
	if t.Title != "" {
		blocks = append(blocks, "## "+markdownText(t.Title)+"\n")
	}
	if len(t.Columns) > 0 {
		grid := t.grid(markdownText)
		widths := widthsOf(grid)
		rule := make([]string, len(widths))
		for i, column := range t.Columns {
			widths[i] = min(max(widths[i], len("---")), Width/2)
			rule[i] = strings.Repeat("-", widths[i])
			if column.Numeric {
				rule[i] = rule[i][1:] + ":"
			}
		}
		var out strings.Builder
		for _, row := range slices.Insert(grid, 1, rule) {
			for i, cell := range row {
				out.WriteString("| " + t.Columns[i].align(cell, widths[i]) + " ")
			}
			out.WriteString("|\n")
		}
		blocks = append(blocks, out.String())
	}
	if len(t.Notes) > 0 {
		var out strings.Builder
		for _, note := range t.Notes {
			out.WriteString("- " + markdownText(strings.ReplaceAll(note, "\n", " ")) + "\n")
		}
		blocks = append(blocks, out.String())
	}
	return strings.Join(blocks, "\n")
}

// markdownText keeps text from becoming markup. An underscore inside a word, as in mlx5_0, is none.
func markdownText(text string) string {
	letters := []rune(Clean(text))
	inWord := func(i int) bool {
		return i >= 0 && i < len(letters) && (unicode.IsLetter(letters[i]) || unicode.IsDigit(letters[i]))
	}
	var escaped strings.Builder
	for i, r := range letters {
		switch {
		case r == '<':
			escaped.WriteString("&lt;")
		case strings.ContainsRune("\\`*[]>|&~#$", r), r == '_' && (!inWord(i-1) || !inWord(i+1)):
			escaped.WriteString(`\` + string(r))
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// runTables is the whole run as tables: the outcome first, then each test.
func runTables(run *result.Run, style Style) []Table {
	summary := Table{
		Title: runTitle(run),
		Notes: []string{fmt.Sprintf("Started %s; status %s.", showTime(run.Started), run.Status)},
	}
	if run.Command != nil {
		summary.Notes = append(summary.Notes, "Command: "+commandLine(run))
	}
	if run.Verdict != "" {
		summary.Notes = append(summary.Notes, "Verdict: "+verdictLine(run))
	}
	if usesBuiltin(run) {
		summary.Notes = append(summary.Notes, builtinNotice)
	}
	if coverage := coverageLine(run); coverage != "" {
		summary.Notes = append(summary.Notes, "Coverage: "+coverage)
	}
	tables := []Table{
		summary, faultsTable(run), checksTable(run.Checks), findingsTable(run.Findings),
		summaryTable(run, style.Units), prechecksTable(run), portsTable(run.Scanned(), style.Units, mostRows),
	}
	for _, test := range tablesOf(run, style) {
		table := test.table(run, style)
		heading := headingOf(test.Test, style)
		table.Title = testTitle(heading)
		members := append([]*result.Test{test.Test}, test.others...)
		for _, member := range members {
			if member.Status != result.OK {
				table.Notes = append(table.Notes, failureLine(member))
			}
		}
		for _, fact := range testFacts(run, heading) {
			table.Notes = append(table.Notes, fact.name+": "+fact.text)
		}
		tables = append(tables, table)
		for _, member := range members {
			tables = append(tables, experimentsTable(run, member.Name, style.Units))
		}
		if style.Explain {
			tables = append(tables, explanation(test.Test))
		}
	}
	return tables
}

func findingsTable(findings []result.Finding) Table {
	if len(findings) == 0 {
		return Table{}
	}
	table := Table{Title: "Findings", Columns: Columns("Severity", "Where", "Finding", "Fix")}
	for _, finding := range findings {
		where := joined(", ", finding.Test, joined(" ", finding.Host, finding.Device))
		table.Add(string(finding.Severity), where, finding.Message, finding.Fix)
	}
	return table
}
