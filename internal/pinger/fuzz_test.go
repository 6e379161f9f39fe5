package pinger

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// FuzzMessages gives the same bytes to a port over UD, and to a TCP connection in pieces.
func FuzzMessages(f *testing.F) {
	answer := func(held time.Duration) []byte { return encoded(message{kind: reply, number: 2, held: held}) }
	for _, seed := range [][]byte{
		countedProbe(3),
		append(countedProbe(3), 0),
		encoded(message{kind: timed, flow: expectedFlow}),
		encoded(message{kind: counted, flow: expectedFlow + 1}),
		answer(10),
		answer(maxTrip + 1),
		answer(-1),
	} {
		f.Add(seed, uint8(255))
	}
	f.Add(slices.Concat(countedProbe(1), answer(10), answer(20)), uint8(39))
	f.Fuzz(func(t *testing.T, data []byte, cut uint8) {
		data = data[:min(len(data), len(longestDatagram))]
		checkDatagram(t, data)
		checkStream(t, data, 1+int(cut))
	})
}

// A datagram counts only if it is a probe of an expected flow, and it never disturbs the probes around it.
func checkDatagram(t *testing.T, datagram []byte) {
	p := newReceiverOverUD(t)
	p.arrive(countedProbe(1), datagram, countedProbe(2))
	want := uint64(2)
	if len(datagram) == 32 && bytes.HasPrefix(datagram, []byte{7: expectedFlow}) && datagram[31] == 1 {
		want++
	}
	if in, trouble := p.totals(); in.Received != want || trouble != (PortTrouble{}) {
		t.Errorf("got %+v and %+v, want %d probes", in, trouble, want)
	}
}

// However a stream is cut, only a whole message is read from it.
func checkStream(t *testing.T, stream []byte, pieceBytes int) {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer resetSocket(sockets[0])
	defer resetSocket(sockets[1])
	c := connection{socket: sockets[0], io: new(socketIO)}
	written := 0
	for piece := range slices.Chunk(stream, pieceBytes) {
		if _, err := unix.Write(sockets[1], piece); err != nil {
			t.Fatal(err)
		}
		written += len(piece)
		var want message
		if written%messageBytes == 0 && len(piece) >= messageBytes {
			want = parseMessage(stream[written-messageBytes:])
		}
		got, _, err := c.receiveLast()
		if got != want || err != nil {
			t.Fatalf("after %d bytes, got %+v and %v, want %+v", written, got, err, want)
		}
		checkTripsOf(t, got)
	}
}

// No reply gives an impossible time.
func checkTripsOf(t *testing.T, answer message) {
	own := newProber()
	own.previous = probeTimes{number: 1, posted: 1, left: 10, returned: 110, polled: 120}
	own.current = probeTimes{number: 2}
	own.answered(answer, 300, 400, rdma.Nanoseconds)
	for _, trip := range own.take() {
		if trip.Network < 0 || trip.Network > 100 || trip.Responder <= 0 || trip.Responder > maxTrip {
			t.Errorf("%+v gave %+v", answer, trip)
		}
	}
}
