package view

import (
	"strings"
	"testing"

	"stride/internal/diagnose"
	"stride/internal/report"
	"stride/internal/selftest"
)

func TestAnUnfinishedSelftestIsNotGreenInJUnit(t *testing.T) {
	var found selftest.Report
	found.Checks = []diagnose.Check{{ID: "write", Outcome: diagnose.Pass}}
	for _, finished := range []bool{true, false} {
		var out strings.Builder
		err := SelftestDocument(report.Screen{}, &found, finished).Render(&out, report.JUnit, report.Style{})
		if err != nil || strings.Contains(out.String(), "<error") == finished {
			t.Errorf("finished is %t: got %v, %s", finished, err, &out)
		}
	}
}
