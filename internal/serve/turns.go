package serve

import (
	"context"
	"slices"
	"sync"
)

// turns lets one test run at a time, in the order asked.
type turns struct {
	mu sync.Mutex
	// line starts with the holder of the turn. Each channel is poked when the line moves.
	line []chan struct{}
}

// take waits for the turn, telling waiting how many are ahead whenever that changes.
func (t *turns) take(ctx context.Context, waiting func(ahead int)) (release func(), err error) {
	me := make(chan struct{}, 1)
	t.mu.Lock()
	t.line = append(t.line, me)
	t.mu.Unlock()
	for {
		t.mu.Lock()
		ahead := slices.Index(t.line, me)
		t.mu.Unlock()
		if ahead == 0 {
			return sync.OnceFunc(func() { t.leave(me) }), nil
		}
		waiting(ahead)
		select {
		case <-me:
		case <-ctx.Done():
			t.leave(me)
			return nil, context.Cause(ctx)
		}
	}
}

func (t *turns) leave(me chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := slices.Index(t.line, me)
	t.line = slices.Delete(t.line, place, place+1)
	for _, behind := range t.line[place:] {
		select {
		case behind <- struct{}{}:
		default:
		}
	}
}
