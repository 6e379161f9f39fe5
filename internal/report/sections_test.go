package report

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
	"stride/internal/spec"
)

// outline gives each section's title with those of its charts.
func outline(p *page) (lines []string) {
	for _, section := range p.Sections {
		var titles []string
		for _, figure := range section.Figures {
			title, _, _ := strings.Cut(spell(figure), ":")
			titles = append(titles, title)
		}
		lines = append(lines, section.Title+": "+strings.Join(titles, ", "))
	}
	return lines
}

func TestEachSweepAndTheInterferenceHaveASectionOfTheirOwn(t *testing.T) {
	p := pageOfRun(patternRun(
		"halo3d", "incast senders=1", "incast senders=2", "incast by QPs qps=1", "incast by QPs qps=2",
		"halo3d job", "all-to-all job", "halo3d job together", "all-to-all job together",
	))
	want := []string{
		"halo3d: ",
		"incast: Bandwidth against senders in Gb/s",
		"incast by QPs: Bandwidth against QPs in Gb/s",
		"Jobs side by side: Interference",
	}
	if got := outline(p); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := spell(p.Main); got != "Time of an iteration: halo3d at 1 MiB 2.000 ms the ideal is 1.600 ms" {
		t.Errorf("the main chart is %s", got)
	}
	if jobs := p.Sections[3]; len(jobs.Details) != 4 || len(jobs.FoldedHeats) != 2 || jobs.Heats != nil {
		t.Errorf("the jobs have %d details, and %d and %d maps",
			len(jobs.Details), len(jobs.FoldedHeats), len(jobs.Heats))
	}
}

func TestAFailedFlowsHeatMapStaysInSight(t *testing.T) {
	run := patternRun("incast senders=1", "incast senders=2", "incast senders=3")
	run.Points[1].Fabric.Heat.Cells[0].Failed = true
	if section := pageOfRun(run).Sections[0]; len(section.Heats) != 1 || len(section.FoldedHeats) != 2 {
		t.Errorf("%d maps are in sight, and %d folded", len(section.Heats), len(section.FoldedHeats))
	}
}

// sweptOnPairs has one and two QPs on two pairs, at 10 and 20 Gb/s and at four times that.
func sweptOnPairs(t *testing.T) *result.Run {
	rec := newRecorder("", 1)
	pairs := []result.HostPair{{Number: 1, Client: "a", Server: "b"}, {Number: 2, Client: "c", Server: "d"}}
	for n, pair := range pairs {
		for _, qps := range []int{1, 2} {
			test := testOf(t, fmt.Sprint("write bw qps=", qps))
			test.Name = fmt.Sprintf("write bw qps=%d, %s", qps, pair)
			test.Swept = spec.Swept{"qps": float64(qps)}
			test.Pair = &pair
			rec.StartTest(test)
			for repeat := 1; repeat <= 2; repeat++ {
				traffic := result.Traffic{BandwidthGbps: float64(10 * qps * (1 + 3*n))}
				rec.AddPoint(result.Point{Test: test.Name, Repeat: repeat, SizeBytes: 4096, Traffic: traffic})
			}
		}
	}
	return rec.Run
}

func TestASweepOnSeveralPairs(t *testing.T) {
	run := sweptOnPairs(t)
	if got := spell(pageOfRun(run).Main); got != "Bandwidth against QPs in Gb/s: write bw 1=20 2=40" {
		t.Errorf("the main chart is %s", got)
	}
	contains(t, render(t, Result{run}, HTML, Style{}), "geometric means over the pairs of hosts")
	summary := summaryTable(run, Units{})
	got := fmt.Sprint(summary.Columns[1].Title, summary.Rows[0][:4], summary.Rows[3][:4])
	if got != "qps[write bw, a to b 1 4K 10.00 Gb/s] [write bw, c to d 2 4K 80.00 Gb/s]" {
		t.Errorf("the summary has %s", got)
	}
}

