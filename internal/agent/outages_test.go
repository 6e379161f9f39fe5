package agent

import (
	"testing"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/engine"
)

func TestOnlyAFlowWithDataUnderWayHasAnOutage(t *testing.T) {
	watches := newFlowWatches([]int{1, 1}, protocol.RunRequest{BurstBytes: 1e6})
	var bytes uint64
	for tick := 1; tick <= 160; tick++ {
		moving := tick <= 40 || tick > 54
		if moving {
			bytes += 1e8
		}
		flows := []engine.FlowReading{{Bytes: bytes, Busy: true}, {Bytes: bytes, Busy: moving}}
		watches.read(engine.Reading{At: time.Duration(tick) * engine.WatchTick, Flows: flows})
	}
	cutOff := watches[0].Outages()
	resting := watches[1].Outages()
	if len(cutOff) != 1 || cutOff[0].Start != 2 || cutOff[0].Seconds != 0.7 || resting != nil {
		t.Errorf("got %+v and %+v", cutOff, resting)
	}
}
