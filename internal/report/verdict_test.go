package report

import (
	"testing"

	"stride/internal/result"
)

func TestTheVerdictNamesThePairsThatMissed(t *testing.T) {
	run := &result.Run{
		Tests: []result.Test{
			{Name: "good", Pair: &result.HostPair{Number: 1, Client: "node1", Server: "node2"}},
			{Name: "bad", Pair: &result.HostPair{Number: 2, Client: "node3", Server: "node4"}},
			{Name: "incast"},
		},
		Checks: []result.Check{
			{Test: "good", Verdict: result.Pass},
			{Test: "bad", Verdict: result.Fail},
			{Test: "bad", Verdict: result.Fail},
		},
	}
	if got := CheckSummary(run); got != "2 of 3 checks failed in 1 of 2 pairs (node3 to node4)" {
		t.Errorf("got %q", got)
	}
	run.Checks = append(run.Checks, result.Check{Test: "incast", Verdict: result.Fail})
	if got := CheckSummary(run); got != "3 of 4 checks failed" {
		t.Errorf("with a failure that is no pair's, got %q", got)
	}
}
