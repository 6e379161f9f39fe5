package control

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"syscall"
	"time"
)

const (
	// DefaultPort is where a server that is started by hand listens. It is perftest's, which firewalls already admit.
	DefaultPort = 18515
	// ServicePort is where the packaged service listens. That never stops, so it must leave DefaultPort to
	// perftest, and also the ports above it, which scripts count through to test several NICs at once.
	ServicePort = 18514

	// serviceConnectTimeout allows for one lost SYN. It is what a firewall that drops ServicePort costs a client.
	serviceConnectTimeout = 1500 * time.Millisecond
)

// DialHost connects to a host's server. If port is 0, that is the one on DefaultPort or on ServicePort.
func DialHost(ctx context.Context, host string, port int, options DialOptions) (*Conn, error) {
	at := func(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
	if port != 0 {
		return Dial(ctx, at(port), options)
	}
	return dialEither(ctx, at(DefaultPort), at(ServicePort), options)
}

func dialEither(ctx context.Context, usual, service string, options DialOptions) (*Conn, error) {
	// A service that has refused is not asked again, but a server may yet be started beside it.
	var refusal error
	tryService := func() *Conn {
		if refusal != nil {
			return nil
		}
		conn, err := dialOnce(ctx, service, options, overTCP(ctx, service, serviceConnectTimeout))
		if errors.Is(err, ErrToken) || errors.Is(err, ErrVersion) {
			refusal = err
		}
		return conn
	}
	if waiting := options.Waiting; waiting != nil {
		options.Waiting = func(error) { waiting(refusal) }
	}
	conn, err := redial(ctx, options, func() (*Conn, error) {
		if options.ServiceFirst {
			if conn := tryService(); conn != nil {
				return conn, nil
			}
		}
		conn, err := dialOnce(ctx, usual, options, overTCP(ctx, usual, connectTimeout))
		if err != nil && !options.ServiceFirst {
			if conn := tryService(); conn != nil {
				return conn, nil
			}
		}
		return conn, err
	})
	nothingAtUsual := errors.Is(err, syscall.ECONNREFUSED)
	switch {
	case err == nil || ctx.Err() != nil:
		return conn, err
	case refusal != nil && nothingAtUsual:
		return nil, refusal
	case refusal != nil:
		return nil, fmt.Errorf("%w. Besides, %w", refusal, err)
	case nothingAtUsual:
		return nil, fmt.Errorf("%w; no service answers at %s either", err, service)
	}
	return nil, err
}
