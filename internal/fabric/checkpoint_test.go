package fabric

import (
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/rdma"
	"stride/internal/result"
)

func TestEveryJobThatHasBegunIsOfferedForSaving(t *testing.T) {
	running := finished(t, 2, "pattern=bisection duration=100h", each(1, 1))
	running.start = rdma.Now() - 6*second
	ended := finished(t, 2, "pattern=bisection", each(1, 1))
	ended.running.Store(0)
	for i := range ended.replies {
		ended.replies[i] = protocol.RunReply{Started: second, Delivered: 1e9, Stopped: 3 * second}
	}
	delayed := finished(t, 2, "pattern=bisection", each(1, 1))
	delayed.start = rdma.Now() + 3600*second

	saved := new(checkpoints)
	r := &caseRun{
		rec:     &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{saved}},
		current: []result.Test{{Name: "delayed"}, {Name: "running"}, {Name: "ended"}},
	}
	r.show(t.Context(), 1, delayed, running, ended)
	if len(saved.points) != 2 || saved.points[0].Test != "running" || saved.points[0].Fabric.Bytes != 6e9 {
		t.Fatalf("got %+v", saved.points)
	}
	// 2 GB in its own 2 s.
	if point := saved.points[1]; point.Test != "ended" || point.BandwidthGbps != 8 {
		t.Errorf("got %+v", point)
	}
}
