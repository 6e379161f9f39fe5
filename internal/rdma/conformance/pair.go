package conformance

import (
	"cmp"
	"context"
	"fmt"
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

const (
	// briefSpin is how long a wait polls before it leaves the CPU to a kernel device.
	briefSpin = 100 * time.Microsecond
	// longestGap is the most that the time between two polls counts for. A longer one shows only that
	// this thread was not running, and perhaps neither was the device.
	longestGap = 40 * time.Millisecond
	// interruption is a gap between two polls in which the thread must have lost its CPU.
	interruption = time.Millisecond
)

// silence is a time in which nothing completed.
type silence struct {
	// polled is how much of its length this thread ran.
	length, polled time.Duration
}

// waitTime measures a wait by the polls that were made during it.
type waitTime struct {
	watched          time.Duration
	longest, current silence
}

// add takes the time since the last poll, and whether this one found a completion.
func (w *waitTime) add(gap time.Duration, moved bool) {
	w.watched += min(gap, longestGap)
	if moved {
		w.current = silence{}
		return
	}
	// The thread may have lost its CPU after the poll, so this gap counts only if the next poll is empty too.
	if w.current.length > w.longest.length {
		w.longest = w.current
	}
	w.current.length += gap
	if gap < interruption {
		w.current.polled += gap
	}
}

// poll polls both ends until done says so or the timeout passes. It naps between polls once nothing has
// completed for as long as spin.
func (p Pair) poll(spin time.Duration, done func() bool) (waited waitTime, inTime bool) {
	polled := time.Now()
	moved := polled
	for !done() {
		if waited.watched > p.A.timeout() {
			return waited, false
		}
		movedA := p.A.Poll()
		movedB := p.B.Poll()
		now := time.Now()
		waited.add(now.Sub(polled), movedA || movedB)
		polled = now
		if movedA || movedB {
			moved = now
		} else if now.Sub(moved) > spin {
			time.Sleep(200 * time.Microsecond)
		}
	}
	return waited, true
}

// Until polls both ends until done says so. An end may fail meanwhile.
func (p Pair) Until(what string, done func() bool) {
	p.A.t.Helper()
	if _, inTime := p.poll(briefSpin, done); !inTime {
		p.A.t.Fatalf("gave up waiting for %s; one end has %s, and its peer has %s",
			what, p.A.progress(), p.B.progress())
	}
}

func (e *End) progress() string {
	text := fmt.Sprintf("%d completions", len(e.Sent)+len(e.Received))
	if e.Err != nil {
		text += fmt.Sprintf(" and has failed (%v)", e.Err)
	}
	return text
}

// Succeed is Until where neither end may fail.
func (p Pair) Succeed(what string, done func() bool) {
	p.A.t.Helper()
	p.Until(what, func() bool { return p.failure() != nil || done() })
	must(p.A.t, "waiting for "+what, p.failure())
}

func (p Pair) failure() error { return cmp.Or(p.A.Err, p.B.Err) }

// Await waits until A has completed so many requests in all, and B so many receives.
func (p Pair) Await(sent, received int) {
	p.A.t.Helper()
	p.Succeed("completions", func() bool { return len(p.A.Sent) >= sent && len(p.B.Received) >= received })
	if len(p.A.Sent) != sent || len(p.B.Received) != received {
		p.A.t.Fatalf("got %d completions and %d receives, want %d and %d",
			len(p.A.Sent), len(p.B.Received), sent, received)
	}
}
