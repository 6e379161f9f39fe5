// Package selftest is the coordinator of stride selftest, which proves stride itself on a host's NICs. It
// touches no device.
//
// Each port is first tried against itself, and then, where there are several hosts, against its
// counterpart on another. data.go sends verified traffic and has the conformance cases run, counters.go
// holds stride's counts to the port's, and perftest.go holds its figures to perftest's. disguise.go
// prepares the report for strangers.
package selftest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/doctor"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
)

// Report is what a self-test found.
type Report struct {
	doctor.Report
	// Facts holds all that stride read of each host.
	Facts []host.Facts `json:"facts"`
	// FailedRuns holds the results of the tests that did not pass.
	FailedRuns []*result.Run `json:"failed_runs,omitempty"`
}

// Test is a self-test of some hosts.
type Test struct {
	// Choices holds the options that choose ports and shape packets.
	Choices spec.Spec
	// Progress is told of each port or rail as its turn begins.
	Progress func(text string)

	// hostNames lists every name by which a host may appear in the report.
	hostNames []string

	// mu guards Report, since hosts are tested side by side.
	mu sync.Mutex
	Report
}

// member is a host that takes part.
type member struct {
	node *cluster.Node
	// ownName is what the host calls itself.
	ownName string
	facts   host.Facts
	ports   inventory.Inventory
}

// Run tests the nodes. An error means that no host could be judged, or that ctx ended the test.
func (t *Test) Run(ctx context.Context, hosts *cluster.Cluster) error {
	members, err := t.gather(ctx, hosts)
	if err != nil {
		return err
	}
	// Agents on one machine would spoil each other's counters and figures.
	byMachine := map[string][]*member{}
	for _, m := range members {
		byMachine[m.facts.BootID] = append(byMachine[m.facts.BootID], m)
	}
	cluster.All(slices.Collect(maps.Values(byMachine)), func(_ int, sharing []*member) {
		for _, m := range sharing {
			t.tryHost(ctx, m)
		}
	})
	if len(members) >= 2 {
		t.tryPairs(ctx, members)
	}
	t.sortChecks(hosts.Nodes)
	return context.Cause(ctx)
}

// gather describes every host, and returns those that have a port to test.
func (t *Test) gather(ctx context.Context, hosts *cluster.Cluster) ([]*member, error) {
	all := make([]*member, len(hosts.Nodes))
	cluster.All(hosts.Nodes, func(i int, node *cluster.Node) {
		all[i] = &member{node: node}
		if node.Lost() == nil {
			all[i].facts, node.Unusable = pair.Describe(ctx, node, protocol.Client, t.Choices)
			identity, _ := cluster.Ask(ctx, node, protocol.Identify, protocol.Nothing{}) // a loss shows below
			all[i].ownName = identity.Hostname
		}
	})
	if err := cmp.Or(context.Cause(ctx), hosts.NoneAnswer(), hosts.ChoicesRefused()); err != nil {
		return nil, err
	}
	t.Report = Report{Report: doctor.Report{Hosts: []result.Host{}, Checks: []diagnose.Check{}}, Facts: []host.Facts{}}
	var members []*member
	for _, m := range all {
		t.hostNames = append(t.hostNames, m.node.Name, m.node.Login, m.ownName)
		if err := cmp.Or(m.node.Lost(), m.node.Unusable); err != nil {
			t.add(diagnose.Check{ID: "host", Outcome: diagnose.Fail, Host: m.node.Name, Evidence: err.Error()})
			continue
		}
		t.Hosts = append(t.Hosts, m.facts.Record())
		t.Facts = append(t.Facts, m.facts)
		if t.choosePorts(m) {
			members = append(members, m)
		}
	}
	return members, nil
}

// obstacles are those of doctor's checks whose failure leaves a port untested.
var obstacles = []string{"driver", "fabric", "device-node", "provider", "memlock", "port", "gid"}

