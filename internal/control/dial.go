package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"
)

const (
	// connectTimeout covers TCP's first three resends of a lost SYN, at 1, 3 and 7 s.
	connectTimeout = 8 * time.Second
	// redialInterval is short, so that a test begins as soon as its server has started.
	redialInterval = 100 * time.Millisecond
)

// DialOptions are a client's choices.
type DialOptions struct {
	// Token is proved to a server that asks for one. With a Token, an open server is refused,
	// since anyone on the path could pose as one, unless AllowOpen is set.
	Token     string
	AllowOpen bool
	// Wait is how long to keep trying while nothing listens yet.
	Wait time.Duration
	// Waiting, if set, is called once, when that wait begins. refusal is why the host's service
	// turned the client away, or nil.
	Waiting func(refusal error)
	// ServiceFirst has DialHost try ServicePort before DefaultPort. That spares a perftest server that
	// may be waiting there, which ends when a stranger connects.
	ServiceFirst bool
}

// Dial connects to the server at addr (host:port). ctx bounds the attempt, not the connection.
func Dial(ctx context.Context, addr string, options DialOptions) (*Conn, error) {
	return dial(ctx, addr, options, overTCP(ctx, addr, connectTimeout))
}

func overTCP(ctx context.Context, addr string, timeout time.Duration) (connect func() (net.Conn, error)) {
	dialer := net.Dialer{Timeout: timeout}
	return func() (net.Conn, error) { return dialer.DialContext(ctx, "tcp", addr) }
}

func dial(ctx context.Context, addr string, options DialOptions, connect func() (net.Conn, error)) (*Conn, error) {
	return redial(ctx, options, func() (*Conn, error) { return dialOnce(ctx, addr, options, connect) })
}

// redial repeats an attempt while nothing listens, for up to options.Wait.
func redial(ctx context.Context, options DialOptions, attempt func() (*Conn, error)) (*Conn, error) {
	giveUp := time.Now().Add(options.Wait)
	for first := true; ; first = false {
		conn, err := attempt()
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		// A tunnel or proxy whose server has not started hangs up instead of refusing.
		notYet := errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, errHungUp)
		if !notYet || !time.Now().Before(giveUp) {
			return nil, err
		}
		if first && options.Waiting != nil {
			options.Waiting(nil)
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(redialInterval):
		}
	}
}

func dialOnce(ctx context.Context, addr string, options DialOptions, connect func() (net.Conn, error)) (*Conn, error) {
	socket, err := connect()
	if err != nil {
		return nil, explainConnect(addr, options.Wait, err)
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	auth := tokenRequired
	if options.Token == "" {
		auth = tokenAbsent
	} else if options.AllowOpen {
		auth = tokenOffered
	}
	conn, err := greetServer(socket, ownHello(auth), options.Token)
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("the server at %s %w", addr, err)
	}
	return conn, nil
}

func explainConnect(addr string, waited time.Duration, err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) {
		after := ""
		if waited > 0 {
			after = fmt.Sprintf(" for %v", waited)
		}
		return fmt.Errorf("no server listens at %s (%w%s); start stride there, or check the host and port",
			addr, syscall.ECONNREFUSED, after)
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return fmt.Errorf("cannot find the host in %s (%w); check its spelling, or give its IP address", addr, lookup)
	}
	if errors.Is(err, syscall.ENETUNREACH) {
		return fmt.Errorf("cannot reach %s (%w); this host has no route there, so check the address and ip route",
			addr, err)
	}
	return fmt.Errorf("cannot reach %s (%w); check that the host is up and that no firewall blocks this TCP port",
		addr, err)
}
