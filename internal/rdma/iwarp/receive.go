package iwarp

import (
	"errors"
	"io"

	"golang.org/x/sys/unix"

	"stride/internal/rdma/iwarp/wire"
)

const (
	inboxBytes = 128 << 10
	// turnBytes is how much one QP may read before the next has its turn.
	turnBytes = 1 << 20
	// placeFrom is the payload size from which a system call per frame costs less than a copy.
	placeFrom = 24 << 10
	// lookahead holds what lies between two large payloads: trailers, headers and a short last segment.
	lookahead = 512
)

type phase uint8

const (
	inHeader phase = iota
	inPayload
	inTrailer
)

// arrival is the receiving half of a QP. TCP may cut the stream anywhere, and only the few bytes
// of an unfinished header or trailer are kept.
type arrival struct {
	header wire.Header
	phase  phase
	left   int  // of the payload
	target span // where the payload's next byte goes
	sum    uint32
	// bulk is set while messages are large enough to be read straight into their targets.
	bulk, wasLarge bool

	held    int
	holding [wire.MaxHeaderBytes]byte
	control [wire.ReadBytes]byte // the start of a Read Request's or a Terminate's payload

	messages  [wire.Queues]uint32 // complete, per untagged queue
	receiving bool
	receive   receive
	received  uint32 // of the current Send
	fetched   uint32 // of the current Read Response
}

// receive reads what the socket holds, up to one turn's worth, and reports whether any came.
func (p *qp) receive() (progressed bool) {
	a := &p.arriving
	for total := 0; total < turnBytes && p.socket >= 0; {
		inbox := p.queue.inbox
		var direct []byte
		// A CRC is summed from the inbox, where no other thread can change the bytes.
		if a.bulk && !p.crc && p.state == established {
			inbox = inbox[:lookahead]
			if a.phase == inPayload {
				direct = a.target.direct(a.left)
				if direct == nil {
					inbox = p.queue.inbox
				}
			}
		}
		n, errno := receiveInto(p.socket, direct, inbox)
		switch {
		case errno == unix.EAGAIN:
			return total > 0
		case errno != 0:
			p.lost(errno)
			return true
		case n == 0:
			p.lost(io.EOF)
			return true
		}
		placed := min(n, len(direct))
		if placed > 0 {
			a.placed(placed)
		}
		p.consume(inbox[:n-placed])
		if n < len(direct)+len(inbox) {
			break
		}
		total += n
	}
	return true
}

// consume takes the next bytes of the stream. Once the QP has failed, they are dropped.
func (p *qp) consume(data []byte) {
	for len(data) > 0 && p.state < terminating {
		var used int
		var err error
		switch p.arriving.phase {
		case inHeader:
			used, err = p.consumeHeader(data)
		case inPayload:
			used, err = p.consumePayload(data)
		case inTrailer:
			used, err = p.consumeTrailer(data)
		}
		if err != nil {
			p.refuse(err)
			return
		}
		data = data[used:]
	}
}

func (p *qp) consumeHeader(data []byte) (int, error) {
	a := &p.arriving
	before := a.held
	if before > 0 || len(data) < wire.MaxHeaderBytes {
		a.held += copy(a.holding[before:], data)
		data = a.holding[:a.held]
	}
	if err := a.header.Parse(data); err != nil {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return a.held - before, nil
		}
		return 0, err
	}
	size := a.header.Opcode.HeaderBytes()
	if p.crc {
		a.sum = wire.Checksum(0, data[:size])
	}
	a.held = 0
	a.left = a.header.Payload
	a.phase = inPayload
	if a.left == 0 {
		a.phase = inTrailer
	}
	return size - before, p.admit()
}

func (p *qp) consumePayload(data []byte) (int, error) {
	a := &p.arriving
	data = data[:min(len(data), a.left)]
	if p.crc {
		a.sum = wire.Checksum(a.sum, data)
	}
	if opcode := a.header.Opcode; opcode == wire.ReadRequest || opcode == wire.Terminate {
		copy(a.control[min(a.header.Payload-a.left, len(a.control)):], data)
	} else if err := a.target.store(data); err != nil {
		return 0, err
	}
	a.placed(len(data))
	return len(data), nil
}

func (a *arrival) placed(n int) {
	a.target = a.target.plus(uint32(n))
	a.left -= n
	if a.left == 0 {
		a.phase = inTrailer
	}
}

func (p *qp) consumeTrailer(data []byte) (int, error) {
	a := &p.arriving
	size := a.header.TrailerBytes()
	used := min(size-a.held, len(data))
	if p.crc {
		copy(a.holding[a.held:], data[:used])
	}
	a.held += used
	if a.held < size {
		return used, nil
	}
	padding := size - wire.CRCBytes
	if p.crc && wire.Checksum(a.sum, a.holding[:padding]) != wire.CRC(a.holding[padding:]) {
		return 0, wire.BadCRC
	}
	a.held = 0
	a.phase = inHeader
	// A large message's last segment may be short, so it takes two short ones to leave bulk.
	large := a.header.Payload >= placeFrom
	a.bulk = large || a.wasLarge
	a.wasLarge = large
	return used, p.deliver()
}
