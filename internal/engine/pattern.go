package engine

import (
	"bytes"
	"encoding/binary"
	"time"
)

// chunkBytes bounds a pattern's own memory. It is a multiple of the pattern's word.
const chunkBytes = 64 << 10

// patterns writes pseudo-random bytes to a buffer, and checks them. It reaches the buffer by copies,
// so that device memory works too. One thread uses it at a time.
type patterns struct {
	data      *buffer
	want, got []byte
}

// wrongByte is the first byte of a message that differs from its pattern.
type wrongByte struct {
	offset      uint64
	found, sent byte
}

func newPatterns(data *buffer) *patterns {
	return &patterns{data: data, want: make([]byte, chunkBytes), got: make([]byte, chunkBytes)}
}

// mix is SplitMix64's finaliser.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// chunk is length bytes of a seed's pattern, from offset.
func (p *patterns) chunk(seed, offset, length uint64) []byte {
	for i := uint64(0); i < length; i += 8 {
		binary.LittleEndian.PutUint64(p.want[i:], mix(seed+offset+i))
	}
	return p.want[:length]
}

func (p *patterns) position(addr uint64) int64 { return int64(addr - p.data.Addr()) }

func (p *patterns) fill(addr uint64, size uint32, seed uint64) error {
	for offset := uint64(0); offset < uint64(size); offset += chunkBytes {
		chunk := p.chunk(seed, offset, min(chunkBytes, uint64(size)-offset))
		if _, err := p.data.WriteAt(chunk, p.position(addr+offset)); err != nil {
			return err
		}
	}
	return nil
}

// lateOnGPU is how long after its completion a message may still be on its way into GPU memory. PCIe keeps no
// order between the two, least of all through Data Direct, where they leave by different functions. NCCL
// waits with a Read of its own.
const lateOnGPU = 10 * time.Millisecond

// readUntil reads into got and reports whether that is intact. Only GPU memory gets more than one look.
func (p *patterns) readUntil(got []byte, addr uint64, intact func() bool) (bool, error) {
	var deadline time.Time
	for last := p.data.Bytes() != nil; ; last = time.Now().After(deadline) {
		if _, err := p.data.ReadAt(got, p.position(addr)); err != nil {
			return false, err
		}
		if found := intact(); found || last {
			return found, nil
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(lateOnGPU)
		}
	}
}

// firstWrong returns nil where the message is intact.
func (p *patterns) firstWrong(addr uint64, size uint32, seed uint64) (*wrongByte, error) {
	for offset := uint64(0); offset < uint64(size); offset += chunkBytes {
		want := p.chunk(seed, offset, min(chunkBytes, uint64(size)-offset))
		got := p.got[:len(want)]
		intact, err := p.readUntil(got, addr+offset, func() bool { return bytes.Equal(got, want) })
		if err != nil {
			return nil, err
		}
		if intact {
			continue
		}
		i := 0
		for got[i] == want[i] {
			i++
		}
		return &wrongByte{offset: offset + uint64(i), found: got[i], sent: want[i]}, nil
	}
	return nil, nil
}
