package gds

import (
	"crypto/rand"
	"crypto/subtle"
)

// noiseChunk keeps a noise's tables within a core's cache.
const noiseChunk = 64 << 10

// noise makes bytes that neither compress nor repeat, at nearly the speed of a copy. Each chunk is
// one random table XOR another, which moves on by a byte for each. No two stretches then match at any
// alignment, and when the second table is used up, after 4 GiB, both are drawn anew.
type noise struct {
	fixed   [noiseChunk]byte
	sliding [2 * noiseChunk]byte
	// shift is where the next chunk starts in sliding. At 0 the tables are still to be drawn.
	shift int
}

func (n *noise) fill(buffer []byte) {
	for len(buffer) > 0 {
		if n.shift == 0 {
			_, _ = rand.Read(n.fixed[:]) // never fails
			_, _ = rand.Read(n.sliding[:])
		}
		made := subtle.XORBytes(buffer, n.fixed[:min(len(buffer), noiseChunk)], n.sliding[n.shift:])
		buffer = buffer[made:]
		n.shift = (n.shift + 1) % noiseChunk
	}
}
