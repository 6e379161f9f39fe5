package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"stride/internal/devices"
	"stride/internal/diagnose"
	"stride/internal/fabric/flowlist"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/pair"
	"stride/internal/pairing"
	"stride/internal/result"
	"stride/internal/spec"
)

// Set is a suite's tests with their matrices expanded, by kind.
type Set struct {
	Pair, Storage Plan
	// Fabric is nil where there are no fabric tests.
	Fabric *fabricplan.Plan
	// StorageHosts lists the launched hosts that ran the storage tests of a run that the set repeats.
	StorageHosts []string
	// replays holds, where the set repeats a run on launched hosts, each of its pairs' own tests.
	replays []pairReplay
	// NeedsNIC is set where the default device is set beside others, and so must not be the built-in one.
	NeedsNIC bool
}

// ErrNoNIC keeps the built-in device from being set beside itself as if it were a NIC.
var ErrNoNIC = errors.New(
	"this host shows no RDMA device to set beside " + devices.Builtin + "; stride doctor may tell why, and -d " +
		devices.Builtin + " measures that side alone",
)

// JobOf gives the tests between two hosts as the job of one launched pair.
func (s *Set) JobOf(hosts result.HostPair) pairing.Job {
	plan := s.Pair
	for _, replay := range s.replays {
		if replay.hosts.Client == hosts.Client && replay.hosts.Server == hosts.Server {
			plan = replay.plan
		}
	}
	return pairing.Job{
		Tests:    plan.unstarted(),
		Precheck: plan.Precheck,
		Run: func(ctx context.Context, client *pair.Client, rec *result.Recorder) error {
			if s.NeedsNIC {
				ends, err := client.Survey(ctx, spec.Spec{})
				if err != nil {
					return err
				}
				if diagnose.OnlySoft0(&ends[0]) {
					return fmt.Errorf("%s: %w", hosts.Client, ErrNoNIC)
				}
			}
			return plan.Run(ctx, client, rec)
		},
	}
}

// Len counts the tests.
func (s *Set) Len() int {
	count := len(s.Pair) + len(s.Storage)
	if s.Fabric != nil {
		count += len(s.Fabric.Tests)
	}
	return count
}

// Expand gives the suite's tests, with flags overriding the file. An option of the whole suite, or a
// flag, reaches the tests that it applies to; one that applies to none is a mistake.
func (s *Suite) Expand(flags spec.Spec) (set *Set, err error) {
	set = new(Set)
	reached := map[*spec.Option]bool{}
	names := map[string]int{}
	if set.Pair, err = s.expand(s.pair, flags, reached, names); err != nil {
		return nil, err
	}
	usesDefault := func(test Test) bool { return spec.NamedDevices(test.Spec) == nil }
	set.NeedsNIC = s.SideBySide == spec.Device.Option && slices.ContainsFunc(set.Pair, usesDefault)
	if set.Storage, err = s.expandStorage(flags, reached, names); err != nil {
		return nil, err
	}
	if s.parts[fabricKind] != nil {
		if set.Fabric, err = s.fabricPlan(forFabric(flags, reached)); err != nil {
			return nil, err
		}
		if err := set.Fabric.Select(nil); err != nil {
			return nil, err
		}
		noteProbes(set.Fabric, reached)
	}
	if len(flags.Options()) > 0 {
		return set, checkReached(flags, reached)
	}
	for _, option := range spec.Options() {
		if node := s.pair.shared.nodes[option]; node != nil && !reached[option] {
			return nil, node.Errorf("applies to none of the tests")
		}
	}
	return set, nil
}

func (s *Suite) fabricPlan(over spec.Spec, beside ...fabricplan.Job) (*fabricplan.Plan, error) {
	plan, err := fabricplan.Reader{Files: s.lists, Beside: beside}.Read(s.parts[fabricKind], over)
	if err != nil {
		return nil, err
	}
	plan.Fit = s.first.Fit
	return plan, checkUsed(plan, len(s.parts) > 1)
}

// checkUsed refuses an option that no pattern takes, unless tests of other kinds do.
func checkUsed(plan *fabricplan.Plan, mixed bool) error {
	for _, option := range slices.Concat(spec.FabricOptions(), fabricplan.ProbeOnly) {
		usedElsewhere := mixed && (option == spec.PatternSize.Option || option.Scope != spec.Fabric)
		if err := plan.Unused[option]; err != nil && !usedElsewhere {
			return err
		}
	}
	return nil
}

