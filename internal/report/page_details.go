package report

import (
	"cmp"
	"slices"

	"stride/internal/result"
)

// pageDetail is the numbers and settings of one test in one run.
type pageDetail struct {
	Title  string
	Tables []Table
}

func detailsOf(section []*series, style Style) []pageDetail {
	details := sweepDetails(section, style)
	for _, s := range section {
		var runs []*result.Run
		for _, samples := range s.bySize {
			for _, sample := range samples {
				if !slices.Contains(runs, sample.run) {
					runs = append(runs, sample.run)
				}
			}
		}
		slices.SortFunc(runs, func(a, b *result.Run) int {
			return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.ID, b.ID))
		})
		perSeries := max(1, mostDetails/len(section))
		for _, run := range runs[max(0, len(runs)-perSeries):] {
			tests := testsOf(run)
			test := tests[slices.IndexFunc(tests, func(t testPoints) bool { return t.Name == s.test })]
			where := Table{Columns: Columns("", "")}
			for _, fact := range append(testFacts(run, test.Test), qpFacts(test.Test)...) {
				where.Add(fact.name, fact.text)
			}
			tables := []Table{shortened(test.table(run, style), mostRows), where, explanation(test.Test)}
			if experiments := experimentsTable(run, test.Name, style.Units); experiments.Rows != nil {
				tables = append(tables, experiments)
			}
			if fabric := test.points[len(test.points)-1].Fabric; fabric != nil {
				hosts := hostSumTable(fabric, style.Units.Bandwidth(), mostRows)
				tables = append(tables, hosts, labelTable(fabric, mostRows))
			}
			details = append(details, pageDetail{Title: testTitle(test.Test) + " · " + runTitle(run), Tables: tables})
		}
	}
	return details
}

// sweepDetails gives the one table of each of the section's sweeps, in its newest run.
func sweepDetails(section []*series, style Style) (details []pageDetail) {
	last := section[len(section)-1]
	run := last.latest(last.sizes()[0]).run
	for _, sweep := range tablesOf(run, style) {
		isHere := slices.ContainsFunc(section, func(s *series) bool { return s.test == sweep.Name })
		if sweep.others != nil && isHere {
			details = append(details, pageDetail{
				Title:  testTitle(headingOf(sweep.Test, style)) + " · " + runTitle(run),
				Tables: []Table{shortened(sweep.table(run, style), mostRows)},
			})
		}
	}
	return details
}
