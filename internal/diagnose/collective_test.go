package diagnose

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

func TestSlowFlowsBlameOnlyWhatTheyShare(t *testing.T) {
	// A flow is written as its sender, its receiver and its rail.
	for flows, want := range map[string]string{
		"ab0":         "",
		"ab0 bc0":     "the port b/0, or any link on the way to it",
		"ab0 ba0":     "",
		"ab0 cd0":     "",
		"ab0 bc0 bc1": "the host b, or any link on the way to it",
		"ab0 ab1":     "",
	} {
		var rail result.RailSum
		for flow := range strings.FieldsSeq(flows) {
			rail.HeldBackBy = append(rail.HeldBackBy, result.SlowFlow{
				From: flow[:1], To: flow[1:2], FromDevice: flow[2:], ToDevice: flow[2:], Gbps: 1, UsualGbps: 4,
			})
		}
		found := slowFlowFindings(&result.Point{Fabric: &result.Fabric{Rails: []result.RailSum{rail}}})
		if len(found) != 1 {
			t.Fatalf("%s: got %+v", flows, found)
		}
		_, suspect, _ := strings.Cut(found[0].Message, "the cause may be ")
		if suspect != want || found[0].Host != "" || !strings.Contains(found[0].Message, "a/0 to b/0 at 1 Gb/s") {
			t.Errorf("%s: got %+v", flows, found)
		}
	}
}

func TestARailAtItsCeilingHidesNoPort(t *testing.T) {
	limit := spec.Rate{Value: 90, Unit: spec.PercentOfCeiling}
	for gbps, want := range map[float64]result.Verdict{360: result.Pass, 359: result.Fail} {
		rail := JudgedRail{
			RailSum: result.RailSum{IdealPercent: 99},
			Ports:   []result.Part{{Name: "a/0 outbound", ActiveGbps: gbps, CeilingGbps: 400}},
		}
		if got := CollectiveLimits(limit, &result.Point{CeilingGbps: 400}, []JudgedRail{rail}); got[0].Verdict != want {
			t.Errorf("%v Gb/s: got %+v", gbps, got)
		}
	}
	if got := CollectiveLimits(limit, &result.Point{}, []JudgedRail{{}}); got[0].Verdict != result.Inconclusive {
		t.Errorf("without a ceiling: got %+v", got)
	}
}
