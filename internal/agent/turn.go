package agent

import (
	"cmp"
	"context"
	"sync/atomic"

	"stride/internal/control"
	"stride/internal/result"
)

// turn is the connection's use of the host. All its sessions share one, so they never queue behind
// each other.
type turn struct {
	// reserved is set once the connection holds the turn until it ends.
	reserved atomic.Bool
	// shared is set once it works beside other clients.
	shared atomic.Bool

	// lock guards the rest. It is held during the wait in the queue, so its waiters must be able to give up.
	lock    chan struct{}
	holders int
	rec     *result.Recorder
	// ended is nil where Options.Begin is.
	ended   func(error)
	failure error
}

// takeTurn waits until the connection may use the host, and gives the test's recorder or nil. Unless
// it fails, leave the turn afterwards.
func (a *agent) takeTurn(ctx context.Context, test string) (*result.Recorder, error) {
	t := &a.turn
	select {
	case t.lock <- struct{}{}:
		defer func() { <-t.lock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if t.holders == 0 && a.Begin != nil {
		var err error
		t.rec, t.ended, err = a.Begin(ctx, test, func(ahead int) { control.ReportQueued(ctx, ahead) })
		if err != nil {
			return nil, err
		}
	}
	t.holders++
	processMemory.change(0, +1)
	return t.rec, nil
}

// reserve takes the turn for the rest of the connection.
func (a *agent) reserve(ctx context.Context) error {
	if a.Access == Guest {
		return errGuest
	}
	if a.turn.reserved.Load() {
		return nil
	}
	if _, err := a.takeTurn(ctx, "run on several hosts"); err != nil {
		return err
	}
	if wasReserved := a.turn.reserved.Swap(true); wasReserved {
		a.turn.leave(nil)
	}
	return nil
}

// share gives up a reserved turn, and lets the calls that disturb no test do without one.
func (a *agent) share() error {
	if a.Access == Guest {
		return errGuest
	}
	a.turn.shared.Store(true)
	if wasReserved := a.turn.reserved.Swap(false); wasReserved {
		a.turn.leave(nil)
	}
	return nil
}

// leave frees the host once its last holder has left.
func (t *turn) leave(failure error) {
	t.lock <- struct{}{}
	defer func() { <-t.lock }()
	t.failure = cmp.Or(t.failure, failure)
	t.holders--
	processMemory.change(0, -1)
	if t.holders > 0 {
		return
	}
	if t.ended != nil {
		t.ended(t.failure)
	}
	t.failure = nil
}
