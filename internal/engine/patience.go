package engine

import (
	"time"

	"stride/internal/rdma"
	"stride/internal/spec"
)

// SlowestBytesPerSecond is the rate below which a deadline takes a path for dead.
const SlowestBytesPerSecond = 5e6

// RetryTime is how long, nominally, a QP resends before it gives up.
func RetryTime(s spec.Spec) time.Duration {
	return time.Duration(spec.Retries.Of(s)+1) * 4096 << spec.QPTimeout.Of(s)
}

// Patience is how long a task on some QPs may rightly deliver nothing. It outlasts the QPs' retries,
// so that the NIC's own error comes first, and allows for all that may have to be sent before the
// next completion.
func Patience(resolved spec.Spec, task Task, qps int) time.Duration {
	const least, longestSeconds = 5, 7 * 24 * 3600
	// A NIC may take a few times the nominal timeout.
	retries := 2 * RetryTime(resolved).Seconds()
	messages := float64(task.SignalEvery * qps)
	if spec.Measure.Of(resolved) == spec.Latency {
		messages = 2
	}
	seconds := max(least, retries+1) + messages*float64(task.Size)/SlowestBytesPerSecond
	if task.Rate > 0 {
		seconds += messages / task.Rate
	}
	return time.Duration(min(seconds, longestSeconds) * float64(time.Second))
}

// Burst is how many of a task's messages may be counted at once, and how long it may rightly deliver
// nothing beyond the time that those take.
func Burst(resolved spec.Spec, task Task, qps int, overTCP bool) (messages float64, grace time.Duration) {
	// TCP takes more from a sender once a third of its buffer, 4 MiB by default, has drained.
	const tcpBurstBytes = (4 << 20) / 3.0
	if spec.Measure.Of(resolved) == spec.Latency {
		if !rdma.Connection(spec.Connection.Of(resolved)).Reliable() {
			grace = 2 * probeTimeout // a lost probe is loss, and no outage
		}
		return 1, grace
	}
	messages = float64(max(task.SignalEvery, task.PostList) * qps)
	if overTCP {
		messages += tcpBurstBytes / float64(max(task.Size, 1))
	}
	return messages, 0
}
