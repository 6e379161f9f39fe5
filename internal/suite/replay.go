package suite

import (
	"errors"
	"fmt"
	"slices"

	"stride/internal/gds"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/storage"
)

// ErrNeedsItsCommand is wrapped by the error for a run whose tests do not say all that it did.
var ErrNeedsItsCommand = errors.New("a scan, a check or a Keysight plan does more than its tests say")

// Replay gives the tests that measure a run again with the settings that it used. Flags override them.
func Replay(run *result.Run, flags spec.Spec) (set *Set, err error) {
	scanned := slices.ContainsFunc(run.Points, func(point result.Point) bool {
		return point.Fabric != nil && point.Fabric.Pattern == result.ScanPattern
	})
	if scanned || run.Prechecks != nil || run.Faults != nil {
		return nil, ErrNeedsItsCommand
	}
	// Every test of the run may get each of the flags' values.
	if _, err := flags.Choices(max(1, maxTests/max(1, len(run.Tests)))); err != nil {
		return nil, err
	}
	set = new(Set)
	reached := map[*spec.Option]bool{}
	repeats := map[string]int{}
	for _, point := range run.Points {
		repeats[point.Test] = max(repeats[point.Test], point.Repeat)
	}
	storageFlags := flags
	if slices.ContainsFunc(run.Tests, func(test result.Test) bool { return !test.IsStorage() }) {
		storageFlags = withoutShareLimit(flags)
	}
	for _, old := range run.Tests {
		if old.UnknownOptions != "" {
			return nil, fmt.Errorf(
				"%.60q ran with %.100q, which this stride does not have",
				old.Name,
				old.UnknownOptions,
			)
		}
		if kindOfSpec(old.Spec) == fabricKind {
			continue
		}
		if name, asked, isStorage := gds.Asked(old); isStorage {
			if hosts := storage.HostsOf(old); hosts != nil {
				set.StorageHosts = hosts
			}
			test := Test{Name: name, Spec: asked, Swept: old.Swept}
			tests, err := replayStorage(test, storageKind.applicable(storageFlags, asked, reached))
			if err != nil {
				return nil, err
			}
			set.Storage = set.Storage.joined(tests)
			continue
		}
		tests, err := replayPair(old, repeats[old.Name], pairKind.applicable(flags, old.Spec.Merge(flags), reached))
		if err != nil {
			return nil, err
		}
		set.addReplay(old, tests)
	}
	if set.replays != nil {
		// Other hosts take the settings of the first pair that got as far as having any.
		connected := slices.IndexFunc(set.replays, func(replay pairReplay) bool { return replay.connected })
		set.Pair = set.replays[max(connected, 0)].plan
	}
	if set.Fabric, err = replayFabric(run, flags, reached); err != nil {
		return nil, err
	}
	if set.Fabric != nil {
		noteProbes(set.Fabric, reached)
		if err := checkUsed(set.Fabric, set.Len() > len(set.Fabric.Tests)); err != nil {
			return nil, err
		}
	}
	if set.Len() == 0 {
		return nil, errors.New("the run has no tests")
	}
	return set, checkReached(flags, reached)
}

// pairReplay is the tests that one pair of launched hosts ran, with the settings that it used.
type pairReplay struct {
	hosts     result.HostPair
	plan      Plan
	connected bool
}

// addReplay adds the tests between two hosts that repeat old.
func (s *Set) addReplay(old result.Test, tests Plan) {
	if old.Pair == nil {
		s.Pair = s.Pair.joined(tests)
		return
	}
	at := slices.IndexFunc(s.replays, func(replay pairReplay) bool { return replay.hosts == *old.Pair })
	if at < 0 {
		at = len(s.replays)
		s.replays = append(s.replays, pairReplay{hosts: *old.Pair})
	}
	replay := &s.replays[at]
	replay.plan = replay.plan.joined(tests)
	replay.connected = replay.connected || len(old.Rails) > 0
}

// Additions gives a run's tests as they were asked for, to be saved in a suite.
func Additions(run *result.Run) ([]Addition, error) {
	set, err := Replay(run, spec.Spec{})
	if err != nil {
		return nil, err
	}
	var additions []Addition
	for _, test := range slices.Concat(set.Pair, set.Storage) {
		additions = append(additions, Addition{Name: test.Name, Spec: test.Spec})
	}
	if set.Fabric != nil {
		for _, test := range set.Fabric.Tests {
			additions = append(additions, Addition{Name: test.Name, Jobs: test.JobsWithPorts()})
		}
	}
	// A single command's test is better known by its options, as is each path that one cuFile job took.
	named := map[string]bool{}
	for i, addition := range additions {
		if len(additions) == 1 || named[addition.Name] {
			additions[i].Name = ""
		}
		named[addition.Name] = true
	}
	return additions, nil
}

