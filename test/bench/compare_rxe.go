package main

// The six tests on the kernel's rxe, at both tools' default sizes, with the same count and GID.
// A few hundred round trips are too few: both tools move between two modes, a factor of two apart.
// perftest's bandwidth column has too few digits here, so its message rate stands in.
func init() {
	const device = " -d rxe0 -x 1"
	for _, verb := range []string{"write", "send", "read"} {
		register(row{
			name:      "rxe/" + verb + "/bw",
			title:     "rxe, 64 KiB " + verb + "s",
			unit:      bandwidth.unit,
			inLab:     true,
			target:    atLeast(1),
			subject:   stride("", verb+" bw -n 100"+device, bandwidth),
			against:   "`ib_" + verb + "_bw`",
			reference: perftest("", "ib_"+verb+"_bw -n 100"+device, messageRate).times(65536 * 8 / 1e3),
		}, row{
			name:      "rxe/" + verb + "/lat",
			title:     "rxe, " + verb + " latency, median",
			unit:      p50Latency.unit,
			inLab:     true,
			target:    atMost(1),
			subject:   stride("", verb+" lat -n 2000"+device, p50Latency),
			against:   "`ib_" + verb + "_lat`",
			reference: perftest("", "ib_"+verb+"_lat -n 2000"+device, p50Latency),
		})
	}
}
