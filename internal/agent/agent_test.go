package agent

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"stride/internal/agent/protocol"
	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/rdma"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec/spectest"
)

// serveOverPipe starts an agent on a host that has only soft0. leave ends it, and waits for that.
func serveOverPipe(t *testing.T, options Options) (c *control.Client, leave func()) {
	options.System = host.System{Sysfs: t.TempDir()}
	near, far := control.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = Serve(context.Background(), far, options) // the client hears of every error
		_ = far.Close()
	}()
	leave = func() {
		_ = near.Close()
		<-done
	}
	t.Cleanup(leave)
	return control.NewClient(near), leave
}

func begin(t *testing.T, c *control.Client, session control.Session, side protocol.Side, options string) error {
	request := protocol.BeginRequest{Side: side, Spec: spectest.Of(t, "send bw", options)}
	_, err := protocol.Begin.Call(t.Context(), c, session, 0, request)
	return err
}

func TestAGuestGetsOnlyOneServerEnd(t *testing.T) {
	c, _ := serveOverPipe(t, Options{Access: Guest})
	_, reserveErr := protocol.Reserve.Call(t.Context(), c, 0, protocol.Nothing{})
	_, surveyErr := protocol.Survey.Call(t.Context(), c, 0, protocol.SurveyRequest{})
	_, openErr := protocol.Open.Call(t.Context(), c, 0, protocol.OpenRequest{})
	for _, err := range []error{reserveErr, surveyErr, openErr, begin(t, c, 1, protocol.Client, "")} {
		if control.CauseOf(err) != control.Usage || !strings.Contains(err.Error(), "with a token") {
			t.Errorf("got %v", err)
		}
	}
	if begin(t, c, 0, protocol.Server, "") == nil {
		t.Error("a test began outside any session")
	}
	if err := begin(t, c, 1, protocol.Server, "device=absent"); err != nil {
		t.Errorf("a guest's -d was heeded: %v", err)
	}
	if begin(t, c, 2, protocol.Server, "") == nil {
		t.Error("a second test began beside the first")
	}
}

func TestAServerRefusesWhatContradictsItsOwnChoices(t *testing.T) {
	for access, refused := range map[Access]bool{TokenHolder: true, Owner: false} {
		c, _ := serveOverPipe(t, Options{Access: access, Choices: spectest.Of(t, "device=soft0")})
		if err := begin(t, c, 1, protocol.Client, "device=absent"); (err != nil) != refused {
			t.Errorf("access %d: got %v", access, err)
		}
		if err := begin(t, c, 2, protocol.Server, "device=absent remote-device=soft0"); err != nil {
			t.Errorf("access %d: --remote-device does not replace -d: %v", access, err)
		}
	}
}

func TestAConnectionsSessionsShareOneTurn(t *testing.T) {
	var turns, held atomic.Int32
	c, leave := serveOverPipe(t, Options{
		Access: TokenHolder,
		Begin: func(context.Context, string, func(int)) (*result.Recorder, func(error), error) {
			turns.Add(1)
			held.Add(1)
			return nil, func(error) { held.Add(-1) }, nil
		},
	})
	expect := func(err error, wantTurns, wantHeld int32) {
		t.Helper()
		if err != nil || turns.Load() != wantTurns || held.Load() != wantHeld {
			t.Fatalf("got %v after %d turns, with %d held", err, turns.Load(), held.Load())
		}
	}
	end := func(session control.Session) error {
		_, err := protocol.End.Call(t.Context(), c, session, 0, protocol.EndRequest{})
		return err
	}
	expect(begin(t, c, 1, protocol.Client, ""), 1, 1)
	expect(begin(t, c, 2, protocol.Server, ""), 1, 1)
	expect(end(1), 1, 1)
	expect(end(2), 1, 0)
	_, err := protocol.Survey.Call(t.Context(), c, 0, protocol.SurveyRequest{})
	expect(err, 2, 1)
	expect(begin(t, c, 1, protocol.Server, ""), 2, 1)
	expect(end(1), 2, 1)
	leave()
	expect(nil, 2, 0)
}

