package compare

import (
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
)

func good(t *testing.T) *result.Run {
	t.Helper()
	return runOf(t, "write bw", 9, 9, 9)
}

// unconnected is a run that failed before its test began.
func unconnected(t *testing.T, test string) *result.Run {
	t.Helper()
	run := runOf(t, test)
	run.Status = result.Failed
	run.Tests[0].Status = result.Failed
	run.Tests[0].Error = "node2 refused the connection"
	return run
}

func TestACandidateThatDidNotEndWellDoesNotPass(t *testing.T) {
	changed := func(change func(*result.Run)) *result.Run {
		run := runOf(t, "write bw", 9, 9, 9, 9)
		change(run)
		return run
	}
	empty := result.New("")
	empty.Status = result.Failed
	empty.Findings = []result.Finding{{Severity: result.Warning}, {Severity: result.Error, Message: "no device mlx5_9"}}
	for name, c := range map[string]struct {
		newest  *result.Run
		verdict Verdict
		problem string
	}{
		"could not connect": {unconnected(t, "write bw"), Failed, "failed: node2 refused the connection"},
		"tried no test":     {empty, Same, "failed: no device mlx5_9"},
		"running":           {changed(func(r *result.Run) { r.Status = result.Running }), Inconclusive, "still running"},
		"killed":            {changed(func(r *result.Run) { *r = *r.Unfinished() }), Inconclusive, "interrupted"},
		"test interrupted":  {changed(func(r *result.Run) { r.Tests[0].Status = result.Interrupted }), Inconclusive, ""},
		"last repeat cut":   {changed(func(r *result.Run) { r.Points[3].Partial = true }), Inconclusive, ""},
		"first repeat cut":  {changed(func(r *result.Run) { r.Points[0].Partial = true }), Inconclusive, ""},
		"test failed":       {changed(func(r *result.Run) { r.Tests[0].Status = result.Failed }), Failed, ""},
		"missed its limits": {changed(func(r *result.Run) { r.Verdict = result.Fail }), Same, "the verdict fail"},
	} {
		t.Run(name, func(t *testing.T) {
			got := gate(runs(good(t)), runs(good(t), c.newest))
			told := slices.ContainsFunc(
				got.Problems,
				func(p Problem) bool { return strings.Contains(p.Message, c.problem) },
			)
			if got.Passes || got.Points[0].Verdict != c.verdict || told != (c.problem != "") {
				t.Errorf("got %+v", got)
			}
			if alone := gate(runs(good(t)), runs(c.newest)); alone.Passes {
				t.Errorf("alone: got %+v", alone)
			}
		})
	}
}

func TestALaterRunMakesUpForOneThatNeverStartedOrFinished(t *testing.T) {
	cut := runOf(t, "write bw", 1)
	cut.Points[0].Partial = true
	cut.Status = result.Interrupted
	for _, older := range runs(unconnected(t, "write bw"), unconnected(t, "write bw qps=44"), cut) {
		other := *older
		other.ID = "other"
		got := gate(runs(older, good(t)), runs(&other, good(t)))
		if point := wantPoint(t, got, Same, "", true); point.Candidate.Repeats != 3 || len(got.Points) != 1 {
			t.Errorf("got %+v", got.Points)
		}
		if warning := (Side{"b", runs(older, good(t))}).Unstarted(); (warning == "") != (older == cut) {
			t.Errorf("got the warning %q", warning)
		}
	}
	wantPoint(t, gate(runs(good(t), unconnected(t, "write bw")), runs(good(t))), Same, "", true)
}

func TestNothingMakesUpForAFailureUnderWay(t *testing.T) {
	broken := unconnected(t, "write bw")
	broken.Tests[0].Rails = []result.Rail{{Protocol: "InfiniBand"}}
	point := wantPoint(t, gate(runs(good(t)), runs(broken, good(t))), Failed, "", false)
	if !strings.Contains(point.Note, broken.ID[:8]) {
		t.Errorf("%q does not name the run", point.Note)
	}
	wantPoint(t, gate(runs(broken, good(t)), runs(good(t))), Failed, "", false)
}

func TestAnotherTestDoesNotMakeUpForOne(t *testing.T) {
	other := runs(good(t), unconnected(t, "write bw"), runOf(t, "read bw", 9, 9, 9))
	wantPoint(t, gate(runs(good(t), runOf(t, "read bw", 9, 9, 9)), other), Failed, "", false)
}

func TestABaselineOfPartialRepeatsDoesNotPass(t *testing.T) {
	base := singles(t, 9, 9, 9)
	for _, run := range base {
		run.Points[0].Partial = true
	}
	wantPoint(t, gate(base, runs(good(t))), Inconclusive, CutShort, false)
}

func TestLimitsThatBothSidesMissAreNoRegression(t *testing.T) {
	base := good(t)
	other := good(t)
	base.Verdict = result.Fail
	other.Verdict = result.Fail
	wantPoint(t, gate(runs(base), runs(other)), Same, "", true)
}

func TestNeitherOneRunTwiceNorNoPointPasses(t *testing.T) {
	run := good(t)
	if got := gate(runs(run), runs(good(t), run)); got.Passes || len(got.Problems) != 1 {
		t.Errorf("got %+v", got)
	}
	if got := gate(runs(result.New("")), runs(result.New(""))); got.Passes {
		t.Errorf("got %+v", got)
	}
}

func TestTheTwoEndsOfOneTestAreOneRun(t *testing.T) {
	client := good(t)
	server := good(t)
	client.PerftestEnd = &result.PerftestEnd{Local: "0x1/0xa", Remote: "0x2/0xb"}
	server.PerftestEnd = &result.PerftestEnd{Local: "0x2/0xb", Remote: "0x1/0xc"}
	wantPoint(t, gate(runs(client), runs(server)), Same, "", true)
	server.PerftestEnd.Remote = "0x1/0xa"
	if got := gate(runs(client), runs(server)); got.Passes {
		t.Errorf("got %+v", got)
	}
}

func TestAFailureWithSettingsHadStarted(t *testing.T) {
	broken := unconnected(t, "write bw")
	broken.Tests[0].Settings = []result.Setting{{Name: "mtu", Value: "4096"}}
	wantPoint(t, gate(runs(good(t)), runs(broken, good(t))), Failed, "", false)
}

func TestFabricPoints(t *testing.T) {
	side := func(fabric result.Fabric) []*result.Run {
		run := good(t)
		for i := range run.Points {
			run.Points[i].Fabric = &fabric
		}
		return runs(run)
	}
	healthy := result.Fabric{Ranks: 4, Flows: 12}
	wantPoint(t, gate(side(healthy), side(healthy)), Same, "", true)
	wantPoint(t, gate(side(healthy), side(result.Fabric{Ranks: 4, Flows: 12, FailedFlows: 1})), Failed, "", false)
	wantPoint(t, gate(side(healthy), side(result.Fabric{Ranks: 3, Flows: 6})), Missing, "", false)
}

func TestASizeMeasuredTwiceInARepeatIsTwoPoints(t *testing.T) {
	side := func() []*result.Run {
		run := runOf(t, "write bw", 9, 5)
		run.Points[1].Repeat = 1
		return runs(run)
	}
	points := gate(side(), side()).Points
	if len(points) != 2 || points[1].Variant != "measurement 2" || points[1].Baseline.Value != 5 {
		t.Errorf("got %+v", points)
	}
}
