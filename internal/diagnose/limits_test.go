package diagnose

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

// streamAt is 1 s of 125,000-byte messages, so that 1,000 of them make a Gb/s.
func streamAt(gbps uint64) result.Traffic { return result.Delivered(gbps*1000, 125000, 1) }

func pathsAt(gbps ...uint64) *result.Point {
	point := &result.Point{SizeBytes: 125000, Traffic: streamAt(90)}
	for i, rate := range gbps {
		point.Parts = append(point.Parts, result.Part{UDPPort: 50000 + i, Traffic: streamAt(rate)})
	}
	return point
}

func TestLimitsJudgeAPoint(t *testing.T) {
	probes := func(p99 float64, lost uint64) *result.Point {
		return &result.Point{Traffic: result.Traffic{Messages: 1000, Lost: &lost, Latency: &result.Latency{P99: p99}}}
	}
	for _, c := range []struct {
		option, limit string
		point         *result.Point
		want          result.Verdict
	}{
		{"min-bw", "90Gb/s", &result.Point{Traffic: streamAt(90)}, result.Pass},
		{"min-bw", "12GB/s", &result.Point{Traffic: streamAt(90)}, result.Fail},
		{"min-bw", "90%", &result.Point{Traffic: streamAt(90), CeilingGbps: 98}, result.Pass},
		{"min-bw", "95%", &result.Point{Traffic: streamAt(90), CeilingGbps: 98}, result.Fail},
		{"min-bw", "1%", &result.Point{Traffic: streamAt(90)}, result.Inconclusive},
		{"min-bw", "1Gb/s", &result.Point{Traffic: streamAt(90), Partial: true}, result.Inconclusive},
		{"min-bw", "80Gb/s", pathsAt(100, 70, 100), result.Fail},
		{"min-rate", "91kmsg/s", &result.Point{Traffic: streamAt(90)}, result.Fail},
		{"max-p99", "5us", probes(5000, 0), result.Pass},
		{"max-p99", "5us", probes(5001, 0), result.Fail},
		{"max-p99", "5us", probes(1000, 11), result.Fail},
		{"max-p99", "5us", probes(0, 0), result.Inconclusive},
	} {
		test, err := spec.Spec{}.Parse(c.option, c.limit)
		if checks := Limits(test, c.point); err != nil || len(checks) == 0 || checks[0].Verdict != c.want {
			t.Errorf("--%s %s: got %+v (%v), want %s", c.option, c.limit, checks, err, c.want)
		}
	}
}

func TestLimitMessagesRoundWithoutCrossingTheLimit(t *testing.T) {
	percent := spec.Rate{Value: 90, Unit: spec.PercentOfCeiling}
	rate := spec.Rate{Value: 1e6, Unit: spec.MessagesPerSecond}
	for _, c := range []struct {
		value      float64
		limit      spec.Rate
		unit, want string
	}{
		{4.7941, percent, "% of the ceiling", "4.79% of the ceiling, below the limit of 90%"},
		{89.99612, percent, "% of the ceiling", "89.996% of the ceiling, below the limit of 90%"},
		{90.004, percent, "% of the ceiling", "90% of the ceiling, limit 90%"},
		{1234567.8, rate, " msg/s", "1234568 msg/s, limit 1000000msg/s"},
	} {
		if _, got := AtLeast(c.value, c.limit, c.unit); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestPathFindingsNameTheSlowPorts(t *testing.T) {
	if findings := PathFindings(pathsAt(97, 95, 98, 90), nil); findings != nil {
		t.Errorf("healthy paths gave %+v", findings)
	}
	findings := PathFindings(pathsAt(98, 40, 97, 41), []int{50009})
	if len(findings) != 2 || !strings.Contains(findings[0].Message, "50009 carried nothing") ||
		!strings.Contains(findings[1].Message, "50001,50003") ||
		!strings.Contains(findings[1].Fix, "--udp-port 50001") {
		t.Errorf("got %+v", findings)
	}
}
