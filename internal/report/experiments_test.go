package report

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestWhatExperimentsShowedComesFirstWithItsTrials(t *testing.T) {
	rec := &result.Recorder{Run: result.New("")}
	rec.AddFindings(result.Finding{ID: "cpu-bound", Test: "t"}, result.Finding{
		ID: "cpu-bound", Test: "t", Experiments: []result.Experiment{
			{Description: "new QPs", BandwidthGbps: 0.5, CeilingGbps: 200},
			{Description: "4 QPs", Error: "too many"},
			{Description: "new QPs", BandwidthGbps: 60, CeilingGbps: 200},
			{Description: "host memory", BandwidthGbps: 60},
		},
	})
	const want = "tried: new QPs (0.25%, 30%), 4 QPs (failed), host memory (passed)"
	if got := findingText(Screen{Width: 100}, rec.Run.Findings[0]); !strings.Contains(got, want) {
		t.Errorf("got %q", got)
	}
	table := experimentsTable(rec.Run, "t", Units{})
	if len(rec.Run.Findings) != 2 || len(table.Rows) != 4 || !strings.Contains(table.text(100), "too many") {
		t.Errorf("got %+v of %+v", table, rec.Run.Findings)
	}
}

func TestOnlyAWarmUpThatHadToWaitIsNoted(t *testing.T) {
	for want, warmed := range map[string]result.WarmUp{
		"": {Seconds: 0.25, Settled: new(true)},
		"Warm-up: the rate was steady after 0.26 s.":      {Seconds: 0.26, Settled: new(true)},
		"Warm-up: the rate was still changing after 2 s.": {Seconds: 2, Settled: new(false)},
	} {
		points := []*result.Point{{}, {WarmUp: &result.WarmUp{Seconds: 9}}, {WarmUp: &warmed}}
		if got := warmUpNote(points); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
