package gds

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
)

const (
	// verifierSlabs are the worker's own, what was found, and what should be.
	verifierSlabs = 3
	// generationBytes is what is kept for each block of a file that is written.
	generationBytes = 4
	// poison fills a buffer before a read, so that bytes which never arrive show.
	poison = 0xa5
)

// stamp starts each block of a verified scratch file, and seeds the rest of it.
type stamp struct {
	file, offset uint64
	// generation counts the writes to the block since the file was filled.
	generation uint64
}

func stampOf(block []byte) stamp {
	word := binary.LittleEndian.Uint64
	return stamp{word(block), word(block[8:]), word(block[16:])}
}

func (s stamp) fill(block []byte) {
	const stampBytes = 24
	put := binary.LittleEndian.PutUint64
	put(block, s.file)
	put(block[8:], s.offset)
	put(block[16:], s.generation)
	source := rand.NewPCG(s.file+s.generation, s.offset)
	for at := stampBytes; at < blockBytes; at += 8 {
		put(block[at:], source.Uint64())
	}
}

// verifier checks every byte that its worker reads. It reads back what the worker wrote just before
// that is written over, and at the end of a point, when a cache has had the longest to lose it.
type verifier struct {
	*worker
	found, wanted []byte
	// id sets the scratch file apart from those of all other threads and runs.
	id uint64
	// generations has an entry for each block. It is nil unless the job writes.
	generations []uint32
}

func newVerifier(w *worker) *verifier {
	slab := len(w.onHost) / verifierSlabs
	v := &verifier{worker: w, found: w.onHost[slab : 2*slab], wanted: w.onHost[2*slab:], id: rand.Uint64()}
	if w.job.Write {
		v.generations = make([]uint32, w.job.FileBytes/blockBytes)
	}
	return v
}

// pattern gives what the scratch file should hold from an offset on.
func (v *verifier) pattern(data []byte, offset uint64) {
	for block := range slices.Chunk(data, blockBytes) {
		s := stamp{file: v.id, offset: offset}
		if v.generations != nil {
			s.generation = uint64(v.generations[offset/blockBytes])
		}
		s.fill(block)
		offset += blockBytes
	}
}

// before readies the buffers for a request.
func (v *verifier) before(r request) error {
	data := v.onHost[:r.size]
	if v.job.Write {
		if err := v.readBack(r); err != nil {
			return err
		}
		for block := r.offset / blockBytes; block < (r.offset+r.size)/blockBytes; block++ {
			v.generations[block]++
		}
		v.pattern(data, r.offset)
	} else {
		for i := range data {
			data[i] = poison
		}
	}
	if v.onGPU == nil {
		return nil
	}
	_, err := v.onGPU.WriteAt(data, 0)
	return err
}

// after checks what a read has left in the job's memory.
func (v *verifier) after(r request) error {
	if v.job.Write {
		return nil
	}
	found := v.onHost[:r.size]
	if v.onGPU != nil {
		found = v.found[:r.size]
		if _, err := v.onGPU.ReadAt(found, 0); err != nil {
			return err
		}
	}
	return v.compare(r, found)
}

// readBack checks a stretch of the scratch file, without cuFile or the GPU.
func (v *verifier) readBack(r request) error {
	found := v.found[:r.size]
	if err := v.transfer(r.file, r.fd, found, r.offset, false); err != nil {
		return err
	}
	return v.compare(r, found)
}

func (w *worker) checkFile(ctx context.Context) error {
	for offset := uint64(0); offset < w.job.FileBytes && ctx.Err() == nil; offset += fillBytes {
		stretch := request{w.spans[0].file, offset, min(fillBytes, w.job.FileBytes-offset)}
		if err := w.verifier.readBack(stretch); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// compare holds bytes against the pattern or, since an existing file has none, against an ordinary read.
func (v *verifier) compare(r request, found []byte) error {
	wanted := v.wanted[:r.size]
	existing := v.share != nil
	if !existing {
		v.pattern(wanted, r.offset)
	} else if err := v.transfer(r.file, r.plain, wanted, r.offset, false); err != nil {
		return err
	}
	if bytes.Equal(found, wanted) {
		return nil
	}
	at, fault := firstFault(found, wanted, !existing)
	advice := "the storage or the path to it is unsafe; check the kernel's log on this host and the storage's own"
	if existing {
		advice = "an ordinary read of the file gave other bytes, so unless it is being written, " + advice
	}
	return fmt.Errorf("verification failed at offset %d of %s: %s; %s", r.offset+uint64(at), r.name, fault, advice)
}

// firstFault says where and how two runs of blocks first differ. stamped is set for a scratch file.
func firstFault(found, wanted []byte, stamped bool) (at int, fault string) {
	for found[at] == wanted[at] {
		at++
	}
	start := at / blockBytes * blockBytes
	block := found[start : start+blockBytes]
	// A lone byte or two of poison could be chance.
	const fewestMissing = 8
	missing := 0
	for at+missing < len(found) && found[at+missing] == poison {
		missing++
	}
	if missing >= fewestMissing {
		return at, fmt.Sprintf("a short read, which was reported whole although %d bytes never arrived", missing)
	}
	if stamped {
		if fault := wholeBlockFault(block, stampOf(wanted[start:])); fault != "" {
			return start, fault
		}
	}
	return at, fmt.Sprintf("a wrong byte, %#02x in place of %#02x", found[at], wanted[at])
}

// wholeBlockFault is empty unless the block is intact, and only the wrong one.
func wholeBlockFault(block []byte, wanted stamp) string {
	found := stampOf(block)
	intact := make([]byte, blockBytes)
	if bytes.Equal(block, intact) {
		return "a block of zeros, as if it had never been written"
	}
	found.fill(intact)
	switch {
	case !bytes.Equal(block, intact):
		return ""
	case found.file != wanted.file:
		return fmt.Sprintf("a misplaced block, which belongs at offset %d of another thread's or run's file",
			found.offset)
	case found.offset != wanted.offset:
		return fmt.Sprintf("a misplaced block, which belongs at offset %d", found.offset)
	}
	return fmt.Sprintf("a stale block, from write %d to that place and not from write %d",
		found.generation+1, wanted.generation+1)
}
