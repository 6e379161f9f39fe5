package iwarp_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"stride/internal/rdma"
	"stride/internal/rdma/conformance"
	"stride/internal/rdma/iwarp"
	"stride/internal/rdma/iwarp/wire"
)

const guardedBytes = 4096

// guarded is an end with a region of each kind, none of which any case may change.
type guarded struct {
	*conformance.End
	writable, readable, private, closed conformance.Buffer
}

var ink = bytes.Repeat([]byte{0xff}, 16)

func write(to conformance.Buffer, offset uint64) []byte {
	return iwarp.Frame(
		wire.Header{Opcode: wire.Write, Last: true, STag: to.Region.RemoteKey(), Offset: to.Addr() + offset},
		ink,
	)
}

func read(msn uint32, from conformance.Buffer, offset uint64, size uint32) []byte {
	request := wire.Read{SourceSTag: from.Region.RemoteKey(), SourceOffset: from.Addr() + offset, Size: size}
	return iwarp.Frame(wire.Header{Opcode: wire.ReadRequest, Last: true, MSN: msn}, request.Append(nil))
}

func untagged(opcode wire.Opcode, msn uint32, offset uint64) []byte {
	return iwarp.Frame(wire.Header{Opcode: opcode, Last: true, MSN: msn, Offset: offset}, ink)
}

func emptyWrite() []byte { return iwarp.Frame(wire.Header{Opcode: wire.Write, Last: true}, nil) }

func flipped(frame []byte, at int, bits byte) []byte {
	frame[at] ^= bits
	return frame
}

// response answers, with a spoilt header, a Read of 16 bytes into the private region.
func (g guarded) response(size int, spoil func(*wire.Header)) []byte {
	g.Post(g.private.Request(rdma.Read, g.private, 0, len(ink)))
	header := wire.Header{
		Opcode: wire.ReadResponse,
		Last:   true,
		STag:   g.private.Region.LocalKey(),
		Offset: g.private.Addr(),
	}
	spoil(&header)
	return iwarp.Frame(header, bytes.Repeat([]byte{0xff}, size))
}

func (g guarded) receiving(into conformance.Buffer, size int, frame []byte) []byte {
	g.Post(into.Request(rdma.Receive, into, 0, size))
	return frame
}

