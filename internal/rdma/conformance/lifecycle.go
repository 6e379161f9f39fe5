package conformance

import (
	"context"
	"errors"
	"time"

	"stride/internal/rdma"
)

// wait fails the case if Wait sleeps for as long as it is allowed.
func (e *End) wait(why string) {
	e.t.Helper()
	start := time.Now()
	must(e.t, "waiting", e.Queue.Wait(e.timeout()))
	if time.Since(start) >= e.timeout() {
		e.t.Fatalf("Wait slept through %s", why)
	}
}

// checkIdleWait fails the case unless an idle Wait, which may return early, does sleep in the end.
func (e *End) checkIdleWait() {
	e.t.Helper()
	const nap = 5 * time.Millisecond
	for range 100 {
		e.Poll()
		start := time.Now()
		must(e.t, "waiting", e.Queue.Wait(nap))
		if time.Since(start) >= nap/2 {
			return
		}
	}
	e.t.Fatalf("an idle Wait never sleeps")
}

func (s Setting) checkWait(t T) {
	for _, qps := range []int{1, 2} {
		p := s.Connect(t, rdma.QueueConfig{QPs: qps})
		send := []rdma.Request{p.A.Request(rdma.Send, p.B.Buffer, 0, 8)}
		for round, delay := range []time.Duration{0, 10 * time.Millisecond, 0} {
			p.B.checkIdleWait()
			p.B.Post(s.Receive(p.B, 0, slotBytes, 8))
			posted := make(chan error, 1)
			time.AfterFunc(delay, func() {
				_, err := p.A.Queue.Post(send)
				posted <- err
			})
			if delay == 0 { // the message comes before the Wait
				time.Sleep(5 * time.Millisecond)
			}
			for len(p.B.Received) == round && p.B.Err == nil {
				p.B.wait("a receive")
				p.B.Poll()
			}
			must(t, "posting", <-posted)
			for len(p.A.Sent) == round && p.A.Err == nil {
				p.A.wait("a completion")
				p.A.Poll()
			}
			p.Await(round+1, round+1)
		}
	}
}

func (s Setting) checkWake(t T) {
	p := s.Connect(t, rdma.QueueConfig{})
	p.A.checkIdleWait()
	p.A.Queue.Wake()
	p.A.wait("an earlier Wake")
	p.A.checkIdleWait()
	woken := make(chan struct{})
	time.AfterFunc(10*time.Millisecond, func() {
		p.A.Queue.Wake()
		close(woken)
	})
	p.A.wait("a Wake")
	<-woken
}

func (s Setting) checkNonce(t T) {
	p := s.open(t, rdma.QueueConfig{})
	listener := p.B.Listen()
	accepted := p.B.accept(listener)
	wrong := Nonce
	wrong[len(wrong)-1]++
	err := Open(t, s.a, rdma.QueueConfig{}).dial(listener, wrong)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a Dial with the wrong nonce returned %v, want a rejection", err)
	}
	must(t, "dialling with the nonce", p.A.dial(listener, Nonce))
	must(t, "accepting", accepted())
	p.A.Post(p.A.Request(rdma.Read, p.B.Buffer, 0, 8))
	p.Await(1, 0)
}

func (s Setting) checkAcceptsInTurn(t T) {
	config := rdma.QueueConfig{QPs: 2}
	first := s.open(t, config)
	listener := first.B.Listen()
	first.Dial(listener)

	// The second queue shares the first one's device, to which the listener belongs.
	second := Pair{Open(t, s.a, config), new(End)}
	*second.B = *first.B
	var err error
	second.B.Queue, err = first.B.Device.NewQueue(first.B.config)
	must(t, "making a second queue", err)
	t.Cleanup(second.B.CloseQueue)
	second.Dial(listener)
	for _, p := range []Pair{first, second} {
		p.B.Post(s.Receive(p.B, 1, slotBytes, 8))
		send := p.A.Request(rdma.Send, p.B.Buffer, 0, 8)
		send.QP = 1
		p.A.Post(send)
		p.Await(1, 1)
	}
}

func (s Setting) checkAcceptCancelled(t T) {
	e := Open(t, s.b, rdma.QueueConfig{})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := e.Queue.Accept(ctx, e.Listen(), Nonce, e.Paths()); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("an Accept that nobody dials returned %v, want its context's error", err)
	}
}
