package logs

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	greeting = "* Waiting for client to connect... *\n"
	slowRow  = " 65536      5000             2510.00            2500.00\t\t   0.040000\n"
	fast     = "write bw [65536 x5000 83.89]"
	slow     = "write bw [65536 x5000 20.97]"
	latency  = "[2 half-round-trip p50 1100 mean 1250]"
	refused  = "Couldn't connect to 192.0.2.2:18515\n Unable to init the socket connection\n"
)

func addresses(local, remote int) string {
	return fmt.Sprintf(
		" local address: LID 0x01 QPN %#04x PSN 0x4a%d\n remote address: LID 0x02 QPN %#04x PSN 0x4a%d\n",
		local,
		local,
		remote,
		remote,
	) + rule
}

// client and server give the ends of the nth connection, up to their header.
func client(title string, n int) string {
	return banner(title, 1) + " TX depth        : 128\n" + addresses(2*n, 2*n+1)
}

func server(title string, n int) string { return greeting + banner(title, 1) + addresses(2*n+1, 2*n) }

func writer(n int) string { return client("RDMA_Write BW Test", n) + bwHeader }

func writeServer(n int) string { return server("RDMA_Write BW Test", n) + bwHeader }

func rowOfSize(bytes int) string { return fmt.Sprintf(" %d 5000 0.00 %d.00 1.048576\n", bytes, bytes) }

// alternated takes a line from each text in turn.
func alternated(a, b string) string {
	var mixed strings.Builder
	for a != "" || b != "" {
		for _, text := range []*string{&a, &b} {
			line, rest, _ := strings.Cut(*text, "\n")
			mixed.WriteString(line + "\n")
			*text = rest
		}
	}
	return mixed.String()
}

func expect(t *testing.T, cases map[string][2]string) {
	t.Helper()
	for name, c := range cases {
		runs, err := Parse("f", []byte(c[0]))
		if cause, refusal := strings.CutPrefix(c[1], "!"); refusal {
			if err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: got %q, %v\nwant a refusal with %q", name, digest(runs), err, cause)
			}
		} else if err != nil || digest(runs) != c[1] {
			t.Errorf("%s: got %q, %v\nwant %q", name, digest(runs), err, c[1])
		}
	}
}

func TestMixedTestsAreRefused(t *testing.T) {
	const mixed = "!two tests are mixed"
	fastLog := writer(1) + bwRow + rule
	slowLog := writer(2) + slowRow + rule
	reading := client("RDMA_Read BW Test", 2)
	expect(t, map[string][2]string{
		"rows after both headers": {writer(1) + writer(2) + bwRow + rule + slowRow + rule, mixed},
		"rows together":           {writer(1) + writer(2) + bwRow + slowRow + rule + rule, mixed},
		"two sizes":               {writer(1) + writer(2) + smallRow + bwRow + rule + rule, mixed},
		"line by line":            {alternated(fastLog, slowLog), mixed},
		"line by line, alike":     {alternated(fastLog, writer(2)+bwRow+rule), mixed},
		"three at once":           {alternated(alternated(fastLog, slowLog), writer(3)+bwRow+rule), mixed},
		"no addresses":            {writeBW + writeBW + bwHeader + bwHeader + bwRow + slowRow, mixed},
		"write and read": {
			client("RDMA_Write BW Test", 1) + reading + bwHeader + bwRow + rule + bwHeader + slowRow,
			mixed,
		},
		"a row in a banner": {writer(1) + reading + bwRow + rule + bwHeader + slowRow + rule, mixed},
		"bandwidth and latency": {
			writer(1) + client("Send Latency Test", 2) + latHeader + bwRow + latRow + rule + rule,
			mixed,
		},
		"sweeps": {
			writer(1) + rowOfSize(2) + rowOfSize(4) + writer(2) + rowOfSize(2) + rowOfSize(8) + rowOfSize(4),
			mixed,
		},
		"endless":               {writer(1) + bwRow + writer(2) + slowRow + bwRow + slowRow + bwRow, mixed},
		"a row after the end":   {fastLog + slowRow + rule, mixed},
		"a row after a command": {writer(1) + bwRow + "$ ib_read_bw n2 | tail -2\n" + slowRow, mixed},
		"latency twice":         {client("Send Latency Test", 1) + latHeader + latRow + latRow, mixed},

		"one hung, then one": {writer(1) + slowLog, "write bw perftest printed no result; " + slow},
		"one hung, then a sweep": {writer(1) + writer(2) + rowOfSize(2) + rowOfSize(4) + rule,
			"write bw perftest printed no result; write bw [2 x5000 0.01678] [4 x5000 0.03355]"},
		"endless, in turn": {writer(1) + bwRow + bwRow + writer(2) + slowRow + slowRow,
			"write bw [65536 x10000 83.89]; write bw [65536 x10000 20.97]"},
		// Five rows take 5000/0.16M s each, and one 5000/0.04M: 30,000 messages in 0.28125 s.
		"endless, with a dip": {writer(1) + bwRow + writer(2) + bwRow + bwRow + slowRow + bwRow + bwRow + bwRow,
			fast + "; write bw [65536 x30000 55.92]"},
	})
}

