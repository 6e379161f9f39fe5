package pattern

const bytesPerDouble = 8

// place gives a rank's coordinates; x runs fastest.
func (s Shape) place(rank int) [3]int {
	return [3]int{rank % s.Grid[0], rank / s.Grid[0] % s.Grid[1], rank / s.Grid[0] / s.Grid[1]}
}

func (s Shape) rankAt(place [3]int) int {
	return place[0] + s.Grid[0]*(place[1]+s.Grid[1]*place[2])
}

// neighbours are the six faces and twelve edges. Ember's halo3d-26 sends nothing to the corners.
var neighbours = [][3]int{
	{1, 0, 0}, {-1, 0, 0}, {0, 1, 0}, {0, -1, 0}, {0, 0, 1}, {0, 0, -1},
	{1, 1, 0}, {1, -1, 0}, {-1, 1, 0}, {-1, -1, 0},
	{1, 0, 1}, {1, 0, -1}, {-1, 0, 1}, {-1, 0, -1},
	{0, 1, 1}, {0, 1, -1}, {0, -1, 1}, {0, -1, -1},
}

// halo exchanges the cells that a rank shares with each neighbour, on a grid that does not wrap.
func halo(s Shape, rank int) []Step {
	step := Step{Pause: s.Compute}
	for _, offset := range neighbours {
		place := s.place(rank)
		inside := true
		for axis := range place {
			place[axis] += offset[axis]
			inside = inside && place[axis] >= 0 && place[axis] < s.Grid[axis]
		}
		if inside {
			step.exchange(s.rankAt(place), s.haloBytes(offset))
		}
	}
	return []Step{step}
}

// haloBytes is the size of the face or edge that lies towards a neighbour.
func (s Shape) haloBytes(offset [3]int) uint64 {
	bytes := uint64(bytesPerDouble * s.Variables)
	for axis, step := range offset {
		if step == 0 {
			bytes *= uint64(s.Cells[axis])
		}
	}
	return bytes
}

// fft is an all-to-all along x, then y, then z.
func fft(s Shape, rank int) []Step {
	var steps []Step
	for axis, length := range s.Grid {
		var step Step
		for i := 1; i < length; i++ {
			place := s.place(rank)
			place[axis] = (place[axis] + i) % length
			step.exchange(s.rankAt(place), s.Size)
		}
		if length > 1 {
			steps = append(steps, step)
		}
	}
	return steps
}

// Panels is the number of block columns that HPL factors. Other patterns have none.
func (s Shape) Panels() int {
	if s.Block == 0 {
		return 0
	}
	return (s.Order + s.Block - 1) / s.Block
}

// strip is the bytes of a panel, from the diagonal down.
func (s Shape) strip(panel int) uint64 {
	remainder := s.Order - panel*s.Block
	return uint64(bytesPerDouble * min(s.Block, remainder) * remainder)
}

// hpl lays the ranks out row-major. Each panel goes round its process rows in one ring, and then
// the rows of U are spread and rolled down the process columns.
func hpl(s Shape, rank int) []Step {
	rows := s.Grid[0]
	columns := s.Grid[1]
	row := rank / columns
	column := rank % columns
	inRow := func(c int) int { return row*columns + (c+columns)%columns }
	inColumn := func(r int) int { return (r+rows)%rows*columns + column }
	var steps []Step
	for panel := range s.Panels() {
		strip := s.strip(panel)

		owner := panel % columns
		if column != owner {
			steps = append(steps, Step{From: []int{inRow(column - 1)}})
		}
		if (column+1)%columns != owner {
			steps = append(steps, Step{Sends: []Transfer{{inRow(column + 1), max(1, strip/uint64(rows))}}})
		}

		piece := max(1, strip/uint64(columns*rows))
		spread := Step{From: []int{inColumn(panel)}}
		if row == panel%rows {
			spread = Step{}
			for i := 1; i < rows; i++ {
				spread.Sends = append(spread.Sends, Transfer{inColumn(row + i), piece})
			}
		}
		if rows > 1 {
			steps = append(steps, spread)
		}
		roll := Step{Sends: []Transfer{{inColumn(row + 1), piece}}, From: []int{inColumn(row - 1)}}
		for range rows - 1 {
			steps = append(steps, roll)
		}
	}
	return steps
}
