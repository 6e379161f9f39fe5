// Package pattern generates the steps and flows of traffic patterns. It is pure: a Shape is plain
// data, from which every rank works out its own part. A rank is one port's place in a pattern. The
// coordinator sends each agent the Shape, and the agents post their ranks' Steps.
package pattern

import (
	"maps"
	"slices"
	"time"

	"stride/internal/spec"
)

// Listed is the pattern whose flows are given one by one.
const Listed = "listed"

// Shape is a pattern with its parameters. Ranks count from 0.
type Shape struct {
	Name  string `json:"name"`
	Ranks int    `json:"ranks"`
	// Rails holds how many ranks each of a collective's rails has. A rail's ranks are consecutive.
	Rails []int `json:"rails,omitempty"`
	// Size is a collective's buffer. Elsewhere it is one transfer.
	Size uint64 `json:"size,omitempty"`
	// Grid holds the ranks along x, y and z, or HPL's rows and columns.
	Grid      [3]int        `json:"grid,omitzero"`
	Cells     [3]int        `json:"cells,omitzero"`
	Variables int           `json:"variables,omitempty"`
	Compute   time.Duration `json:"compute,omitempty"`
	Order     int           `json:"order,omitempty"`
	Block     int           `json:"block,omitempty"`
	Flows     []Flow        `json:"flows,omitempty"`
}

// Flow is a sender and a receiver.
type Flow struct {
	From int `json:"from"`
	To   int `json:"to"`
}

// Transfer is so many bytes for one peer.
type Transfer struct {
	To    int
	Bytes uint64
}

// Step is what a rank does at once. It begins the next when a transfer from each of From has arrived.
type Step struct {
	// Pause comes before the sends.
	Pause time.Duration
	Sends []Transfer
	From  []int
}

var generators = map[string]func(Shape, int) []Step{
	spec.AllToAll:      allToAll,
	spec.AllReduce:     ringAllReduce,
	spec.AllGather:     ringOfShares,
	spec.ReduceScatter: ringOfShares,
	spec.Broadcast:     broadcast,
	spec.SendRecv:      sendRecv,
	spec.Incast:        incast,
	spec.OneToMany:     oneToMany,
	spec.Bisection:     bisection,
	spec.Halo3D:        halo,
	spec.FFT3D:         fft,
	spec.HPL:           hpl,
	Listed:             listed,
}

// Steps is one rank's part in one iteration. It is empty for a pattern that this release lacks.
func (s Shape) Steps(rank int) []Step {
	if spec.IsCollective(s.Name) {
		return s.stepsOnRail(rank)
	}
	if generate := generators[s.Name]; generate != nil {
		return generate(s, rank)
	}
	return nil
}

// Streams reports whether no flow waits for another, so that the flows can run for a time.
func (s Shape) Streams() bool {
	return s.Name == spec.Incast || s.Name == spec.OneToMany || s.Name == spec.Bisection
}

// Peers lists, in rising order, the ranks that steps send to and receive from.
func Peers(steps []Step) (to, from []int) {
	receivers := map[int]bool{}
	senders := map[int]bool{}
	for _, step := range steps {
		for _, send := range step.Sends {
			receivers[send.To] = true
		}
		for _, sender := range step.From {
			senders[sender] = true
		}
	}
	return slices.Sorted(maps.Keys(receivers)), slices.Sorted(maps.Keys(senders))
}

// Part is the i-th of n nearly equal parts of total. The parts add up to it.
func Part(total uint64, i, n int) uint64 {
	part := total / uint64(n)
	if uint64(i) < total%uint64(n) {
		part++
	}
	return part
}

// exchange adds a transfer each way between this rank and peer.
func (s *Step) exchange(peer int, bytes uint64) {
	s.Sends = append(s.Sends, Transfer{peer, bytes})
	s.From = append(s.From, peer)
}

// LargestTransfer bounds the bytes of any one transfer.
func (s Shape) LargestTransfer() uint64 {
	switch {
	case spec.IsCollective(s.Name):
		var largest uint64
		for _, rail := range s.EachRail() {
			largest = max(largest, rail.largestOnRail())
		}
		return largest
	case s.Name == spec.Halo3D:
		cells := s.Cells[0] * s.Cells[1] * s.Cells[2]
		largestFace := cells / slices.Min(s.Cells[:])
		return uint64(bytesPerDouble * s.Variables * largestFace)
	}
	return s.Size
}
