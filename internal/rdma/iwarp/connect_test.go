package iwarp_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp"
	"stride/internal/rdma/iwarp/wire"
)

func TestListenerOutlastsStrangers(t *testing.T) {
	p := conformance.Pair{
		A: conformance.Open(t, soft0(false), rdma.QueueConfig{}),
		B: conformance.Open(t, soft0(false), rdma.QueueConfig{}),
	}
	listener := p.B.Listen()
	check(t, dialRaw(t, listener.Addr()).Close())
	dialRaw(t, listener.Addr()).send([]byte("GET / HTTP/1.1\r\nHost: stride\r\n\r\n"))
	dialRaw(t, listener.Addr()).send([]byte("MPA ID Req"))
	oldest := dialRaw(t, listener.Addr())
	for range 600 { // more than the listener keeps
		dialRaw(t, listener.Addr())
	}
	if _, err := oldest.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest silent connection got %v, want it closed", err)
	}
	p.Dial(listener)
}

func TestOnlyAnInvitationIsAdmitted(t *testing.T) {
	e := conformance.Open(t, soft0(false), rdma.QueueConfig{QPs: 2})
	listener := e.Listen()
	accepted := make(chan error, 1)
	go func() { accepted <- e.Queue.Accept(t.Context(), listener, conformance.Nonce, e.Paths()) }()
	for _, c := range []struct {
		what     string
		private  []byte
		admitted bool
	}{
		{"no nonce", nil, false},
		{"a wrong nonce", flipped(invitation(0), 0, 1), false},
		{"no index", invitation(0)[:19], false},
		{"an index past the last QP", invitation(2), false},
		{"the second QP", invitation(1), true},
		{"the second QP again", invitation(1), false},
		{"the first QP, padded", append(invitation(0), 0, 0), true},
	} {
		peer := dialRaw(t, listener.Addr())
		request := enhancedRequest()
		request.Private = c.private
		peer.send(request.Append(nil))
		if reply := peer.hello(); reply.Reject == c.admitted {
			t.Errorf("%s got %+v", c.what, reply)
		}
	}
	check(t, <-accepted)
}

func TestReplyMeetsTheRequest(t *testing.T) {
	for _, c := range []struct{ asked, want wire.Terms }{
		{wire.Terms{ReadsAccepted: 2, ReadsIssued: 64}, wire.Terms{ReadsAccepted: 64, ReadsIssued: 2}},
		{wire.Terms{ReadsAccepted: 900, ReadsIssued: 900}, wire.Terms{ReadsAccepted: 128, ReadsIssued: 4}},
		{wire.Terms{PeerToPeer: true, ReadyByWrite: true, ReadyByRead: true}, wire.Terms{ReadsAccepted: 4, PeerToPeer: true, ReadyByWrite: true}},
		{wire.Terms{PeerToPeer: true, ReadyBySend: true, ReadyByRead: true}, wire.Terms{ReadsAccepted: 4, PeerToPeer: true, ReadyByRead: true}},
	} {
		request := enhancedRequest()
		request.Terms = c.asked
		request.CRC = true
		_, reply := introduce(t, conformance.Open(t, soft0(false), rdma.QueueConfig{}), request)
		if !reply.Reply || !reply.CRC || !reply.Enhanced || reply.Terms != c.want {
			t.Errorf("%+v got %+v, want %+v", c.asked, reply, c.want)
		}
	}
}

func TestRevisionOneResponderWaitsForTheFirstFrame(t *testing.T) {
	e := conformance.Open(t, soft0(false), rdma.QueueConfig{})
	peer, reply := introduce(t, e, wire.Hello{Revision: 1, Private: invitation(0)})
	if reply.Revision != 1 || reply.Enhanced || reply.CRC {
		t.Errorf("the reply is %+v", reply)
	}
	copy(e.Bytes(), "hello")
	e.Post(e.Request(rdma.Send, e.Buffer, 0, 5))
	if e.Poll() {
		t.Fatal("the responder sent first")
	}
	peer.send(emptyWrite())
	alone(e).Await(1, 0)
	if header, payload := peer.frame(); header.Opcode != wire.Send || header.MSN != 1 || string(payload) != "hello" {
		t.Errorf("the first frame is %+v with %q", header, payload)
	}
}

