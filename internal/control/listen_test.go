package control

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

const perftestOpening = "6.06\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// memoryPort is a listening socket in memory, for tests on fake time.
type memoryPort struct {
	arrivals chan net.Conn
	closed   chan struct{}
}

func (p memoryPort) Addr() net.Addr { return &net.TCPAddr{} }
func (p memoryPort) Close() error   { close(p.closed); return nil }

func (p memoryPort) Accept() (net.Conn, error) {
	select {
	case socket := <-p.arrivals:
		return socket, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

type testServer struct {
	*Listener
	port    memoryPort
	refused chan error
}

func serve(t *testing.T, token string) testServer {
	s := testServer{
		port:    memoryPort{make(chan net.Conn, 4*maxPending), make(chan struct{})},
		refused: make(chan error, 4*maxPending),
	}
	var err error
	s.Listener, err = listen(s.port, ListenOptions{Token: token, Refused: func(err error) { s.refused <- err }})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func (s testServer) connect() (net.Conn, error) {
	near, far := net.Pipe()
	s.port.arrivals <- far
	return near, nil
}

// exchange accepts the client and checks that a message crosses.
func (s testServer) exchange(t *testing.T, client *Conn) {
	t.Helper()
	server, err := s.Accept(t.Context())
	must(t, err)
	must(t, client.Send("private-kind", nil))
	message, err := server.Receive(t.Context())
	must(t, errors.Join(err, client.Close(), server.Close()))
	if message.Kind != "private-kind" {
		t.Errorf("got %+v", message)
	}
}

func TestWhoIsAdmitted(t *testing.T) {
	for name, c := range map[string]struct {
		server  string
		client  DialOptions
		refusal string
	}{
		"both open":                    {},
		"same token":                   {server: "s", client: DialOptions{Token: "s"}},
		"same default token":           {server: "s", client: DialOptions{Token: "s", AllowOpen: true}},
		"default token to open server": {client: DialOptions{Token: "s", AllowOpen: true}},
		"named token to open server":   {client: DialOptions{Token: "s"}, refusal: "the server is open"},
		"no token":                     {server: "s", refusal: "the client has none"},
		"wrong token":                  {server: "s", client: DialOptions{Token: "x", AllowOpen: true}, refusal: "different tokens"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := serve(t, c.server)
				client, err := dial(t.Context(), "server:1", c.client, s.connect)
				if c.refusal == "" {
					must(t, err)
					s.exchange(t, client)
					return
				}
				wantError(t, err, ErrToken, "server:1", c.refusal)
				wantError(t, <-s.refused, ErrToken, c.refusal)
			})
		})
	}
}

type tappedConn struct {
	net.Conn
	mu   sync.Mutex
	seen []byte
}

func (c *tappedConn) note(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append(c.seen, b...)
}

func (c *tappedConn) Write(b []byte) (int, error) { c.note(b); return c.Conn.Write(b) }

func (c *tappedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.note(b[:n])
	return n, err
}

func TestTokenHidesItselfAndTheMessages(t *testing.T) {
	for token, wantPlain := range map[string]bool{"": true, "private-token": false} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(t, token)
			socket, _ := s.connect()
			tap := &tappedConn{Conn: socket}
			client, err := dial(
				t.Context(),
				"server:1",
				DialOptions{Token: token},
				func() (net.Conn, error) { return tap, nil },
			)
			must(t, err)
			s.exchange(t, client)
			if plain := bytes.Contains(tap.seen, []byte("private-")); plain != wantPlain {
				t.Errorf("with token %q, plain text on the wire is %v", token, plain)
			}
		})
	}
}

func TestProofIsUselessInAnotherSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, "s")
		begin := func() (*tls.Conn, proofs) {
			socket, _ := s.connect()
			opening := ownHello(tokenRequired).bytes()
			_, err := socket.Write(opening)
			must(t, err)
			answer, err := readHello(socket)
			must(t, err)
			session := tls.Client(socket, &tls.Config{InsecureSkipVerify: true})
			p, err := newProofs(session, "s", append(opening, answer[:]...))
			must(t, err)
			return session, p
		}
		_, first := begin()
		session, second := begin()
		_, err := session.Write(first.client)
		must(t, err)
		wantError(t, expectProof(session, second.server), ErrToken)
		wantError(t, <-s.refused, ErrToken)
	})
}