func TestASweepsNumbersAreOneTableOnThePage(t *testing.T) {
	table := pageOfRun(twoSweptOptions(t)).Sections[0].Details[0].Tables[0]
	if len(table.Rows) != 5 || table.Columns[0].Title != "qps" {
		t.Errorf("got %+v", table)
	}
}

func TestADeviceLeftToStrideIsCalledByItsName(t *testing.T) {
	run := patternRun("hpl device=soft0", "hpl device=default")
	run.Tests[1].Ports = []result.RailEnd{{Host: "a", Device: "mlx5_0"}, {Host: "b", Device: "mlx5_0"}}
	contains(t, spell(pageOfRun(run).Main), "device soft0 at 1 MiB", "device mlx5_0 at 1 MiB")
}

func TestTheFindingsOfASweepNameTheirValuesOnce(t *testing.T) {
	run := twoSweptOptions(t)
	for i, test := range run.Tests[1:3] {
		run.Findings = append(run.Findings, result.Finding{
			ID: "cpu-shared", Severity: result.Warning, Test: test.Name, Message: fmt.Sprint("share ", i),
		})
	}
	run.Findings = append(run.Findings, result.Finding{
		ID: "resent", Severity: result.Warning, Test: run.Tests[4].Name, Message: "resent",
	})
	text := render(t, Result{run}, Text, Style{})
	contains(t, text,
		"share 0 (with qps 4, tx-depth 64; likewise with qps 1, tx-depth 8)",
		"resent (with qps 2, tx-depth 8)",
	)
	if strings.Contains(text, "share 1") {
		t.Errorf("a finding is told twice in\n%s", text)
	}
}

func shapedLatency(t *testing.T) *result.Run {
	return sweptRun(t, "send lat", func(name string, _ int) result.Point {
		latency := &result.Latency{
			Kind: "round-trip", Min: 1000, P50: 2000, P99: 50000, Max: 60000,
			Percentiles: []result.Percentile{{Percent: 90, Nanoseconds: 4000}, {Percent: 99, Nanoseconds: 50000}},
			Histogram: []result.Bucket{
				{From: 1000, To: 2000, Count: 50}, {From: 2000, To: 4000, Count: 40},
				{From: 6000, To: 7000, Count: 5}, {From: 6001, To: 60000, Count: 5},
			},
		}
		return result.Point{
			Test: name, Repeat: 1, SizeBytes: 2, Traffic: result.Traffic{Latency: latency},
			Intervals: []result.Interval{
				{Start: 0, Seconds: 1, Latency: &result.Latency{P99: 3000, Max: 9000}},
				{Start: 1, Seconds: 2, Latency: &result.Latency{Max: 60000}},
			},
		}
	}, "")
}

func TestTheChartsOfOneLatencyPoint(t *testing.T) {
	run := shapedLatency(t)
	p := pageOfRun(run)
	got := []string{spell(p.Main), spell(p.Sections[0].Figures[0]), spell(p.Sections[0].Figures[2])}
	want := []string{
		"Latency percentiles in µs: send lat at 2 B 0=1 1=2 2=4 3=50 5=60",
		"Latency histogram in % of the densest: send lat at 2 B 1=0 1=100 2=100 2=40 4=40 4=0 6=0 6=10 7=10 7=0",
		"Latency over time in µs: send lat at 2 B 0=3 1=3 1=60 3=60",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
	contains(t, render(t, Result{run}, Prometheus, Style{}), `stat="p90"} 4e-06`)
}

func TestSamplesHaveAColumnForEachSweptOption(t *testing.T) {
	run := twoSweptOptions(t)
	var file bytes.Buffer
	point := run.Points[1]
	point.Samples = &[]result.Sample{{Start: 0.5, Nanoseconds: 1200}}
	NewSampleWriter(&file, run.Tests).PointEnded(run, &point)
	contains(t, file.String(), ",latency_ns,qps,tx_depth", ",0.500000000,1200,4,64")
}
