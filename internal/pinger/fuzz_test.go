package pinger

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
)

// A datagram counts only if it is a probe of an expected flow, and it never disturbs the probes around it.
func FuzzDatagram(f *testing.F) {
	f.Add(countedProbe(3))
	f.Add(append(countedProbe(3), 0))
	f.Add(encoded(message{kind: timed, flow: expectedFlow}))
	f.Add(encoded(message{kind: counted, flow: expectedFlow + 1}))
	f.Add(longestDatagram)
	f.Fuzz(func(t *testing.T, datagram []byte) {
		p := newReceiverOverUD(t)
		p.arrive(countedProbe(1), datagram[:min(len(datagram), len(longestDatagram))], countedProbe(2))
		want := uint64(2)
		if len(datagram) == 32 && bytes.HasPrefix(datagram, []byte{7: expectedFlow}) && datagram[31] == 1 {
			want++
		}
		if in, trouble := p.totals(); in.Received != want || trouble != (PortTrouble{}) {
			t.Errorf("got %+v and %+v, want %d probes", in, trouble, want)
		}
	})
}

// However a stream is cut, only a whole message is read from it, and no reply gives an impossible time.
func FuzzReplies(f *testing.F) {
	answer := func(held time.Duration) []byte { return encoded(message{kind: reply, number: 2, held: held}) }
	f.Add(answer(10), uint8(255))
	f.Add(answer(maxTrip+1), uint8(255))
	f.Add(answer(-1), uint8(255))
	f.Add(slices.Concat(countedProbe(1), answer(10), answer(20)), uint8(39))
	f.Fuzz(func(t *testing.T, stream []byte, cut uint8) {
		sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer resetSocket(sockets[0])
		defer resetSocket(sockets[1])
		c := connection{socket: sockets[0], io: new(socketIO)}
		written := 0
		for piece := range slices.Chunk(stream, 1+int(cut)) {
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
	})
}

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
