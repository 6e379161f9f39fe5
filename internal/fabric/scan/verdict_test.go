package scan

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/diagnose"
	"stride/internal/flow"
	"stride/internal/locate"
	"stride/internal/result"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

// A port's ceiling is 400 x 65536 / (16 x 4122 + 16) = 397.38 Gb/s, and half of that 198.69.
func TestVerdictsOfAScan(t *testing.T) {
	for _, c := range []struct {
		hosts        int
		options      string
		first, other float64 // what h1 sends at, and the rest
		verdict      result.Verdict
		failed       []string
	}{
		{8, "", 390, 390, result.Pass, nil},
		{8, "", 313, 390, result.Pass, nil},
		{8, "", 311, 390, result.Fail, []string{"h1"}},
		{8, "", 199, 199, result.Pass, nil},
		{8, "", 198.5, 198.5, result.Fail, nil},
		{8, "", 198.5, 210, result.Fail, []string{"h1"}},
		{2, "", 20, 20, result.Fail, nil},
		{8, "size=4096", 20, 20, result.Fail, nil},
		{8, "size=4095", 20, 20, result.Pass, nil},
		{8, "min-bw=19Gb/s", 20, 20, result.Pass, nil},
		{8, "min-bw=90%", 358, 390, result.Pass, nil},
		{8, "min-bw=90%", 357.5, 390, result.Fail, []string{"h1"}},
		{1, "", 390, 390, result.Inconclusive, nil},
	} {
		hosts := clustertest.New(t, c.hosts, func(from, _ int) float64 {
			if from == 1 {
				return c.first
			}
			return c.other
		})
		rec := &result.Recorder{Run: result.New("")}
		options := Defaults()
		options.Spec = spectest.Of(t, c.options)
		failed, err := Run(t.Context(), hosts, rec, options)
		if err != nil || rec.Run.Verdict != c.verdict || !slices.Equal(failed, c.failed) {
			t.Errorf("%+v: got %s for %q, %v: %+v", c, rec.Run.Verdict, failed, err, rec.Run.Faults)
		}
	}
}

func TestAMistakeIsNoFault(t *testing.T) {
	rec := &result.Recorder{Run: result.New("")}
	options := Defaults()
	options.Spec = spectest.Of(t, "pkey=0x1234")
	failed, err := Run(t.Context(), clustertest.New(t, 3, twoBadPorts), rec, options)
	if _, mistake := errors.AsType[*spec.Error](err); !mistake || failed != nil || len(rec.Run.Points) > 0 {
		t.Errorf("got %q, %v", failed, err)
	}
}

func TestWhatEveryHostHasSetsNoHostApart(t *testing.T) {
	for ailing, want := range map[int][]string{1: {"h1"}, 2: {"h1", "h2"}, 3: nil} {
		hosts := clustertest.New(t, 3, twoBadPorts)
		for _, n := range hosts.Nodes[:ailing] {
			n.Checks = []diagnose.Check{{ID: "memlock", Outcome: diagnose.Fail}}
		}
		rec := &result.Recorder{Run: result.New("")}
		failed, _ := Run(t.Context(), hosts, rec, Defaults())
		if !slices.Equal(failed, want) || rec.Run.Verdict != result.Fail {
			t.Errorf("%d of 3 fail a check: got %q, %s", ailing, failed, rec.Run.Verdict)
		}
	}
}

func TestWhatARetestClearsFailsOnlyALimitOrStrict(t *testing.T) {
	loss := result.Finding{ID: "packet-loss", Severity: result.Warning}
	for _, c := range []struct {
		options string
		strict  bool
		want    string
	}{
		{"", false, "faults pass;"},
		{"", true, "faults pass;strict fail;"},
		{"min-bw=1%", false, "faults pass;outage fail;loss fail;"},
	} {
		s := newScanRun(
			t.Context(),
			clustertest.New(t, 2, nil),
			&result.Recorder{Run: result.New("")},
			spectest.Of(t, c.options),
		)
		s.rec.AddFindings(loss)
		s.losses = []result.Check{{Limit: "loss", Verdict: result.Fail}}
		failure := locate.Trial{Err: &flow.Error{Cause: flow.Unreachable, Err: errors.New("timed out")}}
		recovered := &locate.Flow{Key: flow.Key{To: 1}, Trials: []locate.Trial{failure, {Gbps: 1}}}
		s.conclude(locate.Verdict{Recovered: []*locate.Flow{recovered}}, c.strict)
		got := ""
		for _, check := range s.rec.Run.Checks {
			got += fmt.Sprint(check.Limit, " ", check.Verdict, ";")
		}
		if got != c.want || s.rec.Run.Findings[1].ID != "flow-failed-once" {
			t.Errorf("%+v: got %s and %+v", c, got, s.rec.Run.Findings)
		}
	}
}

type checkpoints struct {
	result.Ignore
	flows []int
}

func (c *checkpoints) Checkpoint(_ *result.Run, soFar []result.Point) {
	c.flows = append(c.flows, soFar[0].Fabric.Flows)
}

func TestRoundsAreOfferedForSaving(t *testing.T) {
	saved := new(checkpoints)
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{saved}}
	s := newScanRun(t.Context(), clustertest.New(t, 2, nil), rec, spec.Spec{})
	for _, age := range []time.Duration{-time.Hour, result.CheckpointEvery} {
		s.Stats.Add(s.Ranks[0], s.Ranks[1], flow.Sample{Bytes: 1, Elapsed: 1}, 1)
		s.saved = time.Now().Add(-age)
		s.checkpoint(func() {})
	}
	if !slices.Equal(saved.flows, []int{2}) {
		t.Errorf("got points of %v flows", saved.flows)
	}
}

func TestASlowLinkDoesNotLowerItsRailsBar(t *testing.T) {
	hosts := clustertest.New(t, 3, nil)
	hosts.Ranks[0].Port.DataGbps = 100
	hosts.Ranks[1].Port.DataGbps = 800
	if got := newScanRun(t.Context(), hosts, nil, spec.Spec{}).floor(0); got < 198.68 || got > 198.70 {
		t.Errorf("the floor is %v Gb/s", got)
	}
}

func TestAPortTooFewIsAFaultAndOneTooManyAWarning(t *testing.T) {
	hosts := clustertest.New(t, 4, nil)
	r := hosts.Ranks
	hosts.Ranks = append(hosts.Ranks, r[1], r[2], r[3], r[3])
	s := newScanRun(t.Context(), hosts, &result.Recorder{Run: result.New("")}, spec.Spec{})
	if findings := s.countPorts(); !slices.Equal(s.failedHosts(), []string{"h1"}) || len(findings) != 1 ||
		findings[0].Host != "h4" {
		t.Errorf("got %q and %+v", s.failedHosts(), findings)
	}
}
