package view

import (
	"testing"

	"stride/internal/compare"
)

func TestMoreRepeatsAreAdvisedOnlyIfTheyWouldSettleEveryPoint(t *testing.T) {
	points := []compare.Point{{Verdict: compare.Inconclusive, RepeatsNeeded: 8}, {Verdict: compare.Worse}}
	if got := Advice(points[:1]); got != "about 8 repeats on each side would settle it: measure again with --repeat 8" {
		t.Errorf("got %q", got)
	}
	if got := Advice(points); got != "" {
		t.Errorf("beside a regression, got %q", got)
	}
}
