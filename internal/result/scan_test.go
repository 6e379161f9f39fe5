package result

import (
	"fmt"
	"maps"
	"testing"
)

func verdictsOf(scan *Scan) map[string]PortVerdict {
	verdicts := map[string]PortVerdict{}
	for _, port := range scan.Ports {
		verdicts[port.Name()] = port.Verdict
	}
	return verdicts
}

func TestOnlyAPortsOwnFaultCountsAgainstIt(t *testing.T) {
	rec := &Recorder{Run: New("")}
	rec.AddFaults(
		Fault{Kind: Slow, Host: "a", Device: "mlx5_0"},
		Fault{Kind: Misconfigured, Host: "b"},
		Fault{Kind: Misconfigured, Host: "c", Device: "mlx4_0"},
		Fault{Kind: Slow, Host: "d", Device: "mlx5_0", Peer: "a", PeerDevice: "mlx5_1"},
		Fault{Kind: Slow, Scope: SwitchScope, Blames: &Component{Name: "e"}},
		Fault{Kind: Unreachable, Host: "f"},
	)
	rec.EndScan(Scan{Ports: []ScanPort{
		{Host: "a", Device: "mlx5_0", OwnFlows: 3},
		{Host: "a", Device: "mlx5_1", OwnFlows: 1},
		{Host: "b", Device: "mlx5_0", OwnFlows: 3},
		{Host: "c", Device: "mlx4_0:2", OwnFlows: 3},
		{Host: "d", Device: "mlx5_0", OwnFlows: 3},
		{Host: "e", Device: "mlx5_0", Flows: 6, SendGbps: 20},
	}})
	want := map[string]PortVerdict{
		"a/mlx5_0": PortAtFault, "a/mlx5_1": PortPassed, "b/mlx5_0": PortAtFault, "c/mlx4_0:2": PortAtFault,
		"d/mlx5_0": PortPassed, "e/mlx5_0": PortNotMeasured, "f": PortAtFault,
	}
	if got := verdictsOf(rec.Run.Scan); !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
	if c := rec.Run.Scan.Coverage; c.Ports != 7 || c.MeasuredPorts != 5 {
		t.Errorf("got %+v", c)
	}
	var places []string
	for _, fault := range rec.Run.Faults {
		places = append(places, string(fault.Scope)+" "+fault.Blames.Name)
	}
	got := fmt.Sprint(places)
	if got != "[port a/mlx5_0 host b port c/mlx4_0 pair d/mlx5_0 - a/mlx5_1 switch e host f]" {
		t.Errorf("got %s", got)
	}
}

func TestAHugeTopologyKeepsWhatIsBlamed(t *testing.T) {
	topology := &Topology{}
	for i := range MaxCables + 10 {
		topology.Cables = append(topology.Cables, Cable{
			Name: fmt.Sprint("c", i), A: CableEnd{Switch: fmt.Sprint("s", i)},
		})
	}
	rec := &Recorder{Run: New("")}
	rec.AddFaults(
		Fault{Scope: SwitchScope, Blames: &Component{Name: fmt.Sprint("s", MaxCables+1)}},
		Fault{Scope: LinkScope, Blames: &Component{Name: fmt.Sprint("c", MaxCables+9)}},
		Fault{Scope: LinkScope, Candidates: []Component{{Name: fmt.Sprint("c", MaxCables+5)}}},
	)
	rec.EndScan(Scan{Topology: topology})
	got := fmt.Sprint(len(topology.Cables), topology.OmittedCables, " ")
	for _, cable := range topology.Cables[:4] {
		got += cable.Name
	}
	if got != "32768 10 c32773c32777c32769c0" {
		t.Errorf("got %s", got)
	}
}

func TestAScanWithoutPortsIsReadByHost(t *testing.T) {
	run := New("")
	run.Points = []Point{{Test: ScanTest, Fabric: &Fabric{Pattern: ScanPattern, Hosts: []HostSum{
		{Host: "a", SentBytes: 1, ReceivedBytes: 1}, {Host: "b", SentBytes: 1, ReceivedBytes: 1}, {Host: "c"},
	}}}}
	run.Faults = []Fault{{Host: "b", Device: "mlx5_1"}, {Host: "a", Device: "mlx5_0", Peer: "b"}}
	want := map[string]PortVerdict{"a": PortPassed, "b": PortAtFault, "c": PortNotMeasured}
	if got := verdictsOf(run.Scanned()); !maps.Equal(got, want) || run.Faults[0].Device != "mlx5_1" {
		t.Errorf("got %v and %v", got, run.Faults)
	}
	run.Faults = []Fault{{Rail: "0"}}
	if got := verdictsOf(run.Scanned()); got["a"] != PortNotMeasured {
		t.Errorf("on a rail that is bad all over: %v", got)
	}
	run.Status = Interrupted
	if run.Scanned() != nil {
		t.Error("an interrupted scan has verdicts")
	}
}
