// Package selftest is the coordinator of stride selftest, which proves stride itself on a host's NICs. It
// touches no device.
//
// Each port is first tried against itself, and then, where there are several hosts, against its
// counterpart on another. cases.go has the conformance cases run, data.go sends verified traffic,
// counters.go holds stride's counts to the port's, and perftest.go holds its figures to perftest's.
// anonymize.go prepares the report for publishing.
package selftest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/doctor"
	"stride/internal/host"
	"stride/internal/inventory"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
)

// Report is what a self-test found.
type Report struct {
	doctor.Report
	// Facts holds all that stride read of each host.
	Facts []host.Facts `json:"facts"`
	// FailedRuns holds the results of the first tests that did not pass.
	FailedRuns []*result.Run `json:"failed_runs,omitempty"`
}

// mostFailedRuns keeps the report of a broken cluster small enough to attach.
const mostFailedRuns = 32

// The IDs of the checks.
const (
	agentCheck       = "agent"
	hostCheck        = "host"
	railsCheck       = "rails"
	stressCheck      = "stress"
	dataCheck        = "data"
	conformanceCheck = "conformance"
	countersCheck    = "counters"
	perftestCheck    = "perftest"
)

// undecided is the outcome of a check that was made, but was too disturbed to judge.
const undecided = diagnose.Warn

// Undecided lists the checks that were too disturbed to judge. With any, the self-test has not passed.
func (r *Report) Undecided() []diagnose.Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(check diagnose.Check) bool {
		return check.Outcome != undecided || slices.Contains(obstacles, check.ID)
	})
}

// Unproven lists the IDs of the checks that could not be made everywhere.
func (r *Report) Unproven() []string {
	var ids []string
	for _, check := range r.Checks {
		if check.Outcome == diagnose.Unknown && !slices.Contains(ids, check.ID) {
			ids = append(ids, check.ID)
		}
	}
	return ids
}

