package control

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// maxPending bounds the connections that have not been handed to Accept.
	maxPending = 256
	// evictAfter is how long a handshake is safe from newer connections when every place is taken.
	evictAfter = time.Second
	// retryPause is the rest taken when places or descriptors have run out.
	retryPause = 20 * time.Millisecond
)

// ListenOptions are a server's choices.
type ListenOptions struct {
	// Token, if set, admits only its holders, over TLS.
	Token string
	// Refused, if set, is told why a peer was turned away, one call at a time and never after Close.
	// Peers that leave without sending a byte are not reported.
	Refused func(error)
}

// Listener admits peers that pass the hello. Handshakes run side by side, so none can hold up another.
//
// One goroutine accepts sockets. Each then has a goroutine of its own, which holds one of the places
// from the handshake until Accept takes the peer. mu guards only greeting, and reporting keeps the
// calls of Refused apart.
type Listener struct {
	socket   net.Listener
	options  ListenOptions
	tls      *tls.Config
	admitted chan *Conn
	places   chan struct{}

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	reporting sync.Mutex

	mu       sync.Mutex
	greeting []arrival // handshakes under way, oldest first
}

type arrival struct {
	socket net.Conn
	at     time.Time
}

// Listen opens addr (host:port; an empty host is every address, and port 0 any free one).
func Listen(addr string, options ListenOptions) (*Listener, error) {
	socket, err := new(net.ListenConfig).Listen(context.Background(), "tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		_, port, _ := net.SplitHostPort(addr)
		return nil, fmt.Errorf("cannot listen on TCP port %s (%w); "+
			"stop the program that holds it (`ss -ltnp sport = :%s` names it), "+
			"or choose another port with -p at both ends", port, syscall.EADDRINUSE, port)
	case err != nil:
		return nil, fmt.Errorf("cannot listen on %s (%w); choose an address of this host and a port above 1023",
			addr, err)
	}
	return listen(socket, options)
}

func listen(socket net.Listener, options ListenOptions) (*Listener, error) {
	l := &Listener{
		socket:   socket,
		options:  options,
		admitted: make(chan *Conn),
		places:   make(chan struct{}, maxPending),
	}
	if options.Token != "" {
		var err error
		l.tls, err = throwAwayTLS()
		if err != nil {
			return nil, errors.Join(err, socket.Close())
		}
	}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.workers.Go(l.acceptSockets)
	return l, nil
}

// Addr is the address listened on.
func (l *Listener) Addr() netip.AddrPort { return addrPort(l.socket.Addr()) }

// Accept waits for a peer that has passed the hello.
func (l *Listener) Accept(ctx context.Context) (*Conn, error) {
	select {
	case conn := <-l.admitted:
		return conn, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

// AcceptOne waits for one peer, and closes the listener.
func (l *Listener) AcceptOne(ctx context.Context) (*Conn, error) {
	conn, err := l.Accept(ctx)
	_ = l.Close() // only frees the port
	return conn, err
}

// Close frees the port and drops the peers that Accept has not returned. The others stay connected.
func (l *Listener) Close() error {
	l.cancel()
	err := l.socket.Close()
	l.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

func (l *Listener) acceptSockets() {
	for l.ctx.Err() == nil {
		socket, err := l.socket.Accept()
		if err != nil {
			// Short of Close, an error here is a lack of descriptors or memory, which passes.
			l.evictOldest()
			l.pause()
			continue
		}
		if !l.takePlace() {
			_ = socket.Close()
			return
		}
		l.mu.Lock()
		l.greeting = append(l.greeting, arrival{socket, time.Now()})
		l.mu.Unlock()
		l.workers.Go(func() {
			l.admit(socket)
			<-l.places
		})
	}
}

func (l *Listener) pause() {
	select {
	case <-l.ctx.Done():
	case <-time.After(retryPause):
	}
}

func (l *Listener) takePlace() bool {
	for {
		if len(l.places) == maxPending {
			l.evictOldest()
		}
		select {
		case l.places <- struct{}{}:
			return true
		case <-l.ctx.Done():
			return false
		case <-time.After(retryPause):
		}
	}
}

func (l *Listener) evictOldest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.greeting) > 0 && time.Since(l.greeting[0].at) >= evictAfter {
		_ = l.greeting[0].socket.Close()
	}
}

func (l *Listener) admit(socket net.Conn) {
	auth := tokenAbsent
	if l.options.Token != "" {
		auth = tokenRequired
	}
	stop := context.AfterFunc(l.ctx, func() { _ = socket.Close() })
	conn, err := greetClient(socket, ownHello(auth), l.options.Token, l.tls)
	stop()
	l.mu.Lock()
	l.greeting = slices.DeleteFunc(l.greeting, func(a arrival) bool { return a.socket == socket })
	l.mu.Unlock()
	if err != nil {
		l.report(socket.RemoteAddr(), err)
		_ = socket.Close()
		return
	}
	select {
	case l.admitted <- conn:
		return
	case <-conn.Context().Done():
		// What it sent before it left is still to be read.
		if conn.inbox.isEmpty() {
			break
		}
		select {
		case l.admitted <- conn:
			return
		case <-l.ctx.Done():
		}
	case <-l.ctx.Done():
	}
	_ = conn.Close()
}

func (l *Listener) report(peer net.Addr, err error) {
	if l.options.Refused == nil || errors.Is(err, errHungUp) || l.ctx.Err() != nil {
		return
	}
	l.reporting.Lock()
	defer l.reporting.Unlock()
	l.options.Refused(fmt.Errorf("the client at %s %w", addrPort(peer), err))
}
