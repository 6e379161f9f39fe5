package cluster

import (
	"errors"
	"testing"

	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/spec"
)

func TestAMistakeNeedsHalfOfTheFailures(t *testing.T) {
	typo := control.WithCause(control.Usage, errors.New("no such file"))
	down := control.WithCause(control.HostLost, errors.New("connection refused"))
	for _, c := range []struct {
		failures []error
		mistake  bool
	}{
		{[]error{typo}, true},
		{[]error{down, typo}, true},
		{[]error{down, down, typo}, false},
		{[]error{down}, false},
	} {
		var hosts Cluster
		for _, failure := range c.failures {
			hosts.Nodes = append(hosts.Nodes, &Node{Name: "n", absent: failure})
		}
		err := hosts.NoneAnswer()
		if _, mistake := errors.AsType[*spec.Error](err); err == nil || mistake != c.mistake {
			t.Errorf("%v: got %v", c.failures, err)
		}
	}
}

func TestTwoRanksNeedFourCores(t *testing.T) {
	for _, c := range []struct {
		platform       result.Platform
		oversubscribed bool
	}{
		{result.Platform{AllowedCPUs: "0-3"}, false},
		{result.Platform{AllowedCPUs: "0-2"}, true},
		{result.Platform{AllowedCPUs: "0-63", CPUQuota: 4}, false},
		{result.Platform{AllowedCPUs: "0-63", CPUQuota: 3.9}, true},
	} {
		n := &Node{Name: "n"}
		n.Offer.Facts = host.Facts{Platform: c.platform}
		if got := Oversubscribed([]*Rank{{Node: n}, {Node: n}})["n"]; got != c.oversubscribed {
			t.Errorf("%+v: got %v", c.platform, got)
		}
	}
}

func TestMoreThanThreeFindingsBecomeOne(t *testing.T) {
	for count, want := range map[int]int{3: 3, 4: 1} {
		if got := Condense("t", make([]result.Finding, count)); len(got) != want {
			t.Errorf("%d became %d", count, len(got))
		}
	}
}

func TestAClockIsReadHalfWay(t *testing.T) {
	if clock := clockOf(100, 5000, 140); clock != (Clock{Offset: 4880, Error: 20}) {
		t.Errorf("got %+v", clock)
	}
}
