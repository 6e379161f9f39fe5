package fabric

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"stride/internal/cluster/clustertest"
	"stride/internal/flow"
	"stride/internal/spec"
	"stride/internal/spec/spectest"
)

func TestAProbesDepthOutlastsAPause(t *testing.T) {
	for _, c := range []struct {
		gbps         float64
		messageBytes uint64
		qps, depth   int
	}{
		{0, 64 << 10, 1, 0},
		{100, 64 << 10, 1, 476}, // 31.25 MB
		{400, 64 << 10, 1, 1907},
		{400, 64 << 10, 4, 476},
		{400, 4 << 20, 1, 29},
		{800, 64 << 10, 1, 2040},
		{400, 8, 2, 1020},
	} {
		if got := probeDepth(c.gbps, c.messageBytes, c.qps); got != c.depth {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

// The ports run at 400 Gb/s.
func TestAProbeIsDeepenedUnlessItsDepthWasChosen(t *testing.T) {
	for options, want := range map[string]int{"qps=1": 1907, "qps=1 tx-depth=64": 64, "qps=1 no-tune=true": 128} {
		p := NewProber(t.Context(), clustertest.New(t, 2, nil), spectest.Of(t, options), 64<<10, time.Second)
		j, err := p.plan(flow.Key{From: 0, To: 1})
		if err != nil || spec.TxDepth.Of(j.resolved) != want {
			t.Errorf("%s: got %v and %v, want a depth of %d", options, err, j.resolved.Args(), want)
		}
	}
}

func TestTheDepthFollowsEachPointsSize(t *testing.T) {
	const sweep = "pattern=one-to-many qps=1 pattern-size=8,1M,8M"
	// 32 MiB in flight, in at most 512 messages, shared among two flows down to a depth of 8.
	a := finished(t, 3, sweep, each(1, 1))
	if want := (map[uint64]int{8: 256, 1 << 20: 16, 8 << 20: 4}); !maps.Equal(a.depths, want) {
		t.Errorf("got %v, want %v", a.depths, want)
	}
	var recorded string
	for _, setting := range a.settings {
		if setting.Name == spec.TxDepth.Key() {
			recorded += fmt.Sprint(setting.Sizes, setting.Value, " ")
		}
	}
	if recorded != "[8]256 [1048576]16 [8388608]4 " || spec.TxDepth.Of(a.resolved) != 256 {
		t.Errorf("the settings have %s, and the queues %v", recorded, a.resolved.Args())
	}
	asked := finished(t, 3, sweep+" tx-depth=100", each(1, 1))
	if asked.depths[8] != 100 || asked.depths[8<<20] != 100 {
		t.Errorf("with a depth of 100 asked for, got %v", asked.depths)
	}
}