var guardCases = map[string]struct {
	cause  wire.Cause
	frames func(g guarded) []byte
}{
	"write to an unknown key": {
		wire.TargetSTag,
		func(g guarded) []byte { return flipped(write(g.writable, 0), 5, 1) },
	},
	"write to a closed region": {wire.TargetSTag, func(g guarded) []byte { return write(g.closed, 0) }},
	"write before the start": {
		wire.TargetBounds,
		func(g guarded) []byte { return write(g.writable, math.MaxUint64) },
	},
	"write one byte past the end": {
		wire.TargetBounds,
		func(g guarded) []byte { return write(g.writable, guardedBytes-15) },
	},
	"write that wraps": {
		wire.TargetBounds,
		func(g guarded) []byte { return write(g.writable, -g.writable.Addr()-8) },
	},
	"write without the right": {wire.AccessRights, func(g guarded) []byte { return write(g.readable, 0) }},
	"write to a local region": {wire.AccessRights, func(g guarded) []byte { return write(g.private, 0) }},

	"read of a closed region": {wire.SourceSTag, func(g guarded) []byte { return read(1, g.closed, 0, 1) }},
	"read one byte past the end": {
		wire.SourceBounds,
		func(g guarded) []byte { return read(1, g.readable, 1, guardedBytes) },
	},
	"read of 4 GiB": {
		wire.SourceBounds,
		func(g guarded) []byte { return read(1, g.readable, 1, math.MaxUint32) },
	},
	"read without the right": {wire.AccessRights, func(g guarded) []byte { return read(1, g.writable, 0, 1) }},
	"read out of sequence":   {wire.InvalidMSN, func(g guarded) []byte { return read(2, g.readable, 0, 1) }},
	"read at an offset": {
		wire.InvalidOffset,
		func(guarded) []byte { return untagged(wire.ReadRequest, 1, 4) },
	},
	"read request cut short": {wire.BrokenStream, func(guarded) []byte { return untagged(wire.ReadRequest, 1, 0) }},
	"more reads than agreed": {wire.TooManyReads, func(g guarded) (frames []byte) {
		for msn := range uint32(5) {
			frames = append(frames, read(msn+1, g.readable, 0, 1)...)
		}
		return frames
	}},

	"response to no read": {
		wire.UnexpectedOpcode,
		func(g guarded) []byte { return flipped(write(g.writable, 0), 3, byte(wire.ReadResponse)) },
	},
	"response to another key": {wire.TargetSTag, func(g guarded) []byte {
		return g.response(16, func(h *wire.Header) { h.STag = g.writable.Region.RemoteKey() })
	}},
	"response elsewhere": {
		wire.TargetBounds,
		func(g guarded) []byte { return g.response(16, func(h *wire.Header) { h.Offset++ }) },
	},
	"response too long": {
		wire.TargetBounds,
		func(g guarded) []byte { return g.response(17, func(h *wire.Header) { h.Last = false }) },
	},
	"response too short": {wire.TargetBounds, func(g guarded) []byte { return g.response(15, func(*wire.Header) {}) }},

	"send with no receive": {wire.NoBuffer, func(guarded) []byte { return untagged(wire.Send, 1, 0) }},
	"send too long": {
		wire.TooLong,
		func(g guarded) []byte { return g.receiving(g.private, 15, untagged(wire.Send, 1, 0)) },
	},
	"send out of sequence": {
		wire.InvalidMSN,
		func(g guarded) []byte { return g.receiving(g.private, 64, untagged(wire.Send, 0, 0)) },
	},
	"send with a gap": {
		wire.InvalidOffset,
		func(g guarded) []byte { return g.receiving(g.private, 64, untagged(wire.Send, 1, 8)) },
	},
	"send that invalidates": {
		wire.CannotInvalidate,
		func(g guarded) []byte { return g.receiving(g.private, 64, untagged(wire.SendInvalidate, 1, 0)) },
	},
	"send to read-only memory": {
		wire.LocalFailure,
		func(g guarded) []byte { return g.receiving(g.readable, 64, untagged(wire.Send, 1, 0)) },
	},
	"send on the wrong queue": {
		wire.InvalidQueue,
		func(guarded) []byte { return flipped(untagged(wire.Send, 1, 0), 11, 1) },
	},
	"unknown opcode": {wire.UnexpectedOpcode, func(guarded) []byte { return untagged(9, 1, 0) }},
	"unknown DDP version": {
		wire.TaggedVersion,
		func(g guarded) []byte { return flipped(write(g.writable, 0), 2, 3) },
	},
	"unknown RDMAP version": {
		wire.RDMAPVersion,
		func(g guarded) []byte { return flipped(write(g.writable, 0), 3, 0xc0) },
	},
	"length below the header's": {wire.BrokenStream, func(guarded) []byte { return flipped(emptyWrite(), 1, 2) }},
	"bad CRC":                   {wire.BadCRC, func(guarded) []byte { return flipped(emptyWrite(), 19, 1) }},
}

