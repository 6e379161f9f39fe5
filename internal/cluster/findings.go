package cluster

import (
	"cmp"
	"fmt"
	"strings"

	"stride/internal/fabric/hostlist"
	"stride/internal/inventory"
	"stride/internal/rdma"
	"stride/internal/result"
)

// Condense files findings under a test. Many of one kind become one that lists their hosts.
func Condense(test string, findings []result.Finding) []result.Finding {
	const few = 3
	var kinds []string
	byKind := map[string][]result.Finding{}
	for _, finding := range findings {
		finding.Test = test
		kind := finding.ID + " " + string(finding.Severity)
		if byKind[kind] == nil {
			kinds = append(kinds, kind)
		}
		byKind[kind] = append(byKind[kind], finding)
	}
	var condensed []result.Finding
	for _, kind := range kinds {
		alike := byKind[kind]
		if len(alike) > few {
			var hosts []string
			for _, finding := range alike {
				hosts = append(hosts, finding.Host)
			}
			alike = alike[:1]
			alike[0].Message += fmt.Sprintf(" (likewise on %s)", hostlist.Brief(hosts))
		}
		condensed = append(condensed, alike...)
	}
	return condensed
}

// leftOut says which ports are no ranks because of their role.
func (c *Cluster) leftOut() []result.Finding {
	const mostKinds = 6
	var kinds []string
	hosts := map[string][]string{}
	for _, n := range c.Nodes {
		others := n.Offer.Inventory.With(inventory.Management, inventory.Spare, inventory.NotOurs)
		for _, kind := range others.Describe() {
			if hosts[kind] == nil {
				kinds = append(kinds, kind)
			}
			hosts[kind] = append(hosts[kind], n.Name)
		}
	}
	if kinds == nil {
		return nil
	}
	var clauses []string
	for _, kind := range kinds[:min(len(kinds), mostKinds)] {
		clauses = append(clauses, fmt.Sprintf("on %s, %s", hostlist.Brief(hosts[kind]), kind))
	}
	if len(kinds) > mostKinds {
		clauses = append(clauses, "and more, which stride probe shows on each host")
	}
	return []result.Finding{{
		ID: "ports-left-out", Severity: result.Info, Message: "left out: " + strings.Join(clauses, "; "),
		Fix: "to test other ports, name them with -d",
	}}
}

// onControlNetwork says so where soft0 takes, unasked, the addresses by which the agents joined.
func (c *Cluster) onControlNetwork() []result.Finding {
	for _, r := range c.Ranks {
		address := r.Address()
		if r.Device.Kind != rdma.Builtin || r.Offer.NetworkNamed || address.Addr().IsLoopback() {
			continue
		}
		netdev := cmp.Or(r.Offer.Candidates[0].Netdevs[address.Addr()], "its interface")
		return []result.Finding{{
			ID: "control-network", Severity: result.Info,
			Message: fmt.Sprintf("%s measures the network by which the agents joined, "+
				"which may be the management network: %s has %s on %s", r.Device.Name, r.Node.Name, address, netdev),
			Fix: "to measure another, give its subnet or interface to --data-addr",
		}}
	}
	return nil
}
