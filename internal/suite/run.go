package suite

import (
	"context"
	"slices"

	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Runner runs one test and records it, as a pair.Client does.
type Runner interface {
	Run(ctx context.Context, rec *result.Recorder, test pair.Test) error
}

// Run measures the plan. A test that fails is recorded and not repeated, and the others go on, so
// the only error is ctx's.
func (p Plan) Run(ctx context.Context, runner Runner, rec *result.Recorder) error {
	whole := &stitcher{settings: map[string][]result.Setting{}}
	rec.Watchers = slices.Insert(rec.Watchers, 0, result.Watcher(whole))
	failed := map[string]bool{}
	for test, repeat := range p.Interleaved() {
		for _, step := range test.Steps {
			if failed[test.Name] {
				break
			}
			whole.test, whole.step, whole.repeat = test, step, repeat
			failed[test.Name] = runner.Run(ctx, rec, pair.Test{Name: test.Name, Spec: step, Repeat: repeat}) != nil
			// A test that never started was not shown to the watchers.
			rec.Run.Test(test.Name).Spec = test.Spec
			if ctx.Err() != nil {
				return ctx.Err()
			}
		}
	}
	return nil
}

// Precheck returns the first test's error if this host could run none of them.
func (p Plan) Precheck(check func(spec.Spec) error) (first error) {
	for i, test := range p {
		err := check(test.Steps[0])
		if err == nil {
			return nil
		}
		if i == 0 {
			first = err
		}
	}
	return first
}

// stitcher records a test as it was asked for, although it runs as repeats and steps.
type stitcher struct {
	result.Ignore
	test     Test
	step     spec.Spec
	repeat   int
	settings map[string][]result.Setting
}

func (s *stitcher) TestStarted(_ *result.Run, test *result.Test) {
	test.Spec = s.test.Spec
	for i, setting := range test.Settings {
		if option, err := spec.Lookup(setting.Name); err == nil && option.In(s.step) && !option.In(s.test.Spec) {
			test.Settings[i].Why = "as in the run that this one repeats"
		}
	}
	if len(s.test.Steps) < 2 {
		return
	}
	all := s.settings[test.Name]
	if s.repeat == 1 {
		for _, setting := range test.Settings {
			sizes := setting.Sizes
			if setting.Sizes = nil; sizes == nil {
				sizes = s.step.Sizes()
			}
			for _, size := range sizes {
				all = tuning.AddForSize(all, setting, size)
			}
		}
		s.settings[test.Name] = all
	}
	var sizes []uint64
	for _, step := range s.test.Steps {
		sizes = append(sizes, step.Sizes()...)
	}
	test.Settings = tuning.Generalise(slices.Clone(all), sizes)
}
