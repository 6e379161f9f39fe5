package iwarp

import (
	"golang.org/x/sys/unix"

	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

// source says whose message is on its way out. Messages never interleave.
type source uint8

const (
	noSource source = iota
	fromWork
	fromResponses
	fromTerminate
)

// cursor is a frame boundary in what a QP has to send. Frames are a function of it, so those
// that TCP does not take are not stored, but built again.
type cursor struct {
	work      uint32 // requests sent in full
	responses uint32 // responses sent in full
	sends     uint32
	reads     uint32
	offset    uint32 // in the current message
	current   source
	previous  source
}

// partialFrame is the part of the next frame that TCP has taken already.
type partialFrame struct {
	bytes int
	sum   uint32 // the CRC so far: the payload may change before the rest is sent
}

// frame is an FPDU to send. Its payload is either in memory or in control.
type frame struct {
	header  wire.Header
	payload span
	control []byte
}

// transmit offers TCP one batch of frames, so that no QP keeps the others waiting.
func (p *qp) transmit() {
	if p.state != established && p.state != terminating {
		return
	}
	if at := p.sent; p.choose(&at) == noSource {
		return
	}
	b := &p.queue.batch
	if err := p.gather(b); err != nil && len(b.frames) == 0 {
		p.failLocally(err)
		return
	}
	taken, errno := sendVectors(p.socket, b.unsent(p.partial.bytes))
	if errno != 0 && errno != unix.EAGAIN {
		p.lostWhileSending(errno)
		return
	}
	p.advance(b, p.partial.bytes+taken)
	if p.state == established {
		p.retire()
	} else if p.sent.previous == fromTerminate {
		p.state = terminated
		_ = unix.Shutdown(p.socket, unix.SHUT_WR)
	}
	at := p.sent
	p.setBacklogged(p.choose(&at) != noSource)
}

func (p *qp) setBacklogged(backlogged bool) {
	if backlogged == p.backlogged {
		return
	}
	p.backlogged = backlogged
	if err := p.queue.poller.watch(p.socket, p.index, backlogged); err != nil {
		p.lost(err)
	}
}

// choose settles whose frame comes at the cursor. Requests and responses take turns.
func (p *qp) choose(at *cursor) source {
	if p.state >= terminating {
		switch {
		case at.previous == fromTerminate:
			at.current = noSource
		case *at != p.sent || p.partial.bytes == 0:
			at.current = fromTerminate
		}
		return at.current
	}
	if at.current != noSource {
		return at.current
	}
	// A Read waits, with all behind it, while the most that the peer accepts are in flight.
	haveWork := at.work != p.posted && (p.work.at(at.work).op != rdma.Read || at.reads-p.readsDone < p.readsIssued)
	haveResponse := at.responses != p.requested
	if haveResponse && (!haveWork || at.previous != fromResponses) {
		at.current = fromResponses
	} else if haveWork {
		at.current = fromWork
	}
	return at.current
}

// gather fills the batch. It stops with an error before a frame whose memory cannot be used.
func (p *qp) gather(b *batch) error {
	b.reset()
	var f frame
	at := p.sent
	begun := p.partial
	for p.choose(&at) != noSource {
		from := at.current
		p.next(&at, &f, b.control[:0])
		if !f.payload.usable() {
			return errNoRegion
		}
		if added, err := b.add(&f, p.crc, begun); !added {
			return err
		}
		b.mark(from, &at)
		begun = partialFrame{} // only the first frame can have been begun
	}
	return nil
}

// next describes the frame at the cursor, and moves the cursor past it.
func (p *qp) next(at *cursor, f *frame, control []byte) {
	switch at.current {
	case fromWork:
		p.nextRequest(at, f, control)
	case fromResponses:
		r := p.responses.at(at.responses)
		f.header = wire.Header{Opcode: wire.ReadResponse, STag: r.sinkKey, Offset: r.sinkAddr}
		if f.cut(at, r.source, r.length) {
			at.responses++
		}
	default:
		f.header = wire.Header{Opcode: wire.Terminate, MSN: 1, Payload: wire.CauseBytes, Last: true}
		f.payload = span{region: nowhere}
		f.control = p.cause.Append(control)
	}
	if f.header.Last {
		at.previous = at.current
		at.current = noSource
		at.offset = 0
	}
}

func (p *qp) nextRequest(at *cursor, f *frame, control []byte) {
	w := p.work.at(at.work)
	switch w.op {
	case rdma.Write:
		f.header = wire.Header{Opcode: wire.Write, STag: w.remoteKey, Offset: w.remoteAddr}
		f.cut(at, w.local, w.length)
	case rdma.Send:
		f.header = wire.Header{Opcode: wire.Send, MSN: at.sends + 1}
		if f.cut(at, w.local, w.length) {
			at.sends++
		}
	default:
		at.reads++
		f.header = wire.Header{Opcode: wire.ReadRequest, MSN: at.reads, Payload: wire.ReadBytes, Last: true}
		read := wire.Read{Size: w.length, SourceSTag: w.remoteKey, SourceOffset: w.remoteAddr}
		if sink := w.local.region; sink != nil {
			read.SinkSTag = sink.key
			read.SinkOffset = sink.addr + w.local.offset
		}
		f.payload = w.local
		f.control = read.Append(control)
	}
	if f.header.Last {
		at.work++
	}
}

// cut gives the frame the message's next segment, and reports whether that is its last.
func (f *frame) cut(at *cursor, message span, length uint32) bool {
	size := min(length-at.offset, wire.MaxPayload)
	f.payload = message.plus(at.offset)
	f.control = nil
	f.header.Offset += uint64(at.offset)
	at.offset += size
	f.header.Payload = int(size)
	f.header.Last = at.offset == length
	return f.header.Last
}

// advance moves the QP past the first bytes of the batch, which TCP now has.
func (p *qp) advance(b *batch, bytes int) {
	start := 0
	for i := range b.frames {
		f := &b.frames[i]
		if bytes < f.end {
			if bytes == start {
				return
			}
			if p.crc { // then every frame is copied, and offsets in the batch are offsets in the copy
				covered := b.copied[start : f.end-wire.CRCBytes]
				from := min(p.partial.bytes, len(covered))
				to := min(bytes-start, len(covered))
				p.partial.sum = wire.Checksum(p.partial.sum, covered[from:to])
			}
			p.sent.current = f.from
			p.partial.bytes = bytes - start
			return
		}
		p.sent = f.after
		p.partial = partialFrame{}
		start = f.end
	}
}
