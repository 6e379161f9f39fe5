// Package agent is a host's part in every test, and the only code that opens devices for one. It
// answers the calls of package protocol on one connection, whether the coordinator is in this process,
// dialled this host, or launched it.
//
// A coordinator opens sessions, of which many may run at once. An end (end.go) is one side of a test
// between two hosts, and a rank (rank.go) is one port in a fabric job. They share the agent's devices,
// CPUs, caps and turn.
//
// Calls arrive on many goroutines. agent.mu guards the agent's own fields. An end needs no lock, since
// its steps run in order, and a rank has its own.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"stride/internal/control"
	"stride/internal/host"
	"stride/internal/result"
	"stride/internal/route"
	"stride/internal/spec"
)

// Access is how far an agent trusts its coordinator.
type Access int

const (
	// Guest may only use the agent as the server of one test at a time.
	Guest Access = iota
	// TokenHolder has proved a lasting server's token. It may also have the agent reach out to other
	// hosts, as a client or in a fabric run, and make the local choices that the server left open.
	TokenHolder
	// Owner started the agent, which waits for it without limit.
	Owner
)

// Options are an agent's own choices.
type Options struct {
	Access Access
	System host.System
	// Choices holds the host's local options, and any test options that a client's must match.
	Choices spec.Spec
	Caps    Caps
	// ScratchFolders lists, as clean paths, the folders in which a token holder may measure storage.
	ScratchFolders []string
	// Address, if set, stands in for this end's address on the connection. It hints at the network to test.
	Address netip.Addr
	// Keep, if set, is given the closing of a test's queues and buffers when that ends, to do later.
	Keep func(release func() error)
	// Begin, if set, is called before the connection starts to use the host. It may wait for its turn,
	// telling the coordinator through queued. Results are recorded in rec unless that is nil, and
	// ended is called with the first error once the host is free again.
	Begin func(ctx context.Context, test string, queued func(ahead int)) (
		rec *result.Recorder, ended func(error), err error)
}

const (
	// maxGuestCalls bounds the memory that a stranger's requests hold. A test needs a step, one that
	// was given up, and a look at the clock.
	maxGuestCalls = 4
	// maxCalls is far above a run and a progress call for each port and job of any host.
	maxCalls = 1024

	// idleInTest is how long a server waits for a test's next step, beyond the other end's set-up.
	idleInTest = time.Minute
	// idleBetween leaves a client time to work out its next test.
	idleBetween = 10 * time.Minute

	// releaseGrace is how long an owner's agent gets to release its devices, so that a hung driver does
	// not keep its process from ending.
	releaseGrace = 3 * time.Second
)

// processID is this process's protocol.Identity.
var processID = rand.Text()

// agent serves one connection.
type agent struct {
	Options
	devices    deviceCache
	budget     budget
	turn       turn
	storage    storageSession
	probePorts probePorts
	watch      watch

	mu    sync.Mutex
	ends  map[control.Session]*end
	ranks map[control.Session]*rank
	// idle ends the connection after idleTimeout with no calls under way.
	idle        *time.Timer
	idleTimeout time.Duration
	calls       int
	// rankChoices and offer are those of the fabric run's survey, and counted is the last reading of its counters.
	rankChoices spec.Spec
	offer       route.Offer
	counted     host.Counters
}

// Serve answers one coordinator until it leaves or ctx ends, and releases all that it had opened. The
// tests' own errors go to the coordinator and to Options.Begin's ended. Serve returns only what went
// wrong with the connection, which it leaves to the caller to close.
func Serve(ctx context.Context, conn *control.Conn, options Options) error {
	options.Address = cmp.Or(options.Address, conn.LocalAddr().Addr())
	a := &agent{
		Options:     options,
		budget:      budget{caps: options.Caps},
		turn:        turn{lock: make(chan struct{}, 1)},
		ends:        map[control.Session]*end{},
		ranks:       map[control.Session]*rank{},
		idleTimeout: idleBetween,
	}
	if options.Access != Owner {
		return a.serve(ctx, conn) // a server's turn must not pass while devices are held
	}
	served := make(chan error, 1)
	go func() { served <- a.serve(ctx, conn) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	case <-conn.Context().Done():
	}
	select {
	case err := <-served:
		return err
	case <-time.After(releaseGrace):
		return cmp.Or(context.Cause(ctx), unlessGoodbye(context.Cause(conn.Context())))
	}
}

// ServeOne is Serve for a server that ends with its one client. It records the tests in rec,
// returns the first one's error too, and closes conn.
func ServeOne(ctx context.Context, conn *control.Conn, rec *result.Recorder, options Options) error {
	defer func() { _ = conn.Close() }() // the result is complete by then
	var begun bool
	var failed error
	options.Begin = func(context.Context, string, func(int)) (*result.Recorder, func(error), error) {
		begun = true
		return rec, func(err error) { failed = cmp.Or(failed, err) }, nil
	}
	err := Serve(ctx, conn, options)
	if err == nil && !begun {
		return fmt.Errorf("the client at %s left without running a test; see its output", conn.RemoteAddr().Addr())
	}
	return cmp.Or(err, failed)
}

func (a *agent) serve(ctx context.Context, conn *control.Conn) error {
	serving, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	a.idle = time.AfterFunc(idleBetween, func() {
		// A coordinator that has reserved the host may be busy with other hosts for as long as it likes.
		if a.Access != Owner && !a.turn.reserved.Load() {
			stop(fmt.Errorf("%s asked for nothing for too long", conn.RemoteAddr()))
		}
	})
	defer a.idle.Stop()
	limit := maxCalls
	if a.Access == Guest {
		limit = maxGuestCalls
	}
	reason := a.handlers().Serve(serving, conn, limit)
	return a.release(ctx, reason)
}

// release closes the sessions that the coordinator left open. It returns reason, unless that is a
// goodbye between tests. Errors in closing are dropped, since reason is the better one.
func (a *agent) release(ctx context.Context, reason error) error {
	failure := unlessGoodbye(reason)
	for _, e := range a.ends {
		failure = reason
		if ctx.Err() == nil {
			failure = fmt.Errorf("during %s, the client: %w", e.test.record.Name, reason)
		}
		_ = e.finish(ctx, failure)
	}
	for _, r := range a.ranks {
		_ = r.close()
	}
	a.probePorts.close()
	a.watch.end()
	_ = a.storage.close(ctx)
	a.devices.closeKept()
	if a.turn.reserved.Load() {
		a.turn.leave(failure)
	}
	return failure
}

func unlessGoodbye(err error) error {
	if errors.Is(err, control.ErrPeerClosed) {
		return nil
	}
	return err
}
