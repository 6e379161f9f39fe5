package control

import (
	"context"
	"sync"
)

// inbox holds the messages that wait for Receive, so that the reader can go on to the heartbeats
// behind them. Once it holds maxMessageSize, the reader waits and TCP holds the sender back.
type inbox struct {
	mu       sync.Mutex
	changed  *sync.Cond
	messages []Message
	bytes    int
	end      error // why no more will come
}

func newInbox() *inbox {
	in := &inbox{}
	in.changed = sync.NewCond(&in.mu)
	return in
}

// messageOverhead makes an empty message count too, so that a flood of them fills the inbox.
const messageOverhead = 128

func footprint(m Message) int { return messageOverhead + len(m.Kind) + len(m.Body) }

func (in *inbox) put(m Message) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.end != nil {
		return
	}
	in.messages = append(in.messages, m)
	in.bytes += footprint(m)
	in.changed.Broadcast()
	for in.bytes > maxMessageSize && in.end == nil {
		in.changed.Wait()
	}
}

func (in *inbox) take(ctx context.Context) (Message, error) {
	defer context.AfterFunc(ctx, func() {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.changed.Broadcast()
	})()
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.messages) == 0 {
		if in.end != nil {
			return Message{}, in.end
		}
		if ctx.Err() != nil {
			return Message{}, context.Cause(ctx)
		}
		in.changed.Wait()
	}
	m := in.messages[0]
	in.messages[0] = Message{}
	in.messages = in.messages[1:]
	in.bytes -= footprint(m)
	in.changed.Broadcast()
	return m, nil
}

func (in *inbox) close(cause error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.end = cause
	in.changed.Broadcast()
}

func (in *inbox) isFull() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.bytes > maxMessageSize
}

func (in *inbox) isEmpty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.messages) == 0
}