func TestTheCapsCoverRanksAndEndsTogether(t *testing.T) {
	c, _ := serveOverPipe(t, Options{Access: TokenHolder, Caps: Caps{QPs: 5, Bytes: 3 << 20}})
	if _, err := protocol.Survey.Call(t.Context(), c, 0, protocol.SurveyRequest{}); err != nil {
		t.Fatal(err)
	}
	own := route.End{Device: "soft0", Port: 1, Address: netip.MustParseAddr("127.0.0.1")}
	resolved := spectest.Of(t, "write bw size=8 tx-depth=8 rdma-cm=on")
	openRank := func(session control.Session, qps int, bytes uint64) error {
		_, err := protocol.Open.Call(t.Context(), c, 0, protocol.OpenRequest{
			Session: session, End: own, Spec: resolved, Out: []int{qps}, MessageBytes: bytes, Sleep: true,
		})
		return err
	}
	openEnd := func(qps int) error {
		plan := protocol.PairPlan{Spec: resolved, Rails: []route.Rail{{Client: own}}}
		plan.Workers = []protocol.Worker{{QPs: qps}}
		_, err := protocol.Queues.Call(t.Context(), c, 1, 0, protocol.QueuesRequest{Plan: plan})
		return err
	}
	expect := func(err error, want string) {
		t.Helper()
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	expect(openRank(1, 2, 2<<20), "<nil>")
	expect(openRank(2, 1, 1<<20), "--max-memory")
	expect(openRank(2, 0, 8), "malformed")
	expect(begin(t, c, 1, protocol.Client, ""), "<nil>")
	expect(openEnd(4), "needs 6 QPs, and this end allows 5")
	expect(openEnd(3), "<nil>")
	expect(openRank(2, 1, 8), "needs 6 QPs")
	_, err := protocol.Run.Call(t.Context(), c, 0, protocol.RunRequest{Session: 1, WarmUp: true})
	expect(err, "out of turn")
	_, err = protocol.Close.Call(t.Context(), c, 0, 1)
	expect(err, "<nil>")
	expect(openRank(2, 2, 2<<20), "<nil>")
}

func TestOnlyAnOwnerOrAReservationMayIdleWithoutLimit(t *testing.T) {
	for _, c := range []struct {
		access         Access
		reserved, kept bool
	}{{Guest, false, false}, {TokenHolder, false, false}, {TokenHolder, true, true}, {Owner, false, true}} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := serveOverPipe(t, Options{Access: c.access})
			call := func(method control.Method[protocol.Nothing, int64]) error {
				_, err := method.Call(t.Context(), client, 0, protocol.Nothing{})
				return err
			}
			if c.reserved {
				_, _ = protocol.Reserve.Call(t.Context(), client, 0, protocol.Nothing{}) // a refusal shows below
			}
			time.Sleep(10*time.Minute - time.Second)
			if err := call(protocol.Clock); err != nil {
				t.Errorf("%+v: dropped early: %v", c, err)
			}
			time.Sleep(10*time.Minute + time.Second)
			if err := call(protocol.Clock); (err == nil) != c.kept {
				t.Errorf("%+v: got %v", c, err)
			}
		})
	}
}

func TestADeviceIsOpenedOnceAndEveryUserSeesItsFaults(t *testing.T) {
	var cache deviceCache
	first, firstErr := cache.use("soft0")
	second, secondErr := cache.use("soft0")
	if err := errors.Join(firstErr, secondErr); err != nil || first.device != second.device {
		t.Fatalf("got %v, or two devices", err)
	}
	faults := make(chan *rdma.AsyncError, 1)
	faults <- &rdma.AsyncError{Event: rdma.QPFatal}
	close(faults)
	cache.forwardFaults(first.sharedDevice, faults)
	if len(first.faults) != 1 || len(second.faults) != 1 {
		t.Error("a user missed the fault")
	}
	for i, use := range []*deviceUse{first, second} {
		if err := use.release(); err != nil || len(cache.open) != 1-i {
			t.Errorf("release %d: got %v, with %d open", i, err, len(cache.open))
		}
	}
}
