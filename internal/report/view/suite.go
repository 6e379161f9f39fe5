package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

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

// SuitePlan lists the points that a plan would measure, and the time that they take.
func SuitePlan(plan suite.Plan) report.Document {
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
	var whole struct {
		Tests   []plannedTest `json:"tests"`
		Points  int           `json:"points"`
		Seconds float64       `json:"seconds"`
	}
	table := report.Table{Columns: report.Columns("Test", ">Size", ">Repeats", ">Seconds", "Options")}
	untimed := 0
	for _, test := range plan {
		planned := plannedTest{test.Name, test.Spec, test.Spec.Sizes(), spec.Repeat.Of(test.Spec), test.Seconds(), test.Verifies()}
		each := strconv.FormatFloat(planned.Seconds/float64(len(planned.Sizes)), 'f', 1, 64)
		if planned.Seconds == 0 {
			each, untimed = "", untimed+test.Points()
		}
		whole.Tests, whole.Points, whole.Seconds = append(whole.Tests, planned), whole.Points+test.Points(), whole.Seconds+planned.Seconds
		for _, step := range test.Steps {
			options := strings.Join(step.Without(spec.Size.Option).Args(), " ")
			for _, size := range step.Sizes() {
				table.Add(test.Name, spec.FormatBytes(size), strconv.Itoa(planned.Repeats), each, options)
				options = "the same"
			}
		}
	}
	const longest = 1e9 // seconds; fits a Duration
	note := report.Plural(whole.Points, "point") + " in " + report.Plural(len(plan), "test") + ", repeats included."
	if whole.Seconds > 0 {
		note += fmt.Sprintf(" They take about %v, and the time to connect.", time.Duration(min(whole.Seconds+0.999, longest))*time.Second)
	}
	if untimed > 0 {
		note += fmt.Sprintf(" %d have no set time, and take as long as the path needs.", untimed)
	}
	table.Notes = append([]string{note}, firstNotes(plan)...)
	return report.Document{Data: whole, Tables: []report.Table{table}}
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
