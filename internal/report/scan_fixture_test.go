package report

import (
	"fmt"
	"slices"
	"time"

	"stride/internal/result"
)

// madeUpFabric is a fat tree, of two tiers where it has one pod.
type madeUpFabric struct {
	pods, leaves, spines, hosts, rails int
	// silent switches show only their leaves' subnets.
	silent bool
}

var (
	eightHosts = madeUpFabric{pods: 1, leaves: 4, spines: 2, hosts: 2, rails: 1}
	threeTiers = madeUpFabric{pods: 2, leaves: 2, spines: 2, hosts: 8, rails: 2}
	manyHosts  = madeUpFabric{pods: 8, leaves: 16, spines: 16, hosts: 32, rails: 1}
)

func cableFault(kind result.FaultKind, name string) result.Fault {
	return result.Fault{
		Scope: result.LinkScope, Kind: kind, Gbps: 98, WantedGbps: 310, Flows: 14, BadFlows: 14,
		Blames:   &result.Component{Name: name, Addresses: []string{"10.0.2.1", "10.0.2.2"}},
		Message:  "the cable " + name + " is " + string(kind) + ": 98 Gb/s where 310 would pass",
		Evidence: []string{"all 14 flows over it were bad, and none of the 82 others"},
		Replay:   "stride fabric scan --hosts node3,node6 --flow 'node3/mlx5_0:49153 node6/mlx5_0'",
	}
}

func portFault(host string) result.Fault {
	return result.Fault{
		Kind: result.Slow, Host: host, Device: "mlx5_0", Direction: result.Outbound,
		Message: host + "/mlx5_0 is slow outbound: 101 Gb/s where 310 would pass",
	}
}

func (f madeUpFabric) build() result.Scan {
	scan := result.Scan{Topology: &result.Topology{Sources: []string{"traces"}}}
	t := scan.Topology
	add := func(name string, tier int) {
		known := slices.ContainsFunc(t.Switches, func(s result.Switch) bool { return s.Name == name })
		if !known && (tier == 1 || !f.silent) {
			t.Switches = append(t.Switches, result.Switch{Name: name, Tier: tier})
		}
	}
	join := func(a, b string) {
		if !f.silent {
			ends := result.Cable{
				Name:  a + " - " + b,
				A:     result.CableEnd{Switch: a},
				B:     result.CableEnd{Switch: b},
				Flows: 9,
			}
			t.Cables = append(t.Cables, ends)
		}
	}
	for leaf := range f.pods * f.leaves {
		name := fmt.Sprint("leaf", leaf+1)
		add(name, 1)
		for spine := range f.spines {
			join(name, fmt.Sprint("spine", leaf/f.leaves*f.spines+spine+1))
		}
		for i := range f.hosts {
			number := leaf/f.rails*f.hosts + i + 1
			scan.Ports = append(scan.Ports, result.ScanPort{
				Host: fmt.Sprint(
					"node",
					number,
				),
				Device:      fmt.Sprint("mlx5_", leaf%f.rails),
				Rail:        fmt.Sprint(leaf % f.rails),
				Address:     fmt.Sprintf("10.1.%d.%d", leaf+1, i+2),
				Switch:      name,
				Flows:       24,
				OwnFlows:    20,
				SendGbps:    390 - float64(number%5),
				ReceiveGbps: 391,
				LossPercent: new(0.0),
				RoundTripNs: 4200,
			})
		}
	}
	for spine := range f.pods * f.spines {
		add(fmt.Sprint("spine", spine+1), 2)
		for i := 0; f.pods > 1 && i < f.spines/2+1; i++ {
			core := fmt.Sprint("core", spine%f.spines*(f.spines/2+1)+i+1)
			add(core, 3)
			join(fmt.Sprint("spine", spine+1), core)
		}
	}
	scan.Coverage = result.Coverage{Cables: len(t.Cables), CrossedCables: len(t.Cables), Paths: 96, Rounds: 12}
	return scan
}

