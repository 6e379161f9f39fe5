package engine

import (
	"bytes"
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
		"try --relaxed-ordering=off, and check both NICs' error counters and firmware", e.QP, e.Sequence, e.Offset, e.Problem)
}

// chunkBytes bounds the verifier's own memory. It is a multiple of the pattern's word.
const chunkBytes = 64 << 10

// verifier gives every message a pattern from its QP, direction and sequence number, and checks
// it. It reaches the buffer by copies, so that device memory works too.
type verifier struct {
	link *Link
	// ours and theirs tell the two directions' patterns apart.
	ours, theirs uint64
	want, got    []byte
	// seen holds, for each QP and slot, 1 + the sequence number last checked there.
	seen []uint64
}

func newVerifier(link *Link) (*verifier, error) {
	v := &verifier{link: link, want: make([]byte, chunkBytes), got: make([]byte, chunkBytes)}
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
			if err := v.fill(state.Exposed+slot*slotBytes, uint32(link.largest), v.seed(uint32(qp), slot, v.ours)); err != nil {
				return nil, err
			}
		}
	}
	return v, nil
}

// mix is SplitMix64's finaliser.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

func (v *verifier) seed(qp uint32, sequence, direction uint64) uint64 {
	return mix(mix(uint64(v.link.config.FirstQP+int(qp))<<1|direction) + sequence + 1)
}

// pattern is length bytes of a seed's pattern, from offset.
func (v *verifier) pattern(seed, offset, length uint64) []byte {
	for i := uint64(0); i < length; i += 8 {
		binary.LittleEndian.PutUint64(v.want[i:], mix(seed+offset+i))
	}
	return v.want[:length]
}

func (v *verifier) position(addr uint64) int64 { return int64(addr - v.link.data.Addr()) }

func (v *verifier) fill(addr uint64, size uint32, seed uint64) error {
	for offset := uint64(0); offset < uint64(size); offset += chunkBytes {
		chunk := v.pattern(seed, offset, min(chunkBytes, uint64(size)-offset))
		if _, err := v.link.data.WriteAt(chunk, v.position(addr+offset)); err != nil {
			return err
		}
	}
	return nil
}

// prepare fills a request's buffer: with its pattern or, where it fetches, with something else
// than it will fetch.
func (v *verifier) prepare(request *rdma.Request, sequence uint64) error {
	if request.Op.Atomic() {
		// Every atomic of a QP works on one counter, and so must find its own sequence number there.
		request.RemoteAddr = v.link.states[request.QP].Remote
		if request.Op == rdma.CompareSwap {
			request.Operand, request.Swap = sequence, sequence+1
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
	for offset := uint64(0); offset < uint64(size); offset += chunkBytes {
		want := v.pattern(seed, offset, min(chunkBytes, uint64(size)-offset))
		got := v.got[:len(want)]
		if _, err := v.link.data.ReadAt(got, v.position(addr+offset)); err != nil {
			return err
		}
		if bytes.Equal(got, want) {
			continue
		}
		i := 0
		for got[i] == want[i] {
			i++
		}
		return v.failure(qp, sequence, offset+uint64(i), "found %#02x where %#02x was sent", got[i], want[i])
	}
	return nil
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
	if found := binary.LittleEndian.Uint64(v.got); found != sequence && bits.ReverseBytes64(found) != sequence {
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
