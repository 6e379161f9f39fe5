// Package planrun coordinates a fabric plan from start to end: it rehearses the plan before anything
// is launched, gathers the hosts, lays the plan over their ranks, and has precheck and fabric do the
// checks and the traffic. fabric run, fabric check, suite run and history rerun all come here.
package planrun

import (
	"context"
	"fmt"
	"slices"

	"stride/internal/cluster"
	"stride/internal/fabric"
	"stride/internal/fabric/plan"
	"stride/internal/fabric/precheck"
	"stride/internal/inventory"
	"stride/internal/result"
	"stride/internal/spec"
)

// Site is where a plan runs.
type Site struct {
	// Hosts holds an empty name where only the agent can say what its host is called.
	Hosts []string
	// Local is set where each host is one port of this machine.
	Local  bool
	Gather Gatherer
}

// Gatherer starts the agents, records their hosts and does the work.
type Gatherer func(
	ctx context.Context, rec *result.Recorder, config cluster.Config, work func(*cluster.Cluster) error,
) error

// Runner is a plan, and how to put it on a site.
type Runner struct {
	*plan.Plan
	Site
	// Asked holds the command line's options.
	Asked spec.Spec
	// Mappings and PlanAddresses place the hosts of a Keysight plan.
	Mappings      []string
	PlanAddresses bool
	Strict        bool
}

// mistake marks an error as the user's.
func mistake(err error) error {
	if err == nil {
		return nil
	}
	return &spec.Error{Reason: err.Error()}
}

// byPorts splits the plan where its tests change ports, since agents choose theirs once.
func (r Runner) byPorts() []Runner {
	var stretches []Runner
	for _, test := range r.Tests {
		asked := r.flagsFor(test)
		last := len(stretches) - 1
		if last < 0 || !slices.Equal(stretches[last].Asked.Args(), asked.Args()) {
			stretch := r
			stretch.Asked = asked
			stretch.Plan = &plan.Plan{Keysight: r.Keysight, Fit: r.Fit}
			stretches = append(stretches, stretch)
			last++
		}
		stretches[last].Tests = append(stretches[last].Tests, test)
	}
	if stretches == nil {
		return []Runner{r} // a Keysight plan may have only prechecks
	}
	return stretches
}

// flagsFor gives the flags with a test's choice of ports, to which they have been applied.
func (r Runner) flagsFor(test plan.Test) spec.Spec {
	flags := r.Asked.WithoutSweeps()
	if r.Keysight != nil {
		return flags
	}
	return flags.Without(plan.Ports...).Overlay(test.Ports)
}

// CheckPurpose refuses a Keysight plan that would pass without having done what it was run for.
func (r Runner) CheckPurpose() error {
	const advice = "a test needs rocev2 lists, an entry under tests, and in any prechecks apply_rocev2_traffic: true"
	switch {
	case len(r.Tests) > 0:
		return nil
	case spec.MinBandwidth.In(r.Asked):
		return spec.MinBandwidth.Errorf("the plan runs no test to hold against it; %s", advice)
	case r.Keysight.Checks == plan.Prechecks{}:
		return mistake(fmt.Errorf("the plan runs no test and no precheck; %s", advice))
	}
	return nil
}

// Run does the prechecks that the plan enables, and then its tests.
func (r Runner) Run(ctx context.Context, rec *result.Recorder) error {
	if r.Strict && r.Keysight == nil {
		defer func() { rec.AddChecks(fabric.StrictChecks("plan", rec.Run.Findings)...) }()
	}
	stretches := r.byPorts()
	for _, stretch := range stretches {
		config := cluster.Config{Spec: stretch.hostSpec(), NeedAll: true}
		hostsAreThere := false
		err := r.Gather(ctx, rec, config, func(hosts *cluster.Cluster) error {
			defer func() { hostsAreThere = hosts.Absent() == nil }()
			return stretch.run(ctx, stretch.checker(hosts, rec))
		})
		if err == nil {
			continue
		}
		// A test that failed is on record, and those on other ports go on.
		recorded := slices.ContainsFunc(rec.Run.Tests, func(t result.Test) bool { return t.Error == err.Error() })
		if !recorded || !hostsAreThere || len(stretches) == 1 {
			return err
		}
	}
	return nil
}

