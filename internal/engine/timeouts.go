package engine

import (
	"time"

	"stride/internal/spec"
)

// SlowestBytesPerSecond is the rate below which a deadline takes a path for dead.
const SlowestBytesPerSecond = 5e6

const (
	// ackTimeoutUnit is the 4.096 µs that InfiniBand's local ACK timeout doubles from.
	ackTimeoutUnit = 4096 * time.Nanosecond
	// minStallTimeout rides out a busy host, which may leave a thread without a CPU for seconds.
	minStallTimeout = 5 * time.Second
	// maxStallTimeout keeps extreme settings from overflowing a Duration.
	maxStallTimeout = 7 * 24 * time.Hour
)

// RetryTime is how long, nominally, a QP resends before it gives up.
func RetryTime(s spec.Spec) time.Duration {
	return time.Duration(spec.Retries.Of(s)+1) * ackTimeoutUnit << spec.QPTimeout.Of(s)
}

// StallTimeout is how long a task on some QPs may rightly deliver nothing. It outlasts the QPs' retries,
// so that the NIC's own error comes first, and allows for all that may have to be sent before the
// next completion.
func StallTimeout(resolved spec.Spec, task Task, qps int) time.Duration {
	// A NIC may take a few times the nominal timeout.
	retries := 2 * RetryTime(resolved).Seconds()
	messages := float64(task.SignalEvery * qps)
	if spec.Measure.Of(resolved) == spec.Latency {
		messages = 2 // a probe and its echo
	}
	bytes := (messages + lumpOf(resolved, task, qps)) * float64(task.Size)
	seconds := max(minStallTimeout.Seconds(), retries+1) + bytes/SlowestBytesPerSecond
	if task.Rate > 0 {
		seconds += (messages + float64(task.Burst)) / task.Rate
	}
	return time.Duration(min(seconds, maxStallTimeout.Seconds()) * float64(time.Second))
}

// lumpOf is how many messages of a mix's mean size its largest are worth, if every QP sends one at once.
func lumpOf(resolved spec.Spec, task Task, qps int) float64 {
	if !spec.SizeMix.In(resolved) {
		return 0
	}
	return float64(qps) * float64(spec.SizeMix.Of(resolved).Largest()) / float64(max(task.Size, 1))
}

// Burst is how many of a task's messages may be counted at once, and how long it may rightly deliver
// nothing beyond the time that those take.
func Burst(resolved spec.Spec, task Task, qps int, overTCP bool) (messages float64, grace time.Duration) {
	// TCP takes more from a sender once a third of its buffer, 4 MiB by default, has drained.
	const tcpBurstBytes = (4 << 20) / 3.0
	if spec.Measure.Of(resolved) == spec.Latency {
		if !resolved.Transport().Reliable {
			grace = 2 * probeTimeout // a lost probe is loss, and no outage
		}
		return 1 + lumpOf(resolved, task, 1), grace
	}
	messages = float64(max(task.SignalEvery, task.PostList)*qps+task.Burst) + lumpOf(resolved, task, qps)
	if overTCP {
		messages += tcpBurstBytes / float64(max(task.Size, 1))
	}
	return messages, 0
}
