package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	fabricplan "stride/internal/fabric/plan"
	"stride/internal/report"
	"stride/internal/spec"
	"stride/internal/suite"
)

// SuiteEntry describes a suite, or says why it cannot be read.
type SuiteEntry struct {
	Name string `json:"name"`
	// Path is empty for a built-in suite.
	Path        string `json:"path,omitempty"`
	Description string `json:"description,omitempty"`
	Tests       int    `json:"tests,omitempty"`
	Error       string `json:"error,omitempty"`
}

// Suites lists suites.
func Suites(entries []SuiteEntry) report.Document {
	table := report.Table{Columns: report.Columns("Name", "Source", ">Tests", "Description")}
	for _, e := range entries {
		source := "yours"
		if e.Path == "" {
			source = "built in"
		}
		table.Add(e.Name, source, strconv.Itoa(e.Tests), cmp.Or(e.Error, e.Description))
	}
	return report.Document{Data: entries, Tables: []report.Table{table}}
}

// suitePreview is what a suite would measure.
type suitePreview struct {
	Tests       []plannedTest `json:"tests"`
	Points      int           `json:"points"`
	Seconds     float64       `json:"seconds"`
	FabricTests []plannedJob  `json:"fabric_tests,omitempty"`
}

type plannedTest struct {
	Name    string    `json:"name"`
	Spec    spec.Spec `json:"spec"`
	Sizes   []uint64  `json:"sizes_bytes"`
	Repeats int       `json:"repeats"`
	// Seconds is absent where the path decides the time.
	Seconds float64 `json:"seconds,omitempty"`
	// VerifiedFirst is set where the test also runs once with every byte checked.
	VerifiedFirst bool `json:"verified_first,omitempty"`
}

// SuitePlan lists the points that a suite would measure, and the time that they take.
func SuitePlan(set *suite.Set) report.Document {
	preview := suitePreview{Tests: []plannedTest{}}
	var tables []report.Table
	if plan := slices.Concat(set.Pair, set.Storage); len(plan) > 0 {
		preview.addTests(plan)
		tables = append(tables, preview.testTable(plan))
	}
	if set.Fabric != nil {
		preview.FabricTests = plannedJobs(set.Fabric.Tests)
		tables = append(tables, jobTable(preview.FabricTests))
	}
	return report.Document{Data: preview, Tables: tables}
}

func (p *suitePreview) addTests(plan suite.Plan) {
	for _, test := range plan {
		p.Tests = append(p.Tests, plannedTest{
			Name:          test.Name,
			Spec:          test.Spec,
			Sizes:         test.Spec.Sizes(),
			Repeats:       spec.Repeat.Of(test.Spec),
			Seconds:       test.Seconds(),
			VerifiedFirst: test.Verifies(),
		})
		p.Points += test.Points()
		p.Seconds += test.Seconds()
	}
}

// testTable has a row for each size of each test that addTests was given.
func (p *suitePreview) testTable(plan suite.Plan) report.Table {
	table := report.Table{Columns: report.Columns("Test", ">Size", ">Repeats", ">Seconds", "Options")}
	untimed := 0
	for i, test := range plan {
		planned := p.Tests[i]
		each := strconv.FormatFloat(planned.Seconds/float64(len(planned.Sizes)), 'f', 1, 64)
		if planned.Seconds == 0 {
			each = ""
			untimed += test.Points()
		}
		for _, step := range test.Steps {
			options := strings.Join(step.Without(spec.Size.Option).Args(), " ")
			for _, size := range step.Sizes() {
				table.Add(test.Name, spec.FormatBytes(size), strconv.Itoa(planned.Repeats), each, options)
				options = "the same"
			}
		}
	}
	note := report.Plural(p.Points, "point") + " in " + report.Plural(len(plan), "test") + ", repeats included."
	if p.Seconds > 0 {
		const longest = 1e9 // seconds; fits a Duration
		roundedUp := time.Duration(min(p.Seconds+0.999, longest)) * time.Second
		note += fmt.Sprintf(" They take about %v, and the time to connect.", roundedUp)
	}
	if untimed > 0 {
		note += fmt.Sprintf(" %d have no set time, and take as long as the path needs.", untimed)
	}
	table.Notes = append([]string{note}, firstNotes(plan)...)
	return table
}

// plannedJob is a fabric job, whose points and time depend on its hosts.
type plannedJob struct {
	Name string    `json:"name"`
	Spec spec.Spec `json:"spec"`
}

func plannedJobs(tests []fabricplan.Test) (jobs []plannedJob) {
	for _, test := range tests {
		for _, job := range test.JobsWithPorts() {
			jobs = append(jobs, plannedJob{Name: cmp.Or(job.Name, test.Name), Spec: job.Pinned.Merge(job.Spec)})
		}
	}
	return jobs
}

func jobTable(jobs []plannedJob) report.Table {
	table := report.Table{
		Columns: report.Columns("Fabric test", "Options"),
		Notes:   []string{"Their points depend on the hosts; stride fabric run --dry-run lists those, and the flows."},
	}
	for _, job := range jobs {
		options := strings.Join(job.Spec.Args(), " ")
		table.Add(job.Name, strings.Replace(options, "--"+spec.PatternSize.Name, "--"+spec.Size.Name, 1))
	}
	return table
}

// firstNotes says what a plan does before it measures.
func firstNotes(plan suite.Plan) []string {
	var notes []string
	if slices.ContainsFunc(plan, func(test suite.Test) bool { return test.First.Fit }) {
		notes = append(notes, "Sizes are cut to what the devices take, and a verb that they lack is left out.")
	}
	if slices.ContainsFunc(plan, func(test suite.Test) bool { return test.First.Link }) {
		notes = append(notes, "First, doctor's checks of the link must pass on both hosts.")
	}
	if slices.ContainsFunc(plan, suite.Test.Verifies) {
		notes = append(notes, "First, each bandwidth test runs once more with --verify, which checks every byte.")
	}
	return notes
}
