package compare

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// collectiveOf is three repeats at the same busbw, on rails at the given ones.
func collectiveOf(t *testing.T, layout string, rails ...float64) *result.Run {
	t.Helper()
	run := result.New("")
	run.Status = result.OK
	run.Tests = []result.Test{{Name: "mesh", Status: result.OK, Spec: spectest.Of(t, "pattern=all-to-all")}}
	for repeat := range 3 {
		fabric := &result.Fabric{Pattern: "all-to-all", Layout: layout, Ranks: 4, BusBandwidth: 10}
		for rail, busbw := range rails {
			fabric.Rails = append(fabric.Rails, result.RailSum{Rail: rail, BusBandwidth: busbw})
		}
		traffic := result.Traffic{BandwidthGbps: 320}
		run.Points = append(run.Points, result.Point{
			Test: "mesh", Repeat: repeat + 1, Traffic: traffic, Fabric: fabric,
		})
	}
	return run
}

func TestOnlyLikeLayoutsLineUp(t *testing.T) {
	keysight := func(layout string) *result.Run {
		run := collectiveOf(t, layout)
		run.Prechecks = []result.Precheck{{Name: "reachable"}}
		return run
	}
	fewer := collectiveOf(t, result.ByRail)
	for _, point := range fewer.Points {
		point.Fabric.Ranks = 3
	}
	for name, c := range map[string]struct {
		base, other *result.Run
		want        string
	}{
		"both old":        {collectiveOf(t, ""), collectiveOf(t, ""), "same"},
		"old and new":     {collectiveOf(t, ""), collectiveOf(t, result.ByRail), "refused a collective by rail"},
		"new and old":     {collectiveOf(t, result.ByRail), collectiveOf(t, ""), "refused a collective by rail"},
		"other ranks":     {collectiveOf(t, ""), fewer, "did not lay collectives out by rail"},
		"a Keysight plan": {keysight(""), keysight(result.AsListed), "same"},
		"a rail fell": {
			collectiveOf(t, result.ByRail, 10, 20), collectiveOf(t, result.ByRail, 10, 11), "worse rail 1 changed by -45.0%",
		},
	} {
		point := two(c.base, c.other).Points[0]
		if got := string(point.Verdict) + " " + point.Note; !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}
