package precheck

import (
	"testing"

	"stride/internal/diagnose"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

func TestPFCIncastVerdicts(t *testing.T) {
	count := func(n uint64) *uint64 { return &n }
	for _, c := range []struct {
		sender result.HostSum
		want   diagnose.Outcome
	}{
		{result.HostSum{PausesReceived: count(10), Retries: count(0)}, diagnose.Pass},
		{result.HostSum{PausesReceived: count(10)}, diagnose.Unknown},
		{result.HostSum{PausesReceived: count(9)}, diagnose.Fail},
		{result.HostSum{PausesReceived: count(500), Retries: count(1)}, diagnose.Fail},
		{result.HostSum{PausesReceived: count(0), CNPs: count(70)}, diagnose.Unknown},
		{result.HostSum{Retries: count(0)}, diagnose.Unknown},
	} {
		c.sender.Host = "sender"
		c.sender.SentBytes = 1
		receiver := result.HostSum{Host: "receiver", PausesReceived: count(0)}
		run := &result.Run{
			Points: []result.Point{
				{Fabric: &result.Fabric{Pattern: spec.Incast, Hosts: []result.HostSum{receiver, c.sender}}},
			},
		}
		checker := Checker{Recorder: &result.Recorder{Run: run}}
		err := checker.PFCIncast(t.Context())
		if err != nil || run.Prechecks[0].Status != string(c.want) || run.Prechecks[0].Hosts != "sender" {
			t.Errorf("got %+v, %v; want %s", run.Prechecks, err, c.want)
		}
	}
}

func TestPortsAreHeldAgainstThePlan(t *testing.T) {
	dcb := &host.DCB{PFC: []int{3}, Trust: host.TrustDSCP, PriorityOfDSCP: map[int]int{26: 3, 56: 7}}
	on := &host.DCQCN{Reacts: []int{3}}
	first := func(outcome diagnose.Outcome, _ string) diagnose.Outcome { return outcome }
	for name, c := range map[string][2]diagnose.Outcome{
		"PFC as planned":       {first(checkPFC(dcb, 3, []int{106})), diagnose.Pass},
		"another priority":     {first(checkPFC(dcb, 2, []int{106})), diagnose.Warn},
		"a DSCP that is lossy": {first(checkPFC(dcb, 3, []int{106, 225})), diagnose.Warn},
		"PFC hidden":           {first(checkPFC(nil, 3, nil)), diagnose.Unknown},
		"DCQCN as planned":     {first(checkDCQCN(on, 3, true)), diagnose.Pass},
		"DCQCN should be off":  {first(checkDCQCN(on, 3, false)), diagnose.Warn},
		"DCQCN elsewhere":      {first(checkDCQCN(on, 2, true)), diagnose.Warn},
	} {
		if c[0] != c[1] {
			t.Errorf("%s: got %s, want %s", name, c[0], c[1])
		}
	}
}
