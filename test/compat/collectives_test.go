package compat

import (
	"strings"
	"testing"

	"stride/internal/compare"
)

// The run "jobs" has an all-reduce and a bisection on four ranks.
func TestACollectiveThatMixedTheRailsStandsApart(t *testing.T) {
	u := upgraded(t, v1)
	if shown := string(u.stride("history show jobs")); !strings.Contains(shown, "not by rail") {
		t.Errorf("the run does not give its layout:\n%s", shown)
	}
	if shown := string(u.stride("history show keysight")); strings.Contains(shown, "not by rail") {
		t.Errorf("a Keysight plan is taken for an old collective:\n%s", shown)
	}
	said, err := u.command("history rerun jobs --launch local --ranks 4 -d soft0 --label now").CombinedOutput()
	if err != nil || !strings.Contains(string(said), "mixed the rails") {
		t.Fatalf("%v: %s", err, said)
	}
	points := decode[compare.Comparison](u.stride("compare jobs now --format json")).Points
	for _, point := range points {
		isCollective := strings.HasPrefix(point.Test, "all-reduce")
		if point.Compared() == isCollective || isCollective != strings.Contains(point.Note, "by rail") {
			t.Errorf("got %+v", point)
		}
	}
	if len(points) != 4 {
		t.Errorf("got %d points", len(points))
	}
	u.stride("report jobs now --out report.html")
	if page := string(u.read("report.html")); !strings.Contains(page, "all-reduce, not by rail") {
		t.Error("the report does not keep the two layouts apart")
	}
}
