package serve

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

func TestTurnsGoInOrderAndSkipThoseWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var line turns
		type waiter struct {
			told    []int
			release func()
			err     error
			leave   context.CancelFunc
		}
		var waiters [4]waiter
		for i := range waiters {
			w := &waiters[i]
			var ctx context.Context
			ctx, w.leave = context.WithCancel(t.Context())
			go func() { w.release, w.err = line.take(ctx, func(ahead int) { w.told = append(w.told, ahead) }) }()
			synctest.Wait()
		}
		waiters[1].leave()
		synctest.Wait()
		for _, i := range []int{0, 2, 3} {
			if i < 3 && waiters[3].release != nil {
				t.Fatalf("the last in line has the turn before number %d", i)
			}
			waiters[i].release()
			synctest.Wait()
		}
		if !errors.Is(waiters[1].err, context.Canceled) || waiters[0].told != nil ||
			!slices.Equal(waiters[3].told, []int{3, 2, 1}) ||
			len(line.line) != 0 {
			t.Errorf("got %+v", waiters)
		}
	})
}

func TestFullServerDropsItsOldestIdleClient(t *testing.T) {
	var s Server
	for range maxClients {
		if s.add(&client{busy: true}) != nil {
			t.Fatal("a client was dropped from a server with room")
		}
	}
	if newcomer := new(client); s.add(newcomer) != newcomer {
		t.Error("a busy client made way for a newcomer")
	}
	idle := s.clients[7]
	idle.busy = false
	s.clients[9].busy = false
	if s.add(new(client)) != idle || len(s.clients) != maxClients {
		t.Error("the oldest idle client did not make way")
	}
}