func (r Runner) run(ctx context.Context, checker *precheck.Checker) error {
	if err := checker.Absent(); err != nil {
		return err
	}
	cases, err := r.prepare(checker)
	if err != nil {
		return err
	}
	if r.Keysight == nil {
		return checker.Run(ctx, cases)
	}
	if r.Strict || len(cases) == 0 {
		defer checker.Vouch()
	}
	defer checker.Conclude()
	checker.Hosts(r.Keysight.Checks.Link)
	checker.Expectations(r.Tests)
	if err := checker.Paths(ctx, r.Keysight.Checks); err != nil {
		return err
	}
	if err := checker.Stopper(); err != nil {
		return err
	}
	if err := checker.Run(ctx, cases); err != nil || !r.Keysight.Checks.PFCIncast {
		return err
	}
	return checker.PFCIncast(ctx)
}

// Check runs every precheck, and none of the plan's tests. baseline may be nil.
func (r Runner) Check(ctx context.Context, rec *result.Recorder, baseline *inventory.Baseline, crossRail bool) error {
	return r.Gather(ctx, rec, cluster.Config{Spec: r.Asked, Baseline: baseline}, func(hosts *cluster.Cluster) error {
		checker := r.checker(hosts, rec)
		checker.CrossRail = crossRail
		return r.check(ctx, checker, baseline != nil)
	})
}

// check without a plan goes on with the hosts that are there.
func (r Runner) check(ctx context.Context, checker *precheck.Checker, hasBaseline bool) error {
	defer checker.Vouch()
	defer checker.FailWarnings()
	defer checker.Conclude()
	checker.Keysight = r.Keysight
	checker.Hosts(true)
	if hasBaseline {
		checker.Baseline()
	}
	var cases []plan.Case
	if r.Keysight != nil {
		if checker.Absent() != nil {
			return nil // the prechecks have named those hosts
		}
		var err error
		cases, err = r.prepare(checker)
		if err != nil {
			return err
		}
		checker.Expectations(r.Tests)
		checker.RequireStated()
	}
	if err := checker.Paths(ctx, plan.Prechecks{Address: true, Gateway: true, PingMesh: true}); err != nil {
		return err
	}
	incast := slices.IndexFunc(cases, func(c plan.Case) bool { return c[0].Pattern == spec.Incast })
	if incast >= 0 && checker.Stopper() == nil {
		// One point of the plan's own incast is enough to show whether its senders are paused.
		cases[incast][0].Points = cases[incast][0].Points[:1]
		if err := checker.Run(ctx, cases[incast:incast+1]); err != nil {
			return err
		}
	}
	return checker.PFCIncast(ctx)
}

func (r Runner) checker(hosts *cluster.Cluster, rec *result.Recorder) *precheck.Checker {
	ofTests := []*spec.Option{
		spec.MinBandwidth.Option,
		spec.Pace.Option,
		spec.Repeat.Option,
		spec.Verify.Option,
		spec.Tuned.Option,
	}
	traffic := r.Asked.Without(slices.Concat(plan.Ports, spec.FabricOptions(), plan.ProbeOnly, ofTests)...)
	return &precheck.Checker{Cluster: hosts, Recorder: rec, Spec: traffic, Strict: r.Strict}
}

// hostSpec is what the hosts are surveyed with. It has a limit if any job does.
func (r Runner) hostSpec() spec.Spec {
	s := r.Asked
	for _, test := range r.Tests {
		for _, job := range test.Jobs {
			s = job.Spec.Only(spec.Judging).Merge(s)
		}
	}
	return s
}
