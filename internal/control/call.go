package control

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// The kinds of message that are not requests. A request's kind is the name of its method or step.
const (
	replyKind  = "reply"
	queuedKind = "queued"
	cancelKind = "cancel"
)

// cancelGrace is how long a live agent gets to answer a cancelled call. It outlasts silenceLimit, so
// that a dead host is reported as dead and not as hung.
const cancelGrace = 8 * time.Second

// envelope is the body of every message of a call.
type envelope struct {
	ID      uint64          `json:"id"`
	Session Session         `json:"session,omitempty"`
	Body    json.RawMessage `json:"body,omitempty"`
	Error   *Error          `json:"error,omitempty"`
	// Ahead is how many tests a queued call waits behind.
	Ahead int `json:"ahead,omitempty"`
}

// Method is a call with the types of its request and its reply. Its value is its name on the wire.
// Calls run side by side, and each gets one reply, also when it is cancelled.
type Method[Request, Reply any] string

// Step is a call within a session. A session's steps run one at a time, in the order sent, so a
// caller may give up on one and send the next at once.
type Step[Request, Reply any] string

// Session is a number, above 0, that the caller picks.
type Session uint64

// Client is the calling end of a connection. It is safe from many goroutines.
type Client struct {
	// Queued, if set before the first call, is told when a call waits behind other clients' tests.
	Queued func(ahead int)

	conn  *Conn
	bytes atomic.Uint64
	// drained is closed once the connection has ended and all that it brought has been delivered.
	drained chan struct{}

	mu      sync.Mutex
	lastID  uint64
	pending map[uint64]*pendingCall
}

type pendingCall struct {
	id    uint64
	reply chan envelope
	// queued holds the latest place in the queue that the caller has not seen.
	queued chan int
}

// NewClient takes over a connection's incoming messages.
func NewClient(conn *Conn) *Client {
	c := &Client{conn: conn, drained: make(chan struct{}), pending: map[uint64]*pendingCall{}}
	go c.deliver()
	return c
}

// Bytes counts the JSON of all requests and replies so far.
func (c *Client) Bytes() uint64 { return c.bytes.Load() }

func (c *Client) deliver() {
	defer close(c.drained)
	for {
		message, err := c.conn.Receive(context.Background())
		if err != nil {
			return
		}
		c.bytes.Add(uint64(len(message.Body)))
		var answer envelope
		if err := message.Decode(&answer); err != nil {
			c.conn.end(c.conn.explain(fmt.Errorf("%w: %w", ErrProtocol, err)))
			return
		}
		c.mu.Lock()
		call := c.pending[answer.ID]
		c.mu.Unlock()
		switch {
		case call == nil: // the caller has given up
		case message.Kind == replyKind:
			c.forget(call)
			call.reply <- answer
		case message.Kind == queuedKind:
			select {
			case <-call.queued:
			default:
			}
			call.queued <- answer.Ahead
		}
	}
}

func (c *Client) forget(call *pendingCall) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.pending, call.id)
}

// send makes a request. Forget the call once its reply is of no more use.
func (c *Client) send(name string, session Session, request any) (*pendingCall, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	c.bytes.Add(uint64(len(body)))
	c.mu.Lock()
	c.lastID++
	call := &pendingCall{id: c.lastID, reply: make(chan envelope, 1), queued: make(chan int, 1)}
	c.pending[call.id] = call
	c.mu.Unlock()

	err = c.conn.Send(name, envelope{ID: call.id, Session: session, Body: body})
	if err != nil && c.conn.Context().Err() == nil { // the wait reports a lost connection
		c.forget(call)
		return nil, err
	}
	return call, nil
}

// wait reads a call's reply into reply. If ctx ends or the timeout passes first, it cancels the call,
// and answered is false. The timeout stops when the call is queued: heartbeats still show that the peer lives.
func (c *Client) wait(ctx context.Context, call *pendingCall, timeout time.Duration, reply any) (
	answered bool, err error,
) {
	var expired <-chan time.Time
	if timeout > 0 {
		expired = time.After(timeout)
	}
	for err == nil {
		select {
		case answer := <-call.reply:
			return true, answer.open(reply)
		case <-c.drained:
			if len(call.reply) == 0 {
				ended := context.Cause(c.conn.Context())
				return true, &Error{Cause: HostLost, Message: ended.Error(), ended: ended}
			}
		case ahead := <-call.queued:
			expired = nil
			if c.Queued != nil {
				c.Queued(ahead)
			}
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-expired:
			err = &TimeoutError{timeout}
		}
	}
	_ = c.conn.Send(cancelKind, envelope{ID: call.id}) // a lost connection cancels it too
	return false, err
}

func (e envelope) open(reply any) error {
	if e.Error != nil {
		return e.Error
	}
	return json.Unmarshal(e.Body, reply)
}

// TimeoutError is a step that a live peer did not finish in time.
type TimeoutError struct{ Timeout time.Duration }

func (e *TimeoutError) Error() string {
	return fmt.Sprintf("not done after %v", e.Timeout.Round(time.Millisecond))
}

// Call waits for the reply. When ctx ends or the timeout passes, it cancels the call and still takes
// what the peer then says, such as the figures of a run that was cut short. A timeout of 0 is none.
func (m Method[Request, Reply]) Call(ctx context.Context, c *Client, timeout time.Duration, request Request) (
	reply Reply, err error,
) {
	call, err := c.send(string(m), 0, request)
	if err != nil {
		return reply, err
	}
	defer c.forget(call)
	answered, reason := c.wait(ctx, call, timeout, &reply)
	if answered {
		return reply, reason
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
	defer cancel()
	answered, err = c.wait(grace, call, 0, &reply)
	if !answered {
		const advice = "look for a hung driver in its kernel log (dmesg)"
		err = WithCause(HostLost, fmt.Errorf("its agent does not answer (%w); %s", reason, advice))
	}
	return reply, err
}

// Call waits for the reply. When ctx ends or the timeout passes, it cancels the step and returns at once.
func (s Step[Request, Reply]) Call(
	ctx context.Context, c *Client, session Session, timeout time.Duration, request Request,
) (reply Reply, err error) {
	call, err := c.send(string(s), session, request)
	if err != nil {
		return reply, err
	}
	defer c.forget(call)
	_, err = c.wait(ctx, call, timeout, &reply)
	return reply, err
}

// CallOrAbandon is Call for a reply that is of no use late. It gives up as a step does.
func (m Method[Request, Reply]) CallOrAbandon(
	ctx context.Context, c *Client, timeout time.Duration, request Request,
) (Reply, error) {
	return Step[Request, Reply](m).Call(ctx, c, 0, timeout, request)
}
