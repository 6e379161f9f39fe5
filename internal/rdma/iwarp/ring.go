package iwarp

import "math/bits"

// ring is indexed by counters that only rise, and that its user keeps.
type ring[T any] []T

func newRing[T any](least int) ring[T] { return make(ring[T], 1<<bits.Len(uint(max(least, 1)-1))) }

func (r ring[T]) slot(counter uint32) int { return int(counter) & (len(r) - 1) }

func (r ring[T]) at(counter uint32) *T { return &r[r.slot(counter)] }

// fifo is a queue of bounded length. It starts again at its first slot whenever it empties, so
// a deep one that is kept short touches little memory.
type fifo[T any] struct {
	items      ring[T]
	head, tail uint32
}

func newFIFO[T any](least int) fifo[T] { return fifo[T]{items: newRing[T](least)} }

func (f *fifo[T]) len() int { return int(f.tail - f.head) }

func (f *fifo[T]) push(item T) {
	*f.items.at(f.tail) = item
	f.tail++
}

func (f *fifo[T]) pop() T {
	item := *f.items.at(f.head)
	f.head++
	if f.head == f.tail {
		f.head = 0
		f.tail = 0
	}
	return item
}
