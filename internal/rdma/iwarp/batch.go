package iwarp

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"stride/internal/rdma/iwarp/wire"
)

const (
	// batchBytes and batchFrames bound one QP's turn, and keep its vectors within the kernel's 1,024.
	batchBytes  = 1 << 20
	batchFrames = 256
	copiedBytes = 132 << 10 // two full frames and their small neighbours
	// copyBelow is the payload size under which a copy costs less than two more vectors.
	copyBelow = 1024
)

// batch is the frames of one sendmsg. Headers, trailers and small payloads are copied side by
// side; other payloads go straight from registered memory.
type batch struct {
	frames  []batchedFrame
	vectors []unix.Iovec
	copied  []byte
	listed  int // how much of copied the vectors cover
	bytes   int
	control [wire.ReadBytes]byte
}

type batchedFrame struct {
	end   int // offset in the batch
	after cursor
	from  source
}

func newBatch() batch {
	return batch{
		frames:  make([]batchedFrame, 0, batchFrames),
		vectors: make([]unix.Iovec, 0, 2*batchFrames+1),
		copied:  make([]byte, 0, copiedBytes),
	}
}

func (b *batch) reset() {
	b.frames = b.frames[:0]
	b.vectors = b.vectors[:0]
	b.copied = b.copied[:0]
	b.listed = 0
	b.bytes = 0
}

// add appends a frame if there is room. A payload under a CRC is always copied, since another
// thread may change it between the sum and the send.
func (b *batch) add(f *frame, crc bool, begun partialFrame) (added bool, err error) {
	var direct []byte
	if !crc && f.header.Payload >= copyBelow {
		direct = f.payload.direct(f.header.Payload)
	}
	start := len(b.copied)
	size := f.header.FrameBytes()
	if len(b.frames) == batchFrames || b.bytes >= batchBytes || start+size-len(direct) > copiedBytes {
		return false, nil
	}
	b.copied = f.header.Append(b.copied)
	switch {
	case direct != nil:
		b.listCopied()
		b.vectors = append(b.vectors, vector(direct))
	case f.control != nil:
		b.copied = append(b.copied, f.control...)
	default:
		if err := f.payload.load(b.extend(f.header.Payload)); err != nil {
			b.copied = b.copied[:start]
			return false, err
		}
	}
	clear(b.extend(f.header.TrailerBytes()))
	if crc {
		field := len(b.copied) - wire.CRCBytes
		unsummed := b.copied[min(start+begun.bytes, field):field]
		wire.PutCRC(b.copied[field:], wire.Checksum(begun.sum, unsummed))
	}
	b.bytes += size
	return true, nil
}

// mark records where the frame just added leaves its QP.
func (b *batch) mark(from source, after *cursor) {
	b.frames = append(b.frames, batchedFrame{b.bytes, *after, from})
}

func (b *batch) extend(n int) []byte {
	start := len(b.copied)
	b.copied = b.copied[:start+n]
	return b.copied[start:]
}

func (b *batch) listCopied() {
	b.vectors = append(b.vectors, vector(b.copied[b.listed:]))
	b.listed = len(b.copied)
}

// unsent ends the batch, and returns its vectors without their first skip bytes.
func (b *batch) unsent(skip int) []unix.Iovec {
	b.listCopied()
	vectors := b.vectors
	for skip >= int(vectors[0].Len) {
		skip -= int(vectors[0].Len)
		vectors = vectors[1:]
	}
	vectors[0] = vector(unsafe.Slice(vectors[0].Base, vectors[0].Len)[skip:])
	return vectors
}
