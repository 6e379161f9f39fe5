package suite

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"stride/internal/devices"
	fabricplan "stride/internal/fabric/plan"
	"stride/internal/gds"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// Limits that keep a suite's result small enough to read back.
const (
	maxTests  = 2048
	maxPoints = 20_000
	// maxNameBytes includes the values that a matrix adds to a name.
	maxNameBytes = 2048
	// maxTextBytes bounds what a result repeats of the file: each test's options, and its name in each point.
	maxTextBytes = 4 << 20
)

// maxCombinations bounds the work on matrices whose combinations turn out to be the same test.
const maxCombinations = 4 * maxTests

var builtinDevice = []spec.DeviceName{{Name: devices.Builtin}}

// Test is one pair or storage test.
type Test struct {
	Name string
	// Spec includes the number of repeats.
	Spec spec.Spec
	// Steps is what one repeat runs: several specs where settings are pinned size by size.
	Steps []spec.Spec
	// Swept holds the test's values of a matrix or sweep.
	Swept spec.Swept
	// Side is the test's value of the suite's SideBySide option, or empty.
	Side string
	// First is done before any test of the plan is measured.
	First First
}

// Plan is pair tests, or storage tests, with their matrices expanded.
type Plan []Test

// expand notes in reached the options that apply to some test, and in names the line of each test.
func (s *Suite) expand(
	part section,
	flags spec.Spec,
	reached map[*spec.Option]bool,
	names map[string]int,
) (Plan, error) {
	p := planner{suite: s, shared: part.shared, flags: flags, names: names, uses: map[string]int{}, reached: reached}
	for _, e := range part.entries {
		if err := p.expand(e); err != nil {
			return nil, err
		}
	}
	if s.SideBySide != nil && p.shared.kind == pairKind && !p.varied {
		return nil, s.root.Get("side_by_side").Errorf("no matrix varies %s", s.SideBySide.Key())
	}
	return p.plan, nil
}

// planner expands the tests of one kind.
type planner struct {
	suite  *Suite
	shared layer
	flags  spec.Spec
	plan   Plan
	// names gives the line of the test that took each name.
	names map[string]int
	// uses counts the numbers that were tried after each name, as in "write bw #2".
	uses map[string]int
	// reached holds the options that apply to some test.
	reached map[*spec.Option]bool
	varied  bool

	// These count towards the limits.
	points, combinations, textBytes int
}

// expand adds a test for each combination of the entry's axes, the last one varying fastest.
func (p *planner) expand(e entry) error {
	var axes []tree.Axis
	for _, a := range p.shared.matrix {
		if e.nodes[a.Option] == nil {
			axes = append(axes, a)
		}
	}
	axes = append(axes, e.matrix...)
	total := 1
	for _, a := range axes {
		total = min(total*len(a.Values), maxTests+1)
	}
	if len(p.plan)+total > maxTests {
		return e.node.Errorf("the suite grows past the limit of %d tests here", maxTests)
	}
	p.combinations += total
	if p.combinations > maxCombinations {
		return e.node.Errorf(
			"the matrices pass the limit of %d combinations here; move them into the tests that they apply to",
			maxCombinations,
		)
	}
	// Values that a flag overrides, or that do not apply, leave combinations that are the same.
	made := map[string]bool{}
	for n := range total {
		choice := make([]spec.Spec, len(axes))
		for i, a := range slices.Backward(axes) {
			choice[i] = a.Values[n%len(a.Values)]
			n /= len(a.Values)
		}
		if err := p.addVariants(e, p.combine(e, axes, choice), made); err != nil {
			return err
		}
	}
	return nil
}

// addVariants adds a test for each of the values that it sweeps, except those whose names were made before.
func (p *planner) addVariants(e entry, swept Test, made map[string]bool) error {
	variants, err := swept.variants(e.kind, maxTests)
	if err != nil {
		return p.locate(e, swept, err)
	}
	for _, test := range variants {
		if err := p.countText(e, test); err != nil {
			return err
		}
		if made[test.Name] {
			continue
		}
		made[test.Name] = true
		if err := p.add(e, test); err != nil {
			return err
		}
	}
	return nil
}

// combine is the entry's test for one choice of a value on each axis. It may still have sweeps.
func (p *planner) combine(e entry, axes []tree.Axis, choice []spec.Spec) Test {
	shared := p.shared.options
	own := e.options
	flags := p.flags
	for i, a := range axes {
		value := choice[i]
		if a.HasDefault {
			// A flag fills in "default", and leaves the values beside it alone.
			shared = shared.Without(a.Option)
			if a.Option.In(value) {
				flags = flags.Without(a.Option)
			}
		}
		if e.nodes[a.Option] != nil {
			own = own.Overlay(value)
		} else {
			shared = shared.Overlay(value)
		}
	}
	whole := shared.Merge(own).Merge(flags)
	flags = fabricplan.ForDeviceOf(whole, flags)
	defaults := spec.Repeat.Set(spec.Spec{}, defaultRepeats).Merge(p.applicable(shared, whole))
	whole = defaults.Merge(own).Merge(p.applicable(flags, whole))

	test := Test{Spec: whole}
	if e.kind == pairKind {
		test.First = p.suite.first
	}
	words := []string{cmp.Or(e.name, e.kind.title(whole))}
	for i, a := range axes {
		shown := a.Option.In(whole) || !a.Option.In(choice[i])
		inTitle := e.name == "" && (a.Option == spec.Verb.Option || a.Option == spec.Measure.Option)
		if shown && !inTitle && !slices.Contains(whole.Sweeps(), a.Option) {
			words = append(words, a.Option.Key()+"="+a.Text(whole))
			if a.IsSwept() {
				test.Swept = test.Swept.With(a.Option.Key(), a.Option, whole)
			}
		}
		if a.Option == p.suite.SideBySide {
			test.Side = a.Text(whole)
			p.varied = true
		}
	}
	test.Name = strings.Join(words, " ")
	return test
}

