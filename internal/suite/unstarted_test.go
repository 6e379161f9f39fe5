package suite

import (
	"context"
	"errors"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

func TestAKindThatCannotStartIsFailedAndRerun(t *testing.T) {
	parsed, err := Parse("f", []byte(`tests:
  - {name: link, test: write bw}
  - {name: mesh, pattern: all-to-all, size: 64K, device: soft0}
  - jobs:
      - {name: left, pattern: incast, hosts: "n[1-2]"}
      - {name: right, pattern: all-to-all, hosts: "n[3-4]"}
`))
	if err != nil {
		t.Fatal(err)
	}
	set, err := parsed.Expand(spec.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	down := errors.New("n2 is down")
	for lost, wantFailed := range map[string]string{
		"fabric": "mesh, left, right, left together, right together",
		"pair":   "link",
	} {
		record := func(rec *result.Recorder, name string, tests []result.Test) error {
			if name == lost {
				return down
			}
			for _, test := range tests {
				rec.StartTest(test)
			}
			return nil
		}
		runners := Runners{
			Pair: func(_ context.Context, rec *result.Recorder, plan Plan) error {
				return record(rec, "pair", plan.unstarted())
			},
			Fabric: func(_ context.Context, rec *result.Recorder) error {
				return record(rec, "fabric", unstartedFabric(set.Fabric))
			},
		}
		rec := &result.Recorder{Run: result.New("")}
		if err := set.Run(t.Context(), runners, rec); !errors.Is(err, down) {
			t.Errorf("%s: got %v", lost, err)
		}
		var failed []string
		for _, test := range rec.Run.Tests {
			if test.Status == result.Failed && strings.Contains(test.Error, down.Error()) {
				failed = append(failed, test.Name)
			}
		}
		if got := strings.Join(failed, ", "); got != wantFailed {
			t.Errorf("%s: failed %q, want %q", lost, got, wantFailed)
		}
		again, err := Replay(rec.Run, spec.Spec{})
		if err != nil {
			t.Fatal(err)
		}
		if linesOf(again) != linesOf(set) {
			t.Errorf("%s: the rerun has\n%s\nwant\n%s", lost, linesOf(again), linesOf(set))
		}
	}
}

func TestAMistakeThatStopsEveryKindIsToldOnce(t *testing.T) {
	parsed, err := Parse("f", []byte("tests: [{test: write bw}, {pattern: incast}]"))
	if err != nil {
		t.Fatal(err)
	}
	set, err := parsed.Expand(spec.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	runners := Runners{
		Pair:   func(context.Context, *result.Recorder, Plan) error { return errors.New("no such host") },
		Fabric: func(context.Context, *result.Recorder) error { return errors.New("no such host") },
	}
	rec := &result.Recorder{Run: result.New("")}
	err = set.Run(t.Context(), runners, rec)
	if err == nil || err.Error() != "no such host" || len(rec.Run.Tests) > 0 {
		t.Errorf("got %q and the tests %v", err, rec.Run.Tests)
	}
}
