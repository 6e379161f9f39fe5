package iwarp

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

// The arena holds four windows, each with a gap on either side. Window i has the key i.
const (
	windowBytes = 64
	exposed     = 1 // the peer may write and read it
	readOnly    = 2
	inbox       = 3 // local; its first half takes two receives
	sink        = 4 // local; its first half takes a Read
	arenaBytes  = 10 * windowBytes
)

func windowAddr(key uint32) uint64 { return uint64(2*key-1) * windowBytes }

// outcome is all that a stream did to a QP.
type outcome struct {
	Arena       []byte
	Completions []rdma.Completion
	Failure     string
}

// feed gives a stream to a fresh QP through a socket, step bytes at a time.
func feed(t *testing.T, stream []byte, crc bool, step int) outcome {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	got := outcome{Arena: make([]byte, arenaBytes)}
	d := &device{regions: map[uint32]*region{}}
	for key, access := range map[uint32]rdma.Access{
		exposed: rdma.RemoteWrite | rdma.RemoteRead, readOnly: rdma.RemoteRead, inbox: rdma.LocalWrite, sink: rdma.LocalWrite,
	} {
		d.regions[key] = &region{
			bytes:  got.Arena[windowAddr(key):],
			addr:   windowAddr(key),
			size:   windowBytes,
			key:    key,
			access: access,
		}
	}
	q, err := d.NewQueue(rdma.QueueConfig{Connection: rdma.RC, QPs: 1, SendDepth: 1, ReceiveDepth: 2})
	check(err)
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	check(err)
	defer func() { check(errors.Join(q.Close(), unix.Close(sockets[1]))) }()
	p := &q.(*queue).qps[0]
	check(p.connect(sockets[0], agreement{readsIssued: 1, readsAccepted: maxReads, crc: crc}, established))
	_, err = q.Post([]rdma.Request{
		{Op: rdma.Receive, ID: 1, LocalKey: inbox, Addr: windowAddr(inbox), Length: windowBytes / 4},
		{Op: rdma.Receive, ID: 2, LocalKey: inbox, Addr: windowAddr(inbox) + windowBytes/4, Length: windowBytes / 4},
		{Op: rdma.Read, ID: 3, LocalKey: sink, Addr: windowAddr(sink), Length: windowBytes / 2, Flags: rdma.Signalled},
	})
	check(err)

	completions := make([]rdma.Completion, 3)
	for piece := range slices.Chunk(stream, step) {
		if _, err := unix.Write(sockets[1], piece); err != nil {
			break
		}
		p.arriving.bulk = step%2 == 1 // odd steps read straight into the targets
		filled, _ := q.Poll(completions)
		got.Completions = append(got.Completions, completions[:filled]...)
	}
	if _, err := q.Poll(completions); err != nil {
		got.Failure = err.Error()
	}
	return got
}

func goodStream() []byte {
	read := wire.Read{SourceSTag: readOnly, SourceOffset: windowAddr(readOnly), Size: windowBytes}
	return slices.Concat(
		Frame(wire.Header{Opcode: wire.Send, MSN: 1}, []byte("hel")),
		Frame(wire.Header{Opcode: wire.Write, Last: true, STag: exposed, Offset: windowAddr(exposed) + 57},
			[]byte("written")),
		Frame(wire.Header{Opcode: wire.Send, MSN: 1, Offset: 3, Last: true}, []byte("lo")),
		Frame(wire.Header{Opcode: wire.ReadRequest, MSN: 1, Last: true}, read.Append(nil)),
		Frame(wire.Header{Opcode: wire.ReadResponse, STag: sink, Offset: windowAddr(sink)}, []byte("f")),
		Frame(wire.Header{Opcode: wire.Write, Last: true}, nil),
		Frame(wire.Header{Opcode: wire.ReadResponse, Last: true, STag: sink, Offset: windowAddr(sink) + 1},
			bytes.Repeat([]byte("f"), 31)),
		Frame(wire.Header{Opcode: wire.SendSolicited, MSN: 2, Last: true}, nil),
	)
}

func TestStreamMayBeCutAnywhere(t *testing.T) {
	want := outcome{
		Arena:       make([]byte, arenaBytes),
		Completions: []rdma.Completion{{ID: 1, Length: 5, Received: true}, {ID: 3}, {ID: 2, Received: true}},
	}
	copy(want.Arena[windowAddr(exposed)+57:], "written")
	copy(want.Arena[windowAddr(inbox):], "hello")
	copy(want.Arena[windowAddr(sink):], bytes.Repeat([]byte("f"), 32))
	stream := goodStream()
	for step := 1; step <= len(stream); step++ {
		for _, crc := range []bool{false, true} {
			if got := feed(t, stream, crc, step); !reflect.DeepEqual(got, want) {
				t.Fatalf("in steps of %d with CRC %v: %+v", step, crc, got)
			}
		}
	}
}

// FuzzReceive checks that no stream reaches memory that was not offered, and that where TCP cuts
// it changes nothing.
func FuzzReceive(f *testing.F) {
	terminate := Frame(wire.Header{Opcode: wire.Terminate, MSN: 1, Last: true},
		append(wire.NoBuffer.Append(nil), make([]byte, 48)...))
	f.Add(goodStream(), false, uint8(0))
	f.Add(goodStream(), true, uint8(6))
	f.Add(append(goodStream(), terminate...), false, uint8(29))
	f.Add(Frame(wire.Header{Opcode: wire.Write, STag: exposed, Offset: windowAddr(exposed) + 58}, []byte("too far")),
		false, uint8(2))
	f.Fuzz(func(t *testing.T, stream []byte, crc bool, step uint8) {
		stream = stream[:min(len(stream), 4096)]
		whole := feed(t, stream, crc, 4096)
		pieces := feed(t, stream, crc, int(step)+1)
		if !reflect.DeepEqual(whole, pieces) {
			t.Errorf("whole: %+v\nin pieces: %+v", whole, pieces)
		}
		clear(whole.Arena[windowAddr(exposed):][:windowBytes])
		clear(whole.Arena[windowAddr(inbox):][:windowBytes/2])
		clear(whole.Arena[windowAddr(sink):][:windowBytes/2])
		if !bytes.Equal(whole.Arena, make([]byte, arenaBytes)) {
			t.Errorf("the stream reached memory that it was not offered: %x", whole.Arena)
		}
	})
}
