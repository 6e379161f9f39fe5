package main

import "fmt"

// Small messages on a device that completes at once: the rate is the tool's own.
func init() {
	ours := func(verb string, qps int) side {
		args := verb + " bw -s 8" + briefly
		if qps > 1 {
			args += fmt.Sprint(" -q ", qps)
		}
		return stride(minimal, args, messageRate)
	}
	register(row{
		name: "rate/write/tuned", title: "8-byte writes, 1 QP", unit: messageRate.unit, target: atLeast(0.95),
		subject: ours("write", 1), against: "`ib_write_bw -l 64 -Q 64 --use_old_post_send`",
		reference: perftest(minimal, "ib_write_bw -s 8 -n 64000000 -l 64 -Q 64 --use_old_post_send", messageRate),
	})
	for _, verb := range []string{"write", "send", "read"} {
		for _, qps := range []int{1, 16, 1024} {
			// -N skips the search for a peak rate, as perftest does by itself past 20,000 messages a QP.
			theirs := fmt.Sprintf("ib_%s_bw -s 8 -N -q %d -n %d", verb, qps, 4<<20/qps)
			register(row{
				name: fmt.Sprintf("rate/%s/%d",
					verb, qps),
				title:     fmt.Sprintf("8-byte %ss, %s", verb, plural(qps, "QP")),
				unit:      messageRate.unit,
				subject:   ours(verb, qps),
				against:   "`ib_" + verb + "_bw`",
				reference: perftest(minimal, theirs, messageRate),
				target:    atLeast(5),
			})
		}
		register(row{
			name: "rate/" + verb + "/scaling", title: "8-byte " + verb + "s, 1024 QPs", unit: messageRate.unit,
			subject: ours(verb, 1024), against: "16 QPs", reference: ours(verb, 16), target: atLeast(0.5),
		})
	}
	register(row{
		name:      "rate/threads",
		title:     "8-byte writes, 2 threads",
		unit:      messageRate.unit,
		target:    atLeast(1.8),
		subject:   stride(minimal, "write bw -s 8 --threads 2 -q 2"+briefly, messageRate),
		against:   "1 thread",
		reference: ours("write", 1),
	})
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
