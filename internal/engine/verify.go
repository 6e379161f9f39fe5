package engine

import (
	"encoding/binary"
	"fmt"
	"math/bits"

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

// verifier gives every message a pattern from its QP, direction and sequence number, and checks
// it.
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

func (v *verifier) seed(qp uint32, sequence, direction uint64) uint64 {
	return mix(mix(uint64(v.link.config.FirstQP+int(qp))<<1|direction) + sequence + 1)
}

// prepare fills a request's buffer: with its pattern or, where it fetches, with something else
// than it will fetch.
func (v *verifier) prepare(request *rdma.Request, sequence uint64) error {
	if request.Op.Atomic() {
		// Every atomic of a QP works on one counter, and so must find its own sequence number there.
		request.RemoteAddr = v.link.states[request.QP].Remote
		if request.Op == rdma.CompareSwap {
			request.Operand = sequence
			request.Swap = sequence + 1
		}
	}
	return v.fill(request.Addr, request.Length, v.seed(request.QP, sequence, v.ours))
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
	if loop.Op == rdma.Read {
		return v.compare(addr, loop.Size, qp, sequence, v.seed(qp, sequence%uint64(loop.Slots), v.theirs))
	}
	if _, err := v.link.data.ReadAt(v.got[:8], v.position(addr)); err != nil {
		return err
	}
	// Some NICs return the value big-endian.
	found := binary.LittleEndian.Uint64(v.got)
	if found != sequence && bits.ReverseBytes64(found) != sequence {
		return v.failure(qp, sequence, 0, "the counter held %d where %d atomics had gone before", found, sequence)
	}
	return nil
}

func (v *verifier) checkArrived(loop *rdma.Loop, c *rdma.Completion, sequence uint64) error {
	addr := c.ID
	if v.link.writes() {
		addr = loop.QPs[c.QP].Exposed + slotOffset(loop, sequence)
	} else if length := c.Length - loop.ReceivePrefix; length != loop.Size {
		return v.failure(c.QP, sequence, uint64(min(length, loop.Size)), "%d bytes arrived of %d", length, loop.Size)
	}
	seen := &v.seen[uint64(c.QP)*uint64(loop.Slots)+sequence%uint64(loop.Slots)]
	if *seen == sequence+1 {
		return v.failure(c.QP, sequence, 0, "the message arrived twice")
	}
	*seen = sequence + 1
	return v.check(addr, loop.Size, c.QP, sequence, v.theirs)
}
