package main

import (
	"os"
	"strconv"
	"strings"
)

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
		ours := func(trips string) job { return strideJob("", verb+" lat --warm-up 0 -n "+trips+onRXE) }
		theirs := func(trips string) job { return perftestJob("", "ib_"+verb+"_lat -n "+trips+onRXE) }
		register(row{
			name:      "rxe/" + verb + "/packets",
			title:     "rxe, one " + verb + " round trip",
			unit:      "packets",
			inLab:     true,
			target:    within(1),
			subject:   packetsPerTrip(ours),
			against:   "`ib_" + verb + "_lat`",
			reference: packetsPerTrip(theirs),
		})
	}
}

// packetsPerTrip takes a short run from a long one, which leaves out the start and the end.
func packetsPerTrip(jobOf func(trips string) job) side {
	const few, many = 100, 600
	return func(b *rig) (float64, error) {
		short, err := b.packetsOf(jobOf(strconv.Itoa(few)))
		if err != nil {
			return 0, err
		}
		long, err := b.packetsOf(jobOf(strconv.Itoa(many)))
		return (long - short) / (many - few), err
	}
}

// packetsOf runs a job, and counts what both ends sent.
func (b *rig) packetsOf(j job) (float64, error) {
	before, err := sentPackets()
	if err != nil {
		return 0, err
	}
	if _, err := b.run(j); err != nil {
		return 0, err
	}
	after, err := sentPackets()
	return after - before, err
}

func sentPackets() (float64, error) {
	text, err := os.ReadFile("/sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts")
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(strings.TrimSpace(string(text)), 64)
}
