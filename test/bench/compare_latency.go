package main

import (
	"errors"
	"regexp"
	"strconv"

	"stride/test/duet"
)

func init() {
	// The device completes at once, so the whole sample is the tool's. perftest's table rounds to
	// 10 ns; --output gives its mean in full.
	bareMean := func(o duet.Outcome) (float64, error) {
		number := regexp.MustCompile(`\d+\.\d+`).FindString(o.Client.Stdout)
		if number == "" {
			return 0, errors.New("no latency")
		}
		return strconv.ParseFloat(number, 64)
	}
	register(row{
		name:      "latency/added",
		title:     "Time added to a read latency sample, mean",
		unit:      meanLatency.unit,
		target:    atMost(1),
		subject:   stride(minimal, "read lat -n 1000000", meanLatency),
		against:   "`ib_read_lat`",
		reference: reading(perftestJob(minimal, "ib_read_lat -n 1000000 --output latency"), bareMean),
	})

	// The run is short, so that the machine seldom adds a longer stall of its own.
	const (
		link   = "PAYLOAD=0 RTT_US=2 STALL_AT=2000 STALL_US=500"
		ours   = "read lat -n 4000 --warm-up 0"
		theirs = "ib_read_lat -n 4000"
	)
	register(row{
		name:      "latency/median",
		title:     "Modelled 2 µs round trip with a 500 µs stall, median",
		unit:      p50Latency.unit,
		subject:   stride(link, ours, p50Latency),
		against:   "model",
		reference: exactly(2),
		perftest:  perftest(link, theirs, p50Latency),
		target:    target{0.95, 1.05, "± 0.1 µs"},
	}, row{
		name:      "latency/stall",
		title:     "Modelled 2 µs round trip with a 500 µs stall, maximum",
		unit:      maxLatency.unit,
		subject:   stride(link, ours, maxLatency),
		against:   "model",
		reference: exactly(502),
		perftest:  perftest(link, theirs, maxLatency),
		target:    within(5),
	})
}