// overridden gives an old test under flags, which may replace its swept values or sweep others.
func (t Test) overridden(k kind, over spec.Spec) (Plan, error) {
	t.Name, t.Swept = t.Swept.Release(t.Name, over)
	t.Spec = t.Spec.Merge(over)
	return t.variants(k, maxTests)
}

// joined adds tests, less those that the plan has: a flag makes the tests of a sweep that it replaces the same.
func (p Plan) joined(tests Plan) Plan {
	for _, test := range tests {
		isSame := func(known Test) bool {
			return known.Name == test.Name && slices.Equal(known.Spec.Args(), test.Spec.Args())
		}
		if !slices.ContainsFunc(p, isSame) {
			p = append(p, test)
		}
	}
	return p
}

func replayStorage(old Test, over spec.Spec) (Plan, error) {
	tests, err := old.overridden(storageKind, over)
	for _, test := range tests {
		if err := storageKind.validate(test.Spec); err != nil {
			return nil, fmt.Errorf("%w (in the test %.60q)", err, test.Name)
		}
	}
	return tests, err
}

func replayPair(old result.Test, repeats int, over spec.Spec) (Plan, error) {
	if old.Spec.Validate() != nil {
		return nil, fmt.Errorf("the result does not say enough of %.60q to run it; run its own command again", old.Name)
	}
	asked := Test{Name: old.OwnName(), Spec: old.Spec, Swept: old.Swept}
	if !spec.Repeat.In(old.Spec) && repeats > 1 {
		asked.Spec = spec.Repeat.Set(asked.Spec, repeats)
	}
	tests, err := asked.overridden(pairKind, over)
	for i, test := range tests {
		tests[i].Steps = pinnedSteps(old, test.Spec, over)
		for _, step := range tests[i].Steps {
			if err := step.Validate(); err != nil {
				return nil, fmt.Errorf("%w (in the test %.60q, with its saved settings)", err, test.Name)
			}
		}
	}
	return tests, err
}

// pinnedSteps has a spec for each stretch of sizes that shared their settings.
func pinnedSteps(old result.Test, asked, flags spec.Spec) []spec.Spec {
	varied := func(size uint64) bool {
		holds := func(setting result.Setting) bool { return slices.Contains(setting.Sizes, size) }
		return slices.ContainsFunc(old.Settings, holds)
	}
	sizes := asked.Sizes()
	if !spec.Size.In(flags) && slices.ContainsFunc(sizes, varied) {
		// A sweep may have been cut to what the device holds.
		sizes = slices.DeleteFunc(slices.Clone(sizes), func(size uint64) bool { return !varied(size) })
	}
	var pins []spec.Spec
	var stretches [][]uint64
	for _, size := range sizes {
		at := pinned(old, size, flags)
		if last := len(pins) - 1; last >= 0 && slices.Equal(at.Args(), pins[last].Args()) {
			stretches[last] = append(stretches[last], size)
		} else {
			pins = append(pins, at)
			stretches = append(stretches, []uint64{size})
		}
	}
	steps := make([]spec.Spec, len(pins))
	for i := range steps {
		steps[i] = pins[i].Merge(asked.Without(spec.Tuned.Option, spec.Repeat.Option))
		if len(steps) > 1 {
			steps[i] = spec.Size.Set(steps[i], stretches[i])
		}
	}
	return steps
}

// pinned holds the options that a test resolved at one size.
func pinned(old result.Test, size uint64, flags spec.Spec) (pins spec.Spec) {
	for _, setting := range old.Settings {
		if setting.Host != "" || setting.Sizes != nil && !slices.Contains(setting.Sizes, size) {
			continue
		}
		// Some settings are no option, such as how a Write was noticed.
		if option, err := spec.Lookup(setting.Name); err == nil && option.AppliesTo(old.Spec) {
			pins, _ = pins.Parse(option.Name, setting.Value)
		}
	}
	if spec.Device.In(flags) {
		// These followed from the devices that the flag replaces.
		return pins.Without(spec.MTU.Option, spec.RDMACM.Option, spec.GIDIndex.Option)
	}
	if spec.IsAll(spec.Device.Of(old.Spec)) || spec.IsAll(spec.RemoteDevice.Of(old.Spec)) {
		return pins // a rail that was left out then is to be tried again
	}
	var near, far []spec.DeviceName
	for _, rail := range old.Rails {
		near = append(near, spec.DeviceName{Name: rail.Client.Device, Port: rail.Client.Port})
		far = append(far, spec.DeviceName{Name: rail.Server.Device, Port: rail.Server.Port})
	}
	if len(near) > 0 && !spec.Port.In(flags) {
		pins = spec.RemoteDevice.Set(spec.Device.Set(pins, near), far)
	}
	return pins
}
