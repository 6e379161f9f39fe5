package pair

import (
	"context"
	"fmt"
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestWarmUpIsATenthOfAShortTest(t *testing.T) {
	for options, want := range map[string]string{
		"duration=10s": "100ms", "duration=150ms": "15ms", "duration=150ms warm-up=1s": "1s", "iterations=5": "100ms",
	} {
		if got := warmUpOf(spectest.Of(t, "write bw", options)); got.String() != want {
			t.Errorf("%s: got %v, want %s", options, got, want)
		}
	}
}

func TestIdleRoundTrip(t *testing.T) {
	if got := meanRoundTrip(sent(64, 1000, 33000), 4); got != 2000 { // 16 each in 32 µs
		t.Errorf("a round trip takes %v", got)
	}
}

func TestPathsAreEachPacedAtTheWholeRate(t *testing.T) {
	totals := newPointTotals(t, "paths=2")
	for worker := range 2 {
		jobs := []protocol.WorkerTask{{Worker: worker, Task: engine.Task{Rate: 4000}}}
		totals.addSums(jobs, []sum{{messages: 3000, started: second, ended: 2 * second}}, 50000+worker)
	}
	if pace := totals.totalled().Pace; pace.AskedMessagesPerSecond != 4000 || pace.AchievedPercent != 75 {
		t.Errorf("got %+v", pace)
	}
}

func TestASlowPathGetsTwoMoreTries(t *testing.T) {
	// The first path carries 100 Gb/s, and the second each of its rates in turn.
	for _, c := range []struct {
		options string
		rates   []uint64
		want    string
	}{
		{"", []uint64{10, 10, 10, 100}, "2 false"},
		{"", []uint64{10, 10, 100}, "2 true"},
		{"", []uint64{10, 100}, "1 true"},
		{"", []uint64{100}, "0 false"},
		{"warm-up=0", []uint64{10, 100}, "0 false"},
	} {
		first := newPointTotals(t, "paths=2 "+c.options)
		runs := 0
		measure := func(into *pointTotals, _ int) error {
			runs++
			return into.take(0, ran{worker: 1, sender: sent(1000*c.rates[runs-1], second, 2*second)})
		}
		_ = first.take(0, ran{sender: sent(100_000, second, 2*second)})
		_ = measure(first, 0)
		point := first.finish()
		err := first.retestSlowPaths(point, measure)
		if got := fmt.Sprint(runs-1, point.Parts[1].Recovered); err != nil || got != c.want {
			t.Errorf("%+v: got %s and %v", c, got, err)
		}
	}
}

func TestAPointThatFailsIsKeptFromTwoSecondsAndAnInterruptedOneAlways(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	kept := func(ctx context.Context, ran time.Duration) bool {
		totals := newPointTotals(t, "")
		totals.loopback = true
		_, read := followed(totals)
		read(ran, protocol.JobStatus{Completed: 5})
		totals.keepCutShort(ctx, totals)
		return len(totals.rec.Run.Points) == 1
	}
	if kept(t.Context(), 1999*time.Millisecond) || !kept(t.Context(), 2*time.Second) ||
		!kept(interrupted, time.Millisecond) {
		t.Error("other points are kept")
	}
}

func TestBothDirectionsAreReadOnTheirOwnClocks(t *testing.T) {
	totals := newPointTotals(t, "bidirectional=on")
	order, _ := followed(totals)
	// The client sends 1 Gb/s, and is read after 1 s. The server sends 3, and is read after 2 s.
	now := reading{tick: 10, start: [2]int64{second, 50 * second}, ends: [2]protocol.Status{
		{Now: 2 * second, Jobs: []protocol.JobStatus{{Completed: 1000}, {}}},
		{Now: 52 * second, Jobs: []protocol.JobStatus{{}, {Completed: 6000}}},
	}}
	cutter := intervalCutter{ticks: 1}
	progress, counts := totals.progressAt(order, now)
	want := result.Interval{Seconds: 1.75, Messages: 7000, BandwidthGbps: 4}
	if got := cutter.cut(now, counts, progress); got != want {
		t.Errorf("the interval is %+v", got)
	}
	soFar := totals.soFar(now)
	if soFar.Seconds != 2 || soFar.Parts[0].ActiveGbps != 1 || soFar.Parts[1].ActiveGbps != 3 {
		t.Errorf("the point so far is %+v", soFar)
	}
}
