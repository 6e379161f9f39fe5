package precheck

import (
	"testing"

	"stride/internal/cluster/clustertest"
	"stride/internal/fabric/plan"
	"stride/internal/result"
)

func TestOnlyHostsThatExchangedAWriteAreReady(t *testing.T) {
	for hosts, want := range map[int]result.Verdict{1: result.Inconclusive, 2: result.Pass} {
		cluster := clustertest.New(t, hosts, func(int, int) float64 { return 1 })
		c := Checker{Cluster: cluster, Recorder: &result.Recorder{Run: result.New("")}}
		c.Hosts(true)
		if err := c.Paths(t.Context(), plan.Prechecks{PingMesh: true}); err != nil {
			t.Fatal(err)
		}
		c.Conclude()
		c.Vouch()
		if run := c.Recorder.Run; run.Verdict != want || len(run.Checks) != 1 {
			t.Errorf("%d hosts: got %+v", hosts, run.Checks)
		}
	}
}

func TestWhatEachAnswerDoesToTheVerdict(t *testing.T) {
	asksForPFC := &plan.Keysight{Checks: plan.Prechecks{PFCIncast: true}}
	for _, c := range []struct {
		name, status string
		checker      Checker
		want         result.Verdict
	}{
		{pfcIncast, "fail", Checker{}, result.Fail},
		{pfcIncast, "unknown", Checker{}, ""},
		{pfcIncast, "unknown", Checker{Keysight: asksForPFC}, result.Inconclusive},
		{"DCQCN", "unknown", Checker{Keysight: asksForPFC}, ""},
		{"DCQCN", "unknown", Checker{Strict: true}, result.Inconclusive},
		{"DCQCN", "warn", Checker{}, ""},
		{reachable, "unknown", Checker{}, result.Inconclusive},
		{gateway, "unknown", Checker{}, ""},
		{gateway, "unknown", Checker{Keysight: &plan.Keysight{Checks: plan.Prechecks{Gateway: true}}}, result.Inconclusive},
		{"DCQCN", "warn", Checker{Strict: true}, result.Fail},
	} {
		run := &result.Run{Prechecks: []result.Precheck{{Name: c.name, Status: c.status}}}
		c.checker.Recorder = &result.Recorder{Run: run}
		c.checker.Conclude()
		if run.Verdict != c.want {
			t.Errorf("%+v: got %q", c, run.Verdict)
		}
	}
}

func TestAHostWithAPortTooFewHasALinkDown(t *testing.T) {
	hosts := clustertest.New(t, 3, nil)
	hosts.Ranks = append(hosts.Ranks, hosts.Ranks[1:]...)
	c := Checker{Cluster: hosts, Recorder: &result.Recorder{Run: result.New("")}}
	c.Hosts(true)
	if got := c.Recorder.Run.Prechecks[1]; got.Status != "fail" || got.Hosts != "h1" {
		t.Errorf("got %+v", got)
	}
}

func TestWhatAPlanSpellsOutMustBeSo(t *testing.T) {
	for _, c := range []struct {
		portGbps float64
		required bool
		want     result.Verdict
	}{
		{400, true, ""},
		{100, true, result.Fail},
		{0, true, result.Inconclusive},
		{100, false, ""},
	} {
		checker := Checker{Cluster: clustertest.New(t, 1, nil), Recorder: &result.Recorder{Run: result.New("")}}
		checker.Keysight = &plan.Keysight{Hosts: []plan.Host{{LinkGbps: 400}}}
		checker.Places = []int{0}
		checker.Ranks[0].Port.RateGbps = c.portGbps
		checker.Expectations(nil)
		if c.required {
			checker.RequireStated()
		}
		checker.Conclude()
		if run := checker.Recorder.Run; run.Verdict != c.want {
			t.Errorf("%+v: got %+v", c, run.Checks)
		}
	}
}
