package ttl

import (
	"bytes"
	"net"
	"net/netip"
	"testing"

	"golang.org/x/sys/unix"
)

// Switches' answers are tested against the kernel in package traced.

func TestAClosedPortRefusesAndAnOpenOneIsSilent(t *testing.T) {
	loopback := netip.MustParseAddrPort("127.0.0.1:0")
	var ports []netip.AddrPort
	var sockets []*net.UDPConn
	for range 2 {
		socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(loopback))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = socket.Close() }()
		sockets = append(sockets, socket)
		ports = append(ports, socket.LocalAddr().(*net.UDPAddr).AddrPort())
	}
	open, closed := ports[0], ports[1]
	// A connected socket keeps its port, and refuses everyone but its peer.
	_ = sockets[1].Close()
	holder, err := net.DialUDP("udp4", net.UDPAddrFromAddrPort(closed), net.UDPAddrFromAddrPort(open))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = holder.Close() }()

	answers, err := Send([]Probe{
		{Source: loopback, Destination: closed, TTL: 5},
		{Source: loopback, Destination: open, TTL: 5},
		{Source: open, Destination: closed, TTL: 5},
		{Source: loopback, Destination: closed},
	})
	if err != nil {
		t.Fatal(err)
	}
	if refused := answers[0]; !refused.Refused || refused.TTL <= 5 || answers[1] != (Answer{}) {
		t.Errorf("the closed port gave %+v, and the open one %+v", refused, answers[1])
	}
	if answers[2].Unsent != "address already in use" || answers[3].Unsent != "the probe is malformed" {
		t.Errorf("a taken source port gave %+v, and a TTL of 0 gave %+v", answers[2], answers[3])
	}
}

func TestTooManyProbesAreRefused(t *testing.T) {
	if _, err := Send(make([]Probe, MaxProbes)); err != nil {
		t.Error(err)
	}
	if _, err := Send(make([]Probe, MaxProbes+1)); err == nil {
		t.Error("one probe too many was taken")
	}
}

func TestALateAnswerIsNotThisProbes(t *testing.T) {
	loopback := netip.MustParseAddrPort("127.0.0.1:0")
	// A connected socket refuses everyone but its peer.
	holder, err := net.DialUDP("udp4", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(loopback.Addr(), 1)))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = holder.Close() }()
	sent := Probe{Source: loopback, Destination: holder.LocalAddr().(*net.UDPAddr).AddrPort(), TTL: 5}
	for awaited, wantLate := range map[int]bool{5: false, 6: true} {
		socket, err := send(sent, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(socket)}}, 10_000)
		probe := sent
		probe.TTL = awaited
		if answer, late := readAnswer(socket, probe); late != wantLate || answer.Refused == wantLate {
			t.Errorf("awaiting TTL %d, got %+v, and late is %t", awaited, answer, late)
		}
		_ = unix.Close(socket)
	}
}

// Only an ICMP time-exceeded error names a switch, and only the destination refuses.
func FuzzAnswer(f *testing.F) {
	const origin, icmpType = 4, 5 // offsets in a sock_extended_err
	f.Add(false, []byte{origin: 2, icmpType: 11, 20: 10, 0, 0, 1, 31: 0}, []byte{})
	f.Add(false, []byte{origin: 2, icmpType: 3, 20: 127, 0, 0, 1, 31: 0}, []byte{64, 0, 0, 0})
	f.Add(true, []byte{origin: 3, icmpType: 3, 24: 0xfd, 39: 1, 43: 0}, []byte{1})
	f.Add(true, []byte{origin: 3, icmpType: 3, 31: 0}, []byte{})
	f.Fuzz(func(t *testing.T, overIPv6 bool, report, ttl []byte) {
		own := netip.MustParseAddrPort("127.0.0.1:1")
		if overIPv6 {
			own = netip.MustParseAddrPort("[::1]:1")
		}
		probe := Probe{Source: own, Destination: own}
		family := probe.family()
		answer := parseAnswer([]unix.SocketControlMessage{
			{Header: unix.Cmsghdr{Type: int32(family.answerTTL)}, Data: ttl},
			{Header: unix.Cmsghdr{Type: int32(family.errorQueue)}, Data: bytes.Clone(report)},
		}, probe)
		expired := answer.Expired.IsValid()
		switch {
		case answer == Answer{}:
		case report[origin] != family.origin,
			expired != (report[icmpType] == family.timeExceeded),
			expired == answer.Refused,
			answer.Refused && !bytes.Contains(report, own.Addr().AsSlice()):
			t.Errorf("%x gave %+v", report, answer)
		}
	})
}
