// Package spectest writes specs briefly, for tests.
package spectest

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// Failer is a *testing.T, or a property test's stand-in for one.
type Failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// Of reads words such as "write bw size=8 qps=2".
func Of(t Failer, words ...string) (s spec.Spec) {
	t.Helper()
	for word := range strings.FieldsSeq(strings.Join(words, " ")) {
		name, value, named := strings.Cut(word, "=")
		if !named {
			name = spec.Verb.Name
			value = word
			if slices.Contains(spec.Measure.Choices, word) {
				name = spec.Measure.Name
			}
		}
		var err error
		if s, err = s.Parse(name, value); err != nil {
			t.Fatalf("%s: %v", word, err)
		}
	}
	return s
}
