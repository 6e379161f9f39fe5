package suite

import (
	"fmt"

	"stride/internal/spec"
)

// Sweep gives a pair or storage test of the command line once for each combination of its swept values.
func Sweep(asked spec.Spec) (*Set, error) {
	k := kindOfSpec(asked)
	if spec.Duration.Of(asked) == spec.Forever {
		return nil, spec.Duration.Errorf("forever cannot be swept, since the next value would never start")
	}
	tests, err := Test{Name: k.title(asked), Spec: asked}.variants(k, maxTests)
	if err != nil {
		return nil, err
	}
	points := 0
	for _, test := range tests {
		if err := k.validate(test.Spec); err != nil {
			return nil, fmt.Errorf("%w (in the test %.60q)", err, test.Name)
		}
		points += test.Points()
	}
	if points > maxPoints {
		return nil, asked.Sweeps()[0].Errorf("the sweep has %d points, repeats included, and the limit is %d",
			points, maxPoints)
	}
	if k == storageKind {
		return &Set{Storage: tests}, nil
	}
	return &Set{Pair: tests}, nil
}

// variants gives the test once for each combination of its swept values, or else once. Each has one step.
func (t Test) variants(k kind, most int) (Plan, error) {
	choices, err := t.Spec.Choices(most)
	if err != nil {
		return nil, err
	}
	tests := make(Plan, len(choices))
	for i, choice := range choices {
		test := t
		test.Name, test.Swept = t.Swept.Choose(t.Name, choice)
		test.Spec = t.Spec.Overlay(choice)
		if k == storageKind {
			test.Spec = withStorageSizes(test.Spec)
		}
		test.Steps = []spec.Spec{test.Spec.Without(spec.Repeat.Option)}
		tests[i] = test
	}
	return tests, nil
}
