package suite

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func briefly(s spec.Spec) string {
	options, _ := s.Without(spec.Verb.Option, spec.Measure.Option).MarshalJSON()
	return strings.ReplaceAll(string(options), `"`, "")
}

// linesOf gives a line for each test of a set, whatever its kind.
func linesOf(set *Set) string {
	var lines []string
	for _, test := range slices.Concat(set.Pair, set.Storage) {
		lines = append(lines, test.Name+" "+briefly(test.Spec))
	}
	if set.Fabric != nil {
		for _, test := range set.Fabric.Tests {
			var jobs []string
			for _, job := range test.JobsWithPorts() {
				jobs = append(jobs, strings.TrimSpace(job.Name+" "+briefly(job.Spec)+strings.Join(job.Hosts, ",")))
			}
			lines = append(lines, strings.Join(jobs, " + "))
		}
	}
	return strings.Join(lines, "\n")
}

func expanded(text string, flags spec.Spec) string {
	s, err := Parse("f", []byte(text))
	if err != nil {
		return err.Error()
	}
	set, err := s.Expand(flags)
	if err != nil {
		return err.Error()
	}
	return linesOf(set)
}

func TestSharedOptionsReachTheKindsThatTakeThem(t *testing.T) {
	for _, c := range []struct{ text, flags, want string }{
		{"threads: 2\nhosts: a,b\nlimits: {min_bw: 9%}\ndefaults: {size: 4K, dir: /d}\ntests: [incast, gds bench, send lat]", "",
			"send lat {repeat:5,size:4K,threads:2}\ngds sequential read {dir:/d,repeat:5,size:4K,threads:2}\n" +
				"{min_bw:9%,pattern:incast,pattern_size:4K}a,b"},
		{"tests: [read bw, {test: GDS-Bench, dir: /d, write: yes}, {test: incast}]", "qps=2 size=8K repeat=1",
			"read bw {qps:2,repeat:1,size:8K}\ngds sequential write {dir:/d,repeat:1,size:8K,write:true}\n" +
				"{pattern:incast,pattern_size:8K,qps:2,repeat:1}"},
		{"repeats: 1\nmatrix: {qps: [1, 2]}\ntests: [{dir: /d}, incast, {pattern: hpl, qps: 3}]", "",
			"gds sequential read {dir:/d,repeat:1,size:1M}\nincast qps=1 {pattern:incast,qps:1,repeat:1}\n" +
				"incast qps=2 {pattern:incast,qps:2,repeat:1}\n{pattern:hpl,qps:3,repeat:1}"},
		{"test: write bw\ntests: {a: {qps: 2}, b: {pattern: incast, size: 64M, device: x}}", "",
			"a {qps:2,repeat:5}\nb {device:x,pattern:incast,pattern_size:64M}"},
		{"size: 4K\nsenders: 2\ntests: [hpl, incast]", "size=8K", "{pattern:hpl}\n{pattern:incast,pattern_size:8K,senders:2}"},
		{"size: 4K\ntests: [hpl, send bw]", "", "send bw {repeat:5,size:4K}\n{pattern:hpl}"},
		{"pattern: all-reduce\ntests: [{size: 1T}, write bw]", "", "write bw {repeat:5}\n{pattern:all-reduce,pattern_size:1T}"},
	} {
		if got := expanded(c.text, spectest.Of(t, c.flags)); got != c.want {
			t.Errorf("%q with %q: got\n%s\nwant\n%s", c.text, c.flags, got, c.want)
		}
	}
}

func TestMistakesOfEveryKindGetTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"tests:\n- write bw\n- gds bench":                                               "f:3: tests: a storage test needs a folder",
		"tests:\n- dir: /d\n  size: 100":                                                "f:3: size: 100 is not a multiple of 4K",
		"tests:\n- dir: /d\n  limits: {min_bw: 1%}":                                     "f:3: min_bw: storage has no known ceiling",
		"tests:\n- write bw\n- pattern: incast\n  window: 4":                            "f:4: window: does not apply to a fabric test",
		"tests:\n- incast\n- al-to-all":                                                 `f:3: tests: "al-to-all" is not one of`,
		"tests:\n- test: write bw\n  pattern: incast":                                   "f:3: pattern: unknown key",
		"senders: 2\ntests: [write bw, {dir: /d}]":                                      "f:1: senders: unknown key",
		"max_p99: 5us\ntests: [write bw, incast]":                                       "f:1: max_p99: applies to none",
		"size: 4K\ntests: [hpl]":                                                        "f:1: size: applies only to",
		"tests:\n- incast\n- {pattern: hpl, senders: 2}":                                "f:3: senders: applies only to incast",
		"version: 2\ntests: [incast]":                                                   "f:1: version: this stride reads version 1",
		"tests:\n- jobs:\n  - {pattern: hpl, device: a}\n  - {pattern: hpl, device: b}": "f:4: device: jobs that run at once share",
	} {
		if got := expanded(text, spec.Spec{}); !strings.HasPrefix(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	if got := expanded("tests: [incast]", spectest.Of(t, "window=4")); !strings.Contains(got, "applies to none") {
		t.Errorf("a flag that no fabric test takes gave %q", got)
	}
}

func TestEditingByName(t *testing.T) {
	const block = "# top\ntests:\n  # first\n  - write bw\n\n  # second\n  - name: b\n    pattern: incast # why\n  # third\n  - read bw\nrepeats: 2\n"
	added := Addition{Name: "n", Spec: spectest.Of(t, "send lat")}
	for _, c := range []struct {
		text, removed string
		additions     []Addition
		want          string
	}{
		{block, "b", nil, "# top\ntests:\n  # first\n  - write bw\n\n  # second\n  # third\n  - read bw\nrepeats: 2\n"},
		{block, "read bw", []Addition{added}, strings.Replace(block, "- read bw", "- name: n\n    test: send lat", 1)},
		{"tests:\n  a: write bw # why\n  n:\n    test: read bw\n", "n", []Addition{added}, "tests:\n  a: write bw # why\n  n:\n    test: send lat\n"},
		{"tests: [write bw, incast, read bw]", "incast", nil, "tests:\n  - write bw\n  - read bw\n"},
		{"tests:\n- &a {name: a, test: read bw}\n- {<<: *a, name: b}\n", "a", nil, "name: b"},
		{block, "c", nil, `has no test named "c"; the nearest is "b"`},
		{"tests: [incast, incast]", "incast", nil, "several tests"},
		{"tests: [incast]", "incast", nil, "is the only test"},
		{"tests: {n: incast, m: hpl}", "m", []Addition{added}, `already has a test named "n"`},
	} {
		text, _, err := File{Path: "f.yaml", Text: []byte(c.text)}.Edited(c.removed, c.additions...)
		if got := string(text) + fmt.Sprint(err); !strings.Contains(got, c.want) {
			t.Errorf("%q without %q: got\n%s\nwant\n%s", c.text, c.removed, got, c.want)
		}
	}
}

func TestReplayOfFabricAndStorageTests(t *testing.T) {
	settings := func(words string) (all []result.Setting) {
		for word := range strings.FieldsSeq(words) {
			name, value, _ := strings.Cut(word, "=")
			all = append(all, result.Setting{Name: name, Value: value})
		}
		return all
	}
	hpl := spectest.Of(t, "pattern=hpl")
	run := &result.Run{Tests: []result.Test{
		{
			Name:     "big: gds random write, bounce",
			Spec:     spectest.Of(t, "size=4K gpu=1"),
			Settings: settings("path=bounce dir=/d file_size=2M"),
		},
		{Name: "alone", Spec: hpl, Settings: settings("tx_depth=32 events=true device=mlx5_1 hosts=n[2-3]")},
		{
			Name: "a",
			Spec: hpl,
		},
		{Name: "b", Spec: hpl},
		{Name: "a together", Spec: hpl},
		{Name: "b together", Spec: hpl},
		{Name: "c together", Spec: hpl},
	}}
	set, err := Replay(run, spectest.Of(t, "repeat=3"))
	if err != nil {
		t.Fatal(err)
	}
	want := `big: gds random write {dir:/d,file_size:2M,gpu:1,path:bounce,random:true,repeat:3,size:4K,write:true}
alone {device:mlx5_1,pattern:hpl,repeat:3}n2,n3
a {pattern:hpl,repeat:3} + b {pattern:hpl,repeat:3}
c together {pattern:hpl,repeat:3}`
	if got, pinned := linesOf(
		set,
	), briefly(
		set.Fabric.Tests[0].Jobs[0].Pinned,
	); got != want ||
		pinned != "{tx_depth:32}" {
		t.Errorf("got\n%s\nwith %s pinned", got, pinned)
	}
	run.Prechecks = []result.Precheck{{}}
	if _, err := Replay(run, spec.Spec{}); !errors.Is(err, ErrNeedsItsCommand) {
		t.Errorf("a run with prechecks gave %v", err)
	}
}
