package suite

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// numbers spells out count numbers, from 1 and step apart.
func numbers(count, step int) string {
	words := make([]string, count)
	for i := range words {
		words[i] = strconv.Itoa(1 + i*step)
	}
	return strings.Join(words, ",")
}

func TestLimitsOnBothSides(t *testing.T) {
	for _, c := range []struct {
		want  string
		most  int
		suite func(n int) string
	}{
		{"2048 tests", 2048, func(n int) string { return "tests:\n" + strings.Repeat("- write bw\n", n) }},
		{"2048 tests", 1024, func(n int) string {
			return "tests: [write bw]\nmatrix: {sl: [1, 2], qps: [" + numbers(n, 1) + "]}"
		}},
		{"20000 points", 5000, func(n int) string { return fmt.Sprintf("repeats: %d\nsize: 2,4\ntests: [read bw, send bw]", n) }},
		{"2048 bytes", 2042, func(n int) string { // and " qps=1"
			return "tests: [{test: read bw, matrix: {qps: [1]}, name: " + strings.Repeat("x", n) + "}]"
		}},
		{"4 MiB", 4194, func(n int) string { // of 4,194,304 bytes, the options take 10
			return fmt.Sprintf("tests: [{test: read bw, repeats: %d, name: %s}]", n, strings.Repeat("x", 1000))
		}},
		{"8192 combinations", 63, func(n int) string { // 64 tests of 128 each
			return "matrix: {window: [" + numbers(128, 1) + "]}\ntests:\n- send bw\n" + strings.Repeat("- send lat\n", n)
		}},
		{"350000 for a suite", 349_999, func(n int) string { return "tests: [write bw]" + strings.Repeat("\n", n) }},
	} {
		if _, err := Parse("f", []byte(c.suite(c.most))); err != nil {
			t.Errorf("at the limit of %s: %v", c.want, err)
		}
		if _, err := Parse(
			"f",
			[]byte(c.suite(c.most+1)),
		); err == nil ||
			!strings.Contains(err.Error(), "limit of "+c.want) {
			t.Errorf("past the limit of %s: got %v", c.want, err)
		}
	}
}

func TestLongListsAreNotMultiplied(t *testing.T) {
	matrix := "\ntests: [write bw]\nmatrix: {qps: [" + numbers(2048, 1) + "]}"
	s, err := Parse("f", []byte("flow_label: 0-65535"+matrix))
	if err != nil {
		t.Fatal(err)
	}
	plan, _ := pairPlan(s, spec.Spec{})
	first := spec.FlowLabel.Of(plan[0].Spec)
	last := spec.FlowLabel.Of(plan[2047].Spec)
	if len(first) != 65536 || &first[0] != &last[0] {
		t.Errorf("the tests do not share their %d labels", len(first))
	}
	_, err = pairPlan(s, spectest.Of(t, "flow-label="+numbers(2000, 2)))
	if err == nil || !strings.Contains(err.Error(), "limit of 4 MiB") {
		t.Errorf("a flag's list: got %v", err)
	}
	// Each value is 256 runs of 255 labels, and about 380 KB when spelled out.
	values := make([]string, 50)
	for i := range values {
		values[i] = `"` + strings.Repeat("10000-10254,", 256) + strconv.Itoa(i) + `"`
	}
	_, err = Parse("f", []byte("tests: [write bw]\nmatrix: {flow_label: ["+strings.Join(values, ",")+"]}"))
	if err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") {
		t.Errorf("a matrix of ranges: got %v", err)
	}
}

func TestSpelledOutListsAreOneItemEach(t *testing.T) {
	labels := numbers(65536, 1)
	for format, text := range map[string]string{
		"YAML": "tests:\n" + strings.Repeat("- test: write bw\n  flow_label: "+labels+"\n", 4),
		"JSON": `{"tests": [` + strings.Repeat("{\n\"flow_label\": \""+labels+"\",\n\"test\": \"write bw\"},", 4) + `"read bw"]}`,
	} {
		s, err := Parse("f", []byte(text))
		if err != nil || len(spec.FlowLabel.Of(s.pair.entries[3].options)) != 65536 {
			t.Errorf("%s: %v", format, err)
		}
	}
	_, err := Parse("f", []byte("tests:\n"+strings.Repeat("- flow_label: ["+labels+"]\n", 6)))
	if err == nil || !strings.Contains(err.Error(), "limit of 350000") {
		t.Errorf("lists in brackets: got %v", err)
	}
}

func TestThousandsSeparators(t *testing.T) {
	library := Library{Dir: t.TempDir()}
	path := filepath.Join(library.Dir, "old.yaml")
	if err := os.WriteFile(path, []byte("tests:\n- test: write bw\n  size: 32,768\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	file, _ := library.Find(path)
	if _, err := file.Parse(); err == nil || !strings.Contains(err.Error(), "old.yaml:3: size: 32,768 is a list") {
		t.Errorf("as a file: got %v", err)
	}
	file, _ = library.Find("old")
	s, err := file.Parse()
	if err != nil || len(s.Warnings) != 1 || !slices.Equal(s.pair.entries[0].options.Sizes(), []uint64{32, 768}) {
		t.Fatalf("as a saved suite: got %+v, %v", s, err)
	}
	if _, _, err := file.Edited("", Addition{Spec: spectest.Of(t, "verb=read measure=bw")}); err != nil {
		t.Errorf("adding to it: %v", err)
	}
	s, err = Parse("f", []byte("tests: [write bw]\nmatrix: {size: ['1,500', 8]}"))
	if err != nil || len(s.Warnings) != 1 {
		t.Errorf("a list that may be meant: got %+v, %v", s, err)
	}
	text, _, err := File{Name: "new"}.Edited("", Addition{Spec: spectest.Of(t, "verb=read measure=bw size=32,768")})
	if err != nil || !strings.Contains(string(text), "size: 32, 768\n") {
		t.Errorf("saving: got %s, %v", text, err)
	}
}

func TestPlannedPointsAndSeconds(t *testing.T) {
	for options, want := range map[string]struct {
		points  int
		seconds float64
	}{
		"size=2:8 repeat=5":                 {15, 16.5}, // 1 s and 100 ms each
		"duration=200ms repeat=2":           {2, 0.44},  // a tenth of a short point
		"duration=10 paths=4":               {1, 40.4},
		"duration=200ms warm-up=1 repeat=3": {3, 3.6},
		"iterations=1000 repeat=2":          {2, 0},
	} {
		test := Test{Spec: spectest.Of(t, options)}
		if test.Points() != want.points || math.Abs(test.Seconds()-want.seconds) > 1e-9 {
			t.Errorf("%s: %d points in %v s, want %v", options, test.Points(), test.Seconds(), want)
		}
	}
}
