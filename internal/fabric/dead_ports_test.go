package fabric

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"testing"

	"stride/internal/cluster/clustertest"
	"stride/internal/control"
	"stride/internal/flow"
)

func TestAFailedPathNamesThePortThatReachesNobody(t *testing.T) {
	ports := func(dead ...int) func(from, to int) bool {
		return func(from, to int) bool { return slices.Contains(dead, from) || slices.Contains(dead, to) }
	}
	for name, c := range map[string]struct {
		hosts   int
		options string
		cause   control.Cause
		// isCut counts the hosts from 1.
		isCut func(from, to int) bool
		want  string
	}{
		"one of three":       {3, "", control.NoPath, ports(3), "h3/mlx5_0"},
		"two of six":         {6, "", control.NoPath, ports(1, 2), "h1/mlx5_0 or h2/mlx5_0"},
		"one of two":         {2, "", control.NoPath, ports(2), ""},
		"the whole rail":     {3, "", control.NoPath, ports(1, 2, 3), ""},
		"one pair":           {3, "", control.NoPath, func(from, to int) bool { return from+to == 3 }, ""},
		"two halves":         {4, "", control.NoPath, func(from, to int) bool { return from%2 != to%2 }, ""},
		"outside the job":    {4, "on-ranks=0-2", control.NoPath, ports(4), ""},
		"no fault of a path": {3, "", control.Device, ports(3), ""},
	} {
		hosts := clustertest.New(t, c.hosts, func(from, to int) float64 {
			if c.isCut(from, to) {
				return 0
			}
			return 400
		})
		r := &caseRun{cluster: hosts, jobs: []*job{plannedJob(t, hosts, "pattern=all-reduce "+c.options)}}
		failure := &control.Error{Cause: c.cause, Message: "no answer"}
		err := r.nameDeadPorts(t.Context(), failure)
		named, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "every ping to or from "), " was lost")
		if named != cmp.Or(c.want, failure.Message) || !errors.Is(err, failure) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAPingThatWasNotSentBlamesNoPort(t *testing.T) {
	for cause, want := range map[flow.Cause][]int{flow.Unreachable: {2}, flow.Broken: {2}, flow.PortTaken: nil} {
		pings := []flow.Sample{
			{Key: flow.Key{From: 0, To: 1}},
			{Key: flow.Key{From: 1, To: 2}, Err: &flow.Error{Cause: cause}},
		}
		if got := deadPorts(pings); !slices.Equal(got, want) {
			t.Errorf("cause %d: got %v", cause, got)
		}
	}
}
