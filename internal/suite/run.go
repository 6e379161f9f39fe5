package suite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/tuning"
)

// Runner runs one test and records it, as a pair.Client does.
type Runner interface {
	Run(ctx context.Context, rec *result.Recorder, test pair.Test) error
	Preview(ctx context.Context, test spec.Spec) (pair.Preview, error)
	Survey(ctx context.Context, test spec.Spec) ([2]host.Facts, error)
	Lost() error
}

// Run measures the plan. A test that fails is recorded and not repeated, and the others go on. Only
// ctx or the loss of the server ends it early, with an error.
func (p Plan) Run(ctx context.Context, runner Runner, rec *result.Recorder) error {
	p = p.prepare(ctx, runner, rec)
	if len(p) == 0 {
		return errors.New("the devices can do none of the suite's verbs; stride probe --detail lists what they can")
	}
	whole := &stitcher{settings: map[string][][]result.Setting{}}
	rec.Watchers = slices.Insert(rec.Watchers, 0, result.Watcher(whole))
	defer func() { rec.Watchers = rec.Watchers[1:] }() // tests of other kinds may follow
	failed := map[string]bool{}
	repeated := map[string]int{}
	lastOfStudy := p.lastOfEachStudy()
	for test, repeat := range p.interleaved() {
		for i, step := range test.Steps {
			if failed[test.Name] {
				break
			}
			whole.test = test
			whole.step = i
			next := pair.Test{Name: test.Name, Spec: step, Repeat: repeat, Swept: test.Swept}
			next.More = i < len(test.Steps)-1 || lastOfStudy[next.Study()] != test.Name
			err := runner.Run(ctx, rec, next)
			failed[test.Name] = err != nil
			// A test that never started was not shown to the watchers.
			rec.Run.Test(test.Name).Spec = test.Spec
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if lost := runner.Lost(); lost != nil && errors.Is(err, lost) {
				return p.abandon(rec, repeated, err)
			}
		}
		repeated[test.Name] = repeat
	}
	return nil
}

// lastOfEachStudy names the tests after which experiments are due: a sweep has them once, at its end.
func (p Plan) lastOfEachStudy() map[string]string {
	last := map[string]string{}
	for _, test := range p {
		last[pair.Test{Name: test.Name, Spec: test.Steps[len(test.Steps)-1], Swept: test.Swept}.Study()] = test.Name
	}
	return last
}

// abandon fails the tests that have repeats left, so that none passes for finished.
func (p Plan) abandon(rec *result.Recorder, repeated map[string]int, cause error) error {
	left := 0
	for _, test := range p {
		if repeated[test.Name] < spec.Repeat.Of(test.Spec) {
			rec.EndTest(test.unstarted(), result.Failed, cause)
			left++
		}
	}
	return fmt.Errorf("%d of %d tests could not finish: %w", left, len(p), cause)
}

// Precheck refuses a plan of which this host could run no test, or whose limits it may not judge.
func (p Plan) Precheck(check func(spec.Spec) error) error {
	var first error
	anyRuns := false
	for _, test := range p {
		step := test.Steps[0]
		limits := step.Only(spec.Judging).Options()
		if anyRuns && limits == nil {
			continue
		}
		err := check(step)
		switch {
		case err == nil && limits != nil:
			return nil
		case err == nil:
			anyRuns = true
		case limits != nil && check(step.Without(limits...)) == nil:
			return err
		}
		first = cmp.Or(first, err)
	}
	if anyRuns {
		return nil
	}
	return first
}

// stitcher records a test as it was asked for, although it runs as repeats and steps.
type stitcher struct {
	result.Ignore
	test Test
	step int
	// settings holds, by test, what each of its steps has used.
	settings map[string][][]result.Setting
}

func (s *stitcher) TestStarted(_ *result.Run, test *result.Test) {
	test.Spec = s.test.Spec
	for i, setting := range test.Settings {
		option, err := spec.Lookup(setting.Name)
		pinned := err == nil && option.In(s.test.Steps[s.step]) && !option.In(s.test.Spec)
		if pinned {
			test.Settings[i].Why = "as in the run that this one repeats"
		}
	}
	if len(s.test.Steps) < 2 {
		return
	}
	if s.step == len(s.settings[test.Name]) {
		s.settings[test.Name] = append(s.settings[test.Name], test.Settings)
	}
	test.Settings = joinSteps(s.test.Steps, s.settings[test.Name])
}

// joinSteps makes one list of the settings that the first steps used. The steps still to come are
// expected to use the same, except for what they pin.
func joinSteps(steps []spec.Spec, used [][]result.Setting) []result.Setting {
	var joined []result.Setting
	var sizes []uint64
	for i, step := range steps {
		sizes = append(sizes, step.Sizes()...)
		for _, setting := range used[min(i, len(used)-1)] {
			if option, err := spec.Lookup(setting.Name); err == nil && i >= len(used) && option.In(step) {
				setting.Value = option.Text(step)
			}
			holds := setting.Sizes
			setting.Sizes = nil
			for _, size := range step.Sizes() {
				if holds == nil || slices.Contains(holds, size) {
					joined = tuning.AddForSize(joined, setting, size)
				}
			}
		}
	}
	return tuning.Generalise(joined, sizes)
}
