package pattern

import (
	"cmp"

	"stride/internal/spec"
)

// The collectives as one rail runs them, after NCCL's src/device and nccl-tests' src. rails.go puts
// several rails side by side.

const (
	// shareAlignment is what nccl-tests rounds a rank's share of a buffer down to.
	shareAlignment = 16
	// broadcastPiece is what NCCL keeps in flight on a connection: its default NCCL_BUFFSIZE.
	broadcastPiece = 4 << 20
	// mostBroadcastPieces bounds a rank's steps. Past it, the pieces grow.
	mostBroadcastPieces = 1 << 12
)

func (s Shape) share() uint64 { return s.Size / uint64(s.Ranks) &^ (shareAlignment - 1) }

// isShared reports whether the collective cuts its buffer into a share for each rank.
func (s Shape) isShared() bool {
	return s.Name == spec.AllToAll || s.Name == spec.AllGather || s.Name == spec.ReduceScatter
}

// Buffer is nccl-tests' S for a collective on one rail: the bytes that algbw counts.
func (s Shape) Buffer() uint64 {
	if s.isShared() {
		return s.share() * uint64(s.Ranks)
	}
	return s.Size
}

// BusFactor is nccl-tests' busbw over its algbw, for a collective on one rail.
func (s Shape) BusFactor() float64 {
	others := float64(s.Ranks-1) / float64(s.Ranks)
	switch {
	case s.Name == spec.AllReduce:
		return 2 * others
	case s.isShared():
		return others
	}
	return 1
}

// leastSize is the smallest size at which each of a rail's transfers has a byte.
func (s Shape) leastSize() uint64 {
	switch {
	case s.Name == spec.AllReduce:
		return uint64(s.Ranks)
	case s.isShared():
		return shareAlignment * uint64(s.Ranks)
	}
	return 1
}

// largestOnRail is the largest transfer of a collective on one rail.
func (s Shape) largestOnRail() uint64 {
	switch {
	case s.Name == spec.AllReduce:
		return Part(s.Size, 0, s.Ranks)
	case s.Name == spec.Broadcast:
		return Part(s.Size, 0, s.broadcastPieces())
	case s.isShared():
		return s.share()
	}
	return s.Size
}

// totalsOnRail is Totals for a collective on one rail.
func (s Shape) totalsOnRail() (flows int, bytes float64) {
	n := s.Ranks
	switch s.Name {
	case spec.AllToAll:
		return n * (n - 1), float64(n-1) * float64(s.Buffer())
	case spec.AllReduce:
		return n, float64(2*(n-1)) * float64(s.Size)
	case spec.Broadcast:
		return n - 1, float64(n-1) * float64(s.Size)
	case spec.SendRecv:
		return n, float64(n) * float64(s.Size)
	}
	return n, float64(n-1) * float64(s.Buffer())
}

// allToAll starts each rank at its neighbour, so that they do not all begin on rank 0.
func allToAll(s Shape, rank int) []Step {
	var step Step
	for i := 1; i < s.Ranks; i++ {
		step.exchange((rank+i)%s.Ranks, s.share())
	}
	return []Step{step}
}

// ringStep sends to the next rank, and waits for the one before.
func (s Shape) ringStep(rank int, bytes uint64) Step {
	return Step{
		Sends: []Transfer{{To: (rank + 1) % s.Ranks, Bytes: bytes}},
		From:  []int{(rank + s.Ranks - 1) % s.Ranks},
	}
}

// ringAllReduce is n-1 steps of reduce-scatter and n-1 of all-gather. In each, a rank passes on
// the chunk that it received in the step before.
func ringAllReduce(s Shape, rank int) []Step {
	n := s.Ranks
	steps := make([]Step, 2*(n-1))
	for i := range steps {
		chunk := (rank - i + 2*n) % n
		steps[i] = s.ringStep(rank, Part(s.Size, chunk, n))
	}
	return steps
}

// ringOfShares is all-gather and reduce-scatter, which differ only in what a GPU does with a share
// before it passes it on.
func ringOfShares(s Shape, rank int) []Step {
	steps := make([]Step, s.Ranks-1)
	for i := range steps {
		steps[i] = s.ringStep(rank, s.share())
	}
	return steps
}

func sendRecv(s Shape, rank int) []Step { return []Step{s.ringStep(rank, s.Size)} }

func (s Shape) broadcastPieces() int {
	pieces := (s.Size + broadcastPiece - 1) / broadcastPiece
	return int(min(cmp.Or(pieces, 1), mostBroadcastPieces))
}

// broadcast is a ring that ends before it returns to rank 0. A rank passes each piece on while the next arrives.
func broadcast(s Shape, rank int) []Step {
	var steps []Step
	pieces := s.broadcastPieces()
	for piece := range pieces {
		if rank > 0 {
			steps = append(steps, Step{From: []int{rank - 1}})
		}
		if rank < s.Ranks-1 {
			steps = append(steps, Step{Sends: []Transfer{{To: rank + 1, Bytes: Part(s.Size, piece, pieces)}}})
		}
	}
	return steps
}
