package main

import (
	"slices"
	"testing"
	"time"

	"stride/test/leafspine"
)

func TestAScanRowMovesItsFaultAndItsShape(t *testing.T) {
	r := scanRow{faults: "slow:HOST:50 slow:LEAF-SPINE:100", blamed: "LEAF-SPINE HOST", uplinkShare: 0.5}
	c := r.caseOf(2)
	want := leafspine.Fabric{
		Shape:  "LEAVES=4 PER_LEAF=2 SPINES=4   UPLINK=50",
		Faults: "slow:node7:50 slow:leaf4-spine3:100",
	}
	if c.Fabric != want || !slices.Equal(c.blamed, []string{"leaf4-spine3", "node7"}) || c.host != "node7" {
		t.Errorf("got %+v", c)
	}
}

func TestAScanRowMayMissOnceInTenButNeverBlameAnInnocentHost(t *testing.T) {
	c := scanCase{blamed: []string{"leaf2"}}
	right := leafspine.Scan{ExitCode: 3, Blamed: c.blamed, Took: 59 * time.Second}
	for _, test := range []struct {
		others []leafspine.Scan
		want   string
	}{
		{[]leafspine.Scan{{}}, "met"},
		{[]leafspine.Scan{{}, {ExitCode: 3}}, "**missed**"},
		{[]leafspine.Scan{{ExitCode: 3, Blamed: c.blamed, FailedHosts: "node3"}}, "**missed**"},
		{[]leafspine.Scan{{ExitCode: 3, Blamed: c.blamed, Took: time.Minute}}, "**right, but too slow**"},
	} {
		var score scanScore
		for _, scan := range append(slices.Repeat([]leafspine.Scan{right}, 9), test.others...) {
			score.add(c, scan)
		}
		if got := score.judge(false); got != test.want {
			t.Errorf("%+v: got %s", test.others, got)
		}
	}
}
