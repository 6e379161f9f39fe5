package calnic_test

import (
	"strconv"
	"strings"
	"testing"

	"stride/test/calnic"
	"stride/test/duet"
	"stride/test/need"
)

func (h hosts) perftest(command string) duet.Outcome {
	h.t.Helper()
	words := strings.Fields(command + " -F")
	return h.run(need.Program(h.t, words[0]), words[1:])
}

func TestPerftestRuns(t *testing.T) {
	const n = 20
	for _, c := range []struct {
		command, settings string
		posted            func(calnic.Stats) uint64
	}{
		{"ib_write_bw", "LINK=ib", func(s calnic.Stats) uint64 { return s.Writes }},
		{"ib_read_bw", "", func(s calnic.Stats) uint64 { return s.Reads }},
		{"ib_send_bw", "", func(s calnic.Stats) uint64 { return s.Sends }},
		{"ib_write_lat", "", func(s calnic.Stats) uint64 { return s.Writes }},
		{"ib_read_lat", "POSE=connectx3", func(s calnic.Stats) uint64 { return s.Reads }},
		{"ib_send_lat -e", "", func(s calnic.Stats) uint64 { return s.Sends }},
		{"ib_send_bw -c SRD -s 1024 -x 0", "POSE=efa", func(s calnic.Stats) uint64 { return s.Sends }},
		{"ib_send_bw -s 8", "MODE=minimal", func(s calnic.Stats) uint64 { return s.Requests }},
	} {
		t.Run(c.command, func(t *testing.T) {
			t.Parallel()
			h := newHosts(t, c.settings)
			outcome := h.perftest(c.command + " -n " + strconv.Itoa(n))
			if err := outcome.Err(); err != nil && !outcome.LostItsClock() {
				t.Fatal(err)
			}
			stats := h.stats(h.client)
			if c.posted(stats) != n || stats.Requests != n || stats.Violations+h.stats(h.server).Violations != 0 {
				t.Errorf("want %d requests of the program's verb and no violation, got %+v\n%s",
					n, stats, outcome.Client.Stderr)
			}
		})
	}
}

// perftest has no credits, so it shows that the RNR count, which stride must keep at 0, can rise.
func TestPerftestOverrunsASlowReceiver(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "server:RECEIVE_US=2000")
	outcome := h.perftest("ib_send_bw -s 64 -r 8 -n 100")
	if stats := h.stats(h.client); stats.RNR == 0 || stats.Sends != 100 {
		t.Errorf("want 100 Sends with RNR events, got %+v (%v)", stats, outcome.Err())
	}
}
