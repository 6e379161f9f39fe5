package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"stride/internal/result"
	"stride/internal/spec"
)

// limitsText lists the limits that were not met, or all of them where they are few.
func limitsText(screen Screen, checks []result.Check) string {
	const few, most = 5, 30 // so that the verdict stays on one screen
	return limitsInBrief(checks, few, most).text(screen.Width)
}

func verdictHeadline(screen Screen, run *result.Run) string {
	inks := map[result.Verdict]Ink{result.Pass: Green, result.Fail: Red}
	text := strings.TrimSuffix(paragraph("Verdict: ", verdictLine(run), screen.Width), "\n")
	return screen.Paint(cmp.Or(inks[run.Verdict], Yellow), text) + "\n"
}

func verdictText(screen Screen, run *result.Run) string {
	return limitsText(screen, run.Checks) + verdictHeadline(screen, run)
}

func verdictLine(run *result.Run) string {
	summary := CheckSummary(run)
	if run.Verdict == result.Inconclusive && run.Status != result.OK {
		summary = joined(", and ", summary, "not every test ran to its end")
	}
	return joined(": ", string(run.Verdict), summary)
}

// CheckSummary names a run's faults, or counts its limits by how they came out. It is empty where it has neither.
func CheckSummary(run *result.Run) string {
	if len(run.Faults) > 0 {
		return faultSummary(run)
	}
	counts := map[result.Verdict]int{}
	for _, check := range run.Checks {
		counts[check.Verdict]++
	}
	part := func(verdict result.Verdict, words string) string {
		if counts[verdict] == 0 {
			return ""
		}
		count := fmt.Sprintf("%d of %s %s", counts[verdict], Plural(len(run.Checks), "check"), words)
		return joined(" ", count, pairsThatMissed(run, verdict))
	}
	if counts[result.Pass] == len(run.Checks) {
		return part(result.Pass, "passed")
	}
	return joined(", ", part(result.Fail, "failed"), part(result.Inconclusive, "could not be judged"))
}

// pairsThatMissed names the pairs of hosts whose checks have a verdict other than pass. It is empty unless the
// run has several pairs, and those account for all such checks.
func pairsThatMissed(run *result.Run, verdict result.Verdict) string {
	const mostNamed = 4
	pairOf := map[string]*result.HostPair{}
	pairs := map[result.HostPair]bool{}
	for _, test := range run.Tests {
		if test.Pair != nil {
			pairOf[test.Name] = test.Pair
			pairs[*test.Pair] = true
		}
	}
	if verdict == result.Pass || len(pairs) < 2 {
		return ""
	}
	var names []string
	for _, check := range run.Checks {
		if check.Verdict != verdict {
			continue
		}
		pair := pairOf[check.Test]
		if pair == nil {
			return ""
		}
		names = appendNew(names, pair.String())
	}
	return fmt.Sprintf("in %d of %d pairs (%s)", len(names), len(pairs), SomeOf(names, mostNamed))
}

// checksTable lists limits, those that were not met first. The first repeat to come out one way
// stands for the others that did.
func checksTable(checks []result.Check) Table {
	if len(checks) == 0 {
		return Table{}
	}
	keyOf := func(check result.Check) string {
		check.Repeat = 0
		return fmt.Sprint(check.Verdict, "\n", check.Test, "\n", checkName(check))
	}
	repeats := map[string][]int{}
	for _, check := range checks {
		if key := keyOf(check); !slices.Contains(repeats[key], check.Repeat) {
			repeats[key] = append(repeats[key], check.Repeat)
		}
	}
	table := Table{Title: "Limits", Columns: Columns("Verdict", "Test", "Limit", "Result")}
	for _, verdict := range []result.Verdict{result.Fail, result.Inconclusive, result.Pass} {
		for _, check := range checks {
			alike := repeats[keyOf(check)]
			if check.Verdict != verdict || check.Repeat != alike[0] {
				continue
			}
			name := checkName(check)
			if len(alike) > 1 {
				name += " and " + Plural(len(alike)-1, "more repeat")
			}
			table.Add(string(check.Verdict), check.Test, name, check.Message)
		}
	}
	return table
}

func checkName(check result.Check) string {
	name := strings.ReplaceAll(check.Limit, "_", "-")
	if check.SizeBytes > 0 {
		name += " at " + spec.FormatBytes(check.SizeBytes)
	}
	if check.Repeat > 1 {
		name += fmt.Sprintf(", repeat %d", check.Repeat)
	}
	return name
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
