package suite

import (
	"errors"
	"fmt"
	"slices"

	"stride/internal/result"
	"stride/internal/spec"
)

// Replay is the plan that measures a run again with the settings that it used. Flags override them.
func Replay(run *result.Run, flags spec.Spec) (Plan, error) {
	var plan Plan
	p := planner{reached: map[*spec.Option]bool{}}
	repeats := map[string]int{}
	for _, point := range run.Points {
		repeats[point.Test] = max(repeats[point.Test], point.Repeat)
	}
	for _, old := range run.Tests {
		if old.UnknownOptions != "" {
			return nil, fmt.Errorf("%.60q ran with %.100q, which this stride does not have", old.Name, old.UnknownOptions)
		}
		if old.Spec.Validate() != nil {
			return nil, fmt.Errorf("%.60q is not a test between two hosts; run its own command again", old.Name)
		}
		over := p.applicable(flags, old.Spec.Merge(flags))
		test := Test{Name: old.Name, Spec: old.Spec}
		if !spec.Repeat.In(old.Spec) && repeats[old.Name] > 1 {
			test.Spec = spec.Repeat.Set(test.Spec, repeats[old.Name])
		}
		test.Spec = test.Spec.Merge(over)
		test.Steps = pinnedSteps(old, test.Spec, over)
		for _, step := range test.Steps {
			if err := step.Validate(); err != nil {
				return nil, fmt.Errorf("%w (in the test %.60q, with its saved settings)", err, old.Name)
			}
		}
		plan = append(plan, test)
	}
	if len(plan) == 0 {
		return nil, errors.New("the run has no tests")
	}
	return plan, p.checkReached(flags)
}

// pinnedSteps has a spec for each stretch of sizes that shared their settings.
func pinnedSteps(old result.Test, asked, flags spec.Spec) []spec.Spec {
	varied := func(size uint64) bool {
		return slices.ContainsFunc(old.Settings, func(setting result.Setting) bool { return slices.Contains(setting.Sizes, size) })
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
			pins, stretches = append(pins, at), append(stretches, []uint64{size})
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