func TestPrefixesKeepRunsApart(t *testing.T) {
	for format, host := range map[string]string{
		"n%d: ": "n1", "%d: ": "1", "[%d] ": "1", "10.0.0.%d: ": "10.0.0.1", "[pod/bench-%d/perf] ": "pod/bench-1/perf",
		"perf-%d  | ": "perf-1", "[1,%d]<stdout>:": "1,1", "run%d.log:": "run1.log", "pod-%d perf ": "pod-1 perf",
		"[pod/p%d/c] 2020-01-02T03:04:NNZ ": "pod/p1/c", "Jan  2 03:04:NN n%d perf[77]: ": "n1 perf[77]", "n%d\t": "n1",
	} {
		mark := func(n int, text string) string { return prefixed(fmt.Sprintf(format, n), text) }
		text := alternated(mark(1, writer(1)+bwRow+rule), mark(2, writer(2)+slowRow+rule))
		for second := 0; strings.Contains(text, "NN"); second++ {
			text = strings.Replace(text, "NN", fmt.Sprintf("%02d", second), 1)
		}
		runs, err := Parse("f", []byte(text))
		if err != nil || digest(runs) != fast+"; "+slow || runs[0].Hosts[0].Name != host {
			t.Errorf("%q: got %q, %v, %+v", format, digest(runs), err, runs)
		}
	}
}

func TestACommandNamesAnUntitledTable(t *testing.T) {
	whole := "$ ib_write_bw n2\n" + writer(1) + bwRow + rule
	table := bwHeader + slowRow + rule
	const read, unknown = "read bw [65536 x5000 20.97]", "!says which test"
	expect(t, map[string][2]string{
		"alone":         {"$ ib_read_bw n2 | tail -3\n" + table, read},
		"after a title": {whole + "[root@n1 ~]# numactl -C 3 /usr/bin/ib_read_bw n2\n" + table, fast + "; " + read},
		"traced":        {whole + "+ ssh n1 'ib_read_bw n2'\n+ tail -3\n" + table, fast + "; " + read},
		"in a loop":     {"$ for i in 1 2; do ib_read_bw n2; done\n" + table + table, read + "; " + read},
		"after one hung": {
			client("RDMA_Write BW Test", 1) + "$ ib_read_bw n2\n" + table,
			"write bw perftest printed no result; " + read,
		},
		"with a prefix": {"$ pdsh -w n1 ib_read_bw n2\n" + prefixed("n1: ", table), read},
		"its flags": {whole + "$ ib_write_bw -Fbq4 \\\n  --connection UC n2\n" + table,
			fast + "; write bw bidirectional=true connection=UC qps=4 [65536 x10000 20.97]"},
		"a title decides":    {"$ ib_read_bw n2\n" + writer(1) + bwRow, fast},
		"a comment":          {whole + "# once more\n" + table, fast + "; " + slow},
		"a job's end":        {writer(1) + bwRow + rule + "[1]+  Done   ib_read_bw -F\n" + table, fast + "; " + slow},
		"another command":    {whole + "me@n1:~$ ./read.sh\n" + table, unknown},
		"either of two":      {"$ ib_write_bw n2 || ib_read_bw n2\n" + table, unknown},
		"a table of latency": {whole + latHeader + latRow, "!is not that of"},
	})
}

func TestCyclesAreRefused(t *testing.T) {
	log := client("Send Latency Test", 1) + latHeader + latRow + rule
	cases := map[string][2]string{
		"prefixed":     {"$ pdsh -w n1 ib_send_lat -C n2\n" + prefixed("n1: ", log), "!f:1: the latency is in cycles"},
		"logged":       {"cmd=ib_send_lat -C n2\n" + log, "!in cycles"},
		"announced":    {"Running:ib_send_lat -C n2\n" + log, "!in cycles"},
		"another test": {"$ ib_write_bw -C n2\n" + writer(1) + bwRow, fast},
		"failed, and run again": {"$ ib_send_lat -C n2\n" + refused + "$ ib_send_lat n2\n" + log,
			"send lat perftest failed before it measured: Couldn't connect to 192.0.2.2:18515; send lat " + latency},
	}
	for _, flags := range []string{"-C", "-FC", "-CF", "-aCs8", "-s 8 -C", "--report-cycles", "--report-cy", "-F \\\n -C", "-C & ib_send_lat"} {
		cases[flags] = [2]string{"$ ib_send_lat " + flags + " n2\n" + log, "!in cycles"}
	}
	for _, line := range []string{
		"ib_send_lat -cRC", "ib_send_lat -c RC", "ib_send_lat -d -C", "numactl -C 1 ib_send_lat", "ib_send_lat n2 | grep -C 3 .",
		"ib_send_lat --CPU-freq", "ib_send_lat --report-counters=x", "ib_send_lat # not -C", "ib_read_lat -C",
	} {
		cases[line] = [2]string{"$ " + line + "\n" + log, "send lat " + latency}
	}
	expect(t, cases)
}

