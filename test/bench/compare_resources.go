package main

import (
	"syscall"

	"stride/test/duet"
)

// Memory and CPU, as the kernel accounts them rather than as stride reports them.
func init() {
	peak := func(args string) side { return reading(strideJob(minimal, args), peakMegabytes) }
	register(row{
		name: "memory/peak", title: "Peak memory, 10 million latency samples", unit: "MB", target: atMost(1),
		subject: peak("read lat -n 10000000"), against: "limit", reference: exactly(50),
		perftest: reading(perftestJob(minimal, "ib_read_lat -n 10000000"), peakMegabytes),
	}, row{
		name: "memory/flat", title: "Peak memory, 10 million latency samples", unit: "MB", target: atMost(1.1),
		subject: peak("read lat -n 10000000"), against: "1 million", reference: peak("read lat -n 1000000"),
	}, row{
		name:      "cpu/events",
		title:     "CPU of the busier end with `-e`, 100 messages a second",
		unit:      "%",
		target:    atMost(0.1),
		subject:   reading(strideJob("RTT_US=2", "send bw -e -s 64 --rate 100msg/s -D 1"), busiestPercent),
		against:   "one core",
		reference: exactly(100),
	})
}

func peakMegabytes(o duet.Outcome) (float64, error) {
	kibibytes := func(end duet.End) int64 { return end.State.SysUsage().(*syscall.Rusage).Maxrss }
	return float64(max(kibibytes(o.Server), kibibytes(o.Client))) * 1024 / 1e6, nil
}

// busiestPercent includes start-up.
func busiestPercent(o duet.Outcome) (float64, error) {
	share := func(end duet.End) float64 {
		return (end.State.UserTime() + end.State.SystemTime()).Seconds() / end.Took.Seconds()
	}
	return 100 * max(share(o.Server), share(o.Client)), nil
}
