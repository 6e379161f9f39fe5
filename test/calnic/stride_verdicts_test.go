//go:build cgo

package calnic_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"stride/internal/result"
)

// notPassed runs a test that must measure to its end, and exit 3.
func (h hosts) notPassed(args string) result.Run {
	h.t.Helper()
	client := h.stride(args).Client
	run := h.document(client)
	if code := client.State.ExitCode(); code != 3 || run.Status != result.OK {
		h.t.Fatalf("%s exited with %d and is %s: %s", args, code, run.Status, client.Stderr)
	}
	return run
}

// Each fault is so gross that no busy machine can hide it, or fake it on a sound part.
func TestWhatAMeanHidesDoesNotPass(t *testing.T) {
	each(t, []failureCase{
		{
			"write bw -d calnic0,calnic1 -s 1M -t 64 -n 64 --min-bw 5%",
			"PAYLOAD=0 DEVICES=2 SPEED=10 RATE=10 client:1_RATE=0.4",
			[]string{`^min_bw: calnic1:1-calnic1:1: [\d.]+% of the ceiling, below the limit of 5%$`},
		},
		{"write bw -s 1M -n 400 --min-bw 1Mb/s", "PAYLOAD=0 RATE=25 client:STALL_AT=200 client:STALL_US=2000000",
			[]string{`^outage: nothing was delivered for at least`}},
		{
			"write bw -c UC -s 1K -n 100 --min-bw 1b/s",
			"LOSS_EVERY=20",
			[]string{`^loss: .* lost 5 of 100 messages \(5%\)$`},
		},
		{
			"write lat -D 200ms --under-load --rate 90%",
			"PAYLOAD=64 RATE=10 QP_RATE=1",
			[]string{`^rate: the load achieved`},
		},
		{
			"write bw -D 200ms --rate 5Gb/s",
			"PAYLOAD=0 RATE=1",
			[]string{`^rate: the test achieved [\d.]+ of the 5 Gb/s`},
		},
	}, func(t *testing.T, c failureCase) {
		var missed []string
		for _, check := range newHosts(t, c.settings).notPassed(c.args).Checks {
			if check.Verdict != result.Pass {
				missed = append(missed, check.Limit+": "+check.Message)
			}
		}
		if !slices.ContainsFunc(missed, regexp.MustCompile(c.patterns[0]).MatchString) {
			t.Errorf("got %q, want %s", missed, c.patterns[0])
		}
	})
}

func TestAStalledNICShowsItsQueueAndIsNoFirewall(t *testing.T) {
	t.Parallel()
	h := newHosts(t, "PAYLOAD=0 RATE=100 client:STALL_AT=11 client:STALL_US=60000000")
	said := h.fail("write bw -n 100 -t 16 -Q 1 --timeout 1500ms",
		`26 posted, 10 completed, 16 outstanding, QP 0 in state RTS`, `suspect a NIC that has stalled`)
	if strings.Contains(said, "firewall") {
		t.Error(said)
	}
}
