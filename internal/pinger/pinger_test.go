package pinger

import (
	"math"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

func TestARoundTripIsSplitByItsSixTimes(t *testing.T) {
	// The prober's NIC ticks every 4 ns, and wraps at 4,096. The responder's ticks every 10 ns.
	near := rdma.TickClock{KHz: 250_000, Mask: 1<<12 - 1}
	far := rdma.TickClock{KHz: 100_000, Mask: math.MaxUint64}
	own := newProber()
	var other responder

	probe := own.start(7, 50_000)
	own.current.left = 4000
	answer := other.answer(probe, 900_000, far)
	other.left = 900_300                     // 3 µs later
	own.answered(answer, 1904, 70_000, near) // 2,000 ticks later, which is 8 µs
	if trips := own.take(); len(trips) != 0 {
		t.Fatalf("the first reply, which cannot tell when it left, gave %+v", trips)
	}

	answer = other.answer(own.start(7, 1e9), 5e6, far)
	own.answered(answer, 77, 2e9, near)
	own.answered(answer, 78, 2e9, near) // a duplicate
	want := []Trip{{Network: 5 * time.Microsecond, Prober: 12 * time.Microsecond, Responder: 3 * time.Microsecond}}
	if trips := own.take(); !slices.Equal(trips, want) {
		t.Errorf("got %+v, want %+v", trips, want)
	}
}

func TestATripWithATimeMissingIsLeftOut(t *testing.T) {
	for name, spoil := range map[string]func(*prober, *responder){
		"nothing":                  func(*prober, *responder) {},
		"the probe was resent":     func(s *prober, _ *responder) { s.current.left = 0 },
		"the reply was resent":     func(_ *prober, r *responder) { r.left = 0 },
		"the reply was lost":       func(s *prober, _ *responder) { s.current.returned = 0 },
		"a probe between was lost": func(s *prober, _ *responder) { s.start(7, 1); s.current.left, s.current.returned = 1, 2 },
		"the clock was set back":   func(s *prober, _ *responder) { s.current.returned = 99 },
		"the clock was set on":     func(s *prober, _ *responder) { s.current.returned = 101 + uint64(2*time.Second) },
	} {
		own := newProber()
		var other responder
		answer := other.answer(own.start(7, 1), 1000, rdma.Nanoseconds)
		other.left = 1010
		own.current.left = 100
		own.answered(answer, 150, 90, rdma.Nanoseconds)
		spoil(&own, &other)
		own.answered(other.answer(own.start(7, 2), 2000, rdma.Nanoseconds), 300, 400, rdma.Nanoseconds)
		if trips := own.take(); (len(trips) == 1) != (name == "nothing") {
			t.Errorf("where %s went wrong, the trips are %+v", name, trips)
		}
	}
}

func TestThePaceKeepsItsRateAndMakesUpForNoStall(t *testing.T) {
	p := pace{rate: 2.5}
	sent := 0
	for i := range 80 {
		sent += p.due(int64(i+1) * int64(125*time.Millisecond))
	}
	p = pace{rate: 100}
	if afterStall := p.due(int64(time.Minute)); sent != 25 || afterStall != 20 {
		t.Errorf("2.5 a second gave %d in 10 s, and 100 a second gave %d after a stall", sent, afterStall)
	}
}

func TestASlowFlowOverUDIsTimedOnceInTenProbes(t *testing.T) {
	for rate, want := range map[float64]time.Duration{0.1: 10 * time.Second, 2: 5 * time.Second, 10: time.Second, 50: time.Second} {
		var own prober
		interval := datagramInterval(rate)
		if interval != want || own.due(int64(want-51*time.Millisecond), interval) ||
			!own.due(int64(want), interval) || own.due(int64(want), interval) {
			t.Errorf("%v probes a second are timed every %v, want once every %v", rate, interval, want)
		}
	}
}

// byHand is a pinger whose ticks the test makes.
func byHand(t *testing.T) *Pinger {
	p := &Pinger{stop: make(chan struct{}), ports: map[int]port{}, due: math.MaxInt64 / 2}
	t.Cleanup(func() {
		if err := p.Close(); err != nil {
			t.Error(err)
		}
	})
	return p
}

func TestAStallIsToldUntilItsReadingHasArrived(t *testing.T) {
	p := byHand(t)
	p.stall = time.Hour
	for i, c := range []struct {
		seen uint64
		want time.Duration
	}{{0, time.Hour}, {0, time.Hour}, {2, 0}} {
		if got := p.Read(c.seen).Stall; got != c.want {
			t.Errorf("reading %d tells of %v, want %v", i+1, got, c.want)
		}
	}
	p.due = rdma.Now() - int64(time.Hour)
	if got := p.Read(3).Stall; got < time.Hour {
		t.Errorf("with a tick an hour overdue, the stall is %v", got)
	}
}

var loopback = netip.MustParseAddr("127.77.1.1")

// toItself opens a port, and gives both ends of a flow from it to itself.
func toItself(t *testing.T, p *Pinger, sourcePort uint16) (sender, receiver Flow) {
	t.Helper()
	opened, err := p.OpenTCP(1, loopback, 0, 0)
	if err != nil {
		t.Fatal(err)
	}
	sender = Flow{ID: 7, Port: 1, Rate: MaxRate, Peer: netip.AddrPortFrom(loopback, opened.Listener)}
	sender.Path.SourcePort = int(sourcePort)
	return sender, Flow{ID: 7, Port: 1, Peer: netip.AddrPortFrom(loopback, sourcePort)}
}

func TestATCPProbeAllocatesNothing(t *testing.T) {
	p := byHand(t)
	sender, receiver := toItself(t, p, 61201)
	p.Apply(Change{Put: []Flow{receiver, sender}})
	now := rdma.Now()
	// Each such tick has a timed probe.
	tickLater := func() {
		now += int64(timedEvery)
		p.ports[1].tick(now)
	}
	for deadline := time.Now().Add(time.Minute); p.Read(0).Out[0].Sent == 0 && time.Now().Before(deadline); {
		tickLater()
	}
	if allocations := testing.AllocsPerRun(20, tickLater); allocations != 0 {
		t.Errorf("a tick allocates %v times", allocations)
	}
	if out := p.Read(0).Out[0]; out.Sent < 20 {
		t.Errorf("the flow gave %+v", out)
	}
}

func TestWhatTheHostRefusesIsNoLoss(t *testing.T) {
	stranger, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(loopback, 0)))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stranger.Close() }()
	p := byHand(t)
	taken, _ := toItself(t, p, stranger.Addr().(*net.TCPAddr).AddrPort().Port())
	closed := Flow{ID: 8, Port: 1, Rate: 1, Peer: netip.AddrPortFrom(loopback, 61202)}
	refused := p.Apply(Change{Put: []Flow{taken, closed, {ID: 9, Port: 2}, {ID: 10, Port: 1, Rate: MaxRate + 1}}})
	if len(refused) != 2 || refused[9] == "" || refused[10] == "" {
		t.Errorf("the refusals are %v", refused)
	}
	for i := range 10 {
		time.Sleep(time.Millisecond)
		p.ports[1].tick(rdma.Now() + int64(i)*int64(time.Second))
	}
	for _, out := range p.Read(0).Out {
		isAsCaused := out.PortTaken == (out.ID == taken.ID) &&
			(out.PortTaken || strings.Contains(out.Problem, "refused"))
		if out.Sent+out.Resent != 0 || !isAsCaused {
			t.Errorf("got %+v", out)
		}
	}
}

