// Package protocol is what a coordinator asks of its agents. Calls run side by side over one control
// connection per host, and each gets exactly one reply, also when it is cancelled.
package protocol

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"stride/internal/control"
)

const (
	replyKind  = "fabric-reply"
	cancelKind = "fabric-cancel"
	// cancelPatience is how long a live agent gets to answer a cancelled call.
	cancelPatience = 8 * time.Second
)

type envelope struct {
	ID    uint64          `json:"id"`
	Body  json.RawMessage `json:"body,omitempty"`
	Error string          `json:"error,omitempty"`
	Cause Cause           `json:"cause,omitempty"`
}

// Method is a call with the types of its request and its reply. Its value is its name on the wire.
type Method[Request, Reply any] string

// Client is the coordinator's end of a connection.
type Client struct {
	conn  *control.Conn
	bytes atomic.Uint64

	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan envelope
}

// NewClient takes over a connection's incoming messages.
func NewClient(conn *control.Conn) *Client {
	c := &Client{conn: conn, waiting: map[uint64]chan envelope{}}
	go func() {
		for {
			message, err := conn.Receive(context.Background())
			if err != nil {
				return
			}
			c.bytes.Add(uint64(len(message.Body)))
			var reply envelope
			if message.Kind == replyKind && message.Decode(&reply) == nil {
				if waiter := c.forget(reply.ID); waiter != nil {
					waiter <- reply
				}
			}
		}
	}()
	return c
}

// Bytes counts the JSON of all requests and replies so far.
func (c *Client) Bytes() uint64 { return c.bytes.Load() }

func (c *Client) expect() (uint64, chan envelope) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	c.waiting[c.lastID] = make(chan envelope, 1)
	return c.lastID, c.waiting[c.lastID]
}

func (c *Client) forget(id uint64) chan envelope {
	c.mu.Lock()
	defer c.mu.Unlock()
	waiter := c.waiting[id]
	delete(c.waiting, id)
	return waiter
}

// Call waits for the reply. When ctx ends it cancels the call, and still takes what the agent then says.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Client, request Request) (reply Reply, err error) {
	body, err := json.Marshal(request)
	if err != nil {
		return reply, err
	}
	id, waiter := c.expect()
	defer c.forget(id)
	c.bytes.Add(uint64(len(body)))
	if err := c.conn.Send(string(m), envelope{ID: id, Body: body}); err != nil {
		if c.conn.Context().Err() != nil {
			return reply, WithCause(HostLost, err)
		}
		return reply, err
	}
	var giveUp <-chan time.Time
	for cancelled := ctx.Done(); ; {
		select {
		case answer := <-waiter:
			if answer.Error != "" {
				return reply, &Error{Cause: answer.Cause, Message: answer.Error}
			}
			return reply, json.Unmarshal(answer.Body, &reply)
		case <-cancelled:
			cancelled, giveUp = nil, time.After(cancelPatience)
			_ = c.conn.Send(cancelKind, envelope{ID: id}) // a lost connection ends the wait below
		case <-giveUp:
			const advice = "look for a hung driver in its kernel log (dmesg)"
			return reply, WithCause(HostLost, fmt.Errorf("its agent does not answer (%w); %s", context.Cause(ctx), advice))
		case <-c.conn.Context().Done():
			return reply, WithCause(HostLost, context.Cause(c.conn.Context()))
		}
	}
}

// Handlers answers calls by their names.
type Handlers map[string]func(ctx context.Context, request json.RawMessage) (reply any, err error)

// Handle has answer serve the method.
func (m Method[Request, Reply]) Handle(handlers Handlers, answer func(context.Context, Request) (Reply, error)) {
	handlers[string(m)] = func(ctx context.Context, body json.RawMessage) (any, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			err = fmt.Errorf("its stride cannot read the request (%w); run the same release everywhere", err)
			return nil, WithCause(Usage, err)
		}
		return answer(ctx, request)
	}
}

// Serve answers calls until the connection or ctx ends, and returns why. It then cancels those
// under way, but does not wait for them.
func (h Handlers) Serve(ctx context.Context, conn *control.Conn) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var running sync.Map
	for {
		message, err := conn.Receive(ctx)
		if err != nil {
			return err
		}
		var request envelope
		if err := message.Decode(&request); err != nil {
			return err
		}
		if message.Kind == cancelKind {
			if cancel, found := running.Load(request.ID); found {
				cancel.(context.CancelFunc)()
			}
			continue
		}
		callCtx, cancel := context.WithCancel(ctx)
		running.Store(request.ID, cancel)
		go func() {
			defer cancel()
			defer running.Delete(request.ID)
			reply := h.answer(callCtx, message.Kind, request)
			if ctx.Err() != nil {
				return // an interrupted agent has no answer but its goodbye
			}
			if err := conn.Send(replyKind, reply); err != nil {
				_ = conn.Send(replyKind, envelope{ID: request.ID, Error: err.Error()}) // the reply was too large, or nobody listens
			}
		}()
	}
}

func (h Handlers) answer(ctx context.Context, method string, request envelope) envelope {
	handler, reply := h[method], envelope{ID: request.ID}
	if handler == nil {
		reply.Error = fmt.Sprintf("its stride does not know the call %.40q; run the same release everywhere", method)
		reply.Cause = Usage
		return reply
	}
	value, err := handler(ctx, request.Body)
	if err == nil {
		reply.Body, err = json.Marshal(value)
	}
	if err != nil {
		reply.Error = err.Error()
		reply.Cause = CauseOf(err, Device)
	}
	return reply
}
