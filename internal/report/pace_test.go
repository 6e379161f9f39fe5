package report

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestPartsAndPaceAreShownInEveryFormat(t *testing.T) {
	part := result.Part{Name: "fast", Traffic: result.Delivered(9000, 125000, 2), ActiveGbps: 9, CeilingGbps: 10}
	point := result.Point{Test: "t", Repeat: 1, SizeBytes: 125000, Traffic: part.Traffic, Parts: []result.Part{part}}
	point.Pace = &result.Pace{AskedMessagesPerSecond: 18000, AskedGbps: 18, AchievedPercent: 25}
	run := result.New("")
	run.Points = append(run.Points, point)
	const note = "Paced: asked for 18.00 Gb/s, achieved 4.500 Gb/s (25.0%)."
	for format, wants := range map[Format][]string{
		Text:       {"Own Gb/s", "9.000", "90.0%", "Of asked", note},
		Markdown:   {"Own Gb/s", "90.0%", "asked for 18.00 Gb/s"},
		HTML:       {"asked for 18.00 Gb/s"},
		CSV:        {"active_gbps,asked_messages_per_second,achieved_percent", ",9,,", ",,18000,25"},
		Prometheus: {`stride_pace_ratio{test="t",size_bytes="125000",repeat="1"} 0.25`, `part="fast"} 0.9`},
	} {
		var out strings.Builder
		if err := (Result{Run: run}).Render(&out, format, Style{}); err != nil {
			t.Fatal(err)
		}
		for _, want := range wants {
			if !strings.Contains(out.String(), want) {
				t.Errorf("%s lacks %q:\n%.1500s", format, want, out.String())
			}
		}
	}
}