// choosePorts reports whether the host has any port to test, and fails those that cannot be.
func (t *Test) choosePorts(m *member) bool {
	before := len(t.Checks)
	for _, check := range diagnose.CheckHost(&m.facts, t.Choices) {
		if check.Outcome == diagnose.Fail && slices.Contains(obstacles, check.ID) {
			t.add(check)
		}
	}
	roles := inventory.Of(&m.facts)
	named := len(spec.NamedDevices(t.Choices)) > 0
	if named {
		roles = inventory.Named(&m.facts)
	}
	if named || !diagnose.OnlySoft0(&m.facts) {
		m.ports = roles.With(inventory.Fabric)
	}
	if len(m.ports) == 0 && len(t.Checks) == before {
		t.add(diagnose.Check{
			ID: "host", Outcome: diagnose.Fail, Host: m.node.Name, Evidence: "it has no working fabric port",
			Fix: "run stride doctor there, or name a port with -d",
		})
	}
	return len(m.ports) > 0
}

func (t *Test) tryHost(ctx context.Context, m *member) {
	for _, port := range m.ports {
		own := end{m, spec.DeviceName{Name: port.Device, Port: port.Number}}
		t.try(ctx, &path{Test: t, client: own, server: own})
	}
}

func (t *Test) tryPairs(ctx context.Context, members []*member) {
	var nodes []*cluster.Node
	for _, m := range members {
		nodes = append(nodes, m.node)
	}
	memberOf := func(node *cluster.Node) *member { return members[slices.Index(nodes, node)] }
	pairing.Each(ctx, nodes, func(p pairing.Pair) bool {
		rails := t.findRails(ctx, p)
		passed := len(rails) > 0
		for _, rail := range rails {
			client := end{memberOf(p.Client), spec.DeviceName{Name: rail.Client.Device, Port: rail.Client.Port}}
			server := end{memberOf(p.Server), spec.DeviceName{Name: rail.Server.Device, Port: rail.Server.Port}}
			passed = t.try(ctx, &path{Test: t, client: client, server: server}) && passed
		}
		return passed
	})
}

// findRails matches the ports of two hosts, as -d all does, and fails those that carry nothing.
func (t *Test) findRails(ctx context.Context, p pairing.Pair) []result.Rail {
	test := spec.Count.Set(verified(t.Choices, spec.Send, spec.Bandwidth, 1), 1)
	if !spec.Device.In(test) {
		test = spec.Device.Set(test, []spec.DeviceName{{Name: spec.AllDevices}})
	}
	run, err := measure(ctx, p.Connect(), test)
	if err = cmp.Or(err, missedCheck(run)); err != nil && ctx.Err() == nil {
		t.add(diagnose.Check{
			ID: "rails", Outcome: diagnose.Fail, Pair: p.Hosts().String(), Evidence: err.Error(),
			Fix: "run stride doctor on the two hosts",
		})
		t.keep(run)
	}
	if len(run.Tests) == 0 {
		return nil
	}
	return run.Tests[0].Rails
}

// try makes every check on a path, and reports whether data crossed it whole.
func (t *Test) try(ctx context.Context, p *path) bool {
	if ctx.Err() != nil {
		return false
	}
	t.Progress(fmt.Sprintf("Testing %s", p))
	// All verified traffic goes first, so that a fault that strikes only once meets a check.
	ways, intact := p.checkData(ctx)
	if p.isLoopback() {
		for _, way := range ways {
			p.checkConformance(ctx, way)
		}
	}
	for _, way := range ways {
		p.checkCounters(ctx, way)
	}
	if p.isLoopback() && intact {
		p.checkAgainstPerftest(ctx)
	}
	return intact
}

func (t *Test) add(check diagnose.Check) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.Checks, check) {
		t.Checks = append(t.Checks, check)
	}
}

func (t *Test) keep(run *result.Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.FailedRuns = append(t.FailedRuns, run)
}

// sortChecks puts the hosts' checks in the order of the hosts, and then those of each pair.
func (t *Test) sortChecks(nodes []*cluster.Node) {
	places := map[string]int{"": len(nodes)}
	for i, node := range nodes {
		places[node.Name] = i
	}
	slices.SortStableFunc(t.Checks, func(a, b diagnose.Check) int {
		return cmp.Or(cmp.Compare(places[a.Host], places[b.Host]), cmp.Compare(a.Pair, b.Pair))
	})
}
