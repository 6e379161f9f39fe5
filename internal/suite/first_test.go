package suite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"stride/internal/engine"
	"stride/internal/host"
	"stride/internal/pair"
	"stride/internal/result"
	"stride/internal/spec"
)

// narrowNIC has no ceiling and no Write, and sends 8K at most.
type narrowNIC struct {
	Runner
	ran []string
	// verifying is the error of a verified test, by verb.
	verifying map[string]error
}

func (*narrowNIC) Lost() error { return nil }

func (*narrowNIC) Preview(_ context.Context, test spec.Spec) (pair.Preview, error) {
	return map[string]pair.Preview{
		spec.Write: {Lacks: "it cannot write"}, spec.Read: {Largest: 1 << 30}, spec.Send: {Largest: 8192},
	}[spec.Verb.Of(test)], nil
}

func (*narrowNIC) Survey(context.Context, spec.Spec) ([2]host.Facts, error) {
	return [2]host.Facts{}, errors.New("no survey")
}

func (n *narrowNIC) Run(_ context.Context, rec *result.Recorder, test pair.Test) error {
	n.ran = append(n.ran, strings.Join(test.Spec.Args(), " "))
	rec.StartTest(result.Test{Name: test.Name})
	if spec.Verify.Of(test.Spec) {
		return n.verifying[spec.Verb.Of(test.Spec)]
	}
	return nil
}

func TestASuiteFitsChecksAndVerifiesFirst(t *testing.T) {
	const text = "first: [fit, Link, verify]\nrepeats: 1\nsize: [4K, 64K, 1M]\nlimits: {min_bw: 90%}\n" +
		"tests: [write bw, read bw, send bw, read lat]"
	s, err := Parse("f", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := pairPlan(s, spec.Spec{})
	nic := &narrowNIC{verifying: map[string]error{spec.Read: errors.New("no memory"), spec.Send: &engine.VerifyError{}}}
	rec := &result.Recorder{Run: result.New("")}
	if err := plan.Run(t.Context(), nic, rec); err != nil {
		t.Fatal(err)
	}
	got := nic.ran
	for _, check := range rec.Run.Checks {
		got = append(got, fmt.Sprint(check.Test, ": ", check.Limit, " ", check.Verdict))
	}
	for _, finding := range rec.Run.Findings {
		got = append(got, finding.Test+": "+finding.ID)
	}
	const want = `read bw --size 4K,64K,1M --verify
send bw --size 4K,8K --verify
read bw --size 4K,64K,1M --min-bw 90%
send bw --size 4K,8K --min-bw 90%
read lat --size 4K,64K,1M
read bw: link inconclusive
read bw: verify inconclusive
send bw: verify fail
write bw: test-left-out
read bw: no-ceiling
send bw: no-ceiling
send bw: size-fitted
send bw: data-damaged`
	if strings.Join(got, "\n") != want || len(rec.Run.Tests) != 3 {
		t.Errorf("got %d tests, and\n%s", len(rec.Run.Tests), strings.Join(got, "\n"))
	}
}

func TestFirstRefusesAWordThatItDoesNotKnow(t *testing.T) {
	_, err := Parse("f", []byte("tests: [write bw]\nfirst: [link, doctor]"))
	if err == nil || !strings.HasPrefix(err.Error(), `f:2: first: "doctor" is not known`) {
		t.Errorf("got %v", err)
	}
}