// scanned records a scan of the fabric with the faults. A port at fault is slow, and unmeasured ones have no own flow.
func (f madeUpFabric) scanned(watcher result.Watcher, unmeasured string, faults ...result.Fault) *result.Run {
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{watcher}}
	rec.Run.Started = time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC)
	scan := f.build()
	for i := range scan.Ports {
		port := &scan.Ports[i]
		if slices.ContainsFunc(
			faults,
			func(f result.Fault) bool { return f.BlamesHost() && f.Host == port.Host && f.Device == port.Device },
		) {
			port.SendGbps = 101
		}
		if port.Host == unmeasured {
			port.OwnFlows = 0
			port.SendGbps = 98
		}
	}
	rec.AddFindings(result.Finding{
		ID: "mtu-differs", Severity: result.Warning, Test: "scan", Message: "the MTUs differ",
	})
	rec.StartTest(result.Test{Name: result.ScanTest})
	rec.AddPoint(result.Point{
		Test: result.ScanTest, Repeat: 1, SizeBytes: 65536, Traffic: result.Delivered(700_000, 65536, 1),
		Fabric: &result.Fabric{Pattern: result.ScanPattern, Ranks: len(scan.Ports), Flows: 96},
	})
	rec.AddFaults(faults...)
	check := result.Check{Test: result.ScanTest, Repeat: 1, Limit: "faults", Verdict: result.Pass, Message: "none"}
	if faults != nil {
		check.Verdict = result.Fail
		check.Message = fmt.Sprint(len(faults), " found")
	}
	rec.AddChecks(check)
	rec.EndScan(scan)
	return rec.Run
}

func (f madeUpFabric) with(faults ...result.Fault) *result.Run {
	return f.scanned(result.Ignore{}, "", faults...)
}

// twoFaults has a bad cable that spoils all of node4's flows, and a bad port.
func twoFaults(watcher result.Watcher) *result.Run {
	return eightHosts.scanned(watcher, "node4", cableFault(result.Slow, "leaf2 - spine1"), portFault("node7"))
}

func silentSwitches() *result.Run {
	silent := eightHosts
	silent.silent = true
	return silent.with(result.Fault{
		Scope: result.LinkScope, Kind: result.Lossy, Message: "one of the paths out of 10.1.2.0/24 loses 1%",
		Blames: &result.Component{Name: "the paths out of 10.1.2.0/24", Addresses: []string{"10.1.2.0/24"}},
	})
}

func fiveFaults() *result.Run {
	return manyHosts.with(
		cableFault(result.Slow, "leaf20 - spine22"),
		cableFault(result.Broken, "spine70 - core47"),
		result.Fault{Scope: result.SwitchScope, Kind: result.Slow, Blames: &result.Component{Name: "spine100"}},
		portFault("node3000"),
		result.Fault{Kind: result.Unreachable, Host: "node4097", Message: "node4097 could not be reached"},
	)
}

// hostileScan has that text wherever a file or a switch can put it.
func hostileScan() *result.Run {
	fault := cableFault(hostile, hostile)
	fault.Blames.Addresses = []string{hostile}
	fault.Candidates = []result.Component{{Name: hostile}}
	fault.Evidence = []string{hostile}
	fault.Replay = hostile
	run := eightHosts.with(fault, portFault(hostile))
	run.Scan.Ports[0] = result.ScanPort{
		Host:    hostile,
		Device:  hostile,
		Rail:    hostile,
		Switch:  hostile,
		Verdict: hostile,
	}
	run.Scan.Coverage.Message = hostile
	t := run.Scan.Topology
	t.Sources = []string{hostile + "\uffff"}
	t.Switches = append(t.Switches, result.Switch{Name: hostile, Addresses: []string{hostile}})
	t.Cables[0] = result.Cable{Name: hostile, A: result.CableEnd{Switch: hostile}, B: result.CableEnd{Switch: "absent"}}
	return run
}
