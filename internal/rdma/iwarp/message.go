package iwarp

import (
	"stride/internal/rdma"
	"stride/internal/rdma/iwarp/wire"
)

// What the peer is told when its Write or its Read is refused.
var (
	writeRefusals = [...]error{
		unknownKey:  wire.TargetSTag,
		outOfBounds: wire.TargetBounds,
		forbidden:   wire.AccessRights,
	}
	readRefusals = [...]error{
		unknownKey:  wire.SourceSTag,
		outOfBounds: wire.SourceBounds,
		forbidden:   wire.AccessRights,
	}
)

// admit judges the header that has just arrived, and finds where its payload goes.
func (p *qp) admit() error {
	a := &p.arriving
	h := &a.header
	a.target = span{}
	numbered := !h.Opcode.Tagged() && h.Opcode != wire.Terminate
	if numbered && h.MSN != a.messages[h.Opcode.Queue()]+1 {
		return wire.InvalidMSN
	}
	switch h.Opcode {
	case wire.Write:
		var refused refusal
		a.target, refused = p.queue.device.locate(h.STag, h.Offset, uint32(h.Payload), rdma.RemoteWrite)
		return writeRefusals[refused]
	case wire.ReadResponse:
		return p.admitResponse()
	case wire.Send, wire.SendSolicited:
		return p.admitSend()
	case wire.ReadRequest:
		if h.Offset != 0 {
			return wire.InvalidOffset
		}
		if h.Payload != wire.ReadBytes || !h.Last {
			return wire.BrokenStream
		}
		return nil
	case wire.Terminate:
		return nil
	default:
		return wire.CannotInvalidate
	}
}

func (p *qp) admitSend() error {
	a := &p.arriving
	if a.header.Offset != uint64(a.received) {
		return wire.InvalidOffset
	}
	if !a.receiving {
		if p.receives.len() == 0 {
			return wire.NoBuffer
		}
		a.receive = p.receives.pop()
		a.receiving = true
	}
	if uint32(a.header.Payload) > a.receive.length-a.received {
		return wire.TooLong
	}
	a.target = a.receive.local.plus(a.received)
	return nil
}

// admitResponse lets a response fill the oldest Read's buffer, in order, and nothing else.
func (p *qp) admitResponse() error {
	a := &p.arriving
	if p.retired == p.sent.work {
		return wire.UnexpectedOpcode
	}
	read := p.work.at(p.retired)
	a.target = read.local.plus(a.fetched)
	size := uint32(a.header.Payload)
	missing := read.length - a.fetched
	switch sink := a.target.region; {
	case size > missing || a.header.Last && size < missing:
		return wire.TargetBounds
	case size == 0:
		return nil
	case a.header.STag != sink.key:
		return wire.TargetSTag
	case a.header.Offset != sink.addr+a.target.offset:
		return wire.TargetBounds
	}
	return nil
}

// deliver acts on the frame that has just arrived whole.
func (p *qp) deliver() error {
	a := &p.arriving
	h := &a.header
	p.state = established
	if h.Last && !h.Opcode.Tagged() {
		a.messages[h.Opcode.Queue()]++
	}
	switch h.Opcode {
	case wire.Write:
	case wire.ReadRequest:
		return p.queueResponse()
	case wire.ReadResponse:
		a.fetched += uint32(h.Payload)
		if h.Last {
			a.fetched = 0
			p.readsDone++
			p.retireOldest()
			p.retire()
		}
	case wire.Terminate:
		cause, err := wire.ParseCause(a.control[:min(h.Payload, len(a.control))])
		if err != nil {
			return wire.BrokenStream
		}
		p.terminatedByPeer(cause)
	default:
		a.received += uint32(h.Payload)
		if h.Last {
			done := rdma.Completion{ID: a.receive.id, QP: p.index, Length: a.received, Received: true}
			p.queue.complete(completion{Completion: done})
			a.received = 0
			a.receiving = false
		}
	}
	return nil
}

func (p *qp) queueResponse() error {
	read, err := wire.ParseRead(p.arriving.control[:])
	if err != nil {
		return err
	}
	if p.requested-p.sent.responses >= p.readsAccepted {
		return wire.TooManyReads
	}
	source, refused := p.queue.device.locate(read.SourceSTag, read.SourceOffset, read.Size, rdma.RemoteRead)
	if refused != granted {
		return readRefusals[refused]
	}
	*p.responses.at(p.requested) = response{source, read.SinkOffset, read.SinkSTag, read.Size}
	p.requested++
	return nil
}