func TestStrangersAreNamedInBothRoles(t *testing.T) {
	for _, c := range []struct {
		opening string
		want    error
		phrase  string
	}{
		{perftestOpening, errPerftest, "6.06"},
		{"GET / HTTP/1.1\r\n", errNotStride, `"GET / HTTP/1.1\r\n"`},
		{string(hello{oldest: 7, newest: 9}.bytes()), ErrVersion, "7 to 9, this end 2 to 2); upgrade stride here"},
		{string(hello{}.bytes()), ErrVersion, "upgrade stride there"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := serve(t, "")
			socket, _ := s.connect()
			_, err := io.WriteString(socket, c.opening)
			must(t, err)
			_, err = readHello(socket)
			must(t, err)
			wantError(t, <-s.refused, c.want, c.phrase)

			near, far := net.Pipe()
			go func() {
				_, _ = readHello(far)
				_, _ = io.WriteString(far, c.opening)
			}()
			_, err = dial(
				t.Context(),
				"server:1",
				DialOptions{Wait: time.Hour},
				func() (net.Conn, error) { return near, nil },
			)
			wantError(t, err, c.want, c.phrase)
		})
	}
}

func TestNewerPeerMeetsAtTheCommonVersion(t *testing.T) {
	if err := checkVersions(hello{oldest: 1, newest: 3}, hello{oldest: 2, newest: 9, features: 1}); err != nil {
		t.Error(err)
	}
}

func TestSilentConnectionsDoNotKeepAClientOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, "s")
		for range 2 * maxPending {
			_, _ = s.connect()
		}
		scan, _ := s.connect()
		must(t, scan.Close())
		client, err := dial(t.Context(), "server:1", DialOptions{Token: "s"}, s.connect)
		must(t, err)
		s.exchange(t, client)
		time.Sleep(2 * handshakeTimeout)
		if held := len(s.places); held != 0 {
			t.Errorf("%d silent connections are still held", held)
		}
	})
}

func TestDialWaitsForABoundedTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := serve(t, "")
		opens := time.Now().Add(5 * time.Second)
		told := 0
		connect := func() (net.Conn, error) {
			if time.Now().Before(opens) {
				return nil, syscall.ECONNREFUSED
			}
			return s.connect()
		}
		options := DialOptions{Wait: 3 * time.Second, Waiting: func(error) { told++ }}
		_, err := dial(t.Context(), "server:1", options, connect)
		wantError(t, err, syscall.ECONNREFUSED, "server:1", "3s")
		client, err := dial(t.Context(), "server:1", options, connect)
		must(t, err)
		s.exchange(t, client)
		if told != 2 {
			t.Errorf("two waits were announced %d times", told)
		}
	})
}

func TestDialGivesUpOnAFrozenServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connect := func() (net.Conn, error) {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return near, nil
		}
		_, err := dial(t.Context(), "server:1", DialOptions{}, connect)
		if err == nil || !strings.Contains(err.Error(), "frozen") {
			t.Errorf("got %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err = dial(ctx, "server:1", DialOptions{}, connect)
		wantError(t, err, context.DeadlineExceeded)
	})
}

func TestOverTCP(t *testing.T) {
	listener, err := Listen("127.0.0.1:0", ListenOptions{Token: "s"})
	must(t, err)
	addr := listener.Addr().String()
	_, err = Listen(addr, ListenOptions{})
	wantError(t, err, syscall.EADDRINUSE, "-p")

	client, err := Dial(t.Context(), addr, DialOptions{Token: "s"})
	must(t, err)
	server, err := listener.Accept(t.Context())
	must(t, errors.Join(err, listener.Close()))
	if server.RemoteAddr() != client.LocalAddr() {
		t.Errorf("the client is %v and the server sees %v", client.LocalAddr(), server.RemoteAddr())
	}
	last := strings.Repeat("x", 1<<20)
	must(t, errors.Join(client.Send("last", last), client.Close()))
	message, err := server.Receive(t.Context())
	must(t, errors.Join(err, server.Close()))
	var got string
	must(t, message.Decode(&got))
	if got != last {
		t.Errorf("got %d bytes of the last message, want %d", len(got), len(last))
	}
	_, err = listener.Accept(t.Context())
	wantError(t, err, net.ErrClosed)
}
