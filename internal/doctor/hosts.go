package doctor

import (
	"cmp"
	"context"
	"slices"

	"stride/internal/cluster"
	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/pairing"
)

// AddHosts checks every launched host, and sends traffic so that each takes part on every rail. A
// host that is lost, or lacks what the options name, fails its own check and is left out of the pairs.
// An error means that no host could be judged. It returns the facts of the hosts that were checked.
func (e *Examination) AddHosts(ctx context.Context, hosts *cluster.Cluster) ([]*host.Facts, error) {
	facts := make([]host.Facts, len(hosts.Nodes))
	cluster.All(hosts.Nodes, func(place int, node *cluster.Node) {
		if node.Lost() == nil {
			facts[place], node.Unusable = pair.Describe(ctx, node, pairing.SideOf(place), e.Traffic)
		}
	})
	if err := cmp.Or(context.Cause(ctx), hosts.NoneAnswer(), hosts.ChoicesRefused()); err != nil {
		return nil, err
	}

	var nodes []*cluster.Node
	var checked []*host.Facts
	for place, node := range hosts.Nodes {
		switch lost := node.Lost(); {
		case node.IsWithheld():
			e.Checks = append(e.Checks, diagnose.Check{
				ID: "peer", Outcome: diagnose.Unknown, Host: node.Name, Evidence: "it was not checked: " + lost.Error(),
			})
		case lost != nil:
			e.failHost(node, "peer", lost, "check that the host is up, and has stride at the same path (--agent-path)")
		case node.Unusable != nil:
			e.failHost(node, "devices", node.Unusable, "run stride doctor on this host without naming devices")
		default:
			e.AddHost(&facts[place])
			nodes = append(nodes, node)
			checked = append(checked, &facts[place])
		}
	}
	switch {
	case len(nodes) >= 2:
		if err := e.addPaths(ctx, nodes, checked); err != nil {
			return nil, err
		}
	case len(hosts.Nodes) >= 2:
		e.Checks = append(e.Checks, untriedPath("no two hosts could take part"))
	}
	return checked, context.Cause(ctx)
}

func (e *Examination) failHost(node *cluster.Node, id string, cause error, fix string) {
	check := diagnose.Check{ID: id, Outcome: diagnose.Fail, Host: node.Name, Evidence: cause.Error(), Fix: fix}
	e.Checks = append(e.Checks, check)
}

// addPaths checks the path within each pair of the nodes, whose facts are in the same order. It fails
// only where every pair refused the options.
func (e *Examination) addPaths(ctx context.Context, nodes []*cluster.Node, facts []*host.Facts) error {
	factsOf := func(node *cluster.Node) *host.Facts { return facts[slices.Index(nodes, node)] }
	byPair := make([][]diagnose.Check, pairing.Count(len(nodes)))
	failures := make([]error, len(byPair))
	pairing.Each(ctx, nodes, func(p pairing.Pair) bool {
		checks, err := e.checkPath(ctx, p.Connect(), factsOf(p.Client), factsOf(p.Server))
		for i := range checks {
			checks[i].Pair = p.Hosts().String()
		}
		byPair[p.Number-1] = checks
		failures[p.Number-1] = err
		return !slices.ContainsFunc(checks, func(check diagnose.Check) bool { return check.Outcome == diagnose.Fail })
	})
	e.Checks = append(e.Checks, slices.Concat(byPair...)...)
	return pairing.CommonMistake(failures)
}
