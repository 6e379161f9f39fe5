package engine

import (
	"encoding/binary"
	"fmt"

	"stride/internal/rdma"
)

// VerifyFailed begins the text of a VerifyError.
const VerifyFailed = "verify failed"

// VerifyError is data that did not arrive as it was sent.
type VerifyError struct {
	QP       int
	Sequence uint64
	Offset   uint64
	Problem  string
}

func (e *VerifyError) Error() string {
	return fmt.Sprintf(VerifyFailed+" on QP %d, message %d, offset %d: %s; data is being corrupted or lost: "+
		"try --relaxed-ordering=off, and check both NICs' error counters and firmware",
		e.QP, e.Sequence, e.Offset, e.Problem)
}

const wrongByteText = "found %#02x where %#02x was sent"

// verifier gives every message a pattern from its QP, direction and sequence number, and checks it.
type verifier struct {
	*patterns
	link *Link
	// ours and theirs tell the two directions' patterns apart.
	ours, theirs uint64
	// seen holds, for each QP and slot, 1 + the sequence number last checked there.
	seen []uint64
}

func newVerifier(link *Link) (*verifier, error) {
	v := &verifier{patterns: newPatterns(&link.data), link: link}
	switch link.config.Role {
	case Initiator:
		v.theirs = 1
	case Target:
		v.ours = 1
	case Both:
	}
	slots, slotBytes := link.slots(link.largest)
	v.seen = make([]uint64, link.qps*int(slots))
	if link.op != rdma.Read || !link.exposes {
		return v, nil
	}
	if link.placed != nil {
		return v, v.fillSource()
	}
	// A Read's source cannot know when it is read, so each slot keeps one pattern.
	for qp, state := range link.states {
		for slot := range uint64(slots) {
			seed := v.seed(uint32(qp), slot, v.ours)
			if err := v.fill(state.Exposed+slot*slotBytes, uint32(link.largest), seed); err != nil {
				return nil, err
			}
		}
	}
	return v, nil
}

// fillSource gives a placed Read's source one pattern throughout, so that each block has its own part of it.
func (v *verifier) fillSource() error {
	const piece = 1 << 30
	bytes := v.link.placed.areaBytes()
	for offset := uint64(0); offset < bytes; offset += piece {
		length := uint32(min(piece, bytes-offset))
		if err := v.fill(v.link.data.Addr()+offset, length, v.seed(0, 0, v.ours)+offset); err != nil {
			return err
		}
	}
	return nil
}

func (v *verifier) seed(qp uint32, sequence, direction uint64) uint64 {
	return mix(mix(uint64(v.link.config.FirstQP+int(qp))<<1|direction) + sequence + 1)
}

// prepare fills a request's buffer: with its pattern or, where it fetches, with something else
// than it will fetch.
func (v *verifier) prepare(request *rdma.Request, sequence uint64) error {
	if request.Op.Atomic() {
		if v.link.placed == nil {
			request.RemoteAddr = v.link.states[request.QP].Remote
		}
		if request.Op == rdma.CompareSwap {
			request.Operand = v.atomicsBefore(request.QP, sequence)
			request.Swap = request.Operand + 1
		}
	}
	return v.fill(request.Addr, request.Length, v.seed(request.QP, sequence, v.ours))
}

// atomicsBefore is what an atomic must find. A QP has one counter or, if it is placed, one in each of its blocks.
func (v *verifier) atomicsBefore(qp uint32, sequence uint64) uint64 {
	if v.link.placed != nil {
		return v.link.placed.At(qp, sequence).Lap
	}
	return sequence
}

func (v *verifier) failure(qp uint32, sequence, offset uint64, problem string, args ...any) error {
	return &VerifyError{v.link.config.FirstQP + int(qp), sequence, offset, fmt.Sprintf(problem, args...)}
}

func (v *verifier) check(addr uint64, size, qp uint32, sequence, direction uint64) error {
	return v.compare(addr, size, qp, sequence, v.seed(qp, sequence, direction))
}

func (v *verifier) compare(addr uint64, size, qp uint32, sequence, seed uint64) error {
	wrong, err := v.firstWrong(addr, size, seed)
	if wrong != nil {
		return v.failure(qp, sequence, wrong.offset, wrongByteText, wrong.found, wrong.sent)
	}
	return err
}

func (v *verifier) checkFetched(loop *rdma.Loop, qp uint32, sequence uint64) error {
	addr := loop.QPs[qp].Own + slotOffset(loop, sequence)
	size := loop.Size
	seed := v.seed(qp, sequence%uint64(loop.Slots), v.theirs)
	if loop.Placement != nil {
		spot := loop.Placement.At(qp, sequence)
		addr = spot.Own + spot.Offset
		size = spot.Size
		seed = v.seed(0, 0, v.theirs) + spot.Exposed + spot.Offset - v.link.data.Addr()
	}
	if loop.Op == rdma.Read {
		return v.compare(addr, size, qp, sequence, seed)
	}
	before := v.atomicsBefore(qp, sequence)
	intact, err := v.readUntil(v.got[:8], addr, func() bool {
		// Some NICs return the value big-endian.
		return binary.LittleEndian.Uint64(v.got) == before || binary.BigEndian.Uint64(v.got) == before
	})
	if intact || err != nil {
		return err
	}
	found := binary.LittleEndian.Uint64(v.got)
	return v.failure(qp, sequence, 0, "the counter held %d where %d atomics had gone before", found, before)
}

func (v *verifier) checkArrived(loop *rdma.Loop, c *rdma.Completion, sequence uint64) error {
	addr, size := v.link.arrival(loop, c.QP, sequence)
	if !v.link.writes() {
		addr = receivedAt(loop, c.ID)
		if length := c.Length - loop.ReceivePrefix; length != size {
			return v.failure(c.QP, sequence, uint64(min(length, size)), "%d bytes arrived of %d", length, size)
		}
	}
	seen := &v.seen[uint64(c.QP)*uint64(loop.Slots)+sequence%uint64(loop.Slots)]
	if *seen == sequence+1 {
		return v.failure(c.QP, sequence, 0, "the message arrived twice")
	}
	*seen = sequence + 1
	return v.check(addr, size, c.QP, sequence, v.theirs)
}

// receivedAt is where a receive put its message.
func receivedAt(loop *rdma.Loop, receiveID uint64) uint64 {
	if loop.Placement == nil {
		return receiveID
	}
	spot := loop.Placement.At(ownerAndNumber(receiveID))
	return spot.Exposed + spot.Offset
}
