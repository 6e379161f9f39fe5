package pattern

import (
	"fmt"
	"slices"
	"strings"

	"stride/internal/spec"
)

// maxSteps bounds one rank's part in an iteration, and so its memory.
const maxSteps = 1 << 20

// appliesTo lists the options that only some patterns take.
var appliesTo = map[*spec.Option][]string{
	spec.Senders.Option:     {spec.Incast},
	spec.Grid.Option:        {spec.Halo3D, spec.FFT3D, spec.HPL},
	spec.Cells.Option:       {spec.Halo3D},
	spec.Variables.Option:   {spec.Halo3D},
	spec.Compute.Option:     {spec.Halo3D},
	spec.Order.Option:       {spec.HPL},
	spec.Block.Option:       {spec.HPL},
	spec.PatternSize.Option: append(spec.Collectives(), spec.Incast, spec.OneToMany, spec.Bisection, spec.FFT3D),
	spec.MessageSize.Option: append(spec.Collectives(), spec.Halo3D, spec.FFT3D, spec.HPL),
}

// Takes reports whether the option means something to the named pattern.
func Takes(name string, option *spec.Option) bool {
	patterns, restricted := appliesTo[option]
	return !restricted || slices.Contains(patterns, name)
}

// Check finds what is wrong with a pattern's options, however many ranks there are.
func Check(s spec.Spec) error {
	name := spec.Pattern.Of(s)
	for _, option := range s.Options() {
		if !Takes(name, option) {
			return option.Errorf("applies only to %s, not %s", strings.Join(appliesTo[option], ", "), name)
		}
	}
	if cells := spec.Cells.Of(s); len(cells) == 2 {
		return spec.Cells.Errorf("needs three lengths, such as 100x100x100, or one for a cube")
	}
	if name == spec.HPL && len(spec.Grid.Of(s)) > 2 {
		return spec.Grid.Errorf("hpl has rows and columns only, such as 4x8")
	}
	if (Shape{Name: name}).Streams() && slices.Max(sizes(s)) > spec.MaxFabricMessage {
		return spec.PatternSize.Errorf("in %s it is one message, at most %s",
			name, spec.FormatBytes(spec.MaxFabricMessage))
	}
	return nil
}

func sizes(s spec.Spec) []uint64 {
	switch name := spec.Pattern.Of(s); {
	case spec.PatternSize.In(s):
		return spec.PatternSize.Of(s)
	case spec.IsCollective(name):
		return []uint64{defaultCollectiveSize}
	}
	return []uint64{1 << 20}
}

// Shapes lays the pattern that s asks for over so many ranks, once for each size. A collective
// gets them as one rail.
func Shapes(s spec.Spec, ranks int) ([]Shape, error) {
	if err := Check(s); err != nil {
		return nil, err
	}
	shape := Shape{Name: spec.Pattern.Of(s), Ranks: ranks}
	if ranks < 2 {
		return nil, spec.Pattern.Errorf("%s needs at least 2 ranks, and has %d", shape.Name, ranks)
	}
	if spec.IsCollective(shape.Name) {
		return OnRails(s, ranks, []int{ranks})
	}
	if err := shape.fitGrid(spec.Grid.Of(s)); err != nil {
		return nil, err
	}
	switch shape.Name {
	case spec.Halo3D:
		cells := spec.Cells.Of(s)
		shape.Cells = [3]int(slices.Repeat(cells, 3))
		shape.Variables = spec.Variables.Of(s)
		shape.Compute = spec.Compute.Of(s)
		shape.Size = shape.LargestTransfer()
		return []Shape{shape}, nil
	case spec.HPL:
		shape.Order = spec.Order.Of(s)
		shape.Block = spec.Block.Of(s)
		if steps := shape.hplSteps(); steps > maxSteps {
			return nil, spec.Order.Errorf("makes %d steps for a rank, and the limit is %d; "+
				"use a larger block or fewer rows", steps, maxSteps)
		}
		shape.Size = uint64(max(1, bytesPerDouble*min(shape.Block, shape.Order)*shape.Order/shape.Grid[0]))
		return []Shape{shape}, nil
	}
	var shapes []Shape
	for _, size := range sizes(s) {
		shape.Size = size
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

// hplSteps is the most steps that a rank has in HPL.
func (s Shape) hplSteps() int { return s.Panels() * (s.Grid[0] + 2) }

// Holds reports whether the shape is one that Shapes could have made, with this rank in it. An agent
// asks before it works out its steps, since the shape comes from its client.
func (s Shape) Holds(rank int) bool {
	if rank < 0 || rank >= s.Ranks || s.Ranks > spec.MaxRanks || !s.railsFit() {
		return false
	}
	if !Takes(s.Name, spec.Grid.Option) {
		return true
	}
	product := 1
	for _, length := range s.Grid {
		if length < 1 || length > s.Ranks {
			return false
		}
		product *= length
	}
	panels := s.Panels()
	return product == s.Ranks && panels >= 0 && panels <= maxSteps && s.hplSteps() <= maxSteps
}

func (s *Shape) fitGrid(asked []int) error {
	switch {
	case !Takes(s.Name, spec.Grid.Option):
		return nil
	case asked != nil:
		s.Grid = [3]int(append(slices.Clone(asked), 1, 1))
	case s.Name == spec.HPL:
		rows := largestFactor(s.Ranks, 2)
		s.Grid = [3]int{rows, s.Ranks / rows, 1}
	default:
		z := largestFactor(s.Ranks, 3)
		y := largestFactor(s.Ranks/z, 2)
		s.Grid = [3]int{s.Ranks / z / y, y, z}
	}
	if product := s.Grid[0] * s.Grid[1] * s.Grid[2]; product != s.Ranks {
		return spec.Grid.Errorf("%s holds %d ranks, and the job has %d; change it, or pick ranks with on-ranks",
			s.GridText(), product, s.Ranks)
	}
	return nil
}

// GridText spells the grid as the option does. It is empty for a pattern without one.
func (s Shape) GridText() string {
	switch {
	case s.Grid[0] == 0:
		return ""
	case s.Name == spec.HPL:
		return fmt.Sprintf("%dx%d", s.Grid[0], s.Grid[1])
	}
	return fmt.Sprintf("%dx%dx%d", s.Grid[0], s.Grid[1], s.Grid[2])
}

// largestFactor is the largest factor of n that is at most its square (root 2) or cube (root 3) root.
func largestFactor(n, root int) int {
	best := 1
	for factor := 2; factor*factor <= n && (root == 2 || factor*factor*factor <= n); factor++ {
		if n%factor == 0 {
			best = factor
		}
	}
	return best
}
