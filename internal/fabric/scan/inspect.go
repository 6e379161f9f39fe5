package scan

import (
	"fmt"
	"maps"
	"slices"

	"stride/internal/diagnose"
	"stride/internal/fabric/cluster"
	"stride/internal/result"
)

// inspectHosts records what doctor found and how the hosts differ, and counts the warnings.
func (s *scanRun) inspectHosts() (warnings int) {
	var findings []result.Finding
	for _, n := range s.Live() {
		if n.Unusable != nil {
			s.addFault(result.Fault{Kind: result.NoPort, Host: n.Name, Message: fmt.Sprintf("%s has no port to test: %v", n.Name, n.Unusable)}, n.Name)
		}
		for _, check := range n.Checks {
			check.Host = n.Name
			if findings = append(findings, check.Finding()); check.Outcome == diagnose.Fail && n.Unusable == nil {
				s.addFault(result.Fault{
					Kind: result.Misconfigured, Host: n.Name, Device: check.Device, Message: fmt.Sprintf("%s fails doctor's %s check: %s", n.Name, check.ID, check.Evidence),
				}, n.Name)
			}
		}
	}
	findings = slices.Concat(findings, s.countPorts(), s.Differences(s.rails))
	s.rec.AddFindings(cluster.Condense(scanTest, findings)...)
	return len(findings)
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
