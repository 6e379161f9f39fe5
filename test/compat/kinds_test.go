package compat

import (
	"testing"

	"stride/internal/compare"
)

// pointsLineUp checks that a stored run is a baseline for each point of the newest run.
func (u *user) pointsLineUp(label string, want int) {
	u.t.Helper()
	points := decode[compare.Comparison](u.stride("compare --format json " + label + " last")).Points
	for _, point := range points {
		if !point.Compared() {
			u.t.Errorf("got %+v", point)
		}
	}
	if len(points) != want {
		u.t.Errorf("got %d points, want %d", len(points), want)
	}
}

func TestEachKindOfRunIsABaselineForItsRerun(t *testing.T) {
	t.Parallel()
	for label, points := range map[string]int{"sweep": 2, "latency": 1, "collective": 1, "flows": 1} {
		t.Run(label, func(t *testing.T) {
			u := upgraded(t, v2)
			u.stride("history rerun --label again " + label)
			u.pointsLineUp(label, points)
		})
	}
}

// A rerun would use the stored folder, which is not this user's.
func TestAStorageRunIsABaselineForTheSameCommand(t *testing.T) {
	u := upgraded(t, v2)
	u.stride("gds bench . --file-size 1M -s 64K -n 4 --warm-up 0 --write --verify")
	u.pointsLineUp("storage", 1)
}

func TestASuiteOfEveryKindOfTest(t *testing.T) {
	u := upgraded(t, v2)
	u.stride("suite run site --loopback")
	u.pointsLineUp("site", 5)
}

func TestAScanKeepsItsPortsForComparison(t *testing.T) {
	u := upgraded(t, v2)
	scan := decode[compare.Comparison](u.stride("compare scan scan --format json")).Scans[0]
	if len(scan.Ports) != 4 || len(scan.Faults) != 1 || scan.Faults[0].Fate != compare.Remains {
		t.Errorf("got %+v", scan)
	}
}
