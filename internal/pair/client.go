package pair

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/spec"
)

// Client runs tests, one at a time, between this host and one server.
type Client struct {
	// Queued, if set, is told when the server is busy with other clients' tests.
	Queued func(ahead int)

	ends   [2]*remote
	system host.System
	// local counts the ends that run in this process.
	local    sync.WaitGroup
	loopback bool
	// probed holds what was wrong with each rail that was probed, or "".
	probed map[probeKey]string
}

// NewClient returns a client of the server at the other end of conn, which it then owns.
func NewClient(conn *control.Conn, system host.System) *Client {
	c := &Client{system: system}
	c.ends[client] = c.startLocal(client, conn)
	c.ends[server] = &remote{conn: conn, side: server, host: conn.RemoteAddr().Addr().Unmap().String()}
	return c
}

// Loopback returns a client that runs both ends itself.
func Loopback(system host.System) *Client {
	c := &Client{system: system, loopback: true}
	c.ends = [2]*remote{c.startLocal(client, nil), c.startLocal(server, nil)}
	return c
}

// startLocal starts an end in this process. toServer, unless nil, tells it its own address.
func (c *Client) startLocal(s side, toServer *control.Conn) *remote {
	near, far := control.Pipe()
	options := ServeOptions{System: c.system, trusted: true, address: cmp.Or(toServer, far).LocalAddr().Addr()}
	c.local.Go(func() {
		defer func() { _ = far.Close() }()
		_ = Serve(context.Background(), far, options) // its errors reach the coordinator as replies
	})
	return &remote{conn: near, side: s, host: c.system.Facts().Name}
}

// Lost says why the connection to the server has ended, after which no test can run. Until then it is nil.
func (c *Client) Lost() error { return context.Cause(c.ends[server].conn.Context()) }

// Close leaves the server, and waits a little for this process's ends to let go of their devices.
func (c *Client) Close() error {
	err := errors.Join(c.ends[client].conn.Close(), c.ends[server].conn.Close())
	done := make(chan struct{})
	go func() { c.local.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(endTime):
	}
	return err
}

// remote is the coordinator's hold on an end. It makes one call at a time.
type remote struct {
	conn   *control.Conn
	side   side
	host   string
	lastID uint64
	// queued is called when the end says that the request waits its turn.
	queued func(ahead int)
}

func (r *remote) String() string { return r.side.String() + " " + r.host }

// endTime bounds the steps that tidy up after a failure.
const endTime = 3 * time.Second

// setUpTime bounds a step that makes or connects queues, and any lesser one.
func setUpTime(s spec.Spec, qps int) time.Duration {
	if spec.Timeout.In(s) {
		return spec.Timeout.Of(s)
	}
	const base, perQP, bytesPerSecond = 15 * time.Second, 20 * time.Millisecond, 20e6
	var largest uint64
	for _, size := range s.Sizes() {
		largest = max(largest, size)
	}
	if spec.Verify.Of(s) {
		largest *= uint64(qps * max(4, spec.TxDepth.Of(s)))
	}
	return base + time.Duration(qps)*perQP + time.Duration(min(float64(largest)/bytesPerSecond, 3600))*time.Second
}

// call asks an end for a step. Its errors name the end and the step.
func (s step[Args, Answer]) call(ctx context.Context, r *remote, limit time.Duration, args Args) (Answer, error) {
	var answer Answer
	raw, err := r.exchange(ctx, s.name, limit, args)
	if err == nil {
		err = json.Unmarshal(raw, &answer)
	}
	switch {
	case err == nil:
		return answer, nil
	case causeOf(err) == causeUsage:
		return answer, fmt.Errorf("%s: %w", r, err)
	}
	return answer, fmt.Errorf("%s, %s: %w", r, s.doing, err)
}

func (r *remote) exchange(ctx context.Context, kind string, limit time.Duration, args any) (json.RawMessage, error) {
	raw, err := json.Marshal(args)
	if err != nil {
		return nil, err
	}
	r.lastID++
	if err := r.conn.Send(kind, request{r.lastID, raw}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(limit, func() {
		cancel(&failure{fmt.Sprintf("not done after %v; if the host is only slow, raise --timeout", limit.Round(time.Millisecond)), causeSilence})
	})
	defer deadline.Stop()
	for {
		message, err := r.conn.Receive(ctx)
		if err != nil {
			return nil, cmp.Or(context.Cause(ctx), err)
		}
		var response reply
		var waiting queued
		switch {
		case message.Kind == kindQueued && r.queued != nil && message.Decode(&waiting) == nil:
			deadline.Stop() // heartbeats still show that the server lives
			r.queued(waiting.Ahead)
		case message.Kind != kindReply:
		case message.Decode(&response) != nil:
			return nil, control.ErrProtocol
		case response.ID != r.lastID: // the answer to a request that was given up
		case response.Failure != nil:
			return nil, response.Failure
		default:
			return response.Answer, nil
		}
	}
}

// both asks the two ends for a step at once. The first failure ends the wait for the other.
func (s step[Args, Answer]) both(ctx context.Context, c *Client, limit time.Duration, forClient, forServer Args) (answers [2]Answer, err error) {
	group, ctx := errgroup.WithContext(ctx)
	for i, args := range [2]Args{forClient, forServer} {
		group.Go(func() (err error) {
			answers[i], err = s.call(ctx, c.ends[i], limit, args)
			return err
		})
	}
	err = group.Wait()
	return answers, err
}
