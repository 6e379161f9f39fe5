package suite

import (
	"slices"
	"strings"

	"stride/internal/fabric/flowlist"
	"stride/internal/fabric/hostlist"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/result"
	"stride/internal/spec"
)

// replayFabric is nil for a run without fabric tests.
func replayFabric(run *result.Run, flags spec.Spec, reached map[*spec.Option]bool) (*fabricplan.Plan, error) {
	tests, err := fabricTests(run)
	if tests == nil || err != nil {
		return nil, err
	}
	for _, test := range tests {
		for i := range test.Jobs {
			job := &test.Jobs[i]
			job.Name, job.Swept = job.Swept.Release(job.Name, flags)
			if spec.Device.In(flags) {
				// These followed from the devices that the flag replaces.
				job.Pinned = job.Pinned.Without(spec.MTU.Option, spec.RDMACM.Option)
			}
			if spec.Tuned.In(flags) || spec.NoTune.In(flags) {
				job.Pinned = spec.Spec{}
			}
		}
	}
	// A flag makes the tests of a sweep that it replaces the same.
	seen := map[string]bool{}
	tests = slices.DeleteFunc(tests, func(test fabricplan.Test) bool {
		isRepeat := seen[test.Jobs[0].Name]
		seen[test.Jobs[0].Name] = true
		return isRepeat
	})
	return fabricplan.FromTests(tests, forFabric(flags, reached))
}

// fabricTests gives the tests that a run's fabric jobs were, with what each resolved pinned.
func fabricTests(run *result.Run) ([]fabricplan.Test, error) {
	var tests []fabricplan.Test
	// joined is set while the jobs that ran at once are being put into one test.
	joined := false
	alone := map[string]int{}
	files := flowlist.Files{}
	for _, old := range run.Tests {
		if kindOfSpec(old.Spec) != fabricKind {
			continue
		}
		name, together := strings.CutSuffix(old.Name, fabricplan.TogetherSuffix)
		if place, known := alone[name]; together && known {
			// Such jobs are recorded each alone and then each together, so the first heads the rest.
			if !joined {
				for _, beside := range tests[place+1:] {
					tests[place].Jobs = append(tests[place].Jobs, beside.Jobs...)
				}
				tests = tests[:place+1]
				clear(alone)
				for _, job := range tests[place].Jobs {
					alone[job.Name] = place
				}
			}
			joined = true
			continue
		}
		joined = false
		job, err := fabricJob(run, old)
		if err != nil {
			return nil, err
		}
		if old.FlowList != nil {
			if job.List, err = files.Recorded(old.FlowList); err != nil {
				return nil, err
			}
		}
		// A probe that was never measured beside its load still belongs to that.
		if last := len(tests) - 1; job.Spec.IsProbe() && last >= 0 {
			alone[old.Name] = last
			tests[last].Jobs = append(tests[last].Jobs, job)
			continue
		}
		alone[old.Name] = len(tests)
		tests = append(tests, fabricplan.Test{Name: old.Name, Jobs: []fabricplan.Job{job}})
	}
	return tests, nil
}

func fabricJob(run *result.Run, old result.Test) (job fabricplan.Job, err error) {
	job = fabricplan.Job{Name: old.Name, KeepsName: true, Spec: old.Spec, Swept: old.Swept}
	var settings spec.Spec
	for _, setting := range old.Settings {
		if setting.Name == fabricplan.HostsKey {
			if job.Hosts, err = hostlist.Expand(setting.Value); err != nil {
				return job, err
			}
		} else if setting.Host == "" && setting.Sizes == nil {
			// Some settings are no option, and are passed over.
			settings, _ = settings.Parse(setting.Name, setting.Value)
		}
	}
	if job.Spec.IsProbe() { // its ports and the rest follow from its load
		job.Spec = job.Spec.Without(spec.Verb.Option, spec.Measure.Option)
		return job, nil
	}
	job.Spec = settings.Keeping(fabricplan.Ports...).Merge(job.Spec)
	if !spec.Device.In(job.Spec) && onlyBuiltin(run) {
		job.Spec = spec.Device.Set(job.Spec, builtinDevice)
	}
	job.Pinned = settings.Keeping(fabricplan.Pinnable...)
	return job, nil
}

// onlyBuiltin reports whether a run used no NIC, so that its rerun is to use none.
func onlyBuiltin(run *result.Run) bool {
	for _, host := range run.Hosts {
		for _, device := range host.Devices {
			if device.Name != builtinDevice[0].Name {
				return false
			}
		}
	}
	return len(run.Hosts) > 0
}
