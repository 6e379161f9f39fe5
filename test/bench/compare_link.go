package main

import "fmt"

// A link of known rate. The queue holds 67 ms of messages, to outlast a shared machine's pauses: 128
// of 64 KiB last only 84 µs at 800 Gb/s, and an empty queue idles the modelled link as it would a real one.
func init() {
	for _, gbps := range []int{25, 100, 400, 800} {
		link := fmt.Sprint("PAYLOAD=0 RTT_US=2 RATE=", gbps)
		queue := fmt.Sprint(" -s 4M -t ", 2*gbps)
		register(row{
			name:      fmt.Sprint("link/", gbps),
			title:     fmt.Sprintf("Modelled %d Gb/s link, 4 MiB writes", gbps),
			unit:      bandwidth.unit,
			subject:   stride(link, "write bw"+queue+briefly, bandwidth),
			against:   "model",
			reference: exactly(float64(gbps)),
			perftest:  perftest(link, fmt.Sprint("ib_write_bw", queue, " -N -n ", 8*gbps), bandwidth),
			target:    within(0.5),
		})
	}
	register(row{
		name:      "link/paced",
		title:     "`--rate 10Gb/s` on a modelled 100 Gb/s link",
		unit:      bandwidth.unit,
		target:    within(1),
		subject:   stride("PAYLOAD=0 RATE=100", "write bw --rate 10Gb/s"+briefly, bandwidth),
		against:   "asked",
		reference: exactly(10),
	})
}
