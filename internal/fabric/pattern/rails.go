package pattern

import (
	"iter"

	"stride/internal/spec"
)

// defaultCollectiveSize is a collective's S unless one is asked for.
const defaultCollectiveSize = 64 << 20

// OnRails lays the collective that s asks for over rails of so many ranks, once for each size. Any
// further ranks are idle.
func OnRails(s spec.Spec, ranks int, rails []int) ([]Shape, error) {
	if err := Check(s); err != nil {
		return nil, err
	}
	shape := Shape{Name: spec.Pattern.Of(s), Ranks: ranks, Rails: rails}
	var least uint64
	for _, rail := range shape.EachRail() {
		least = max(least, rail.leastSize())
	}
	if shape.SplitsBuffer() {
		least *= uint64(len(rails))
	}
	var shapes []Shape
	for _, size := range sizes(s) {
		if size < least {
			return nil, spec.PatternSize.Errorf("%d bytes cannot be shared among %d ranks; use at least %d",
				size, ranks, least)
		}
		shape.Size = size
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

// SplitsBuffer reports whether a host's rails share one buffer, as the channels of NCCL's rings do.
// In all-to-all and sendrecv, each GPU has a buffer of its own for its NIC to send.
func (s Shape) SplitsBuffer() bool { return s.Name != spec.AllToAll && s.Name != spec.SendRecv }

// EachRail yields a collective's rails: the number of each one's first rank, and what it runs by itself.
func (s Shape) EachRail() iter.Seq2[int, Shape] {
	rails := s.Rails
	if rails == nil {
		rails = []int{s.Ranks}
	}
	return func(yield func(int, Shape) bool) {
		first := 0
		for i, ranks := range rails {
			rail := Shape{Name: s.Name, Ranks: ranks, Size: s.Size}
			if s.SplitsBuffer() {
				rail.Size = Part(s.Size, i, len(rails))
			}
			if !yield(first, rail) {
				return
			}
			first += ranks
		}
	}
}

// stepsOnRail is a rank's part in its own rail's collective.
func (s Shape) stepsOnRail(rank int) []Step {
	for first, rail := range s.EachRail() {
		if rank >= first+rail.Ranks {
			continue
		}
		steps := generators[s.Name](rail, rank-first)
		for _, step := range steps {
			for i := range step.Sends {
				step.Sends[i].To += first
			}
			for i := range step.From {
				step.From[i] += first
			}
		}
		return steps
	}
	return nil
}

// railsFit reports whether every rail has a flow, and the rails no more ranks than the shape.
func (s Shape) railsFit() bool {
	left := s.Ranks
	for _, ranks := range s.Rails {
		if ranks < 2 || ranks > left {
			return false
		}
		left -= ranks
	}
	return true
}
