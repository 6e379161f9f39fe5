package fabric

import (
	"context"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/cluster"
	"stride/internal/cluster/clustertest"
	"stride/internal/engine"
	"stride/internal/fabric/plan"
	"stride/internal/latency"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

const second = int64(time.Second)

// flowModel gives a flow's gigabytes and seconds.
type flowModel func(from, to int) (gigabytes, seconds float64)

// plannedJob is the first job of the options on the hosts.
func plannedJob(t *testing.T, c *cluster.Cluster, options string) *job {
	t.Helper()
	p, err := plan.FromSpecs(spectest.Of(t, options))
	if err != nil {
		t.Fatal(err)
	}
	cases, err := p.Lay(c.PlanRanks(), nil)
	if err != nil {
		t.Fatal(err)
	}
	j, err := planJob(c, cases[0][0])
	if err != nil {
		t.Fatal(err)
	}
	return j
}

// finishedAttempt has flows that all began at once, and ended with the given totals.
func finishedAttempt(j *job, count uint64, totalsOf func(from, to *member) engine.FlowTotals) *attempt {
	a := &attempt{job: j, point: j.Points[0], count: count, start: second, running: new(atomic.Int64)}
	a.replies = make([]protocol.RunReply, len(j.members))
	a.running.Store(int64(len(j.members)))
	if spec.Duration.In(j.Spec) {
		a.duration = spec.Duration.Of(j.Spec)
	}
	for _, m := range a.senders() {
		reply := &a.replies[m.number]
		reply.Started = second
		for _, peer := range m.to {
			totals := totalsOf(m, a.members[peer])
			reply.Flows = append(reply.Flows, protocol.FlowDone{FlowTotals: totals, Complete: true})
			reply.Ended = max(reply.Ended, second+int64(totals.Active))
		}
	}
	return a
}

// finished is one iteration on hosts of one port, which went as the model says.
func finished(t *testing.T, hosts int, options string, model flowModel) *attempt {
	t.Helper()
	j := plannedJob(t, clustertest.New(t, hosts, nil), options)
	return finishedAttempt(j, 1, func(from, to *member) engine.FlowTotals {
		gigabytes, seconds := model(from.number, to.number)
		return engine.FlowTotals{Bytes: uint64(gigabytes * 1e9), Messages: 100, Active: time.Duration(seconds * 1e9)}
	})
}

func each(gigabytes, seconds float64) flowModel {
	return func(int, int) (float64, float64) { return gigabytes, seconds }
}

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-3*math.Abs(want) }

