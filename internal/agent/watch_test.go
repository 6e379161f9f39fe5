package agent

import (
	"context"
	"net/netip"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/result"
	"stride/internal/route"
)

func TestAWatchHoldsNoTurn(t *testing.T) {
	for _, sharesFirst := range []bool{true, false} {
		var taken, held atomic.Int32
		options := Options{Access: TokenHolder, Address: netip.MustParseAddr("127.0.0.1")}
		options.Begin = func(context.Context, string, func(int)) (*result.Recorder, func(error), error) {
			taken.Add(1)
			held.Add(1)
			return nil, func(error) { held.Add(-1) }, nil
		}
		c, leave := serveOverPipe(t, options)
		must := func(_ any, err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		if sharesFirst {
			must(protocol.Share.Call(t.Context(), c, 0, protocol.Nothing{}))
		}
		must(protocol.Survey.Call(t.Context(), c, 0, protocol.SurveyRequest{}))
		must(protocol.WatchRead.Call(t.Context(), c, protocol.WatchSession, 0, 0))
		must(protocol.Trace.Call(t.Context(), c, 0, nil))
		if held.Load() != 0 || (taken.Load() == 0) != sharesFirst {
			t.Errorf(
				"sharing first is %v: %d turns were taken, and %d are held",
				sharesFirst,
				taken.Load(),
				held.Load(),
			)
		}
		// What loads the host still waits for its turn.
		must(protocol.Close.Call(t.Context(), c, 0, 1))
		if held.Load() != 1 {
			t.Error("a call of a fabric run took no turn")
		}
		leave()
	}
}

func TestATestRunsUnderTheUsualGCTargetBesideAWatch(t *testing.T) {
	const usual = 150
	defer debug.SetGCPercent(debug.SetGCPercent(usual))
	expect := func(when string, want uint64) {
		t.Helper()
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		if got := sample[0].Value.Uint64(); got != want {
			t.Errorf("%s, the target is %d%%, want %d%%", when, got, want)
		}
	}
	watcher, stopWatching := serveOverPipe(t, Options{Access: TokenHolder})
	if _, err := protocol.WatchRead.Call(t.Context(), watcher, protocol.WatchSession, 0, 0); err != nil {
		t.Fatal(err)
	}
	expect("with a watch", 30)
	tester, stopTesting := serveOverPipe(t, Options{Access: TokenHolder})
	if _, err := protocol.Reserve.Call(t.Context(), tester, 0, protocol.Nothing{}); err != nil {
		t.Fatal(err)
	}
	expect("during a test", usual)
	stopTesting()
	expect("after the test", 30)
	stopWatching()
	expect("after the watch", usual)
}

func TestAWatchNeedsATokenAndAnOfferedPort(t *testing.T) {
	ports := []protocol.WatchPort{{Number: 1, End: route.End{Device: "mlx5_9", Port: 1}, Senders: 1}}
	guest, _ := serveOverPipe(t, Options{Access: Guest})
	_, shareErr := protocol.Share.Call(t.Context(), guest, 0, protocol.Nothing{})
	_, portsErr := protocol.WatchPorts.Call(t.Context(), guest, protocol.WatchSession, 0, ports)
	_, traceErr := protocol.Trace.Call(t.Context(), guest, 0, nil)
	for _, err := range []error{shareErr, portsErr, traceErr} {
		if control.CauseOf(err) != control.Usage {
			t.Errorf("a guest got %v", err)
		}
	}
	owner, _ := serveOverPipe(t, Options{Access: Owner})
	replies, err := protocol.WatchPorts.Call(t.Context(), owner, protocol.WatchSession, 0, ports)
	if err != nil || !strings.Contains(replies[0].Problem, "did not offer") {
		t.Errorf("got %+v, %v", replies, err)
	}
}

func TestOnlyPagesThatTheFileStillHoldsAreUnmapped(t *testing.T) {
	mapping := func(head, anonymous, swap string) string {
		return head + "\nRss: 8 kB\nAnonymous: " + anonymous + " kB\nSwap: " + swap + " kB\nVmFlags: rd mr\n"
	}
	smaps := mapping("1000-3000 r-xp 00000000 fe:00 7   /my bin/stride", "0", "0") +
		mapping("3000-4000 r--p 00002000 fe:00 7   /my bin/stride", "4", "0") +
		mapping("4000-5000 r--p 00003000 fe:00 7   /my bin/stride", "0", "4") +
		mapping("5000-6000 rw-p 00004000 fe:00 7   /my bin/stride", "0", "0") +
		mapping("6000-7000 r--s 00000000 00:05 9   /dev/infiniband/uverbs0", "0", "0") +
		mapping("7000-8000 r--p 00000000 00:00 0 ", "0", "0")
	if got := unchangedSpans(smaps, "/my bin/stride"); !slices.Equal(got, []span{{0x1000, 0x3000}}) {
		t.Errorf("got %x", got)
	}
	if got := unchangedSpans(smaps, ""); got != nil {
		t.Errorf("with no program, got %x", got)
	}
}
