package fabric

import (
	"time"

	"stride/internal/rdma"
	"stride/internal/spec"
)

const (
	// longestPause is how long a probe's sender may lack its CPU before the link idles. A probe is short,
	// and a pause that it does not ride out reads as a slow path.
	longestPause = 2500 * time.Microsecond
	// mostProbeRequests and the credits fit a completion queue of 2048. A port keeps many flows' queues.
	mostProbeRequests = 2040
)

// probeDepth is the tx depth at which a flow's QPs hold longestPause of a link's data.
func probeDepth(gbps float64, messageBytes uint64, qps int) int {
	messages := gbps * 1e9 / 8 * longestPause.Seconds() / float64(messageBytes)
	return min(int(messages), mostProbeRequests) / qps
}

// deepen gives a probe on a fast NIC more in flight than tuning gives a test. A slow path drains no later
// for it, since a probe's depth grows only with what it has completed.
func (j *job) deepen(messageBytes uint64) {
	sender := j.sender()
	isChosen := spec.TxDepth.In(j.Spec) || spec.Tuned.Of(j.Spec) || spec.NoTune.Of(j.Spec)
	if isChosen || sender.Device.Kind != rdma.Hardware {
		return
	}
	qps := spec.QPs.Of(j.resolved)
	limits := sender.Device.Limits
	most := min(limits.QueueDepth, limits.CQDepth/qps/2)
	depth := min(probeDepth(sender.Port.RateGbps, messageBytes, qps), most)
	if depth > spec.TxDepth.Of(j.resolved) {
		j.settle(spec.TxDepth, depth, "enough in flight for a short probe to ride out a pause")
	}
}
