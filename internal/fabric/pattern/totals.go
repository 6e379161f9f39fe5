package pattern

import (
	"iter"

	"stride/internal/spec"
)

// Totals counts an iteration's flows and their bytes without working out the ranks' steps, which
// grow with the square of the ranks. The bytes are exact up to 2^53.
func (s Shape) Totals() (flows int, bytes float64) {
	if spec.IsCollective(s.Name) {
		return s.collectiveTotals()
	}
	n := s.Ranks
	switch s.Name {
	case spec.Halo3D:
		return s.haloTotals()
	case spec.HPL:
		return s.hplTotals()
	case spec.Incast, spec.OneToMany:
		flows = n - 1
	case spec.Bisection:
		flows = n / 2 * 2
	case spec.FFT3D:
		flows = n * (s.Grid[0] + s.Grid[1] + s.Grid[2] - 3)
	default:
		flows = len(s.Flows)
	}
	return flows, float64(flows) * float64(s.Size)
}

func (s Shape) collectiveTotals() (flows int, bytes float64) {
	for _, rail := range s.EachRail() {
		railFlows, railBytes := rail.totalsOnRail()
		flows += railFlows
		bytes += railBytes
	}
	return flows, bytes
}

func (s Shape) haloTotals() (flows int, bytes float64) {
	for _, offset := range neighbours {
		senders := 1
		for axis, step := range offset {
			senders *= s.Grid[axis] - step*step
		}
		flows += senders
		bytes += float64(senders) * float64(s.haloBytes(offset))
	}
	return flows, bytes
}

func (s Shape) hplTotals() (flows int, bytes float64) {
	rows := s.Grid[0]
	columns := s.Grid[1]
	for panel := range s.Panels() {
		strip := s.strip(panel)
		bytes += float64(rows*(columns-1)) * float64(max(1, strip/uint64(rows)))
		bytes += float64(columns*(rows-1)*(rows+1)) * float64(max(1, strip/uint64(columns*rows)))
	}
	// A single panel does not come back to its owner.
	if columns > 1 && s.Panels() > 1 {
		flows = rows * columns
	} else {
		flows = rows * (columns - 1)
	}
	// A row that owns a panel spreads to all the others. The rest only roll.
	if owners := min(s.Panels(), rows); rows > 1 {
		flows += columns * (owners*(rows-1) + rows - owners)
	}
	return flows, bytes
}

// SomeFlows yields flows with their bytes in an iteration, sender by sender. It ends early once it
// has looked at as many steps and transfers as budget holds, which it counts down.
func (s Shape) SomeFlows(budget *int) iter.Seq2[Flow, uint64] {
	return func(yield func(Flow, uint64) bool) {
		for _, flow := range s.Flows {
			if !yield(flow, s.Size) {
				return
			}
		}
		for from := 0; s.Name != Listed && from < s.Ranks && *budget > 0; from++ {
			for _, send := range summed(s.Steps(from), budget) {
				if !yield(Flow{From: from, To: send.To}, send.Bytes) {
					return
				}
			}
		}
	}
}

// summed gives one transfer for each receiver, in the order in which they first come up.
func summed(steps []Step, budget *int) []Transfer {
	var sums []Transfer
	places := map[int]int{}
	for _, step := range steps {
		*budget -= 1 + len(step.Sends) + len(step.From)
		for _, send := range step.Sends {
			if _, known := places[send.To]; !known {
				places[send.To] = len(sums)
				sums = append(sums, Transfer{To: send.To})
			}
			sums[places[send.To]].Bytes += send.Bytes
		}
	}
	return sums
}
