package engine

import (
	"encoding/binary"
	"sync"
	"sync/atomic"

	"stride/internal/rdma"
)

// In a tagged exchange, a notice's bytes name its transfer. Each QP has a ring of noticeWindow tags in the
// control buffer, the incoming QPs first. Credits keep a slot from being used again before it was read.
// A verified notice carries its tag among its flags instead.

const tagRingBytes = noticeWindow * rdma.CreditBytes

func (x *Exchange) hasTagRings() bool { return x.config.Tagged && !x.verifies() }

// tagOffset is a slot's place in the control buffer.
func tagOffset(ring int, slot uint64) uint64 {
	return controlBytes + uint64(ring)*tagRingBytes + slot%noticeWindow*rdma.CreditBytes
}

// writeTag puts a tag where an outgoing QP's next notice takes it from, and gives that address.
func (s *sender) writeTag(number, tag uint32) uint64 {
	x := s.exchange
	ring := int(number)
	if x.in != nil {
		ring += len(x.in.qps)
	}
	offset := tagOffset(ring, s.qps[number].notices)
	binary.LittleEndian.PutUint32(x.control.Bytes()[offset:], tag)
	return x.control.Addr() + offset
}

// tagReceive has its slot's offset as its ID, so that the tag can be found again.
func (x *Exchange) tagReceive(qp uint32, offset uint64) rdma.Request {
	receive := x.smallReceive(qp)
	receive.ID = offset
	receive.Addr = x.control.Addr() + offset
	receive.Length = rdma.CreditBytes
	return receive
}

func (x *Exchange) readTag(c rdma.Completion) uint32 {
	return binary.LittleEndian.Uint32(x.control.Bytes()[c.ID:])
}

// mailbox passes tags from the receiving thread to the sending one.
type mailbox struct {
	// filled saves the sending thread the lock while there are none.
	filled atomic.Bool
	mu     sync.Mutex
	tags   []uint32
}

// put passes over the tag 0, for which nothing waits.
func (m *mailbox) put(tag uint32) {
	if tag == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tags = append(m.tags, tag)
	m.filled.Store(true)
}

// swap gives the tags that have come, and keeps the memory of those that the caller is done with.
func (m *mailbox) swap(done []uint32) []uint32 {
	m.mu.Lock()
	defer m.mu.Unlock()
	tags := m.tags
	m.tags = done[:0]
	m.filled.Store(false)
	return tags
}