// FabricFlags gives a suite's flags as fabric tests take them.
func FabricFlags(flags spec.Spec) spec.Spec {
	if spec.Size.In(flags) {
		flags = spec.PatternSize.Set(flags, spec.Size.Of(flags))
	}
	return flags.Keeping(fabricplan.TestOptions...)
}

// forFabric is FabricFlags, and notes which flags a fabric test can take.
func forFabric(flags spec.Spec, reached map[*spec.Option]bool) spec.Spec {
	reached[spec.Size.Option] = true
	for _, option := range fabricplan.TestOptions {
		reached[option] = reached[option] || !slices.Contains(fabricplan.ProbeOnly, option)
	}
	return FabricFlags(flags)
}

// noteProbes notes the options that a fabric plan takes only if it has a latency probe.
func noteProbes(plan *fabricplan.Plan, reached map[*spec.Option]bool) {
	for _, option := range fabricplan.ProbeOnly {
		reached[option] = reached[option] || plan.HasProbe()
	}
}

func checkReached(flags spec.Spec, reached map[*spec.Option]bool) error {
	for _, option := range flags.Options() {
		if !reached[option] {
			return option.Errorf("applies to none of the tests")
		}
	}
	return nil
}

// Runners says where each kind of test runs. Only those for the kinds of a set are used.
type Runners struct {
	// Pair connects two ends, and calls the plan's Run with them.
	Pair func(ctx context.Context, rec *result.Recorder, plan Plan) error
	// Storage finds the clients, and calls the plan's RunStorage with them.
	Storage func(ctx context.Context, rec *result.Recorder, plan Plan) error
	// Fabric starts the agents, and runs the set's fabric tests on them.
	Fabric func(ctx context.Context, rec *result.Recorder) error
}

// Run measures the pair tests, then storage, then the fabric. A kind that fails does not keep the
// others from running.
func (s *Set) Run(ctx context.Context, runners Runners, rec *result.Recorder) error {
	var pairErr, storageErr, fabricErr error
	if len(s.Pair) > 0 {
		pairErr = runners.Pair(ctx, rec, s.Pair)
	}
	if len(s.Storage) > 0 && ctx.Err() == nil {
		storageErr = runners.Storage(ctx, rec, s.Storage)
	}
	if s.Fabric != nil && ctx.Err() == nil {
		fabricErr = runners.Fabric(ctx, rec)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if wasLeftOut(rec.Run, pairKind, pairErr) {
		pairErr = failAll(rec, s.Pair.unstarted(), fmt.Errorf("no test between two hosts ran: %w", pairErr))
	}
	if wasLeftOut(rec.Run, fabricKind, fabricErr) {
		fabricErr = failAll(rec, unstartedFabric(s.Fabric), fmt.Errorf("no fabric test ran: %w", fabricErr))
	}
	return joinDistinct(pairErr, storageErr, fabricErr)
}

// joinDistinct says each thing once, since a misspelt host or device stops every kind of test alike.
func joinDistinct(errs ...error) error {
	errs = slices.DeleteFunc(errs, func(err error) bool { return err == nil })
	return errors.Join(slices.CompactFunc(errs, func(a, b error) bool { return a.Error() == b.Error() })...)
}

// ReadPlan gives the fabric tests of a file, with over overriding them, and how many other tests it has.
// The jobs beside are added to each.
func (f File) ReadPlan(over spec.Spec, beside ...fabricplan.Job) (plan *fabricplan.Plan, others int, err error) {
	if f.isFlowList() {
		plan, err = f.readLists(over, beside)
		return plan, 0, err
	}
	s, err := read(f.errorName(), f.Text, f.saved, fabricKind)
	if err != nil {
		return nil, 0, err
	}
	if s.parts[fabricKind] == nil {
		return nil, 0, fmt.Errorf(
			`%s has no fabric test, such as "- pattern: all-to-all"; stride suite run runs its tests`,
			f.errorName(),
		)
	}
	plan, err = s.fabricPlan(over, beside...)
	return plan, len(s.pair.entries) + len(s.storage.entries), err
}

func (f File) readLists(over spec.Spec, beside []fabricplan.Job) (*fabricplan.Plan, error) {
	lists, err := flowlist.ParseFile(f.Path, f.Text)
	if err != nil {
		return nil, err
	}
	plan, err := fabricplan.FromLists(lists, over, beside...)
	if err != nil {
		return nil, err
	}
	return plan, checkUsed(plan, false)
}
