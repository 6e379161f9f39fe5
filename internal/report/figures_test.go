package report

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/report/chart"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func pageOfRun(run *result.Run) *page {
	return pageOf(Runs{Groups: []Group{{"x", []*result.Run{run}}}}, Style{})
}

// spell writes a figure out, as in "Title: name x=y x=y".
func spell(figure chart.Figure) string {
	var parts []string
	title := ""
	switch figure := figure.(type) {
	case chart.Lines:
		title = figure.Title + " in " + figure.Y.Label
		for _, line := range figure.Series {
			for _, point := range line.Points {
				line.Name += fmt.Sprintf(" %g=%.4g", point.X, point.Y)
			}
			if line.Points != nil {
				parts = append(parts, line.Name)
			}
		}
	case chart.Bars:
		title = figure.Title
		for _, bar := range figure.Bars {
			parts = append(parts, joined(" ", bar.Name, bar.Text, bar.Detail))
		}
	}
	return title + ": " + strings.Join(parts, "; ")
}

// sweptRun has a test for each of the settings, in which every option is a swept one.
func sweptRun(t *testing.T, test string, point func(name string, i int) result.Point, settings ...string) *result.Run {
	rec := newRecorder("", 1)
	for i, words := range settings {
		swept := testOf(t, test+" "+words)
		choice := spectest.Of(t, test+" "+words).Without(spec.Verb.Option, spec.Measure.Option)
		swept.Name, swept.Swept = swept.Swept.Choose(test, choice)
		rec.StartTest(swept)
		rec.AddPoint(point(swept.Name, i))
	}
	return rec.Run
}

func twoSweptOptions(t *testing.T) *result.Run {
	point := func(name string, i int) result.Point {
		return result.Point{
			Test:      name,
			Repeat:    1,
			SizeBytes: 4096,
			Traffic:   result.Traffic{BandwidthGbps: float64(10 + i)},
		}
	}
	return sweptRun(t, "write bw", point,
		"qps=4 tx-depth=8", "qps=4 tx-depth=64", "qps=1 tx-depth=8", "qps=1 tx-depth=64", "qps=2 tx-depth=8")
}

func patternRun(tests ...string) *result.Run {
	rec := newRecorder("", 1)
	for i, name := range tests {
		fabric := &result.Fabric{
			Layout:  result.ByRail,
			Pattern: strings.Fields(name)[0], CompletionSeconds: 0.002 * float64(i+1), BusBandwidth: 40 / float64(i+1),
			IdealPercent: 80, Heat: &result.HeatMap{
				Hosts: []string{
					"a",
					"b",
				},
				Cells: []result.HeatCell{{From: 0, To: 1, Gbps: 400}, {From: 1, To: 0, Gbps: 4}},
			},
		}
		if strings.HasSuffix(name, " together") {
			fabric.Slowdown = 3
		}
		rec.StartTest(result.Test{Name: name})
		traffic := result.Traffic{BandwidthGbps: float64(100 + i)}
		rec.AddPoint(result.Point{Test: name, Repeat: 1, SizeBytes: 1 << 20, Traffic: traffic, Fabric: fabric})
	}
	return rec.Run
}

