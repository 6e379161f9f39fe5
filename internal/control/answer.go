package control

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
)

// Handler answers one method or step. session is 0 for a method.
type Handler func(ctx context.Context, session Session, request json.RawMessage) (reply any, err error)

// Handlers is the answering end of a connection. It holds the handlers by their names on the wire.
type Handlers map[string]Handler

// Handle has answer serve the method.
func (m Method[Request, Reply]) Handle(handlers Handlers, answer func(context.Context, Request) (Reply, error)) {
	Step[Request, Reply](m).Handle(handlers, func(ctx context.Context, _ Session, request Request) (Reply, error) {
		return answer(ctx, request)
	})
}

// Handle has answer serve the step.
func (s Step[Request, Reply]) Handle(
	handlers Handlers, answer func(context.Context, Session, Request) (Reply, error),
) {
	handlers[string(s)] = func(ctx context.Context, session Session, body json.RawMessage) (any, error) {
		var request Request
		if err := json.Unmarshal(body, &request); err != nil {
			err = fmt.Errorf("its stride cannot read the request (%w); run the same release everywhere", err)
			return nil, WithCause(Unsupported, err)
		}
		return answer(ctx, session, request)
	}
}

type queuedKey struct{}

// ReportQueued tells the caller, given a handler's context, how many tests its call waits behind.
func ReportQueued(ctx context.Context, ahead int) {
	if report, ok := ctx.Value(queuedKey{}).(func(int)); ok {
		report(ahead)
	}
}

// Serve answers calls until the connection or ctx ends, and returns why. It then cancels the calls
// under way and waits for them. While maxCalls are under way, the next request waits unread.
func (h Handlers) Serve(ctx context.Context, conn *Conn, maxCalls int) error {
	s := &server{
		handlers: h,
		conn:     conn,
		places:   make(chan struct{}, maxCalls),
		cancels:  map[uint64]context.CancelFunc{},
		lastStep: map[Session]chan struct{}{},
	}
	defer s.running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for {
		message, err := conn.Receive(ctx)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err != nil {
			return err
		}
		var request envelope
		if err := message.Decode(&request); err != nil {
			return err
		}
		if message.Kind == cancelKind {
			s.cancel(request.ID)
			continue
		}
		select {
		case s.places <- struct{}{}:
			s.start(ctx, message.Kind, request)
		case <-conn.Context().Done():
			return context.Cause(conn.Context())
		case <-ctx.Done():
		}
	}
}

// server is the state of one Serve.
type server struct {
	handlers Handlers
	conn     *Conn
	places   chan struct{}
	running  sync.WaitGroup

	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc
	// lastStep holds, for each session with steps under way, a channel that the last one closes when it ends.
	lastStep map[Session]chan struct{}
}

func (s *server) cancel(id uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cancel := s.cancels[id]; cancel != nil {
		cancel()
	}
}

func (s *server) start(serving context.Context, name string, request envelope) {
	ctx, cancel := context.WithCancel(context.WithValue(serving, queuedKey{}, func(ahead int) {
		_ = s.conn.Send(queuedKind, envelope{ID: request.ID, Ahead: ahead}) // a caller that has left cancels the call
	}))
	done := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancels[request.ID] = cancel
	previous := s.lastStep[request.Session]
	if request.Session != 0 {
		s.lastStep[request.Session] = done
	}
	s.running.Go(func() {
		defer s.finish(request, done)
		defer cancel()
		if previous != nil {
			<-previous
		}
		reply := s.handlers.answer(ctx, name, request)
		if serving.Err() != nil {
			return // an interrupted end has no answer but its goodbye
		}
		if err := s.conn.Send(replyKind, reply); err != nil {
			// The reply was too large, or nobody listens.
			_ = s.conn.Send(replyKind, envelope{ID: request.ID, Error: ErrorOf(err)})
		}
	})
}

func (s *server) finish(request envelope, done chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.cancels, request.ID)
	if s.lastStep[request.Session] == done {
		delete(s.lastStep, request.Session)
	}
	close(done)
	<-s.places
}

func (h Handlers) answer(ctx context.Context, name string, request envelope) envelope {
	reply := envelope{ID: request.ID}
	handler := h[name]
	if handler == nil {
		message := fmt.Sprintf("its stride does not know the call %.40q; run the same release everywhere", name)
		reply.Error = &Error{Cause: Unsupported, Message: message}
		return reply
	}
	value, err := handler(ctx, request.Session, request.Body)
	if err == nil {
		reply.Body, err = json.Marshal(value)
	}
	reply.Error = ErrorOf(err)
	return reply
}
