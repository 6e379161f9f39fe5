package iwarp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

const (
	// helloTimeout is how long a connection may take over its MPA request.
	helloTimeout = 10 * time.Second
	// maxCallers bounds the connections that no Accept has taken. The oldest makes room.
	maxCallers = 512
	// acceptPause follows a failed accept, which would otherwise fail again at once.
	acceptPause = 100 * time.Millisecond
)

// listener reads each connection's request in a goroutine of its own, so that a silent one holds
// up no other. A request waits for the next Accept.
type listener struct {
	tcp      *net.TCPListener
	addr     netip.AddrPort
	requests chan *caller
	// starved tells Accept that the process has run out of descriptors.
	starved chan error
	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	callers  []*caller // oldest first
	branches map[rdma.Nonce]*branch
}

// branch is the share of a listener's requests that bear one nonce.
type branch struct {
	listener *listener
	nonce    rdma.Nonce
	requests chan *caller
	closed   chan struct{}
}

type caller struct {
	conn    *net.TCPConn
	hello   wire.Hello
	dismiss context.CancelFunc
}

func (*device) Listen(addr netip.AddrPort) (rdma.Listener, error) {
	config := net.ListenConfig{KeepAlive: -1}
	config.SetMultipathTCP(false)
	socket, err := config.Listen(context.Background(), "tcp", net.TCPAddrFromAddrPort(addr).String())
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, fmt.Errorf("%s: %w; choose another --data-port", Name, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", Name, explainLimit(err))
	}
	l := &listener{tcp: socket.(*net.TCPListener), requests: make(chan *caller), starved: make(chan error)}
	if err := prepareListener(l.tcp); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", Name, err), socket.Close())
	}
	l.branches = map[rdma.Nonce]*branch{}
	l.addr = l.tcp.Addr().(*net.TCPAddr).AddrPort()
	if addr.Addr().IsValid() {
		l.addr = netip.AddrPortFrom(addr.Addr().Unmap(), l.addr.Port())
	}
	l.ctx, l.stop = context.WithCancel(context.Background())
	l.running.Go(l.serve)
	return l, nil
}

func (l *listener) Addr() netip.AddrPort { return l.addr }

func (l *listener) Close() error {
	l.stop()
	err := l.tcp.Close()
	l.running.Wait()
	return err
}

func (l *listener) For(nonce rdma.Nonce) rdma.Listener {
	b := &branch{listener: l, nonce: nonce, requests: make(chan *caller), closed: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.branches[nonce] = b
	return b
}

func (b *branch) Addr() netip.AddrPort { return b.listener.addr }

func (b *branch) Close() error {
	b.listener.mu.Lock()
	defer b.listener.mu.Unlock()
	delete(b.listener.branches, b.nonce)
	close(b.closed)
	return nil
}

// takerOf gives where a request goes, and a channel that is closed once nobody will take it from there.
func (l *listener) takerOf(private []byte) (requests chan<- *caller, closed <-chan struct{}) {
	var nonce rdma.Nonce
	copy(nonce[:], private)
	l.mu.Lock()
	defer l.mu.Unlock()
	if b := l.branches[nonce]; b != nil {
		return b.requests, b.closed
	}
	return l.requests, nil
}

func (l *listener) serve() {
	for l.ctx.Err() == nil {
		conn, err := l.tcp.AcceptTCP()
		if err != nil {
			l.backOff(err)
			continue
		}
		ctx, dismiss := context.WithCancel(l.ctx)
		c := &caller{conn: conn, dismiss: dismiss}
		l.dismissOldest(maxCallers - 1)
		l.mu.Lock()
		l.callers = append(l.callers, c)
		l.mu.Unlock()
		l.running.Go(func() { l.greet(ctx, c) })
	}
}

// backOff follows a failed accept. If callers still hold the last descriptors after a pause, in
// which a real one would have been answered, they give one up.
func (l *listener) backOff(err error) {
	select {
	case <-l.ctx.Done():
		return
	case <-time.After(acceptPause):
	}
	if errors.Is(err, unix.EMFILE) && !l.dismissOldest(0) {
		select {
		case l.starved <- err:
		default:
		}
	}
}

// dismissOldest drops one caller if more than keep are waiting.
func (l *listener) dismissOldest(keep int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.callers) <= keep {
		return false
	}
	l.callers[0].dismiss()
	l.callers = slices.Delete(l.callers, 0, 1)
	return true
}

func (l *listener) greet(ctx context.Context, c *caller) {
	defer func() {
		c.dismiss()
		l.mu.Lock()
		defer l.mu.Unlock()
		l.callers = slices.DeleteFunc(l.callers, func(other *caller) bool { return other == c })
	}()
	_ = c.conn.SetReadDeadline(time.Now().Add(helloTimeout))
	var err error
	c.hello, err = readHello(ctx, c.conn)
	if err == nil && !c.hello.Reply {
		requests, closed := l.takerOf(c.hello.Private)
		select {
		case requests <- c:
			return
		case <-closed:
		case <-ctx.Done():
		}
	}
	_ = c.conn.Close()
}
