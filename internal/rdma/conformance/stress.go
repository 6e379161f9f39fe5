package conformance

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"stride/internal/rdma"
)

// The stress case looks for faults that are rare: one damaged or lost message, or one stall. Both ends of
// every QP send, in rounds, and every message is checked. One thread drives both ends, so it knows when it
// was polling, and can tell a stall of the device from its own want of a CPU.

const (
	stressQPs   = 4
	stressDepth = 16
	// The case ends after stressMessages or stressTime, but not before it knows what is usual.
	stressMessages = 1 << 18
	stressTime     = 500 * time.Millisecond
	fewestRounds   = 5

	// A QP's first message of a round crosses the end of a packet, and the others fill a cache line.
	longMessage  = 4097
	shortMessage = 64
	stressSlot   = longMessage + slotBytes - 1

	// nicTimeout is how long a NIC gets for a round.
	nicTimeout = 2 * time.Second
	// nicSpin is how long a NIC is polled without a nap.
	nicSpin = 200 * time.Millisecond
	// A silence is a stall if it lasts shortestStall, and stallFactor times as long as that of most rounds.
	shortestStall = 20 * time.Millisecond
	stallFactor   = 10
	// leastPolled is how much of a stall this thread must have run. Some NICs need the host's CPU too.
	leastPolled = shortestStall / 2
)

// ErrHostBusy marks a case that could not be judged.
var ErrHostBusy = errors.New("the host was too busy to tell whether that is the NIC's fault")

// StressCases lists the long cases that apply in the setting.
func (s Setting) StressCases() []Case {
	if s.connection.Traits().Split {
		return nil
	}
	return []Case{{Name: "sending both ways", Check: s.checkStress}}
}

// stress is the state of the case. Each end's buffer has a slot for each send of a round, and then one for
// each receive.
type stress struct {
	Setting
	Pair
	t   T
	qps int
	// spin is how long a wait polls before it naps.
	spin time.Duration
	// sent counts the messages of both ends.
	sent int
}

func (s Setting) checkStress(t T) {
	run := stress{Setting: s, t: t, qps: stressQPs, spin: briefSpin}
	if !s.connection.Traits().Reliable {
		run.qps = 1 // a rare loss needs many messages on one QP to show
	}
	// A software device stands still whenever the kernel's threads get no CPU.
	isNIC := s.infos[0].Kind == rdma.Hardware
	if isNIC {
		run.a.Timeout = nicTimeout
		run.spin = nicSpin
	}
	run.Pair = run.Setting.Connect(t, rdma.QueueConfig{QPs: run.qps, SendDepth: stressDepth, ReceiveDepth: stressDepth})
	run.A.Fill(6)
	run.B.Fill(7)

	silences := []silence{run.round(1)}
	for start := time.Now(); t.Context().Err() == nil; {
		silences = append(silences, run.round(stressDepth))
		enough := run.sent >= stressMessages || time.Since(start) >= stressTime
		if enough && len(silences) >= fewestRounds {
			break
		}
	}
	if err := findStall(silences); isNIC && err != nil {
		t.Fatal(err)
	}
}

// findStall judges the longest silence of each round.
func findStall(silences []silence) error {
	slices.SortFunc(silences, func(a, b silence) int { return cmp.Compare(b.length, a.length) })
	usual := silences[len(silences)/2].length
	var doubt error
	for _, s := range silences {
		if s.length < max(shortestStall, stallFactor*usual) {
			break
		}
		length := s.length.Round(time.Millisecond)
		if s.polled >= leastPolled {
			return fmt.Errorf("the NIC stood still for %v; see the kernel log (dmesg)", length)
		}
		doubt = cmp.Or(doubt, fmt.Errorf("nothing completed for %v, but %w", length, ErrHostBusy))
	}
	return doubt
}

// round has each end send so many messages on each QP, and checks them. It returns its longest silence.
func (r *stress) round(depth int) silence {
	each := depth * r.qps
	ends := []*End{r.A, r.B}
	for _, e := range ends {
		r.postReceives(e, depth)
	}
	for _, e := range ends {
		r.postSends(e, depth)
	}
	completions := func() int { return len(r.A.Sent) + len(r.A.Received) + len(r.B.Sent) + len(r.B.Received) }
	waited, inTime := r.poll(r.spin, func() bool { return r.failure() != nil || completions() >= 4*each })
	if err := r.failure(); err != nil {
		r.t.Fatalf("after %d messages, %v", r.sent, err)
	}
	if !inTime {
		r.t.Fatalf("after %d messages, the next %d were posted, and within %v only %d completed and %d arrived",
			r.sent, 2*each, r.A.timeout(), len(r.A.Sent)+len(r.B.Sent), len(r.A.Received)+len(r.B.Received))
	}
	r.checkArrivals(r.A, r.B, depth)
	r.checkArrivals(r.B, r.A, depth)
	r.sent += 2 * each
	return waited.longest
}

func (r *stress) postReceives(e *End, depth int) {
	e.Sent = e.Sent[:0]
	e.Received = e.Received[:0]
	receives := make([]rdma.Request, depth*r.qps)
	for i := range receives {
		offset := (stressQPs*stressDepth + i) * stressSlot
		receives[i] = r.Receive(e, i/depth, offset, r.messageSize(0))
	}
	e.Post(receives...)
}

// postSends starts each message with its number in the round, since SRD keeps no order, and with a count
// that tells it from those of other rounds.
func (r *stress) postSends(e *End, depth int) {
	sends := make([]rdma.Request, depth*r.qps)
	for i := range sends {
		message := e.Bytes()[i*stressSlot:]
		message[0] = byte(i)
		binary.LittleEndian.PutUint32(message[1:], uint32(r.sent))
		sends[i] = e.Request(rdma.Send, e.Buffer, i*stressSlot, r.messageSize(i%depth))
		sends[i].QP = uint32(i / depth)
	}
	e.Post(sends...)
}

// messageSize is that of a QP's nth message of a round.
func (r *stress) messageSize(nth int) int {
	if nth == 0 {
		return min(longMessage, r.largestSend(r.A.port))
	}
	return shortMessage
}

// checkArrivals also clears each message, so that old bytes cannot pass for the next.
func (r *stress) checkArrivals(from, to *End, depth int) {
	seen := make([]bool, depth*r.qps)
	for _, c := range to.Received {
		got := to.Bytes()[c.ID:][:max(0, int(c.Length)-r.prefix())]
		i := int(to.Bytes()[c.ID])
		expected := i < len(seen) && !seen[i] && i/depth == int(c.QP)
		if !expected || !bytes.Equal(got, from.Bytes()[i*stressSlot:][:r.messageSize(i%depth)]) {
			r.t.Fatalf("after %d messages, one of %d bytes arrived damaged on QP %d; "+
				"check the NIC's error counters and firmware", r.sent, len(got), c.QP)
		}
		seen[i] = true
		clear(got)
	}
}