func TestTwoEndsAreOneRun(t *testing.T) {
	const readLatency = "RDMA_Read Latency Test"
	fastEnd := bwRow + rule
	sweep := smallRow + bwRow + rule
	const swept = "write bw [2 x5000 0.06401] [65536 x5000 83.89]"
	expect(t, map[string][2]string{
		"in turn": {
			writeServer(1) + fastEnd + writer(1) + fastEnd + writer(2) + fastEnd + writeServer(2) + fastEnd,
			fast + "; " + fast,
		},
		"line by line":      {alternated(writeServer(1)+fastEnd, writer(1)+fastEnd), fast},
		"headers, and rows": {writeServer(1) + writer(1) + fastEnd + fastEnd, fast},
		"banners, and rest": {server("RDMA_Write BW Test", 1) + writer(1) + fastEnd + bwHeader + fastEnd, fast},
		"with prefixes":     {prefixed("a: ", writeServer(1)+fastEnd) + prefixed("b: ", writer(1)+fastEnd), fast},
		"the client's":      {writeServer(1) + slowRow + rule + writer(1) + fastEnd, fast},
		"client first":      {writer(1) + fastEnd + writeServer(1) + slowRow + rule, fast},
		"a sweep":           {writeServer(1) + fastEnd + writer(1) + sweep, swept},
		"a reversed sweep":  {writer(1) + fastEnd + writeServer(1) + sweep, swept},
		"endless":           {writeServer(1) + writer(1) + bwRow + bwRow + bwRow, "write bw [65536 x15000 83.89]"},
		"the client failed": {
			writeServer(1) + fastEnd + writer(1) + " Completion with error\n",
			"write bw Completion with error",
		},
		"two clients": {writer(1) + fastEnd + writer(1) + fastEnd, fast + "; " + fast},
		"strangers":   {writeServer(1) + fastEnd + writer(2) + fastEnd, fast + "; " + fast},
		"a silent server": {
			server(readLatency, 1) + server(readLatency, 2) + client(readLatency, 3) + latHeader + latRow,
			"read lat [2 round-trip p50 1100 mean 1250]",
		},
		"a failed server": {
			server(readLatency, 1) + "Couldn't read remote address\n",
			"read lat Couldn't read remote address",
		},
		"a silent client": {client(readLatency, 1), "read lat perftest printed no result"},
	})
	if _, err := Parse("f", []byte(server(readLatency, 1))); !errors.Is(err, ErrNoFigures) {
		t.Errorf("a silent server alone: %v", err)
	}
}

func TestAFailureBeforeTheBannerIsAFailedRun(t *testing.T) {
	good := writer(1) + bwRow + rule
	runs, err := Parse("f", []byte(good+refused+good+"IB device mlx5_9 not found\n"))
	if err != nil || len(runs) != 4 {
		t.Fatalf("got %d runs, %v", len(runs), err)
	}
	for i, want := range []string{"ok perftest measured", "failed Couldn't connect to 192.0.2.2:18515", "ok perftest", "failed mlx5_9 not found"} {
		status, message, _ := strings.Cut(want, " ")
		if string(runs[i].Status) != status || !strings.Contains(runs[i].Findings[0].Message, message) {
			t.Errorf("run %d is %+v, want %s", i, runs[i], want)
		}
	}
	monday := *runs[1]
	tuesday := *runs[1]
	SetDate(&monday, time.Unix(0, 0))
	SetDate(&tuesday, time.Unix(86400, 0))
	if monday.ID == tuesday.ID {
		t.Error("two days' failures pass for one run")
	}
	if _, err := Parse("f", []byte("curl: Couldn't connect to server\n")); !errors.Is(err, ErrNotPerftest) {
		t.Errorf("another program's error: %v", err)
	}
}

// A history knows by its id that it has a run already.
func TestIDsAreThoseOfTheFirstRelease(t *testing.T) {
	runs, err := Parse(
		"f",
		[]byte(
			"RDMA_Write BW Test\n Mtu : 4096[B]\n local address: LID 0x01 QPN 0x11 PSN 0x12\n"+bwHeader+smallRow+bwRow,
		),
	)
	if err != nil || runs[0].ID != "c8fe865cd654c832" {
		t.Errorf("got %+v, %v", runs[0], err)
	}
}

func TestLimits(t *testing.T) {
	tiny := "Send BW Test\n" + bwHeader
	expect(t, map[string][2]string{
		"runs":  {strings.Repeat(tiny, maxRuns+1), "!limit of 5000 runs"},
		"lines": {strings.Repeat("\n", maxLines+1), "!limit of 3000000 lines"},
		"rows":  {tiny + strings.Repeat("1 1 1 1 1\n", maxRows+1), "!limit of 500000 rows"},
	})
}

func TestTwoEndsWithoutAddressesAgreeWithinAFifth(t *testing.T) {
	banners := writeBW + writeBW + bwHeader + bwHeader + bwRow
	expect(t, map[string][2]string{
		"20% lower":     {banners + " 65536 5000 0.00 8000.00 0.128000\n", fast},
		"20.1% lower":   {banners + " 65536 5000 0.00 7990.00 0.127840\n", "!two tests are mixed"},
		"with a server": {greeting + banners + slowRow, fast},
	})
}