func TestDialExplainsABadReply(t *testing.T) {
	for want, reply := range map[string][]byte{
		"not an MPA frame":  []byte("SSH-2.0-OpenSSH_9.2p1\r\n"),
		"rejected":          (&wire.Hello{Reply: true, Revision: 2, Reject: true}).Append(nil),
		"markers":           (&wire.Hello{Reply: true, Revision: 1, Markers: true}).Append(nil),
		"with a request":    (&wire.Hello{Revision: 1}).Append(nil),
		"200 Reads at once": (&wire.Hello{Reply: true, Revision: 2, Enhanced: true, Terms: wire.Terms{ReadsIssued: 200}}).Append(nil),
		"timeout":           nil,
	} {
		server, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
		check(t, err)
		var serving errgroup.Group
		serving.Go(func() error {
			conn, err := server.Accept()
			if err != nil {
				return nil //nolint:nilerr // the dialler gave up first
			}
			_, _ = conn.Write(reply)
			_, _ = io.Copy(io.Discard, conn)
			return conn.Close()
		})
		limit := waitTimeout
		if reply == nil {
			limit = 20 * time.Millisecond
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), limit, errors.New("set-up timeout"))
		e := conformance.Open(t, soft0(false), rdma.QueueConfig{})
		err = e.Queue.Dial(ctx, netip.Addr{}, e.Targets(server.Addr().(*net.TCPAddr).AddrPort()), conformance.Nonce,
			e.Paths())
		cancel()
		if err == nil || !strings.Contains(err.Error(), want) ||
			!strings.Contains(err.Error(), server.Addr().String()) {
			t.Errorf("Dial returned %v, want the address and %q", err, want)
		}
		check(t, errors.Join(server.Close(), serving.Wait()))
	}
}

func TestPortInUse(t *testing.T) {
	e := conformance.Open(t, soft0(false), rdma.QueueConfig{})
	_, err := e.Device.Listen(e.Listen().Addr())
	if !errors.Is(err, unix.EADDRINUSE) || !strings.Contains(err.Error(), "--data-port") {
		t.Errorf("a second listener got %v", err)
	}
}

func TestPathSetsTheSocket(t *testing.T) {
	a := conformance.Open(t, soft0(false), rdma.QueueConfig{})
	b := conformance.Open(t, soft0(false), rdma.QueueConfig{})
	listener := b.Listen()
	from := netip.MustParseAddr("127.0.0.2")
	classes := map[*conformance.End]int{a: 26 << 2, b: 46 << 2}
	var accepting errgroup.Group
	accepting.Go(func() error {
		return b.Queue.Accept(t.Context(), listener, conformance.Nonce, []rdma.Path{{TrafficClass: classes[b]}})
	})
	check(
		t,
		a.Queue.Dial(t.Context(), from, a.Targets(listener.Addr()), conformance.Nonce,
			[]rdma.Path{{TrafficClass: classes[a]}}),
	)
	check(t, accepting.Wait())
	for e, want := range classes {
		got, err := unix.GetsockoptInt(iwarp.Socket(e.Queue), unix.IPPROTO_IP, unix.IP_TOS)
		if err != nil || got != want {
			t.Errorf("the TOS is %d, %v; want %d", got, err, want)
		}
	}
	peer, err := unix.Getpeername(iwarp.Socket(b.Queue))
	if err != nil || peer.(*unix.SockaddrInet4).Addr != from.As4() {
		t.Errorf("the connection came from %v, %v; want %v", peer, err, from)
	}
}

func TestDialReachesSeveralPeers(t *testing.T) {
	hub := conformance.Open(t, soft0(false), rdma.QueueConfig{QPs: 2})
	var peers []*conformance.End
	var targets []rdma.Target
	var accepting errgroup.Group
	for range 2 {
		peer := conformance.Open(t, soft0(false), rdma.QueueConfig{})
		listener := peer.Listen()
		peers, targets = append(peers, peer), append(targets, rdma.Target{Listener: listener.Addr()})
		accepting.Go(func() error { return peer.Queue.Accept(t.Context(), listener, conformance.Nonce, peer.Paths()) })
	}
	check(t, hub.Queue.Dial(t.Context(), netip.Addr{}, targets, conformance.Nonce, hub.Paths()))
	check(t, accepting.Wait())
	for qp, peer := range peers {
		read := hub.Request(rdma.Read, peer.Buffer, 0, 8) // only that peer knows the key
		read.QP = uint32(qp)
		hub.Post(read)
		conformance.Pair{A: hub, B: peer}.Await(qp+1, 0)
	}
}
