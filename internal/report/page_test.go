package report

import (
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func beforeAndAfter(t testing.TB) Runs {
	report := Runs{Groups: []Group{
		{
			"before",
			[]*result.Run{
				suiteRun(t, "before", 18, 0.97),
				suiteRun(t, "before", 19, 0.99),
				suiteRun(t, "before", 20, 0.93),
			},
		},
		{"after", []*result.Run{suiteRun(t, "after", 21, 0.8)}},
	}}
	for day := 1; day < 18; day += 2 {
		report.History = append(report.History, suiteRun(t, "nightly", day, 0.99-float64(day%3)/100))
	}
	return report
}

func TestPageShowsMeansAndTrends(t *testing.T) {
	report := beforeAndAfter(t)
	stranger := suiteRun(t, "elsewhere", 2, 0.5)
	for i := range stranger.Tests {
		stranger.Tests[i].Rails[0].Server.Host = "gpu99"
	}
	report.History = append(report.History, stranger, report.Groups[1].Runs[0])
	page := render(t, report, HTML, Style{})
	contains(t, page,
		"<h2>Fail</h2>",
		"before at 64 B: 29.58 Gb/s, geometric mean of 3 from 28.57 to 30.41",
		"ceiling of before at 64 B: 175.34 Gb/s",
	)
	// Three tests, each with nine earlier runs and the report's four.
	nightly := strings.Count(page, "(nightly)")
	ringed := strings.Count(page, `class="ringed"`)
	if nightly != 27 || ringed != 12 || strings.Contains(page, "elsewhere") {
		t.Errorf("the trends have %d earlier runs and %d of the report's", nightly, ringed)
	}
}

func TestPageNeverPoolsUnlikePoints(t *testing.T) {
	plain := suiteRun(t, "x", 1, 1)
	other := suiteRun(t, "x", 2, 1)
	other.Tests[0].Spec = spectest.Of(t, "write bw qps=2")
	for i := range other.Points {
		if point := &other.Points[i]; point.Latency != nil {
			point.Latency.Kind = "completion"
		} else if point.Parts != nil {
			point.Verified = true
		}
	}
	page := render(t, Runs{Groups: []Group{{"x", []*result.Run{plain, other}}}}, HTML, Style{})
	contains(t, page,
		"--qps 16",
		"--qps 2",
		"<h2>send lat, completion</h2>",
		"<h2>send lat, half-round-trip</h2>",
		"<h2>read bw, verified</h2>",
	)
	if strings.Contains(page, "geometric mean of") {
		t.Error("unlike points were pooled")
	}
}

func TestOddRunsRender(t *testing.T) {
	odd := result.New("")
	odd.Points = []result.Point{
		{Test: "nothing"},
		{
			Test:      "bare",
			SizeBytes: 1,
			Traffic:   result.Traffic{Latency: &result.Latency{Histogram: []result.Bucket{{}, {}}}},
		},
		{Test: "one", SizeBytes: 1, Traffic: result.Traffic{Latency: &result.Latency{Min: 1000, P50: 1000, Max: 1000}}},
		{
			Test:      "wild",
			SizeBytes: 1<<64 - 1,
			Traffic:   result.Traffic{BandwidthGbps: 1e300},
			Intervals: []result.Interval{{Start: -1}, {BandwidthGbps: 1e-300}},
		},
		{Test: "wild", SizeBytes: 3, Traffic: result.Traffic{BandwidthGbps: -4}},
	}
	for _, run := range []*result.Run{odd, result.New(""), {}} {
		for _, format := range append(CommonFormats(), Prometheus, JUnit, HTML) {
			text := render(t, Result{run}, format, Style{})
			if strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
				t.Errorf("%s: %s", format, text)
			}
		}
	}
}
