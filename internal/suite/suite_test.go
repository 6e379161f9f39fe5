package suite

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func pairPlan(s *Suite, flags spec.Spec) (Plan, error) {
	set, err := s.Expand(flags)
	if err != nil {
		return nil, err
	}
	return set.Pair, nil
}

// planOf gives a line for each test: its name and its options other than verb and measure.
func planOf(text string, flags spec.Spec) (string, error) {
	s, err := Parse("f", []byte(text))
	if err != nil {
		return "", err
	}
	plan, err := pairPlan(s, flags)
	var lines []string
	for _, test := range plan {
		options, _ := test.Spec.Without(spec.Verb.Option, spec.Measure.Option).MarshalJSON()
		lines = append(lines, test.Name+" "+strings.ReplaceAll(string(options), `"`, ""))
	}
	return strings.Join(lines, "\n"), err
}

func TestPlans(t *testing.T) {
	for _, c := range []struct{ text, flags, want string }{
		{"tests: [write bw, ib_write_bw]", "", "write bw {repeat:5}\nwrite bw #2 {repeat:5}"},
		{"Repeats: '2'\nTESTS:\n  big: {Verb: Write, Measure: BW, Size: 64 KiB}", "", "big {repeat:2,size:64K}"},
		{"defaults: {size: 4K, duration: 2}\nlimits: {min_bw: 90%, max_p99: 5us}\ntests: [{test: atomic bw, iterations: 1e3}, send lat]", "",
			"atomic bw {iterations:1000,min_bw:90%,repeat:5}\nsend lat {duration:2s,max_p99:5µs,repeat:5,size:4K}"},
		{"matrix: {verb: [write, read]}\ntests: [{measure: bw, matrix: {qps: [1, 4]}}]", "",
			"write bw qps=1 {qps:1,repeat:5}\nwrite bw qps=4 {qps:4,repeat:5}\nread bw qps=1 {qps:1,repeat:5}\nread bw qps=4 {qps:4,repeat:5}"},
		{"matrix: {window: [8, 64]}\ntests: [send lat, {test: send bw, window: 2}]", "", "send lat {repeat:5}\nsend bw {repeat:5,window:2}"},
		{"tests: [{test: write bw, iterations: 9, repeats: 2, matrix: {qps: [1, 4]}}, send lat]", "qps=8 duration=1 repeat=3 min-bw=9%",
			"write bw qps=8 {duration:1s,min_bw:9%,qps:8,repeat:3}\nsend lat {duration:1s,qps:8,repeat:3}"},
		{"matrix: {device: [soft0, default]}\ntests: [write bw]", "device=mlx5_0 gid-index=3",
			"write bw device=soft0 {device:soft0,repeat:5}\nwrite bw device=mlx5_0 {device:mlx5_0,gid_index:3,repeat:5}"},
	} {
		if got, err := planOf(c.text, spectest.Of(t, c.flags)); got != c.want || err != nil {
			t.Errorf("%q with %q: got %v\n%s\nwant\n%s", c.text, c.flags, err, got, c.want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"tests:\n- test: write bw\n  sise: 4":                             `f:3: sise: unknown key; the nearest is "size"`,
		"default:\n  qps: 1\ntests: [write bw]":                           `f:1: default: unknown key; the nearest is "defaults"`,
		"tests:\n- test: write bw\n  limits:\n    min_bandw: 1%":          `f:4: min_bandw: unknown key; the nearest is "min_bw"`,
		"tests:\n- test: write bw\n  matrix:\n    qp: [1]":                `f:4: qp: unknown key; the nearest is "qps"`,
		"tests:\n- test: write bw\n  matrix:\n    qps:\n    - 1\n    - 0": `f:6: qps: "0" is not a whole number`,
		"tests:\n- test: write bw\n  qps: 1\n  matrix: {qps: [2]}":        "f:4: qps: qps is already given on line 3",
		"tests:\n- test: write bw\n  matrix: {size: [1K, 1024]}":          "f:3: size: 1K is listed twice",
		"tests:\n- test: wirte bw":                                        `f:2: test: "wirte" is not one of send, write`,
		"tests:\n- size: 4":                                               "f:2: tests: a test needs a verb",
		"tests:\n- test: write lat\n  min_bw: 9%":                         "f:3: min_bw: applies only to bw tests",
		"limits:\n  max_p99: 5us\ntests: [write bw]":                      "f:2: max_p99: applies to none",
		"defaults:\n  connection: UD\ntests: [read bw]":                   "f:2: connection: UD carries only send",
		"duration: forever\ntests: [read bw]":                             "f:1: duration: a suite's tests must end",
		"tests:\n- {name: a, test: read bw}\n- {name: a, test: send bw}":  `f:3: tests: the test on line 2 is named "a" too`,
		"version: 2\nnovelty: 1":                                          "f:1: version: this stride reads version 1",
		"repeats: 3":                                                      `needs "tests:"`,
		"tests: []":                                                       "the list is empty",
		"repeats: 10000\nsize: 2:8M\ntests: [read bw]":                    "limit of 20000 points",
		"tests: [read bw]\nmatrix: {qps: [1,2,3,4,5,6,7], sl: [1,2,3,4,5,6,7], retries: [1,2,3,4,5,6,7], tclass: [1,2,3,4,5,6,7]}": "limit of 2048 tests",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	if _, err := planOf("tests: [write bw]", spectest.Of(t, "max-p99=5us")); err == nil {
		t.Error("a limit that no test can meet was dropped in silence")
	}
}

func TestRepeatsAreInterleaved(t *testing.T) {
	got := ""
	for test, repeat := range (Plan{{Name: "a", Spec: spectest.Of(t, "repeat=2")}, {Name: "b", Spec: spectest.Of(t, "repeat=3")}}).interleaved() {
		got += fmt.Sprint(test.Name, repeat, " ")
	}
	if got != "a1 b1 a2 b2 b3 " {
		t.Errorf("got %q", got)
	}
}

func TestExtendingKeepsWhatWasThere(t *testing.T) {
	added := spectest.Of(t, "verb=send measure=bw size=2:8M pkey=0x8001")
	for _, c := range []struct{ path, text, kept string }{
		{"f.yaml", "tests:\n- test: write bw # why\n\n# how often\nrepeats: 2\n", "# why"},
		{"f.yaml", "repeats: 2\ntests:\n    # first\n    write bw:\n      test: write bw", "# first"},
		{"f.yaml", "tests: [write bw]\nrepeats: 2\n", "repeats: 2"},
		{"f.yaml", "tests: write bw\nrepeats: 2\n", "repeats: 2"},
		{"f.json", "{\n \"repeats\": 2,\n \"tests\": [\n  \"write bw\"\n ]\n}", `"repeats": 2`},
	} {
		text, _, err := File{Path: c.path, Text: []byte(c.text)}.Edited("", Addition{Name: `a: "b" #c`, Spec: added})
		if err != nil {
			t.Fatalf("%q: %v", c.text, err)
		}
		got, err := planOf(string(text), spec.Spec{})
		want := "write bw {repeat:2}\n" + `a: "b" #c {pkey:32769,repeat:2,size:2,4,8,`
		if err != nil || !strings.HasPrefix(got, want) || !strings.Contains(string(text), c.kept) {
			t.Errorf("%q became\n%s\nwhich gives %q, %v", c.text, text, got, err)
		}
	}
}

func TestRenderedReadsTheSame(t *testing.T) {
	const text = "description:\ntest: write bw\ntests:\n  'null': {size: '2:8', bidirectional: true}\n  '007': {matrix: {qps: [1, 4]}}\n  '<a>: \"#': {}\n"
	want, err := planOf(text, spec.Spec{})
	if err != nil {
		t.Fatal(err)
	}
	s, _ := Parse("f", []byte(text))
	for _, asJSON := range []bool{false, true} {
		rendered, _ := s.Rendered(asJSON)
		if got, err := planOf(
			string(rendered),
			spec.Spec{},
		); got != want || err != nil ||
			json.Valid(rendered) != asJSON {
			t.Errorf("%s\ngives %q, %v", rendered, got, err)
		}
	}
}

func TestSavesAtOnceAllArrive(t *testing.T) {
	library := Library{t.TempDir()}
	test := spectest.Of(t, "verb=send measure=bw")
	var savers sync.WaitGroup
	for range 8 {
		savers.Go(func() {
			if _, err := library.Update("mine", func(file File) ([]byte, error) {
				text, _, err := file.Edited("", Addition{Spec: test})
				return text, err
			}); err != nil {
				t.Error(err)
			}
		})
	}
	savers.Wait()
	file, _ := library.Named("mine")
	if plan, err := planOf(string(file.Text), spec.Spec{}); err != nil || strings.Count(plan, "send bw") != 8 {
		t.Errorf("got %s, %v", plan, err)
	}
}

func TestANameCannotLeaveTheFolder(t *testing.T) {
	dir := t.TempDir()
	outside := filepath.Join(dir, "outside.yaml")
	if err := os.WriteFile(outside, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	library := Library{filepath.Join(dir, "suites")}
	for _, name := range []string{"../outside", filepath.Join(dir, "outside"), "", ".", "..", `..\outside`, "-x", "a\nb", "a.yaml"} {
		_, err := library.Update(name, func(File) ([]byte, error) { return []byte("x"), nil })
		if err == nil || library.Remove(name) == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}

func TestBuiltInSuitesParse(t *testing.T) {
	names := Library{}.Names()
	if strings.Join(names, " ") != "acceptance ethernet-study osu quick tcp-vs-rdma" {
		t.Errorf("got %v", names)
	}
	for _, name := range names {
		file, _ := Library{}.Named(name)
		if _, err := file.Parse(); err != nil {
			t.Error(err)
		}
	}
}

func TestPrecheckReachesALimitAfterATestThatCanRun(t *testing.T) {
	s, err := Parse("f", []byte("tests: [write lat, read lat, {test: write bw, min_bw: 1Gb/s}]"))
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := pairPlan(s, spec.Spec{})
	refusal := errors.New("refused")
	for name, c := range map[string]struct {
		refuses func(spec.Spec) bool
		want    error
	}{
		"the limit":  {spec.MinBandwidth.In, refusal},
		"one verb":   {func(test spec.Spec) bool { return spec.Verb.Of(test) == spec.Write }, nil},
		"every test": {spec.Verb.In, refusal},
	} {
		err := plan.Precheck(func(test spec.Spec) error {
			if c.refuses(test) {
				return refusal
			}
			return nil
		})
		if !errors.Is(err, c.want) {
			t.Errorf("a host that refuses %s: got %v, want %v", name, err, c.want)
		}
	}
}
