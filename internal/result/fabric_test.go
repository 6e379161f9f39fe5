package result

import "testing"

func TestFlowsStayBounded(t *testing.T) {
	rec := Recorder{Run: New("")}
	flows := make([]Flow, MaxFlows/3)
	for range 10 {
		for i := range flows {
			flows[i] = Flow{Status: OK, Bytes: uint64(len(flows) - i), Seconds: 1}
		}
		flows[7] = Flow{Status: Failed}
		rec.AddFabricPoint(Point{Fabric: &Fabric{Hosts: make([]HostSum, MaxHostSums/4)}}, flows)
	}
	failed := map[int]bool{}
	for _, flow := range rec.Run.Flows {
		failed[flow.Point] = failed[flow.Point] || flow.Status == Failed
	}
	for point := range rec.Run.Points {
		if !failed[point] {
			t.Errorf("point %d lost its failed flow", point)
		}
	}
	if sums := len(rec.Run.Points[9].Fabric.Hosts); len(rec.Run.Flows) > MaxFlows || sums != SlowestHosts {
		t.Errorf("%d flows, and %d host sums in the last point", len(rec.Run.Flows), sums)
	}
}
