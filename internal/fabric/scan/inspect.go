package scan

import (
	"fmt"
	"maps"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric/cluster"
	"stride/internal/fabric/hostlist"
	"stride/internal/result"
)

// inspectHosts records what doctor found and how the hosts differ.
func (s *scanRun) inspectHosts() {
	var findings []result.Finding
	var kinds []string
	faults := map[string][]result.Fault{}
	note := func(kind string, fault result.Fault) {
		if faults[kind] == nil {
			kinds = append(kinds, kind)
		}
		faults[kind] = append(faults[kind], fault)
	}
	for _, n := range s.Live() {
		if n.Unusable != nil {
			message := fmt.Sprintf("%s has no port to test: %v", n.Name, n.Unusable)
			note(string(result.NoPort), result.Fault{Kind: result.NoPort, Host: n.Name, Message: message})
		}
		for _, check := range n.Checks {
			check.Host = n.Name
			findings = append(findings, check.Finding())
			if check.Outcome == diagnose.Fail && n.Unusable == nil {
				message := fmt.Sprintf("%s fails doctor's %s check: %s", n.Name, check.ID, check.Evidence)
				fault := result.Fault{Kind: result.Misconfigured, Host: n.Name, Device: check.Device, Message: message}
				note(check.ID+" "+check.Device, fault)
			}
		}
	}
	for _, kind := range kinds {
		s.addHostFaults(faults[kind])
	}
	findings = slices.Concat(findings, s.countPorts(), s.Differences(s.rails))
	s.rec.AddFindings(cluster.Condense(scanTest, findings)...)
}

// addHostFaults records faults of one kind. One that every host has is the cluster's, and sets no host apart.
func (s *scanRun) addHostFaults(alike []result.Fault) {
	affected := map[string]bool{}
	for _, fault := range alike {
		affected[fault.Host] = true
	}
	// A host without a port gets none of doctor's faults, so it is no exception to them.
	spared := slices.ContainsFunc(s.Live(), func(n *cluster.Node) bool { return !affected[n.Name] && n.Unusable == nil })
	if spared || len(affected) < 2 {
		for _, fault := range alike {
			s.addFault(fault, fault.Host)
		}
		return
	}
	hosts := hostlist.Brief(slices.Collect(maps.Keys(affected)))
	s.addFault(result.Fault{
		Kind: alike[0].Kind, Rail: everyRail,
		Message: fmt.Sprintf("all of %s are alike in this, so no one of them is at fault: %s", hosts, alike[0].Message),
	})
}

// countPorts faults a host with fewer ports than most, since no flow would show a NIC that is gone.
func (s *scanRun) countPorts() (findings []result.Finding) {
	ports, expected := s.PortCounts()
	for _, host := range slices.Sorted(maps.Keys(ports)) {
		message := fmt.Sprintf("the NIC count of %s differs: it has %d active ports, and most hosts have %d", host, ports[host], expected)
		if ports[host] < expected {
			s.addFault(result.Fault{Kind: result.NoPort, Host: host, Message: message}, host)
		} else if ports[host] > expected {
			findings = append(findings, result.Finding{ID: "nic-count-differs", Severity: result.Warning, Host: host, Message: message, Fix: "pick the ports to test with -d"})
		}
	}
	return findings
}
