package spec

import (
	"slices"
	"strings"
)

// The values of Pattern for jobs that are no built-in pattern. They are not among its choices.
const (
	// FlowList is that of a job whose flows are listed in a file or a suite.
	FlowList = "flow-list"
	// LatencyProbe times round trips of Writes beside other jobs.
	LatencyProbe = "latency"
)

// probeVerbs gives the verb of each pattern that is a latency probe.
var probeVerbs = map[string]string{LatencyProbe: Write, "write-lat": Write, "send-lat": Send, "read-lat": Read}

// IsProbe reports whether a fabric job is a latency probe.
func (s Spec) IsProbe() bool { return probeVerbs[Pattern.Of(s)] != "" }

// AsLatencyTest is a probe with the verb and the measure of a test between two ends.
func (s Spec) AsLatencyTest() Spec {
	return Measure.Set(Verb.Set(s, probeVerbs[Pattern.Of(s)]), Latency)
}

// orOtherJobs extends the built-in patterns. A probe is also known by its test, as in "send lat".
func orOtherJobs(patterns syntax[string]) syntax[string] {
	builtin := patterns.parse
	patterns.parse = func(text string) (string, error) {
		name := strings.Join(strings.Fields(dashed(strings.ToLower(text))), "-")
		name = strings.TrimPrefix(name, "ib-")
		switch {
		case slices.Contains([]string{"lat", "probe", "latency-probe"}, name):
			return LatencyProbe, nil
		case name == FlowList || probeVerbs[name] != "":
			return name, nil
		}
		return builtin(text)
	}
	return patterns
}