// A port's ceiling is 400 x 4096 / 4122 = 397.48 Gb/s.
func TestFiguresOfAPoint(t *testing.T) {
	// Three flows of 10 GB in 2 s pass through the one port: 15 GB/s, or 120 Gb/s, or 30.19%.
	for _, name := range []string{"incast", "one-to-many"} {
		point, _ := finished(t, 4, "pattern="+name, each(10, 2)).summarise(nil, nil)
		f := point.Fabric
		got := fmt.Sprintf(
			"busbw %g algbw %g, %g Gb/s, %g msg/s, jct %g, %.2f%% of %.1f",
			f.BusBandwidth,
			f.AlgBandwidth,
			point.BandwidthGbps,
			point.MessagesPerSecond,
			f.CompletionSeconds,
			f.IdealPercent,
			point.CeilingGbps,
		)
		if want := "busbw 15 algbw 15, 120 Gb/s, 150 msg/s, jct 2, 30.19% of 397.5"; got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
	// Four iterations on a buffer of 2 GB in 2 s.
	a := finished(t, 2, "pattern=all-to-all pattern-size=2000000000", each(4, 2))
	a.count = 4
	a.members[1].Node.Clock.Error = 1500
	point, _ := a.summarise(nil, nil)
	if f := point.Fabric; f.AlgBandwidth != 4 || f.BusBandwidth != 2 || f.CompletionSeconds != 0.5 ||
		f.ClockErrorSeconds != 3e-6 {
		t.Errorf("got %+v", f)
	}
}

func TestFlowTimesAreSortedItems(t *testing.T) {
	times := latency.New()
	for i := range int64(100) {
		times.Record(i + 1)
	}
	if got := flowTimes(times); !near(got.P50, 51e-9) || !near(got.P95, 96e-9) || !near(got.Mean, 50.5e-9) {
		t.Errorf("got %+v", got)
	}
}

func verdictOf(a *attempt, findings ...result.Finding) (verdict result.Verdict, messages string) {
	point, _ := a.summarise(nil, nil)
	rec := result.Recorder{Run: result.New("")}
	rec.AddChecks(a.checks(point, findings, carriedBy(a))...)
	for _, check := range rec.Run.Checks {
		messages += check.Limit + " " + check.Message + "\n"
	}
	return rec.Run.Verdict, messages
}

func TestLimitsAndPaces(t *testing.T) {
	// 45 GB in 1 s is 360 Gb/s, or 90.57% of the ceiling.
	firstAtHalf := func(from, _ int) (float64, float64) {
		if from == 0 {
			return 22.5, 1
		}
		return 45, 1
	}
	secondTakesTwice := func(from, _ int) (float64, float64) {
		if from == 1 {
			return 15, 2
		}
		return 15, 1
	}
	onePathTakesTwice := func(from, to int) (float64, float64) {
		if from == 1 && to == 2 {
			return 15, 2
		}
		return 15, 1
	}
	starved := func(from, _ int) (float64, float64) { return []float64{0, 22, 22, 1}[from], 1 }
	for _, c := range []struct {
		options string
		model   flowModel
		verdict result.Verdict
		// named is what the message has, and spared what it must not.
		named, spared string
	}{
		{"pattern=bisection min-bw=359Gb/s", each(45, 1), result.Pass, "360 Gb/s", "h1"},
		{"pattern=bisection min-bw=361Gb/s", each(45, 1), result.Fail, "360 Gb/s", "h1"},
		{"pattern=bisection min-bw=90.5%", each(45, 1), result.Pass, "90.6%", "below"},
		{"pattern=bisection min-bw=90.6%", each(45, 1), result.Fail, "90.57%", "whole"},
		{"pattern=bisection duration=1s min-bw=90%", firstAtHalf, result.Fail, "h1/mlx5_0 outbound: 45.3%", "h2"},
		{"pattern=bisection duration=1s min-bw=90%", firstAtHalf, result.Fail, "h3/mlx5_0 inbound: 45.3%", "h3/mlx5_0 out"},
		{"pattern=bisection duration=1s min-bw=350Gb/s", firstAtHalf, result.Fail, "h1/mlx5_0 outbound: 180 Gb/s", "h2"},
		{"pattern=fft3d grid=4 min-bw=90%", secondTakesTwice, result.Fail, "h2/mlx5_0 outbound: 45.3%", "inbound"},
		{"pattern=fft3d grid=4 min-bw=90%", onePathTakesTwice, result.Fail, "h2/mlx5_0 outbound: 45.3%", "h1"},
		{"pattern=all-to-all min-bw=90%", secondTakesTwice, result.Fail, "the port h2/mlx5_0, or any", "inbound"},
		{"pattern=all-to-all min-bw=90%", onePathTakesTwice, result.Fail, "flow h2/mlx5_0 to h3/mlx5_0 at 60", "h1"},
		// Each of three senders is due a third of the receiver's ceiling, 132.5 Gb/s.
		{"pattern=incast duration=1s min-bw=90%", each(15, 1), result.Pass, "90.6%", "below"},
		{"pattern=incast duration=1s min-bw=90%", starved, result.Fail, "h4/mlx5_0 outbound: 6.04%", "h1"},
		{"pattern=incast duration=1s min-bw=90%", each(7.5, 1), result.Fail, "h1/mlx5_0 inbound: 45.3%", "outbound"},
		// 80 Gb/s is 10 GB/s.
		{"pattern=bisection rate=80Gb/s", each(9.6, 1), "", "", "rate"},
		{"pattern=bisection rate=80Gb/s", each(9.4, 1), result.Fail, "h1/mlx5_0 achieved 75.2 of the 80 Gb/s", "min_bw"},
		{"pattern=one-to-many rate=50%", each(8, 1), "", "", "rate"},
		{"pattern=one-to-many rate=50%", each(4, 1), result.Fail, "achieved 96 of the 199 Gb/s", "h2"},
	} {
		verdict, messages := verdictOf(finished(t, 4, c.options, c.model))
		if verdict != c.verdict || !strings.Contains(messages, c.named) || strings.Contains(messages, c.spared) {
			t.Errorf("%s: got %q, want %q with %q and without %q:\n%s",
				c.options, verdict, c.verdict, c.named, c.spared, messages)
		}
	}
}

func TestRanksThatWaitBetweenTransfersMissIdeal(t *testing.T) {
	a := finished(t, 2, "pattern=fft3d min-bw=90%", each(45, 1))
	a.replies[0].Ended += second
	verdict, messages := verdictOf(a)
	if verdict != result.Fail || !strings.Contains(messages, "the whole job: 45.3%") {
		t.Errorf("got %s: %s", verdict, messages)
	}
}

func TestAPlanPacesByTheLineRate(t *testing.T) {
	a := finished(t, 2, "pattern=bisection", each(1, 1))
	a.Pacing = map[int]plan.Pacing{0: {Percent: 10}, 1: {Percent: 100}}
	point, _ := a.summarise(nil, nil)
	if paces := a.paces(); len(paces) != 1 || !near(point.Pace.AskedGbps, 39.748) ||
		!near(point.Pace.AchievedPercent, 20.127) {
		t.Errorf("got %+v of %d", point.Pace, len(paces))
	}
}

func TestOutagesAndLossFailOnlyALimit(t *testing.T) {
	loss := result.Finding{ID: "packet-loss", Severity: result.Warning, Host: "h2", Device: "mlx5_0"}
	// 45 GB each way are 21,972,656 packets of 4 KiB.
	loss.Events = 21_972
	verdict, messages := verdictOf(finished(t, 2, "pattern=bisection min-bw=1%", each(45, 1)), loss)
	if verdict != result.Pass {
		t.Errorf("a thousandth was lost: got %q: %s", verdict, messages)
	}
	loss.Events++
	for options, want := range map[string]result.Verdict{"": "", "min-bw=1%": result.Fail} {
		a := finished(t, 2, "pattern=bisection "+options, each(45, 1))
		verdict, messages := verdictOf(a, loss)
		if verdict != want || want != "" && !strings.Contains(messages, "loss h2/mlx5_0") {
			t.Errorf("loss, %q: got %q: %s", options, verdict, messages)
		}
		a.replies[1].Flows[0].Outages = []result.Outage{{Start: 0.2, Seconds: 0.7}}
		verdict, messages = verdictOf(a)
		if verdict != want || want != "" && !strings.Contains(messages, "h2/mlx5_0 to h1/mlx5_0") {
			t.Errorf("an outage, %q: got %q: %s", options, verdict, messages)
		}
	}
	loss.Severity = result.Info
	if StrictChecks("t", []result.Finding{loss}) != nil {
		t.Error("a note counts as a warning")
	}
}

func TestAPortThatWasNotMeasuredDoesNotPass(t *testing.T) {
	for _, c := range []struct {
		hosts   int
		options string
		// doubled is how many of the hosts have a second port.
		doubled int
		finding string
		verdict result.Verdict
	}{
		{4, "pattern=bisection min-bw=1%", 0, "", ""},
		{3, "pattern=bisection min-bw=1%", 0, "rank-idle", result.Inconclusive},
		{3, "pattern=bisection", 0, "rank-idle", ""},
		{3, "pattern=incast min-bw=1%", 2, "nic-count-differs", result.Inconclusive},
		{3, "pattern=incast min-bw=1%", 1, "", ""},
	} {
		a := finished(t, c.hosts, c.options, each(1, 1))
		hosts := new(cluster.Cluster)
		rec := &result.Recorder{Run: result.New("")}
		for _, m := range append(a.members, a.members[:c.doubled]...) {
			hosts.Ranks = append(hosts.Ranks, m.Rank)
		}
		a.recordGaps(hosts, rec)
		found := ""
		for _, finding := range rec.Run.Findings {
			found += finding.ID
		}
		if found != c.finding || rec.Run.Verdict != c.verdict {
			t.Errorf("%+v: got %q, %q", c, found, rec.Run.Verdict)
		}
	}
}

func TestThresholdsOfFindings(t *testing.T) {
	// 90% of the ceiling is 44.716 GB/s.
	for gigabytes, want := range map[float64]bool{44.7: true, 44.73: false} {
		if got := finished(t, 2, "pattern=bisection", each(gigabytes, 1)).fellShort(); got != want {
			t.Errorf("%v GB/s: fell short is %v", gigabytes, got)
		}
	}
	for _, c := range []struct {
		clockError, overlap float64
		findings            int
	}{{0.099, 50, 0}, {0.101, 50, 1}, {0, 49.9, 1}} {
		fabric := &result.Fabric{ClockErrorSeconds: c.clockError, OverlapPercent: &c.overlap}
		if got := caveats(result.Point{Traffic: result.Traffic{Seconds: 2}, Fabric: fabric}); len(got) != c.findings {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestSlowdownAndOverlap(t *testing.T) {
	solo := finished(t, 2, "pattern=bisection", each(10, 1))
	long := finished(t, 2, "pattern=bisection", each(10, 4))
	short := finished(t, 2, "pattern=bisection", each(10, 1))
	r := &caseRun{rec: &result.Recorder{Run: result.New("")}, current: []result.Test{{Name: "long"}, {Name: "short"}}}
	if err := r.record(t.Context(), 1, nil, []*attempt{solo, solo}, long, short); err != nil {
		t.Fatal(err)
	}
	for i, want := range [][2]float64{{4, 25}, {1, 100}} {
		if f := r.rec.Run.Points[i].Fabric; f.Slowdown != want[0] || *f.OverlapPercent != want[1] {
			t.Errorf("job %d: slowdown %v, overlap %v%%, want %v", i, f.Slowdown, *f.OverlapPercent, want)
		}
	}
}

// 8 s, twice 8 tries of 4.096 µs x 2^14, and 3 x 8 MiB at 2 MiB/s.
func TestAStallOutlastsRetriesAndQueues(t *testing.T) {
	a := finished(t, 4, "pattern=incast pattern-size=8M", each(1, 1))
	if got, want := a.stall(), 8*time.Second+1_073_741_824+12*time.Second; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUncountedRunsFindACount(t *testing.T) {
	// Ten iterations took so long, and the target is a second.
	for took, want := range map[time.Duration]string{
		time.Minute: "1 true", 600 * time.Millisecond: "17 true", 50 * time.Millisecond: "200 true",
		40 * time.Millisecond: "25 false", time.Microsecond: "1000 false",
	} {
		if got := fmt.Sprint(nextCount(10, took, time.Second)); got != want {
			t.Errorf("%v: got %s, want %s", took, got, want)
		}
	}
}

type checkpoints struct {
	result.Ignore
	points []result.Point
}

func (c *checkpoints) Checkpoint(_ *result.Run, soFar []result.Point) {
	c.points = append(c.points, soFar...)
}

func TestARunningPointIsOfferedForSaving(t *testing.T) {
	a := finished(t, 2, "pattern=bisection duration=100h", each(1, 1))
	saved := new(checkpoints)
	r := &caseRun{
		rec:     &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{saved}},
		current: []result.Test{{Name: "soak"}},
	}
	a.start = rdma.Now() + int64(time.Hour)
	r.show(t.Context(), 1, a)
	if saved.points != nil {
		t.Fatalf("before its start: %+v", saved.points)
	}
	a.start = rdma.Now() - int64(result.CheckpointEvery)
	r.show(t.Context(), 1, a)
	if len(saved.points) != 1 || saved.points[0].Fabric.Bytes != 2*clustertest.ProgressBytes {
		t.Fatalf("got %+v", saved.points)
	}
	if point := saved.points[0]; !point.Partial || !near(point.BandwidthGbps*point.Seconds, 48) {
		t.Errorf("want 48 Gb in a partial point, got %+v", point)
	}
}

func TestAStoppedPointKeepsItsRate(t *testing.T) {
	a := finished(t, 2, "pattern=bisection", each(0, 0))
	a.polled = delivery{bytes: 5e9, elapsed: 5 * time.Second}
	for i := range a.replies {
		a.replies[i] = protocol.RunReply{Started: second, Delivered: 8e9, Stopped: 9 * second}
	}
	point, _ := a.summarise(nil, context.Canceled)
	if !point.Partial || point.BandwidthGbps != 16 || point.Fabric.Bytes != 16e9 {
		t.Errorf("got %+v", point)
	}
	a.replies[1] = protocol.RunReply{} // its host was lost
	if point, _ := a.summarise(nil, context.Canceled); point.BandwidthGbps != 8 || point.Seconds != 5 {
		t.Errorf("want the last count, got %+v", point)
	}
}

func TestOneHostsRefusalIsItsOwn(t *testing.T) {
	for _, c := range []struct {
		pattern  string
		refusers []int
		alike    bool
	}{
		{"incast", []int{1, 2}, true},
		{"incast", []int{0, 1}, false},
		{"one-to-many", []int{0}, false},
		{"one-to-many", []int{0, 1, 2}, true},
	} {
		a := finished(t, 3, "pattern="+c.pattern, each(1, 1))
		for _, rank := range c.refusers {
			a.members[rank].refused = true
		}
		if a.refusedAlike() != c.alike {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}
