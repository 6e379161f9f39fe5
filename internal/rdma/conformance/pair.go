package conformance

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"stride/internal/rdma"
)

// Pair is two ends. With a connection manager, A dials.
type Pair struct{ A, B *End }

// Connect connects the ends with no connection manager.
func (p Pair) Connect() {
	p.A.t.Helper()
	must(p.A.t, "preparing A", rdma.Prepare(p.A.Queue, p.A.pathsTo(p.B)))
	must(p.A.t, "preparing B", rdma.Prepare(p.B.Queue, p.B.pathsTo(p.A)))
	must(p.A.t, "connecting A", p.A.Queue.Connect(p.A.pathsTo(p.B)))
	must(p.A.t, "connecting B", p.B.Queue.Connect(p.B.pathsTo(p.A)))
}

// Dial connects the ends through B's listener. On iWARP, A then sends first on every QP.
func (p Pair) Dial(listener rdma.Listener) {
	t := p.A.t
	t.Helper()
	accepted := p.B.accept(listener)
	must(t, "dialling", p.A.dial(listener, Nonce))
	must(t, "accepting", accepted())
	if p.A.port.Protocol != rdma.IWARP {
		return
	}
	for qp := range p.A.config.QPs {
		read := p.A.Request(rdma.Read, p.B.Buffer, 0, 1)
		read.QP = uint32(qp)
		p.A.Post(read)
	}
	p.Await(p.A.config.QPs, 0)
	p.A.Sent = nil
}

func (e *End) dial(listener rdma.Listener, nonce rdma.Nonce) error {
	ctx, cancel := context.WithTimeout(e.t.Context(), e.timeout())
	defer cancel()
	return e.Queue.Dial(ctx, netip.Addr{}, e.Targets(listener.Addr()), nonce, e.Paths())
}

// accept starts an Accept, and returns a function that waits for its result.
func (e *End) accept(listener rdma.Listener) (result func() error) {
	ctx, cancel := context.WithTimeout(e.t.Context(), e.timeout())
	done := make(chan struct{})
	var err error
	go func() {
		defer close(done)
		err = e.Queue.Accept(ctx, listener, Nonce, e.Paths())
	}()
	e.t.Cleanup(func() { cancel(); <-done })
	return func() error { <-done; return err }
}

// Until polls both ends until done says so. An end may fail meanwhile.
func (p Pair) Until(what string, done func() bool) {
	p.A.t.Helper()
	const spinsBeforeSleep = 200 // after these, a kernel device is left the CPU
	deadline := time.Now().Add(p.A.timeout())
	for idle := 0; !done(); idle++ {
		if time.Now().After(deadline) {
			p.A.t.Fatalf("gave up waiting for %s; A has %d completions and error %v, B has %d and %v",
				what, len(p.A.Sent)+len(p.A.Received), p.A.Err, len(p.B.Sent)+len(p.B.Received), p.B.Err)
		}
		movedA := p.A.Poll()
		movedB := p.B.Poll()
		if movedA || movedB {
			idle = 0
		} else if idle > spinsBeforeSleep {
			time.Sleep(200 * time.Microsecond)
		}
	}
}

// Succeed is Until where neither end may fail.
func (p Pair) Succeed(what string, done func() bool) {
	p.A.t.Helper()
	p.Until(what, func() bool { return p.A.Err != nil || p.B.Err != nil || done() })
	must(p.A.t, "waiting for "+what, errors.Join(p.A.Err, p.B.Err))
}

// Await waits until A has completed so many requests in all, and B so many receives.
func (p Pair) Await(sent, received int) {
	p.A.t.Helper()
	p.Succeed("completions", func() bool { return len(p.A.Sent) >= sent && len(p.B.Received) >= received })
	if len(p.A.Sent) != sent || len(p.B.Received) != received {
		p.A.t.Fatalf("got %d completions and %d receives, want %d and %d",
			len(p.A.Sent), len(p.B.Received), sent, received)
	}
}

func must(t T, doing string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", doing, err)
	}
}
