package pinger

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// TCP waits twice as long after each resend, so it would fall silent on a dead path and miss the repair.
// A connection is therefore given up early, and dialled anew at an even pace.
const (
	resendTimeout = time.Second
	dialTimeout   = 350 * time.Millisecond
)

type tcpSender struct {
	Flow
	connection
	source netip.AddrPort
	pace   pace
	prober prober

	established bool
	dialled     int64
	// silent is set from when the path stopped answering.
	silent bool
	// ended counts the dials and the connections that are over, and atStart is the handshake of this one.
	ended, atStart segments
	problem        error
}

func newTCPSender(flow Flow, own netip.Addr, io *socketIO) *tcpSender {
	flow.Peer = netip.AddrPortFrom(flow.Peer.Addr().WithZone(own.Zone()), flow.Peer.Port())
	return &tcpSender{
		Flow:       flow,
		connection: connection{socket: noSocket, io: io},
		source:     netip.AddrPortFrom(own, uint16(flow.Path.SourcePort)),
		pace:       newPace(flow.Rate),
		prober:     newProber(),
	}
}

func (s *tcpSender) tick(now int64) {
	probes := s.pace.due(now)
	if !s.established {
		s.connect(now)
	}
	if !s.established {
		return
	}
	if err := s.probe(probes, now); err != nil {
		s.ended = s.segments()
		s.silent = isSilence(err)
		s.established = false
		s.reset()
	}
}

// probe sends the timed one last, and in place of a counted one, since TCP counts them all.
func (s *tcpSender) probe(probes int, now int64) error {
	timing := probes > 0 && s.prober.due(now, timedEvery)
	if timing {
		probes--
	}
	for range probes {
		if err := s.send(message{kind: counted, flow: s.ID}); err != nil {
			return err
		}
	}
	if !timing {
		return nil
	}
	s.prober.current.left = s.sentAt()
	last, returned, err := s.receiveLast()
	if err != nil {
		return err
	}
	if last.kind == reply {
		s.prober.answered(last, returned, now, rdma.Nanoseconds)
	}
	return s.send(s.prober.start(s.ID, now))
}

// connect looks after the dial under way, and starts the next when its time is up.
func (s *tcpSender) connect(now int64) {
	timeIsUp := now-s.dialled >= int64(dialTimeout)
	if s.socket != noSocket {
		err := s.dialOutcome()
		switch {
		case err == nil:
			s.begin()
			return
		case errors.Is(err, unix.EINPROGRESS) && !timeIsUp:
			return
		}
		s.reset()
		s.dialFailed(err)
	}
	if !timeIsUp {
		return
	}
	s.dialled = now
	var err error
	s.socket, err = dial(s.source, s.Peer, s.Path.TrafficClass)
	if err != nil {
		s.dialFailed(err)
	}
}

func (s *tcpSender) begin() {
	s.established = true
	s.silent = false
	s.problem = nil
	s.atStart = s.count()
	s.prober.current.left = 0
}

// dialFailed counts an unanswered SYN as a loss, except for the first in a row. The answer to that one may
// have been lost on the way back.
func (s *tcpSender) dialFailed(err error) {
	if !isSilence(err) {
		s.problem = err
		return
	}
	s.problem = nil
	if s.silent {
		s.ended.sent++
		s.ended.resent++
	}
	s.silent = true
}

// isSilence reports whether an error means that the peer did not answer. It is false for a reset, which the
// path has carried, and for what this host refuses.
func isSilence(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.EINPROGRESS, unix.ETIMEDOUT, unix.EHOSTUNREACH, unix.ENETUNREACH, unix.EHOSTDOWN, unix.ENETDOWN:
		return true
	}
	return false
}

func (s *tcpSender) segments() segments {
	total := s.ended
	if s.established {
		current := s.count()
		total.sent += current.sent - min(s.atStart.sent, current.sent)
		total.resent += current.resent - min(s.atStart.resent, current.resent)
	}
	return total
}

func (s *tcpSender) totals() Outbound {
	total := s.segments()
	out := Outbound{ID: s.ID, Sent: total.sent, Resent: total.resent, Trips: s.prober.take()}
	if s.problem != nil {
		out.Problem = fmt.Sprintf("cannot connect from %s to %s: %v", s.source, s.Peer, s.problem)
		out.PortTaken = errors.Is(s.problem, rdma.ErrPortTaken)
	}
	return out
}
