package main

const onRXE = " -d rxe0 -x 1"

// The six tests on the kernel's rxe, at both tools' default sizes, with the same count and GID.
// A few hundred round trips are too few: both tools move between two modes, a factor of two apart.
// perftest's bandwidth column has too few digits here, so its message rate stands in.
func init() {
	for _, verb := range []string{"write", "send", "read"} {
		register(row{
			name:      "rxe/" + verb + "/bw",
			title:     "rxe, 64 KiB " + verb + "s",
			unit:      bandwidth.unit,
			inLab:     true,
			target:    atLeast(1),
			subject:   stride("", verb+" bw -n 100"+onRXE, bandwidth),
			against:   "`ib_" + verb + "_bw`",
			reference: perftest("", "ib_"+verb+"_bw -n 100"+onRXE, messageRate).times(65536 * 8 / 1e3),
		}, row{
			name:      "rxe/" + verb + "/lat",
			title:     "rxe, " + verb + " latency, median",
			unit:      p50Latency.unit,
			inLab:     true,
			target:    atMost(1),
			subject:   stride("", verb+" lat -n 2000"+onRXE, p50Latency),
			against:   "`ib_" + verb + "_lat`",
			reference: perftest("", "ib_"+verb+"_lat -n 2000"+onRXE, p50Latency),
		})
	}
	for _, verb := range []string{"write", "send"} {
		register(
			tripCount(verb, "packets", "packets", sentPackets, within(1)),
			// Progress reports and Go's runtime add some, on other threads.
			tripCount(verb, "switches", "context switches", contextSwitches, atMost(1.25)),
		)
	}
}

// tripCount compares what a round trip asks of the kernel, which varies less than its time.
func tripCount(verb, name, unit string, count kernelCount, target target) row {
	ours := func(trips string) job { return strideJob("", verb+" lat --warm-up 0 -n "+trips+onRXE) }
	theirs := func(trips string) job { return perftestJob("", "ib_"+verb+"_lat -n "+trips+onRXE) }
	return row{
		name:      "rxe/" + verb + "/" + name,
		title:     "rxe, one " + verb + " round trip",
		unit:      unit,
		inLab:     true,
		target:    target,
		subject:   count.perTrip(ours),
		against:   "`ib_" + verb + "_lat`",
		reference: count.perTrip(theirs),
	}
}
