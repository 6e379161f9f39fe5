package scan

import (
	"context"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/engine"
	"stride/internal/result"
	"stride/internal/spec/spectest"
)

func TestARoundUnderWayIsSavedAndKept(t *testing.T) {
	saved := new(checkpoints)
	rec := &result.Recorder{Run: result.New(""), Watchers: []result.Watcher{saved}}
	s := newScanRun(t.Context(), clustertest.New(t, 2, nil), rec, spectest.Of(t, "size=1000 duration=1h"))
	s.checkpoint(func() { s.UnderWay = []engine.FlowTotals{{Bytes: 5e9, Messages: 5e6, Active: 4 * time.Second}} })
	if len(saved.flows) != 1 || saved.flows[0] != 1 {
		t.Fatalf("got points of %v flows", saved.flows)
	}
	s.addPoint(scanTest, nil, context.Canceled)
	if points := rec.Run.Points; len(points) != 1 || !points[0].Partial || points[0].BandwidthGbps != 10 {
		t.Errorf("want 40 Gb in 4 s, got %+v", points)
	}
}
