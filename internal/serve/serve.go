// Package serve is the lasting server. It gives each connection an agent, and has them take turns, so
// that one test or one fabric run has the host at a time.
package serve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"stride/internal/agent"
	"stride/internal/control"
	"stride/internal/result"
)

// maxClients bounds the clients that are connected at once.
const maxClients = 256

// Server runs whatever its clients ask for, within the caps of Agent.
type Server struct {
	// Agent holds this host's choices and caps. Its Begin is the server's to set.
	Agent agent.Options
	// Log gets a line for each test, from many goroutines. Lines can hold a client's own text.
	Log func(line string)

	turns turns

	// mu guards clients, and each one's busy. Each client is served on a goroutine of its own.
	mu      sync.Mutex
	clients []*client // the one that has been connected longest comes first
}

type client struct {
	conn *control.Conn
	// busy is set while the client runs a test or waits for its turn. Server.mu guards it.
	busy bool
}

// Run serves the listener's clients until ctx ends or the listener is closed, and returns why.
func (s *Server) Run(ctx context.Context, listener *control.Listener) error {
	var work sync.WaitGroup
	defer work.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		conn, err := listener.Accept(ctx)
		if err != nil {
			return err
		}
		c := &client{conn: conn}
		surplus := s.add(c)
		if surplus != nil {
			s.logf(surplus, "dropped, since %d clients are connected", maxClients)
			work.Go(func() { _ = surplus.conn.Close() })
		}
		if surplus != c {
			work.Go(func() { s.serve(ctx, c) })
		}
	}
}

// add counts a client in. On a full server it returns the one that must go: the oldest with no
// test to run, so that idle connections cannot keep others out, or else the newcomer itself.
func (s *Server) add(c *client) (surplus *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = append(s.clients, c)
	if len(s.clients) > maxClients {
		i := slices.IndexFunc(s.clients, func(c *client) bool { return !c.busy })
		surplus = s.clients[i]
		s.clients = slices.Delete(s.clients, i, i+1)
	}
	return surplus
}

func (s *Server) remove(gone *client) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients = slices.DeleteFunc(s.clients, func(c *client) bool { return c == gone })
}

func (s *Server) setBusy(c *client, busy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.busy = busy
}

func (s *Server) logf(c *client, format string, args ...any) {
	s.Log(c.conn.RemoteAddr().String() + ": " + fmt.Sprintf(format, args...))
}

func (s *Server) serve(ctx context.Context, c *client) {
	defer s.remove(c)
	defer func() { _ = c.conn.Close() }()
	// Serve returns the error that ended a test in progress, which is in the log by then.
	var logged error
	options := s.Agent
	options.Begin = func(ctx context.Context, test string, queued func(int)) (*result.Recorder, func(error), error) {
		s.setBusy(c, true)
		release, err := s.turns.take(ctx, queued)
		if err != nil {
			s.setBusy(c, false)
			return nil, nil, err
		}
		start := time.Now()
		s.logf(c, "%.80q began", test)
		// With no recorder, nothing that a client reports is kept here.
		return nil, func(err error) {
			logged = err
			if err != nil {
				s.logf(c, "%.80q failed: %.2000v", test, err)
			} else {
				s.logf(c, "%.80q done in %v", test, time.Since(start).Round(time.Millisecond))
			}
			s.setBusy(c, false)
			release()
		}, nil
	}
	if err := agent.Serve(ctx, c.conn, options); err != nil && ctx.Err() == nil && !errors.Is(err, logged) {
		s.logf(c, "%.2000v", err)
	}
}
