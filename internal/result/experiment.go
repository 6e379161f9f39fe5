package result

import "slices"

// Experiment is a moment of uncounted traffic after a test, with one thing changed.
type Experiment struct {
	// Change says what kind of thing differed from the test. docs/findings.md lists the kinds.
	Change string `json:"change"`
	// Description gives the change with its value, such as "4 QPs".
	Description string `json:"description"`
	// End is the client or the server, where the change concerns only one.
	End       string `json:"end,omitempty"`
	SizeBytes uint64 `json:"size_bytes"`
	// The figures are absent, and Error is present, where the experiment was refused or failed. One
	// that only had to pass has no ceiling.
	BandwidthGbps float64 `json:"bandwidth_gbps,omitempty"`
	CeilingGbps   float64 `json:"ceiling_gbps,omitempty"`
	Error         string  `json:"error,omitempty"`
	// Seconds includes setting up.
	Seconds float64 `json:"seconds"`
}

// Tested reports whether experiments stand behind the finding.
func (f Finding) Tested() bool { return len(f.Experiments) > 0 }

// CountTested counts the findings at the head of a run's list, which are those that experiments stand behind.
func CountTested(findings []Finding) int {
	count := 0
	for count < len(findings) && findings[count].Tested() {
		count++
	}
	return count
}

// WithFinding adds a finding to a list. What experiments showed goes before all that they did not.
func WithFinding(findings []Finding, finding Finding) []Finding {
	if finding.Tested() {
		return slices.Insert(findings, CountTested(findings), finding)
	}
	return append(findings, finding)
}

// WarmUp is the uncounted stream before a point.
type WarmUp struct {
	Seconds float64 `json:"seconds"`
	// Settled says whether the rate had stopped rising or falling. It is absent where the warm-up had a
	// set length, or too few messages to tell.
	Settled *bool `json:"settled,omitempty"`
}
