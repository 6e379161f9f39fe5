package result

import (
	"slices"
	"strings"

	"stride/internal/spec"
)

// incidental options do not change what a point measures. They say how long it runs or what is reported of
// it, or the point and its rails record them anyway.
var incidental = []*spec.Option{
	spec.Count.Option, spec.Duration.Option, spec.WarmUp.Option, spec.Repeat.Option, spec.Timeout.Option,
	spec.Interval.Option, spec.Percentiles.Option, spec.NoExperiments.Option,
	spec.Size.Option, spec.PatternSize.Option, spec.Verify.Option, spec.RemoteDevice.Option,
}

// Defining returns the options that change what the test measures. Reports pool, and comparisons line up,
// only points that agree in these.
func (t *Test) Defining() spec.Spec {
	limits := t.Spec.Only(spec.Judging).Options()
	return t.Spec.Without(slices.Concat(incidental, limits)...)
}

// Used returns the value that a setting had at a message size, if the test recorded one.
func (t *Test) Used(name string, size uint64) (value string, recorded bool) {
	for _, setting := range t.Settings {
		if setting.Name == name && setting.HoldsAt(size) {
			return setting.Value, true
		}
	}
	return "", false
}

// HoldsAt reports whether the setting was in force at a message size.
func (s Setting) HoldsAt(size uint64) bool { return s.Sizes == nil || slices.Contains(s.Sizes, size) }

// OtherTraffic describes the traffic that the test's options do not. Tests that differ in it never line up.
func (t *Test) OtherTraffic() string {
	var words []string
	if t.FlowList != nil {
		words = append(words, "list "+t.FlowList.Digest)
	}
	if t.Beside != nil {
		words = append(words, "beside "+strings.Join(t.Beside, " and "))
	}
	return strings.Join(words, ", ")
}
