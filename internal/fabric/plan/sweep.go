package plan

import (
	"slices"

	"stride/internal/spec"
)

// variants gives the test once for each combination of its jobs' swept values, or else once. Every job is
// named after all of the values, so that one job's slowdown can be read against another's load.
func (t Test) variants(most int) ([]Test, error) {
	sweeps, err := t.sweeps()
	if err != nil {
		return nil, err
	}
	choices, err := sweeps.Choices(most)
	if err != nil {
		return nil, t.Jobs[0].locate(err)
	}
	tests := make([]Test, len(choices))
	for i, choice := range choices {
		test := t
		test.Jobs = slices.Clone(t.Jobs)
		for n := range test.Jobs {
			test.Jobs[n].choose(choice)
		}
		if err := test.complete(); err != nil {
			return nil, err
		}
		tests[i] = test
	}
	return tests, nil
}

// sweeps gathers the options that any job sweeps. Jobs that sweep the same one go through its values together.
func (t Test) sweeps() (all spec.Spec, err error) {
	for _, job := range t.Jobs {
		own := job.Spec.Keeping(job.Spec.Sweeps()...)
		for _, option := range job.Spec.Sweeps() {
			if option.In(all) && option.Text(all) != option.Text(own) {
				return all, job.locate(option.Errorf("jobs that run at once must sweep it over the same values"))
			}
		}
		all = all.Overlay(own)
	}
	return all, nil
}

// choose settles the options that the job sweeps.
func (j *Job) choose(choice spec.Spec) {
	if len(choice.Options()) == 0 {
		return
	}
	j.Name, j.Swept = j.Swept.Choose(j.title(), choice)
	j.Spec = j.Spec.Overlay(choice.Keeping(j.Spec.Sweeps()...))
}

// addTest adds a test whose jobs have all their options, with its sweeps expanded.
func (p *Plan) addTest(test Test) error {
	variants, err := test.variants(min(maxTests, maxJobs/len(test.Jobs)))
	if err != nil {
		return err
	}
	// The first was counted as it was read.
	for _, variant := range variants[1:] {
		for _, job := range variant.Jobs {
			if err := p.extent.addJob(&job); err != nil {
				return err
			}
		}
	}
	p.Tests = append(p.Tests, variants...)
	return nil
}
