// Package control connects a coordinator to an agent. A Conn is a fixed hello, TLS where there is a
// token, then size-limited JSON messages and heartbeats. Over it a Client makes calls, which Handlers
// answer. Calls run side by side, can be cancelled, and fail with an Error that has a Cause.
//
// A Conn runs three goroutines until it ends. One reads frames into the inbox, one writes
// heartbeats, and one watches for silence. Whoever first finds the connection over calls end,
// whose cause every later call returns.
package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// writeTimeout is allowed for each writeChunk, so a large message may cross a slow link.
	writeTimeout = 10 * time.Second
	writeChunk   = 256 << 10
	// linger is how long what was already sent gets to arrive once a connection is ending.
	linger = time.Second
)

// Why a connection ends. After this end's own Close, the cause is net.ErrClosed.
var (
	ErrPeerClosed = errors.New("closed the control connection")
	errPeerLost   = errors.New("dropped the control connection without a goodbye")
	errPeerSilent = errors.New("has gone silent")
	ErrStopped    = errors.New("this process was stopped")
)

// Conn is a control connection. Its methods are safe from many goroutines.
type Conn struct {
	socket net.Conn
	stream net.Conn // the socket, or TLS over it

	inbox   *inbox
	writing chan struct{} // a lock whose waiters can give up
	pulse   pulse

	ctx     context.Context
	cancel  context.CancelCauseFunc
	closing atomic.Bool
	workers sync.WaitGroup
}

func newConn(socket, stream net.Conn) *Conn {
	// This fails only on a closed socket, which the reader then reports.
	_ = socket.SetDeadline(time.Time{})
	c := &Conn{socket: socket, stream: stream, inbox: newInbox(), writing: make(chan struct{}, 1)}
	c.pulse.lastLook = time.Now()
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.workers.Go(c.readMessages)
	c.workers.Go(c.sendHeartbeats)
	c.workers.Go(c.watchForSilence)
	return c
}

// Pipe returns the two ends of a connection in memory. Both have the address 127.0.0.1:0.
func Pipe() (*Conn, *Conn) {
	a, b := net.Pipe()
	return newConn(a, a), newConn(b, b)
}

// Send sends body as JSON. A body that is too large or cannot be encoded leaves the connection usable.
func (c *Conn) Send(kind string, body any) error {
	frame, err := encodeFrame(kind, body)
	if err != nil {
		return err
	}
	return c.write(frame)
}

// Receive returns the next message. Those that came before the connection ended are still delivered.
func (c *Conn) Receive(ctx context.Context) (Message, error) { return c.inbox.take(ctx) }

// Context is cancelled, with the cause, when the peer is dead or silent or either end has closed.
func (c *Conn) Context() context.Context { return c.ctx }

// LocalAddr is this end's address.
func (c *Conn) LocalAddr() netip.AddrPort { return addrPort(c.socket.LocalAddr()) }

// RemoteAddr is the peer's address.
func (c *Conn) RemoteAddr() netip.AddrPort { return addrPort(c.socket.RemoteAddr()) }

// Close says goodbye and waits briefly for the peer to hang up: closing a socket that heartbeats
// still reach would reset it, and lose the last messages sent.
func (c *Conn) Close() error {
	if !c.closing.Swap(true) {
		giveUp := time.AfterFunc(linger, func() { c.end(net.ErrClosed) })
		defer giveUp.Stop()
		_ = c.write(frameHeader(goodbyeFrame))
	}
	c.workers.Wait()
	return nil
}

func (c *Conn) end(cause error) {
	if c.closing.Load() {
		cause = net.ErrClosed
	}
	c.cancel(cause)
	c.inbox.close(context.Cause(c.ctx))
	_ = c.socket.Close()
}

func (c *Conn) write(frame []byte) error {
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
	for chunk := range slices.Chunk(frame, writeChunk) {
		err := c.stream.SetWriteDeadline(time.Now().Add(writeTimeout))
		if err == nil {
			_, err = c.stream.Write(chunk)
		}
		if err != nil {
			// The reader may yet find the peer's last messages and its goodbye.
			select {
			case <-c.ctx.Done():
			case <-time.After(linger):
				c.end(c.explain(err))
			}
			return context.Cause(c.ctx)
		}
	}
	return nil
}

func (c *Conn) readMessages() {
	source := c.pulse.listenTo(c.stream)
	for c.ctx.Err() == nil {
		message, err := readMessage(source)
		if err != nil {
			c.end(c.explain(err))
			return
		}
		c.inbox.put(message)
	}
}

// explain turns a failed read or write into the cause that the user sees.
func (c *Conn) explain(err error) error {
	peer := c.peerName()
	if stopped := c.pulse.recentStop(); stopped > 0 {
		return fmt.Errorf("%w or starved of CPU for %v, so %s gave up on it; run the test again without pausing it",
			ErrStopped, stopped.Round(time.Second), peer)
	}
	switch {
	case errors.Is(err, errGoodbye):
		return fmt.Errorf("%s %w; see its output for the reason", peer, ErrPeerClosed)
	case errors.Is(err, ErrProtocol):
		return fmt.Errorf("%s %w", peer, err)
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%s %w: it took no data for %v; check its load and the control network",
			peer, errPeerSilent, writeTimeout)
	}
	return fmt.Errorf("%s %w: its process was killed or crashed, or it lost contact with this host; "+
		"see its output and its kernel log (dmesg)", peer, errPeerLost)
}

func addrPort(addr net.Addr) netip.AddrPort {
	tcp, ok := addr.(*net.TCPAddr)
	if !ok {
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)
	}
	return netip.AddrPortFrom(tcp.AddrPort().Addr().Unmap(), tcp.AddrPort().Port())
}
