package engine

import (
	"math"
	"testing"

	"stride/internal/rdma"
)

// lateMemory shows zeros in place of what was written, for so many reads.
type lateMemory struct {
	rdma.Memory
	content    [64]byte
	onHost     bool
	staleReads int
}

func (*lateMemory) Addr() uint64 { return 0 }

func (m *lateMemory) Bytes() []byte {
	if m.onHost {
		return m.content[:]
	}
	return nil
}

func (m *lateMemory) WriteAt(p []byte, offset int64) (int, error) {
	return copy(m.content[offset:], p), nil
}

func (m *lateMemory) ReadAt(p []byte, offset int64) (int, error) {
	if m.staleReads > 0 {
		m.staleReads--
		clear(p)
		return len(p), nil
	}
	return copy(p, m.content[offset:]), nil
}

func TestOnlyGPUMemoryMayLagBehindItsCompletion(t *testing.T) {
	for name, c := range map[string]struct {
		memory lateMemory
		intact bool
	}{
		"late on a GPU":    {lateMemory{staleReads: 1}, true},
		"never on a GPU":   {lateMemory{staleReads: math.MaxInt}, false},
		"late on the host": {lateMemory{staleReads: 1, onHost: true}, false},
	} {
		p := newPatterns(&buffer{Memory: &c.memory})
		if err := p.fill(0, 64, 7); err != nil {
			t.Fatal(err)
		}
		wrong, err := p.firstWrong(0, 64, 7)
		if err != nil || (wrong == nil) != c.intact {
			t.Errorf("%s: %+v, %v", name, wrong, err)
		}
	}
}
