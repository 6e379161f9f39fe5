package iwarp_test

import (
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp/wire"
)

const (
	waitTimeout = 30 * time.Second
	allAccess   = rdma.LocalWrite | rdma.RemoteWrite | rdma.RemoteRead
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connected(t testing.TB, subject conformance.Subject, config rdma.QueueConfig) conformance.Pair {
	t.Helper()
	p := conformance.Pair{A: conformance.Open(t, subject, config), B: conformance.Open(t, subject, config)}
	p.Dial(p.B.Listen())
	return p
}

// alone pairs an end with nothing, for a test whose other end is a rawPeer.
func alone(e *conformance.End) conformance.Pair {
	return conformance.Pair{A: e, B: new(conformance.End)}
}

// rawPeer is a TCP connection on which a test speaks iWARP by hand.
type rawPeer struct {
	net.Conn
	t testing.TB
}

func dialRaw(t testing.TB, to netip.AddrPort) rawPeer {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", to.String())
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(waitTimeout)))
	return rawPeer{conn, t}
}

func invitation(qp byte) []byte { return append(conformance.Nonce[:], 0, 0, 0, qp) }

func enhancedRequest() wire.Hello {
	return wire.Hello{
		Revision: 2,
		Enhanced: true,
		Terms:    wire.Terms{ReadsAccepted: 4, ReadsIssued: 4},
		Private:  invitation(0),
	}
}

// introduce has the end accept a raw peer that makes the given request.
func introduce(t testing.TB, e *conformance.End, request wire.Hello) (rawPeer, wire.Hello) {
	t.Helper()
	listener := e.Listen()
	peer := dialRaw(t, listener.Addr())
	peer.send(request.Append(nil))
	check(t, e.Queue.Accept(t.Context(), listener, conformance.Nonce, e.Paths()))
	return peer, peer.hello()
}

func (r rawPeer) send(b []byte) {
	r.t.Helper()
	_, err := r.Write(b)
	check(r.t, err)
}

func (r rawPeer) read(n int) []byte {
	r.t.Helper()
	b := make([]byte, n)
	_, err := io.ReadFull(r, b)
	check(r.t, err)
	return b
}

func (r rawPeer) hello() wire.Hello {
	r.t.Helper()
	b := r.read(wire.HelloHeaderBytes)
	size, err := wire.HelloBytes(b)
	check(r.t, err)
	hello, err := wire.ParseHello(append(b, r.read(size-len(b))...))
	check(r.t, err)
	return hello
}

func (r rawPeer) frame() (wire.Header, []byte) {
	r.t.Helper()
	b := r.read(wire.MaxHeaderBytes) // no frame is shorter
	var header wire.Header
	check(r.t, header.Parse(b))
	b = append(b, r.read(header.FrameBytes()-len(b))...)
	return header, b[header.Opcode.HeaderBytes():][:header.Payload]
}

// terminate skips to the Terminate, and returns its cause.
func (r rawPeer) terminate() wire.Cause {
	r.t.Helper()
	for {
		if header, payload := r.frame(); header.Opcode == wire.Terminate {
			cause, err := wire.ParseCause(payload)
			check(r.t, err)
			return cause
		}
	}
}
