package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"stride/internal/result"
)

// CaseOutcome is how a JUnit case ended.
type CaseOutcome int

// The outcomes. What could not be judged is Errored, since it fails the command too.
const (
	Passed CaseOutcome = iota
	Failed
	Errored
	Skipped
)

// Case is one JUnit test case.
type Case struct {
	Suite, Name string
	Outcome     CaseOutcome
	Message     string
	Seconds     float64
}

type junitCounts struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
}

func (c *junitCounts) count(outcome CaseOutcome) {
	c.Tests++
	switch outcome {
	case Failed:
		c.Failures++
	case Errored:
		c.Errors++
	}
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	Name    string   `xml:"name,attr"`
	junitCounts
	Suites []*junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name string `xml:"name,attr"`
	junitCounts
	Skipped int         `xml:"skipped,attr"`
	Cases   []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func writeJUnit(w io.Writer, cases []Case) error {
	report := junitReport{Name: "stride"}
	suites := map[string]*junitSuite{}
	for _, c := range cases {
		suite := suites[c.Suite]
		if suite == nil {
			suite = &junitSuite{Name: Clean(c.Suite)}
			suites[c.Suite] = suite
			report.Suites = append(report.Suites, suite)
		}
		entry := junitCase{Name: Clean(c.Name), Class: suite.Name, Time: fmt.Sprintf("%.3f", c.Seconds)}
		message := &junitMessage{Clean(c.Message), Clean(c.Message)}
		switch c.Outcome {
		case Passed:
			entry.Output = message.Text
		case Failed:
			entry.Failure = message
		case Errored:
			entry.Error = message
		case Skipped:
			entry.Skipped = message
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, entry)
		suite.count(c.Outcome)
		report.count(c.Outcome)
	}
	text, err := xml.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	return err
}

// casesOf has a case for each test, which passes if it ran, and one for each limit at each point.
func casesOf(run *result.Run) []Case {
	var cases []Case
	explained := run.Status == result.OK
	for _, test := range testsOf(run) {
		ran := Case{Suite: test.Name, Name: "runs", Message: Plural(len(test.points), "point") + " measured"}
		for _, point := range test.points {
			ran.Seconds += point.Seconds
		}
		if test.Status != result.OK {
			ran.Outcome = Errored
			ran.Message = joined(": ", string(test.Status), test.Error)
			explained = true
		}
		cases = append(cases, ran)
	}
	outcomes := map[result.Verdict]CaseOutcome{result.Fail: Failed, result.Inconclusive: Errored}
	for _, check := range run.Checks {
		cases = append(cases, Case{
			Suite:   check.Test,
			Name:    checkName(check),
			Outcome: outcomes[check.Verdict],
			Message: check.Message,
		})
	}
	cases = append(cases, scanCases(run)...)
	// A run can go wrong outside any test or limit, and must not then read as all green.
	var causes []string
	for _, finding := range run.Findings {
		if finding.Severity == result.Error {
			causes = append(causes, finding.Message)
		}
	}
	if !explained {
		message := joined(": ", string(run.Status), strings.Join(causes, "; "))
		cases = append(cases, Case{Suite: "stride", Name: "runs", Outcome: Errored, Message: message})
	}
	aCaseSaysWhy := slices.ContainsFunc(cases, func(c Case) bool { return c.Outcome == Failed || c.Outcome == Errored })
	if outcome := outcomes[run.Verdict]; outcome != Passed && !aCaseSaysWhy {
		message := joined(": ", string(run.Verdict), strings.Join(causes, "; "))
		cases = append(cases, Case{Suite: "stride", Name: "verdict", Outcome: outcome, Message: message})
	}
	return cases
}
