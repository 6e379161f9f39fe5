package ttl

import (
	"net"
	"net/netip"
	"testing"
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
