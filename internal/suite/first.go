package suite

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"stride/internal/diagnose"
	"stride/internal/engine"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/textfile/tree"
)

// The words of a suite's "first" key, which name the checks that they make too.
const (
	firstFit    = "fit"
	firstLink   = "link"
	firstVerify = "verify"
)

// First is what a suite does about a test before it measures anything.
type First struct {
	// Fit cuts sizes to what the devices hold, and leaves out a verb that they lack.
	Fit bool
	// Link takes doctor's view of the link.
	Link bool
	// Verify runs a bandwidth test once with every byte checked.
	Verify bool
}

func readFirst(node *tree.Node) (first First, err error) {
	if node == nil || node.Kind == tree.Null {
		return first, nil
	}
	words := node.Children
	if node.Kind == tree.Scalar {
		words = []*tree.Node{node}
	}
	for _, word := range words {
		switch strings.ToLower(word.Text) {
		case firstFit:
			first.Fit = true
		case firstLink:
			first.Link = true
		case firstVerify:
			first.Verify = true
		default:
			return first, word.Errorf("%.40q is not known; write a list such as [fit, link, verify]", word.Text)
		}
	}
	return first, nil
}

// Verifies reports whether the test runs once with every byte checked, before it is measured.
func (t Test) Verifies() bool {
	return t.First.Verify && spec.Measure.Of(t.Spec) == spec.Bandwidth && !spec.Verify.Of(t.Spec)
}

// preparation does what a plan's tests ask for first.
type preparation struct {
	runner Runner
	rec    *result.Recorder
	// judged holds the rails whose link has its verdict.
	judged map[string]bool
}

// prepare gives the plan that suits the devices. What goes wrong here is recorded as a check that
// could not be judged, and the test then gives its own account.
func (p Plan) prepare(ctx context.Context, runner Runner, rec *result.Recorder) Plan {
	prep := preparation{runner: runner, rec: rec, judged: map[string]bool{}}
	var suited Plan
	for _, test := range p {
		if prep.suit(ctx, &test) {
			suited = append(suited, test)
		}
	}
	for _, test := range suited {
		if test.Verifies() && ctx.Err() == nil {
			prep.verify(ctx, test)
		}
	}
	return suited
}

// suit looks at a test's ports, and reports whether it is to run.
func (p preparation) suit(ctx context.Context, test *Test) bool {
	if test.First == (First{}) || ctx.Err() != nil {
		return true
	}
	preview, err := p.runner.Preview(ctx, test.Steps[0])
	if err != nil {
		if test.First.Link {
			p.check(ctx, *test, firstLink, result.Inconclusive, err.Error())
		}
		return true
	}
	if test.First.Fit && preview.Lacks != "" {
		p.found(*test, result.Finding{
			ID: "test-left-out", Severity: result.Info, Message: test.Name + " is left out: " + preview.Lacks,
		})
		return false
	}
	p.found(*test, diagnose.UnjudgedFindings(test.Spec, preview.HasCeiling)...)
	if test.First.Fit {
		p.fitSizes(test, preview.Largest)
	}
	if test.First.Link {
		p.checkLink(ctx, *test, preview.Rails)
	}
	return true
}

func (p preparation) fitSizes(test *Test, largest uint64) {
	if largest == 0 || spec.SizeMix.In(test.Spec) || slices.Max(test.Spec.Sizes()) <= largest {
		return
	}
	var sizes []uint64
	for _, size := range test.Spec.Sizes() {
		if fitting := min(size, largest); !slices.Contains(sizes, fitting) {
			sizes = append(sizes, fitting)
		}
	}
	test.Spec = spec.Size.Set(test.Spec, sizes)
	test.Steps = []spec.Spec{test.Spec.Without(spec.Repeat.Option)}
	message := test.Name + " is cut to size " + spec.FormatBytes(largest) + ", the most that the devices take"
	p.found(*test, result.Finding{ID: "size-fitted", Severity: result.Info, Message: message})
}

func (p preparation) checkLink(ctx context.Context, test Test, rails []diagnose.Rail) {
	var ports string
	for _, rail := range rails {
		ports += fmt.Sprintln(rail.Client, rail.Server)
	}
	if p.judged[ports] {
		return
	}
	p.judged[ports] = true
	surveys, err := p.runner.Survey(ctx, test.Steps[0])
	if err != nil {
		p.check(ctx, test, firstLink, result.Inconclusive, err.Error())
		return
	}
	checks := diagnose.LinkChecks(surveys, rails, test.Spec)
	for _, check := range checks {
		if check.Tripped() {
			p.found(test, check.Finding())
		}
	}
	if len(checks) > 0 { // the built-in device has no link of its own
		verdict, message := diagnose.LinkVerdict(checks)
		p.check(ctx, test, firstLink, verdict, message)
	}
}

// verify keeps no point of its run, since that measures the CPU that checks and not the path.
func (p preparation) verify(ctx context.Context, test Test) {
	step := test.Steps[0]
	step = spec.Verify.Set(step.Without(step.Only(spec.Judging).Options()...), true)
	scratch := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{progressTo{rec: p.rec}}}
	err := p.runner.Run(ctx, scratch, pair.Test{Name: test.Name + ", verified", Spec: step, Plain: true})
	var messages uint64
	for _, point := range scratch.Run.Points {
		messages += point.Messages
	}
	switch {
	case err == nil:
		p.check(ctx, test, firstVerify, result.Pass, fmt.Sprintf("every byte of %d messages arrived intact", messages))
	case strings.Contains(err.Error(), engine.VerifyFailed): // it may have crossed from the server as text
		p.found(test, diagnose.DamageFindings(test.Name, err)...)
		p.check(ctx, test, firstVerify, result.Fail, err.Error())
	default:
		p.check(ctx, test, firstVerify, result.Inconclusive, err.Error())
	}
}

// progressTo passes on a run's progress alone.
type progressTo struct {
	result.Ignore
	rec *result.Recorder
}

func (w progressTo) Progress(progress result.Progress) { w.rec.Progress(progress) }

func (p preparation) found(test Test, findings ...result.Finding) {
	for _, finding := range findings {
		finding.Test = test.Name
		p.rec.AddFindings(finding)
	}
}

func (p preparation) check(ctx context.Context, test Test, name string, verdict result.Verdict, message string) {
	if ctx.Err() == nil {
		p.rec.AddChecks(result.Check{Test: test.Name, Repeat: 1, Limit: name, Verdict: verdict, Message: message})
	}
}
