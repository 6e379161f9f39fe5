package suite

import (
	"slices"

	"stride/internal/result"
)

// PairHosts lists the hosts of a run's launched pairs, in the order that pairs them so again.
func PairHosts(run *result.Run) []string {
	var hosts []string
	listed := map[string]bool{}
	for _, test := range run.Tests {
		if test.Pair == nil {
			continue
		}
		for _, host := range []string{test.Pair.Client, test.Pair.Server} {
			if !listed[host] {
				listed[host] = true
				hosts = append(hosts, host)
			}
		}
	}
	return hosts
}

// FabricHosts lists the hosts that had agents, and those that a scan could not reach.
func FabricHosts(run *result.Run) []string {
	// A suite may also have used this host's storage, or a server.
	probes := map[string]bool{}
	inFabric := map[string]bool{}
	for _, test := range run.Tests {
		probes[test.Name] = test.Spec.IsProbe()
		for _, port := range test.Ports {
			inFabric[port.Host] = true
		}
	}
	mixed := slices.ContainsFunc(run.Points, func(p result.Point) bool { return p.Fabric == nil && !probes[p.Test] })
	var hosts []string
	for _, host := range run.Hosts {
		if !mixed || inFabric[host.Name] {
			hosts = append(hosts, host.Name)
		}
	}
	for _, fault := range run.Faults {
		if fault.Kind == result.Unreachable && !slices.Contains(hosts, fault.Host) {
			hosts = append(hosts, fault.Host)
		}
	}
	return hosts
}
