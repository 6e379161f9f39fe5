package main

// stride under perftest's names, against perftest with the same flags.
func init() {
	for _, c := range []struct {
		name, title, calnic, command string
		metric                       metric
		target                       target
	}{
		{"write", "8-byte writes", minimal, "ib_write_bw -s 8 -n 4000000", messageRate, atLeast(1)},
		{"send", "8-byte sends", minimal, "ib_send_bw -s 8 -n 4000000", messageRate, atLeast(1)},
		{
			"list", "8-byte writes, `-l 64`", minimal, "ib_write_bw -s 8 -n 64000000 -l 64 -Q 64 --use_old_post_send",
			messageRate, atLeast(1),
		},
		{"rxe/bw", "rxe, 64 KiB writes", "", "ib_write_bw -n 200 -d rxe0 -x 1", messageRate, atLeast(1)},
		{"rxe/lat", "rxe, read latency, median", "", "ib_read_lat -n 2000 -d rxe0 -x 1", p50Latency, atMost(1)},
	} {
		register(row{
			name:      "perftest/" + c.name,
			title:     "As perftest: " + c.title,
			unit:      c.metric.unit,
			inLab:     c.calnic == "",
			target:    c.target,
			subject:   perftest(c.calnic, "stride perftest "+c.command, c.metric),
			against:   "perftest, same flags",
			reference: perftest(c.calnic, c.command, c.metric),
		})
	}
}
