package result

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
)

// events notes what the whole run's watchers are told.
type events struct {
	Ignore
	progress, checkpoint []string
}

func (e *events) Progress(progress Progress) { e.progress = append(e.progress, progress.Test) }

func (e *events) Checkpoint(_ *Run, soFar []Point) {
	e.checkpoint = nil
	for _, point := range soFar {
		e.checkpoint = append(e.checkpoint, point.Test)
	}
}

func expectNames[T any](t *testing.T, items []T, nameOf func(T) string, want ...string) {
	t.Helper()
	var got []string
	for _, item := range items {
		got = append(got, nameOf(item))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func same(name string) string { return name }

func TestPairsAreListedInOrderAndJudgedApart(t *testing.T) {
	told := new(events)
	whole := &Recorder{Run: New(""), Watchers: []Watcher{told}}
	merger := NewMerger(whole, 3)
	second := merger.Add(HostPair{2, "c", "d"})
	first := merger.Add(HostPair{1, "a", "b"})
	lost := merger.Add(HostPair{3, "e", "f"})
	for _, pair := range []*PairRecorder{second, first} {
		pair.AddHost(Host{Name: pair.hosts.Client})
		pair.StartTest(Test{Name: "bw"})
		pair.Progress(Progress{Test: "bw"})
		pair.Checkpoint(Point{Test: "bw"})
		pair.AddFindings(Finding{ID: "dead-rail"})
	}
	expectNames(t, told.progress, same, "bw, a to b")
	expectNames(t, told.checkpoint, same, "bw, a to b", "bw, c to d")

	second.AddPoint(Point{Test: "bw"})
	second.AddChecks(Check{Test: "bw", Verdict: Fail})
	second.End()
	if len(whole.Run.Points) != 1 || whole.Run.Verdict != Fail {
		t.Errorf("a pair that has ended waits for the others: %+v", whole.Run)
	}
	first.AddPoint(Point{Test: "bw"})
	first.AddChecks(Check{Test: "bw", Verdict: Pass})
	first.End()
	lost.EndTest(Test{Name: "bw"}, Failed, errors.New("gone"))
	lost.End()
	merger.Finish()

	run := whole.Run
	expectNames(t, run.Hosts, func(h Host) string { return h.Name }, "a", "c")
	expectNames(
		t,
		run.Tests,
		func(test Test) string { return fmt.Sprint(test.OwnName(), " ", test.Pair, " ", test.Status) },
		"bw a to b ok",
		"bw c to d ok",
		"bw e to f failed",
	)
	expectNames(t, run.Points, func(p Point) string { return p.Test }, "bw, a to b", "bw, c to d")
	expectNames(t, run.Checks, func(c Check) string { return c.Test + " " + string(c.Verdict) },
		"bw, a to b pass", "bw, c to d fail")
	expectNames(t, run.Findings, func(f Finding) string { return f.Host }, "c to d", "a to b")
	if run.Status != Failed || run.Verdict != Fail {
		t.Errorf("status %s, verdict %s", run.Status, run.Verdict)
	}
}

func TestALonePairKeepsItsTestsNames(t *testing.T) {
	whole := &Recorder{Run: New("")}
	merger := NewMerger(whole, 1)
	only := merger.Add(HostPair{1, "a", "b"})
	only.StartTest(Test{Name: "bw"})
	only.End()
	merger.Finish()
	expectNames(
		t,
		whole.Run.Tests,
		func(test Test) string { return test.Name + " on " + test.Pair.String() },
		"bw on a to b",
	)
}

func TestPairsRecordAtOnce(t *testing.T) {
	const pairs, points = 16, 50
	whole := &Recorder{Run: New("")}
	merger := NewMerger(whole, pairs)
	var running sync.WaitGroup
	for i := range pairs {
		running.Go(func() {
			pair := merger.Add(HostPair{i + 1, fmt.Sprint("c", i), fmt.Sprint("s", i)})
			defer pair.End()
			pair.StartTest(Test{Name: "bw"})
			for range points {
				pair.Progress(Progress{Test: "bw"})
				pair.AddPoint(Point{Test: "bw"})
			}
		})
	}
	running.Wait()
	if len(whole.Run.Tests) != pairs || len(whole.Run.Points) != pairs*points {
		t.Errorf("%d tests and %d points", len(whole.Run.Tests), len(whole.Run.Points))
	}
}
