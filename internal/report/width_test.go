package report

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"stride/internal/result"
)

const (
	longHost   = "gpu-h100-rack017-node042.pod3.cluster-east.research.example.org"
	longDevice = "rocep152s0f0np0v127_storage"
)

func TestLongNamesFit(t *testing.T) {
	recorded := render(t, Result{suiteRun(t, "before", 1, 0.8)}, JSON, Style{})
	recorded = strings.NewReplacer("gpu01", "a"+longHost[1:], "gpu02", longHost, "mlx5_0", longDevice).Replace(recorded)
	run := new(result.Run)
	if err := json.Unmarshal([]byte(recorded), run); err != nil {
		t.Fatal(err)
	}

	fabric := &result.Fabric{
		Ranks:             2,
		Flows:             2,
		CompletionSeconds: 1234.5,
		AlgBandwidth:      12345.6,
		BusBandwidth:      12345.6,
		IdealPercent:      100,
		Fairness:          1,
		FlowTimes:         &result.FlowTimes{Min: 1234, Mean: 1234, P50: 1234, P95: 1234, Max: 1234},
		Heat: &result.HeatMap{
			Hosts: []string{longHost, longHost},
			Cells: []result.HeatCell{{To: 1, Gbps: 1}},
		},
		Labels: []result.QPLabel{{From: longHost + "/" + longDevice, To: longHost + "/" + longDevice}},
	}
	many := new(uint64(1 << 50))
	fabric.Hosts = []result.HostSum{
		{
			Host:           longHost,
			SendGbps:       400,
			PausesReceived: many,
			PausesSent:     many,
			ECNMarks:       many,
			CNPs:           many,
			Retries:        many,
		},
	}
	run.Points = append(run.Points, result.Point{Test: "all-to-all", Repeat: 2, SizeBytes: 16 << 40, Fabric: fabric})
	run.Faults = []result.Fault{
		{
			Kind:       "slow",
			Host:       longHost,
			Device:     longDevice,
			Peer:       longHost,
			PeerDevice: longDevice,
			Message:    longHost + " is slow",
		},
	}
	run.Prechecks = []result.Precheck{
		{Name: "reachable", Status: "fail", Hosts: longHost, Evidence: longHost + " has not joined"},
	}

	text := render(t, Result{run}, Text, Style{Explain: true})
	contains(t, text, "Client a"+longHost[1:], "JCT ms", "Pauses received", "Retries", "Fault 1")
	fits(t, text, Width)
	fits(t, Runs{Groups: []Group{{longHost, []*result.Run{run}}}}.Summary().String(), Width)
}

func TestColumnsWithNoRoomGoBelow(t *testing.T) {
	table := Table{Columns: Columns("Device")}
	row := []string{"mlx5_0"}
	for i := range 40 {
		table.Columns = append(table.Columns, Column{Title: fmt.Sprint("GPU", i)})
		row = append(row, fmt.Sprintf("<%d>", i))
	}
	table.Add(row...)
	text := table.String()
	fits(t, text, Width)
	if strings.Count(text, "<") != 40 || strings.Count(text, "mlx5_0") != strings.Count(text, "Device") {
		t.Errorf("a cell is lost, or a row has no name:\n%s", text)
	}
}

func TestProseWrapsBeforeANameIsBroken(t *testing.T) {
	table := Table{Columns: Columns("Device", "Model", "Driver", "Evidence")}
	prose := strings.Repeat("some words ", 10)
	table.Add("storage_"+longDevice[:23], prose, prose, prose)
	if text := table.String(); !strings.Contains(text, table.Rows[0][0]) {
		t.Error(text)
	}
}

func TestRepeatsThatComeOutAlikeShareARow(t *testing.T) {
	var checks []result.Check
	for repeat := 1; repeat <= 5; repeat++ {
		checks = append(checks, result.Check{
			Test:    "write bw",
			Limit:   "min_bw",
			Repeat:  repeat,
			Verdict: result.Inconclusive,
			Message: "no ceiling",
		})
	}
	checks[3].Verdict = result.Fail
	checks[3].Message = "too slow"
	want := "[[fail write bw min-bw, repeat 4 too slow] [inconclusive write bw min-bw and 3 more repeats no ceiling]]"
	if got := fmt.Sprint(checksTable(checks).Rows); got != want {
		t.Error(got)
	}
}
