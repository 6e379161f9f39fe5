package diagnose

import (
	"fmt"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
)

// railsAt gives a second's point of rails a, b and on, whose ceiling is 100 Gb/s each.
func railsAt(gbps ...uint64) *result.Point {
	const gigabit = 125_000_000
	point := &result.Point{SizeBytes: gigabit}
	var total uint64
	for i, rate := range gbps {
		name := string(rune('a' + i))
		point.Parts = append(point.Parts, result.Part{
			Name: name, Rail: name, Traffic: result.Delivered(rate, gigabit, 1),
			ActiveSeconds: 1, ActiveGbps: float64(rate), CeilingGbps: 100,
		})
		total += rate
		point.CeilingGbps += 100
	}
	point.Traffic = result.Delivered(total, gigabit, 1)
	return point
}

func TestEachRailIsHeldToTheWholeLimit(t *testing.T) {
	aloneAt := func(gbps float64) map[string]*result.Point {
		return map[string]*result.Point{"b": {Traffic: result.Traffic{BandwidthGbps: gbps}, CeilingGbps: 100}}
	}
	for _, c := range []struct {
		limit string
		point *result.Point
		alone map[string]*result.Point
		want  string
	}{
		{"90Gb/s", railsAt(95, 90), nil, "pass all 2 rails pass, such as b: 90 Gb/s, limit 90Gb/s [] 0"},
		{"90Gb/s", railsAt(95, 89), nil, "fail b: 89 Gb/s, below the limit of 90Gb/s [b] 0"},
		{"90%", railsAt(95, 89, 95), nil, "fail b: 89% of the ceiling, below the limit of 90% [b] 0"},
		{"90%", railsAt(95, 60), aloneAt(90),
			"pass all 2 rails pass, such as b alone: 90% of the ceiling, limit 90% [b] 1"},
		{"90%", railsAt(95, 60), aloneAt(89), "fail b alone: 89% of the ceiling, below the limit of 90% [b] 0"},
	} {
		test := spectest.Of(t, "min-bw="+c.limit)
		check := LimitsOnEachRail(test, c.point, c.alone)[0]
		got := fmt.Sprintf("%s %s %v %d", check.Verdict, check.Message,
			RailsBelowLimits(test, c.point), len(TogetherFindings(test, c.point, c.alone)))
		if got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestAHostThatMatchesMostRailsHasLostANIC(t *testing.T) {
	for matched, want := range map[int]Outcome{1: Warn, 2: Fail} {
		if got := NoCounterpart(HostPort{}, "other", matched, 1).Outcome; got != want {
			t.Errorf("with %d rails matched and one not, got %s", matched, got)
		}
	}
}
