package report

import (
	"strings"
	"testing"

	"stride/internal/result"
)

func TestAMixedSuiteIsShownInOrderAndSummedUpWhole(t *testing.T) {
	var out strings.Builder
	console := NewConsole(&out, &out, Style{})
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{console}}
	for i, name := range []string{"first-pair", "second-pair"} {
		rec.StartTest(result.Test{Name: name, Pair: &result.HostPair{Number: i + 1}})
		rec.AddPoint(bandwidthPoint(name, 65536, 1))
	}
	rec.StartTest(result.Test{Name: "mesh"})
	mesh := result.Point{Test: "mesh", Repeat: 1, SizeBytes: 65536, Fabric: &result.Fabric{Ranks: 3, Flows: 6}}
	mesh.BandwidthGbps = 600
	rec.AddPoint(mesh)
	if err := console.Finish(rec.Run, nil); err != nil {
		t.Fatal(err)
	}
	rows, summary, _ := strings.Cut(out.String(), "Summary")
	second := strings.Index(rows, "second-pair")
	if second < 0 || second > strings.Index(rows, "mesh") {
		t.Errorf("the second pair does not come before the fabric test:\n%s", rows)
	}
	contains(t, summary, "first-pair", "second-pair", "mesh 64K 600.00 Gb/s", "all its flows together")
}

func TestAFaultOfNoHostSaysWhereItLies(t *testing.T) {
	for rail, want := range map[string]string{"2": "rail 2", "all": "every host", "dead": "dead rail"} {
		run := &result.Run{Faults: []result.Fault{{Kind: result.NoPort, Rail: rail}}}
		if got := faultsTable(run).Rows[0][2]; got != want {
			t.Errorf("rail %q reads %q, want %q", rail, got, want)
		}
	}
}