func TestTheMainChartAnswersTheRunsQuestion(t *testing.T) {
	loaded := func(name string, i int) result.Point { return latencyPoint(name, 40, float64(i+1)) }
	ofSize := func(size uint64) *result.Run {
		return sweptRun(t, "write bw", func(name string, _ int) result.Point {
			return result.Point{
				Test:        name,
				SizeBytes:   size,
				Traffic:     result.Delivered(5e6, size, 1),
				CeilingGbps: 81.84,
			}
		}, "")
	}
	for run, want := range map[*result.Run]string{
		twoSweptOptions(t): "Bandwidth against QPs in Gb/s: " +
			"tx-depth 8 1=12 2=14 4=10; tx-depth 64 1=13 4=11",
		sweptRun(t, "send lat", loaded, "rate=1000msg/s", "rate=9000msg/s"): "Latency against offered load in µs: " +
			"send lat, p50 1000=1.501 9000=3.001; send lat, p99 1000=2.252 9000=9.003",
		// These have their values only in their names, as the first release stored them.
		patternRun("incast senders=1 streams=1", "incast senders=1 streams=2", "incast senders=2 streams=1"): "" +
			"Bandwidth against senders in Gb/s: streams 1 1=100 2=102; streams 2 1=101",
		ofSize(1023):             "Message rate: write bw at 1023 B 5.000 Mmsg/s 50.0% of the ceiling of 10.00 Mmsg/s",
		ofSize(1024):             "Bandwidth: write bw at 1 KiB 40.96 Gb/s 50.0% of the ceiling of 81.84 Gb/s",
		patternRun("hpl"):        "Time of an iteration: hpl at 1 MiB 2.000 ms the ideal is 1.600 ms",
		patternRun("all-reduce"): "Bus bandwidth: all-reduce at 1 MiB 40.00 GB/s busbw 80.0% of the ceiling of 50.00 GB/s busbw",
		patternRun("hpl qps=1", "hpl qps=1 together", "hpl qps=2", "hpl qps=2 together"): "" +
			"Interference against QPs in times as long as alone: hpl together 1=3 2=3",
		sweptRun(t, "write bw", func(name string, i int) result.Point {
			size := uint64(64) << (10 * i)
			return result.Point{Test: name, SizeBytes: size, Traffic: result.Delivered(1e6, size, 1)}
		}, "size=64", "size=64K"): "Bandwidth against size in Gb/s: write bw 64=0.512 65536=524.3",
		patternRun("halo3d", "all-to-all", "halo3d together", "all-to-all together"): "Interference: " +
			"halo3d, alone 2.000 ms; halo3d, together 6.000 ms 3.00 times as long; " +
			"all-to-all, alone 20.00 GB/s busbw; all-to-all, together 10.00 GB/s busbw 3.00 times as long",
	} {
		main := pageOfRun(run).Main
		if got := spell(main); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
		title, _, _ := strings.Cut(strings.Split(want, ":")[0], " in ")
		contains(t, textsOf(t, render(t, Result{run}, SVG, Style{})), title)
	}
}

func TestASlideCarriesAVerdictThatIsNoPass(t *testing.T) {
	contains(t, textsOf(t, render(t, Result{suiteRun(t, "", 1, 0.8)}, SVG, Style{})), "Fail. 1 of 1 check failed")
	failed := result.New("")
	failed.Status = result.Failed
	contains(t, textsOf(t, render(t, Result{failed}, SVG, Style{})), "Nothing to draw", "Run failed")
}

func TestAHeatMapIsDrawnOnlyWhereItSaysSomething(t *testing.T) {
	cellsOf := func(test string, change func(*result.Point)) int {
		point := &patternRun(test).Points[0]
		change(point)
		return len(heatCellsOf(point))
	}
	same := func(*result.Point) {}
	got := []int{
		cellsOf("all-to-all", same),
		cellsOf("scan", same),
		cellsOf("scan retests", same),
		cellsOf("halo3d", same),
		cellsOf("hpl", func(p *result.Point) { p.Fabric.Heat.Cells[1].Failed = true }),
		cellsOf("incast", func(p *result.Point) { p.Fabric.Heat.Cells = p.Fabric.Heat.Cells[:1] }),
	}
	if !slices.Equal(got, []int{2, 2, 0, 0, 1, 0}) {
		t.Errorf("got %v", got)
	}

	run := patternRun("all-to-all", "all-to-all together")
	run.Points[1].Fabric.Heat.Cells[0].Gbps = 100
	if heats := pageOfRun(run).Sections[0].Heats; heats[0].Rows[0][1].Mark != "9" || heats[1].Rows[0][1].Mark != "2" {
		t.Errorf("the maps of one section are not on one scale: %v", heats)
	}
}

func manyWarnings(t *testing.T) *result.Run {
	run := suiteRun(t, "", 1, 0.8)
	for i := range 12 {
		run.Findings = append(run.Findings, result.Finding{
			ID: "cpu-bound", Severity: result.Warning, Test: fmt.Sprint("test ", i), Fix: "add threads",
			Message: fmt.Sprintf("a core was %d%% busy", 88+i),
		})
	}
	return run
}

func TestFindingsOfOneKindAreOneEntry(t *testing.T) {
	findings := pageOfRun(manyWarnings(t)).Findings
	if len(findings) != 2 || findings[1].Alike != 11 || findings[1].Others[10].Message != "a core was 99% busy" {
		t.Errorf("got %+v", findings)
	}
}
