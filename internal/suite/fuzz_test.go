package suite

import (
	"fmt"
	"slices"
	"testing"

	"stride/internal/spec"
	"stride/internal/textfile"
	"stride/internal/textfile/tree"
)

func FuzzSuite(f *testing.F) {
	for _, name := range (Library{}).Names() {
		file, _ := Library{}.Named(name)
		f.Add(string(file.Text))
	}
	f.Add(`defaults: &d {size: [4K, 1M], limits: {min_bw: 1Gb/s}}
tests:
  pair: {test: ib_write_bw, matrix: {qps: [default, "1:4"]}}
  disk: {test: gds bench, dir: here, <<: *d}
  ring: {jobs: [{pattern: all-reduce, hosts: "n[1-4]"}, {pattern: incast}]}
`)
	f.Fuzz(func(t *testing.T, text string) {
		root, err := tree.Parse("f", []byte(text), textfile.Suite)
		if err != nil || namesFlows(root) {
			return
		}
		s, err := Parse("f", []byte(text))
		if err != nil {
			return
		}
		want := expandedTests(t, s)
		for _, asJSON := range []bool{false, true} {
			written, _ := s.Rendered(asJSON)
			again, err := Parse("f", written)
			if err != nil {
				t.Fatalf("it is written as\n%s\nwhich is refused: %v", written, err)
			}
			if got := expandedTests(t, again); !slices.Equal(got, want) {
				t.Fatalf("it is written as\n%s\nwhich has the tests %q, not %q", written, got, want)
			}
		}
	})
}

// namesFlows keeps the fuzzer from opening whatever file it spells. Flow lists have a fuzzer of their own.
func namesFlows(node *tree.Node) bool {
	return tree.SameKey(node.Key, "flows") || slices.ContainsFunc(node.Children, namesFlows)
}

func expandedTests(t *testing.T, s *Suite) []string {
	t.Helper()
	set, err := s.Expand(spec.Spec{})
	if err != nil || set.Len() == 0 {
		t.Fatalf("the suite was accepted, and has no tests: %v", err)
	}
	tests := slices.Concat(set.Pair.unstarted(), set.Storage.unstarted())
	if set.Fabric != nil {
		tests = append(tests, unstartedFabric(set.Fabric)...)
	}
	var lines []string
	for _, test := range tests {
		lines = append(lines, fmt.Sprint(test.Name, test.Spec.Args(), test.Settings))
	}
	return lines
}