// Test is a self-test of some hosts.
type Test struct {
	// Choices holds the options that choose ports and shape packets.
	Choices spec.Spec
	// Progress is told of each port or rail as its turn begins.
	Progress func(text string)

	// hostNames lists, for each host, every name by which it may appear in the report.
	hostNames [][]string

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
	// stockHangs is set once a program of perftest's has had to be killed there.
	stockHangs bool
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
	} else if len(members) == 1 && len(hosts.Nodes) == 1 {
		t.add(diagnose.Check{
			ID: railsCheck, Outcome: diagnose.Unknown, Evidence: "with one host, no traffic crossed a cable",
			Fix: "name two hosts with --hosts",
		})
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
		t.hostNames = append(t.hostNames, []string{m.node.Name, m.node.Login, m.ownName})
		if err := m.node.Lost(); err != nil {
			check := diagnose.Check{ID: agentCheck, Outcome: diagnose.Fail, Host: m.node.Name, Evidence: err.Error()}
			if m.node.IsWithheld() {
				check.Outcome = diagnose.Unknown
			}
			t.add(check)
			continue
		}
		if err := m.node.Unusable; err != nil {
			evidence := "its ports could not be examined: " + err.Error()
			t.add(diagnose.Check{ID: hostCheck, Outcome: diagnose.Fail, Host: m.node.Name, Evidence: evidence})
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
	failed := false
	for _, check := range diagnose.CheckHost(&m.facts, t.Choices) {
		isLowMemlock := check.ID == "memlock" && m.lockable() < wholeMemlock
		if isLowMemlock {
			check = explainMemlock(check, m.lockable())
		}
		isObstacle := check.Outcome == diagnose.Fail && slices.Contains(obstacles, check.ID)
		mayBeDead := check.Outcome == diagnose.Warn && check.ID == "port"
		if isObstacle || mayBeDead || isLowMemlock {
			t.add(check)
		}
		failed = failed || isObstacle
	}
	if failed && m.lockable() < leastMemlock {
		return false
	}
	roles := inventory.Of(&m.facts)
	named := len(spec.NamedDevices(t.Choices)) > 0
	if named {
		roles = inventory.Named(&m.facts)
	}
	if named || !diagnose.OnlySoft0(&m.facts) {
		m.ports = roles.With(inventory.Fabric)
	}
	if len(m.ports) == 0 && !failed {
		t.add(diagnose.Check{
			ID: hostCheck, Outcome: diagnose.Fail, Host: m.node.Name, Evidence: "it has no working fabric port",
			Fix: "run stride doctor there, or name a port with -d",
		})
	}
	return len(m.ports) > 0
}

// The locked memory that the self-test needs at least, and for messages of every size.
const (
	leastMemlock = 8 << 20
	wholeMemlock = 64 << 20
)

// lockable is how much memory the host's agent may lock. The built-in device locks none.
func (m *member) lockable() uint64 {
	locks := slices.ContainsFunc(m.facts.Devices, func(d host.Device) bool { return d.Kind != rdma.Builtin })
	if !locks || m.facts.Setup == nil || m.facts.Setup.Memlock == nil {
		return math.MaxUint64
	}
	return *m.facts.Setup.Memlock
}

// explainMemlock says what doctor's warning means here, so that the NIC is not blamed.
func explainMemlock(check diagnose.Check, lockable uint64) diagnose.Check {
	if lockable < leastMemlock {
		check.Outcome = diagnose.Fail
		check.Evidence += "; the self-test needs " + spec.FormatBytes(leastMemlock)
	} else {
		check.Evidence += ", so the longest messages were made shorter"
	}
	return check
}

func (t *Test) tryHost(ctx context.Context, m *member) {
	for _, port := range m.ports {
		own := end{m, spec.DeviceName{Name: port.Device, Port: port.Number}}
		t.try(ctx, &path{Test: t, client: own, server: own})
	}
}

func (t *Test) tryPairs(ctx context.Context, members []*member) {
	var nodes []*cluster.Node
	memberOf := map[*cluster.Node]*member{}
	for _, m := range members {
		nodes = append(nodes, m.node)
		memberOf[m.node] = m
	}
	pairing.Each(ctx, nodes, func(p pairing.Pair) bool {
		rails := t.findRails(ctx, p, memberOf[p.Client])
		passed := len(rails) > 0
		for _, rail := range rails {
			client := end{memberOf[p.Client], spec.DeviceName{Name: rail.Client.Device, Port: rail.Client.Port}}
			server := end{memberOf[p.Server], spec.DeviceName{Name: rail.Server.Device, Port: rail.Server.Port}}
			passed = t.try(ctx, &path{Test: t, client: client, server: server}) && passed
		}
		return passed
	})
}

// findRails matches the ports of two hosts, as -d all does, and fails those that carry nothing.
func (t *Test) findRails(ctx context.Context, p pairing.Pair, client *member) []result.Rail {
	test := spec.Count.Set(verified(t.Choices, spec.Send, spec.Bandwidth, 1), 1)
	if !spec.Device.In(test) {
		test = spec.Device.Set(test, []spec.DeviceName{{Name: spec.AllDevices}})
	}
	run, err := measure(ctx, p.Connect(), test)
	if err == nil || !client.mixesProtocols() {
		return t.railsOf(ctx, p, run, err)
	}
	// One test cannot span RC and SRD, or RoCE and iWARP, so each port is matched with its namesake.
	var rails []result.Rail
	for _, port := range client.ports {
		alone := spec.Device.Set(test, []spec.DeviceName{{Name: port.Device, Port: port.Number}})
		run, err := measure(ctx, p.Connect(), alone)
		rails = append(rails, t.railsOf(ctx, p, run, err)...)
	}
	return rails
}

func (m *member) mixesProtocols() bool {
	protocols := map[rdma.Protocol]bool{}
	for _, port := range m.ports {
		protocols[m.facts.Device(port.Device).Port(port.Number).Protocol] = true
	}
	return len(protocols) > 1
}

// railsOf gives the rails that a run used, and fails the pair if the run did not pass.
func (t *Test) railsOf(ctx context.Context, p pairing.Pair, run *result.Run, err error) []result.Rail {
	var problems []string
	for _, check := range run.Checks {
		if check.Verdict != result.Pass {
			problems = append(problems, check.Message)
		}
	}
	if err != nil {
		problems = append(problems, err.Error())
	}
	if problems != nil && ctx.Err() == nil {
		t.add(diagnose.Check{
			ID: railsCheck, Outcome: diagnose.Fail, Pair: p.Hosts().String(), Evidence: strings.Join(problems, "; "),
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
	if p.isLoopback() {
		return p.checkPort(ctx)
	}
	ways, intact := p.checkData(ctx)
	p.checkCounters(ctx, ways)
	return intact
}

func (t *Test) add(check diagnose.Check) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Checks = append(t.Checks, check)
}

func (t *Test) keep(run *result.Run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.FailedRuns) < mostFailedRuns {
		t.FailedRuns = append(t.FailedRuns, run)
	}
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
