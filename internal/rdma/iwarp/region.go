package iwarp

import (
	"crypto/rand"
	"encoding/binary"
	"errors"

	"stride/internal/rdma"
)

type region struct {
	device *device
	memory rdma.Memory
	bytes  []byte // nil where the memory must be staged
	addr   uint64
	size   uint64
	key    uint32
	access rdma.Access
	closed bool
}

func (d *device) Register(memory rdma.Memory, access rdma.Access) (rdma.Region, error) {
	if access&(rdma.RemoteWrite|rdma.RemoteAtomic) != 0 && access&rdma.LocalWrite == 0 {
		return nil, errors.New(Name + ": a region that a peer may change also needs local write access")
	}
	r := &region{
		device: d,
		memory: memory,
		bytes:  memory.Bytes(),
		addr:   memory.Addr(),
		size:   memory.Len(),
		access: access,
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	// Keys are random, so that one region's key tells a peer nothing of another's.
	for r.key == 0 || d.regions[r.key] != nil {
		var key [4]byte
		_, _ = rand.Read(key[:]) // never fails
		r.key = binary.BigEndian.Uint32(key[:])
	}
	d.regions[r.key] = r
	return r, nil
}

func (r *region) LocalKey() uint32  { return r.key }
func (r *region) RemoteKey() uint32 { return r.key }

func (r *region) Close() error {
	r.device.mu.Lock()
	defer r.device.mu.Unlock()
	if !r.closed {
		r.closed = true
		delete(r.device.regions, r.key)
	}
	return nil
}

// nowhere stands behind empty messages, whose keys are not checked.
var nowhere = &region{bytes: []byte{}}

// span is a place in a region. The zero span is one that was refused.
type span struct {
	region *region
	offset uint64
}

// refusal says why memory may not be used.
type refusal uint8

const (
	granted refusal = iota
	unknownKey
	outOfBounds
	forbidden
)

// locate is the one gate to registered memory, for local requests and the peer's alike.
func (d *device) locate(key uint32, addr uint64, length uint32, access rdma.Access) (span, refusal) {
	if length == 0 {
		return span{region: nowhere}, granted
	}
	r := d.regions[key]
	switch {
	case r == nil:
		return span{}, unknownKey
	case r.access&access != access:
		return span{}, forbidden
	// No sum is taken, since a peer's address could make it overflow.
	case addr < r.addr || addr-r.addr > r.size || uint64(length) > r.size-(addr-r.addr):
		return span{}, outOfBounds
	}
	return span{r, addr - r.addr}, granted
}

var errNoRegion = errors.New("a buffer lies in no open region that allows its use")

func (s span) usable() bool { return s.region != nil && !s.region.closed }

func (s span) plus(n uint32) span { return span{s.region, s.offset + uint64(n)} }

// direct returns the next n bytes where the CPU can address them, and else nil.
func (s span) direct(n int) []byte {
	if !s.usable() || s.region.bytes == nil {
		return nil
	}
	return s.region.bytes[s.offset:][:n]
}

func (s span) load(into []byte) error {
	if !s.usable() {
		return errNoRegion
	}
	if s.region.bytes != nil {
		copy(into, s.region.bytes[s.offset:])
		return nil
	}
	_, err := s.region.memory.ReadAt(into, int64(s.offset))
	return err
}

func (s span) store(from []byte) error {
	if !s.usable() {
		return errNoRegion
	}
	if s.region.bytes != nil {
		copy(s.region.bytes[s.offset:], from)
		return nil
	}
	_, err := s.region.memory.WriteAt(from, int64(s.offset))
	return err
}
