package agent

import (
	"stride/internal/agent/protocol"
	"stride/internal/diagnose"
	"stride/internal/engine"
)

// flowWatches finds the outages of a rank's outgoing flows, which it counts in bytes.
type flowWatches []flowWatch

type flowWatch struct {
	diagnose.OutageWatch
	// rests counts the readings at which the flow had nothing to send. Each passes for a byte, since a
	// flow that waits for its next step is not cut off.
	rests uint64
}

// newFlowWatches takes the number of QPs of each flow.
func newFlowWatches(flows []int, request protocol.RunRequest) flowWatches {
	watches := make(flowWatches, len(flows))
	for flow, qps := range flows {
		watches[flow].OutageWatch = diagnose.OutageWatch{
			Tick: engine.WatchTick, Burst: request.BurstBytes * float64(qps),
		}
	}
	return watches
}

func (w flowWatches) read(reading engine.Reading) {
	for i, flow := range reading.Flows {
		if !flow.Busy {
			w[i].rests++
		}
		w[i].Read(reading.At, flow.Bytes+w[i].rests, reading.Absent)
	}
}