func TestBadFrameEndsInTerminate(t *testing.T) {
	for name, c := range guardCases {
		t.Run(name, func(t *testing.T) {
			e := conformance.Open(t, soft0(true), rdma.QueueConfig{})
			g := guarded{
				End:      e,
				writable: e.Register(guardedBytes, rdma.LocalWrite|rdma.RemoteWrite),
				readable: e.Register(guardedBytes, rdma.RemoteRead),
				private:  e.Register(guardedBytes, rdma.LocalWrite),
				closed:   e.Register(guardedBytes, allAccess),
			}
			check(t, g.closed.Region.Close())
			peer, _ := introduce(t, e, enhancedRequest())
			peer.send(
				iwarp.Frame(
					wire.Header{Opcode: wire.Write, Last: true, STag: e.Region.RemoteKey(), Offset: e.Buffer.Addr()},
					ink,
				),
			)
			alone(e).Succeed("the first frame", func() bool { return e.Bytes()[0] != 0 })

			// The good frame behind the bad one must be dropped too.
			peer.send(slices.Concat(c.frames(g), write(g.writable, 0)))
			alone(e).Until("the failure", func() bool { return e.Err != nil })
			if cause := peer.terminate(); cause != c.cause {
				t.Errorf("the Terminate says %v, want %v", cause, c.cause)
			}
			if _, err := peer.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
				t.Errorf("after the Terminate came %v, want the end of the stream", err)
			}
			if failure := e.Failure(); c.cause != wire.LocalFailure &&
				!strings.Contains(failure.Detail, c.cause.Error()) {
				t.Errorf("the error is %v, want it to say %v", failure, c.cause)
			}
			for _, buffer := range []conformance.Buffer{g.writable, g.readable, g.private, g.closed} {
				if !conformance.Zero(buffer.Bytes()) || len(e.Sent)+len(e.Received) > 0 {
					t.Errorf("memory changed, or something completed: %v %v", e.Sent, e.Received)
				}
			}
		})
	}
}

func failsWith(t *testing.T, e *conformance.End, status rdma.Status, detail string) {
	t.Helper()
	if failure := e.Failure(); failure.Status != status || !strings.Contains(failure.Detail, detail) {
		t.Errorf("the error is %v, want status %d and %q", failure, status, detail)
	}
}

func TestBothEndsLearnTheCause(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{QPs: 3})
	bad := p.A.Request(rdma.Write, p.B.Buffer, 0, 8)
	bad.QP = 2
	bad.RemoteAddr--
	p.A.Post(bad)
	p.Until("the target to fail", func() bool { return p.B.Err != nil })
	p.B.CloseQueue() // QPs 0 and 1 now end too, with no cause
	p.Until("the sender to fail", func() bool { return p.A.Err != nil })
	failsWith(t, p.B, rdma.LocalAccessError, "sent the peer a Terminate: data reaches outside its region")
	failsWith(t, p.A, rdma.RemoteAccessError, "the peer sent a Terminate: data reaches outside its region")
	if p.A.Failure().QP != 2 || p.B.Failure().QP != 2 {
		t.Errorf("the errors name QPs %d and %d, want 2", p.A.Failure().QP, p.B.Failure().QP)
	}
}

func TestTerminateWaitsBehindAFullSocket(t *testing.T) {
	p := connected(t, soft0(true), rdma.QueueConfig{})
	narrow(t, p)
	p.B.Fill(1)
	p.B.Post(p.B.Request(rdma.Write, p.A.Buffer, 0, conformance.BufferBytes))
	p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, 8))
	alone(p.B).Until("the receiver to fail", func() bool { return p.B.Err != nil })

	closing := p.B.Queue
	p.B.Queue = nil
	closed := make(chan error, 1)
	go func() { closed <- closing.Close() }()
	p.Until("the sender to fail", func() bool { return p.A.Err != nil })
	check(t, <-closed)
	failsWith(t, p.A, rdma.RNRRetryExceeded, "a Send found no receive posted")
}

func TestBusyQPsDoNotHideAFailure(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{QPs: 2})
	good := p.A.Request(rdma.Write, p.B.Buffer, 0, 8)
	bad := good
	bad.QP = 1
	bad.LocalKey = 0
	p.A.Post(bad)
	for range 3 {
		p.A.Post(good)
		p.A.Poll()
	}
	failsWith(t, p.A, rdma.LocalProtectionError, "no open region")
}

func TestPeerThatCloses(t *testing.T) {
	p := connected(t, soft0(false), rdma.QueueConfig{})
	p.B.Post(p.B.Request(rdma.Receive, p.B.Buffer, 0, 8))
	p.A.Post(p.A.Request(rdma.Send, p.B.Buffer, 0, 8))
	p.A.CloseQueue()
	p.Until("the failure", func() bool { return p.B.Err != nil })
	failsWith(t, p.B, rdma.Flushed, "the peer closed the connection")
	if len(p.B.Received) != 1 {
		t.Error("the message that came before the end was lost")
	}
}
