package gds

import (
	"time"

	"stride/internal/gpu"
)

// supplySlabs is how many slabs a writing worker's buffers hold: one is written while the next is made.
const supplySlabs = 2

// supply keeps new data ready for a worker's writes. Its goroutine owns a slab from receiving it on
// spent until it sends it on fresh, and the worker owns it the rest of the time.
type supply struct {
	slabBytes int
	// spent and fresh carry a slab's offset in the buffers. fresh is closed, after err is set, when the goroutine ends.
	spent, fresh chan int
	err          error

	// slab is the worker's, and left is how many of its bytes are still unwritten.
	slab, left int
	// waited is how long the worker has been without data.
	waited time.Duration
}

// startSupply makes data in onHost and, unless onGPU is nil, copies it to the same place there.
func startSupply(source *noise, onHost []byte, onGPU *gpu.Buffer) *supply {
	s := &supply{
		slabBytes: len(onHost) / supplySlabs,
		spent:     make(chan int, supplySlabs),
		fresh:     make(chan int, supplySlabs),
	}
	// The worker starts with the first slab, as one that is used up.
	for slab := 1; slab < supplySlabs; slab++ {
		s.spent <- slab * s.slabBytes
	}
	go func() {
		defer close(s.fresh)
		for offset := range s.spent {
			slab := onHost[offset : offset+s.slabBytes]
			source.fill(slab)
			if onGPU != nil {
				_, s.err = onGPU.WriteAt(slab, int64(offset))
			}
			if s.err != nil {
				return
			}
			s.fresh <- offset
		}
	}()
	return s
}

// take gives the offset of size bytes that were never written. They stay as they are until the next call.
func (s *supply) take(size int) (int, error) {
	if s.left < size {
		s.spent <- s.slab
		asked := time.Now()
		slab, ok := <-s.fresh
		if !ok {
			return 0, s.err
		}
		s.waited += time.Since(asked)
		s.slab = slab
		s.left = s.slabBytes
	}
	offset := s.slab + s.slabBytes - s.left
	s.left -= size
	return offset, nil
}

// stop returns once the buffers are no longer in use.
func (s *supply) stop() error {
	close(s.spent)
	for range s.fresh {
		continue
	}
	return nil
}
