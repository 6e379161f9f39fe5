package scan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/fabric/hostlist"
	"stride/internal/result"
)

// inspectHosts records what doctor found and how the hosts differ.
func (s *scanRun) inspectHosts() {
	var findings []result.Finding
	// Faults of one kind are gathered over all hosts, to see whether any host is spared.
	var kinds []string
	faults := map[string][]result.Fault{}
	note := func(kind string, fault result.Fault) {
		if faults[kind] == nil {
			kinds = append(kinds, kind)
		}
		faults[kind] = append(faults[kind], fault)
	}
	railOf := s.railsByDevice()
	for _, n := range s.Live() {
		if n.Unusable != nil {
			message := fmt.Sprintf("%s has no port to test: %v", n.Name, n.Unusable)
			note(string(result.NoPort), result.Fault{Kind: result.NoPort, Host: n.Name, Message: message})
		}
		for _, check := range n.Checks {
			check.Host = n.Name
			findings = append(findings, check.Finding())
			if check.Outcome != diagnose.Fail || n.Unusable != nil || isOfMissingPort(n, check) {
				continue
			}
			fault := result.Fault{Kind: result.Misconfigured, Host: n.Name, Device: check.Device}
			where := strings.TrimSuffix(n.Name+"/"+check.Device, "/")
			if check.ID == diagnose.BaselineID {
				fault.Message = fmt.Sprintf("%s differs from the baseline: %s", where, check.Evidence)
				note(check.Device+" "+check.Evidence, fault)
				continue
			}
			fault.Message = fmt.Sprintf("%s fails doctor's %s check: %s", where, check.ID, check.Evidence)
			note(check.ID+" "+cmp.Or(railOf[where], check.Device), fault)
		}
	}
	for _, kind := range kinds {
		s.addHostFaults(faults[kind])
	}
	s.addGaps(s.Gaps())
	findings = slices.Concat(findings, s.countPorts(), s.Differences(s.rails))
	s.rec.AddFindings(cluster.Condense(scanTest, findings)...)
}

// railsByDevice names the rail of each host/device, since hosts may call one rail's devices differently.
func (s *scanRun) railsByDevice() map[string]string {
	rails := map[string]string{}
	for number, rail := range s.rails {
		for _, port := range rail {
			r := s.Ranks[port]
			rails[r.Node.Name+"/"+r.Device.Name] = fmt.Sprint("rail ", number)
		}
	}
	return rails
}

// isOfMissingPort reports whether a check only repeats one of the cluster's gaps, which know whom to blame.
func isOfMissingPort(n *cluster.Node, check diagnose.Check) bool {
	return slices.ContainsFunc(n.MissingPorts, func(port *cluster.MissingPort) bool {
		if port.Port == 0 {
			return strings.Contains(check.Evidence, port.Slot)
		}
		return check.Device == port.Device && (check.Port == 0 || check.Port == port.Port)
	})
}

func (s *scanRun) addGaps(gaps []cluster.Gap) {
	for _, gap := range gaps {
		s.addFault(FaultOfGap(gap))
	}
}

// FaultOfGap blames a port that cannot be tested, or a rail that works on no host.
func FaultOfGap(gap cluster.Gap) result.Fault {
	fault := result.Fault{Kind: result.NoPort, Host: gap.Host, Device: gap.Device, Message: gap.Message}
	if gap.Host == "" {
		fault.Rail = result.DeadRail
	}
	return fault
}

// addHostFaults records faults of one kind. One that every host has is the cluster's, and sets no host apart.
func (s *scanRun) addHostFaults(alike []result.Fault) {
	affected := map[string]bool{}
	for _, fault := range alike {
		affected[fault.Host] = true
	}
	// A host without a port gets none of doctor's faults, so it is no exception to them.
	isSpared := func(n *cluster.Node) bool { return !affected[n.Name] && n.Unusable == nil }
	spared := slices.ContainsFunc(s.Live(), isSpared)
	if spared || len(affected) < 2 {
		for _, fault := range alike {
			s.addFault(fault)
		}
		return
	}
	hosts := hostlist.Brief(slices.Collect(maps.Keys(affected)))
	s.addFault(result.Fault{
		Kind: alike[0].Kind, Rail: result.EveryRail,
		Message: fmt.Sprintf("all of %s are alike in this, so no one of them is at fault: %s", hosts, alike[0].Message),
	})
}

// countPorts faults a host with fewer ports than most, and warns of one with more.
func (s *scanRun) countPorts() (findings []result.Finding) {
	s.addGaps(s.Shortfalls())
	ports, expected := s.PortCounts()
	for _, host := range slices.Sorted(maps.Keys(ports)) {
		if ports[host] > expected {
			findings = append(findings, result.Finding{
				ID: "nic-count-differs", Severity: result.Warning, Host: host, Fix: "pick the ports to test with -d",
				Message: fmt.Sprintf("the NIC count of %s differs: it has %d fabric ports, and most hosts have %d",
					host, ports[host], expected),
			})
		}
	}
	return findings
}
