package view

import (
	"stride/internal/report"
	"stride/internal/result"
	"stride/internal/selftest"
	"stride/internal/version"
)

// Selftest is what stride selftest found.
type Selftest struct {
	Schema  string         `json:"schema"`
	Verdict result.Verdict `json:"verdict"`
	// Build is that of the stride that the user started.
	Build version.Build `json:"build"`
	selftest.Report
}

// SelftestDocument lays the checks out, in the colours that the screen has. A test that did not finish never passes.
func SelftestDocument(screen report.Screen, found *selftest.Report, finished bool) report.Document {
	d := Selftest{Schema: "stride.selftest/1", Verdict: result.Pass, Build: version.Current(), Report: *found}
	if !finished || len(found.Undecided()) > 0 {
		d.Verdict = result.Inconclusive
	}
	if len(found.Failures()) > 0 {
		d.Verdict = result.Fail
	}
	document := checksDocument(screen, &found.Report, d)
	if !finished {
		document.Cases = append(document.Cases, report.Case{
			Suite: "stride", Name: "runs", Outcome: report.Errored, Message: "the self-test did not run to its end",
		})
	}
	return document
}
