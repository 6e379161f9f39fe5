package control

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// connected gives a client of the handlers, on fake time.
func connected(t *testing.T, handlers Handlers, maxCalls int, test func(*testing.T, *Client)) {
	synctest.Test(t, func(t *testing.T) {
		ours, theirs := Pipe()
		go func() {
			_ = handlers.Serve(context.Background(), theirs, maxCalls)
			_ = theirs.Close()
		}()
		test(t, NewClient(ours))
		_ = ours.Close()
		time.Sleep(time.Hour) // lets the handlers end
	})
}

const (
	sleep     Method[time.Duration, string] = "sleep"
	sleepStep Step[time.Duration, string]   = "sleep"
)

// sleepers answer after the time that is asked for, cancelled or not, and say which.
func sleepers() Handlers {
	handlers := Handlers{}
	sleep.Handle(handlers, func(ctx context.Context, length time.Duration) (string, error) {
		time.Sleep(length)
		return fmt.Sprint(ctx.Err()), nil
	})
	return handlers
}

func TestCallsRunSideBySideUpToTheLimit(t *testing.T) {
	for maxCalls, want := range map[int]time.Duration{3: time.Second, 2: 2 * time.Second} {
		connected(t, sleepers(), maxCalls, func(t *testing.T, c *Client) {
			began := time.Now()
			errs := make(chan error)
			for range 3 {
				go func() {
					_, err := sleep.Call(t.Context(), c, 0, time.Second)
					errs <- err
				}()
			}
			if err := errors.Join(<-errs, <-errs, <-errs); err != nil || time.Since(began) != want {
				t.Errorf("with a limit of %d: got %v after %v", maxCalls, err, time.Since(began))
			}
		})
	}
}

func TestACancelledCallGetsEightSecondsToAnswer(t *testing.T) {
	connected(t, sleepers(), 4, func(t *testing.T, c *Client) {
		reply, err := sleep.Call(t.Context(), c, time.Second, 8999*time.Millisecond)
		if reply != "context canceled" || err != nil {
			t.Errorf("got %q and %v", reply, err)
		}
		_, err = sleep.Call(t.Context(), c, time.Second, 9001*time.Millisecond)
		if CauseOf(err) != HostLost || !strings.Contains(err.Error(), "does not answer (not done after 1s)") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAStepWaitsOnlyForItsOwnSession(t *testing.T) {
	connected(t, sleepers(), 4, func(t *testing.T, c *Client) {
		began := time.Now()
		_, err := sleepStep.Call(t.Context(), c, 1, time.Second, time.Minute)
		if _, late := errors.AsType[*TimeoutError](err); !late || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		for _, next := range []struct {
			session Session
			want    time.Duration
		}{{2, time.Second}, {1, time.Minute}} {
			reply, err := sleepStep.Call(t.Context(), c, next.session, 0, 0)
			if reply != "<nil>" || err != nil || time.Since(began) != next.want {
				t.Errorf("session %d: got %q and %v after %v", next.session, reply, err, time.Since(began))
			}
		}
	})
}

func TestAQueuedCallHasNoTimeout(t *testing.T) {
	handlers := Handlers{}
	sleep.Handle(handlers, func(ctx context.Context, length time.Duration) (string, error) {
		ReportQueued(ctx, 3)
		time.Sleep(length)
		return "", ctx.Err()
	})
	connected(t, handlers, 1, func(t *testing.T, c *Client) {
		told := 0
		c.Queued = func(ahead int) { told = ahead }
		if _, err := sleepStep.Call(t.Context(), c, 1, time.Second, time.Minute); err != nil || told != 3 {
			t.Errorf("got %v, and was told of %d ahead", err, told)
		}
	})
}

func TestAnUnknownCallIsRefusedByName(t *testing.T) {
	connected(t, Handlers{}, 1, func(t *testing.T, c *Client) {
		_, err := sleep.Call(t.Context(), c, 0, 0)
		if !CauseOf(err).IsRefusal() || !strings.Contains(err.Error(), `"sleep"`) {
			t.Errorf("got %v", err)
		}
	})
}