// withStorageSizes gives a storage test the sizes that the benchmark will use.
func withStorageSizes(asked spec.Spec) spec.Spec {
	return spec.Size.Set(asked, gds.NewJob("", asked).Spec.Sizes())
}

// countText keeps a long name or list from being multiplied by a matrix.
func (p *planner) countText(e entry, test Test) error {
	if len(test.Name) > maxNameBytes {
		return e.node.Errorf("the name %.40q, with the values of its matrix, is longer than the limit of %d bytes",
			test.Name, maxNameBytes)
	}
	p.textBytes += len(test.Name) * min(test.Points(), maxPoints)
	for _, option := range test.Spec.Options() {
		p.textBytes += len(option.Text(test.Spec))
	}
	if p.textBytes > maxTextBytes {
		return e.node.Errorf(
			"the tests' names and options pass the limit of %d MiB here; shorten the lists or the matrix",
			maxTextBytes>>20,
		)
	}
	return nil
}

func (p *planner) applicable(options, test spec.Spec) spec.Spec {
	return p.shared.kind.applicable(options, test, p.reached)
}

// add checks a test, gives it a name of its own, and counts its points.
func (p *planner) add(e entry, test Test) error {
	if err := e.kind.validate(test.Spec); err != nil {
		return p.locate(e, test, err)
	}
	if e.name == "" {
		for base := test.Name; p.names[test.Name] != 0; {
			p.uses[base]++
			test.Name = fmt.Sprintf("%s #%d", base, p.uses[base]+1)
		}
	}
	if line := p.names[test.Name]; line != 0 {
		return e.node.Errorf("the test on line %d is named %.60q too", line, test.Name)
	}
	p.names[test.Name] = e.node.Line
	if len(p.plan) == maxTests {
		return e.node.Errorf("the suite grows past the limit of %d tests here", maxTests)
	}
	p.points += test.Points()
	if p.points > maxPoints {
		return e.node.Errorf("the suite grows past the limit of %d points here, repeats included", maxPoints)
	}
	p.plan = append(p.plan, test)
	return nil
}

// locate points at the flag or the line that gave the option at fault.
func (p *planner) locate(e entry, test Test, err error) error {
	mistake, ok := errors.AsType[*spec.Error](err)
	if ok && mistake.Option == spec.Dir.Name {
		return e.node.Errorf("%s", mistake.Reason)
	}
	if !ok || mistake.Option == "" {
		return e.node.Errorf(`%v, such as "test: write bw"`, err)
	}
	option, _ := spec.Lookup(mistake.Option)
	node := cmp.Or(e.nodes[option], p.shared.nodes[option], e.node)
	if option.In(p.flags) {
		return fmt.Errorf("%w (in the test %.60q)", err, test.Name)
	}
	return node.Errorf("%s (in the test %.60q)", mistake.Reason, test.Name)
}

// unstarted is the record of the test as it was asked for.
func (t Test) unstarted() result.Test { return result.Test{Name: t.Name, Spec: t.Spec, Swept: t.Swept} }

// Points counts the test's sizes times its repeats.
func (t Test) Points() int { return len(t.Spec.Sizes()) * spec.Repeat.Of(t.Spec) }

// Seconds is how long the test's traffic lasts, warm-up included, or 0 if it has no set time.
func (t Test) Seconds() float64 {
	each := spec.Duration.Of(t.Spec)
	if spec.Count.In(t.Spec) || each == spec.Forever {
		return 0
	}
	warmUp := spec.WarmUp.Of(t.Spec)
	if !spec.WarmUp.In(t.Spec) {
		warmUp = min(warmUp, each/10) // as tuning shortens it
	}
	return (each + warmUp).Seconds() * float64(t.Points()*spec.Paths.Of(t.Spec))
}

// interleaved yields the first repeat of every test, then the second and so on, so that a passing
// disturbance costs each test one sample and no test all of them.
func (p Plan) interleaved() iter.Seq2[Test, int] {
	return func(yield func(Test, int) bool) {
		more := true
		for repeat := 1; more; repeat++ {
			more = false
			for _, test := range p {
				if repeat > spec.Repeat.Of(test.Spec) {
					continue
				}
				more = true
				if !yield(test, repeat) {
					return
				}
			}
		}
	}
}