func TestAStrangerIsResetAndDisturbsNoFlow(t *testing.T) {
	p := byHand(t)
	sender, receiver := toItself(t, p, 61203)
	p.Apply(Change{Put: []Flow{receiver, sender}})
	port := p.ports[1].(*tcpPort)
	tickUntil := func(what string, done func() bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !done(); port.tick(rdma.Now()) {
			if time.Now().After(deadline) {
				t.Fatalf("%s never happened", what)
			}
			time.Sleep(time.Millisecond)
		}
	}
	tickUntil("the flow's connection", func() bool { return port.in[receiver.ID].socket != noSocket })
	socket := port.in[receiver.ID].socket

	// It even has the address of the flow's sender.
	stranger, err := net.DialTCP("tcp", &net.TCPAddr{IP: loopback.AsSlice()}, net.TCPAddrFromAddrPort(sender.Peer))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = stranger.Close() }()
	tickUntil("the stranger's reset", func() bool {
		_, err := stranger.Write(make([]byte, messageBytes))
		return err != nil
	})
	if out := p.Read(0).Out[0]; port.in[receiver.ID].socket != socket || out.Problem != "" {
		t.Errorf("the stranger took the flow's place, which gave %+v", out)
	}
}

func TestOnlyTheSecondSilenceInARowIsALoss(t *testing.T) {
	var s tcpSender
	s.dialFailed(unix.EINPROGRESS)
	first := s.segments()
	s.dialFailed(unix.EHOSTUNREACH)
	if first != (segments{}) || s.segments() != (segments{sent: 1, resent: 1}) {
		t.Errorf("one silence gave %+v, and two %+v", first, s.segments())
	}
}
