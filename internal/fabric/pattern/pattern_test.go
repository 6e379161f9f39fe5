package pattern

import (
	"strings"
	"testing"

	"stride/internal/spec"
)

func shapeOf(ranks int, options string) (Shape, error) {
	var s spec.Spec
	for word := range strings.FieldsSeq("pattern=" + options) {
		name, value, _ := strings.Cut(word, "=")
		var err error
		if s, err = s.Parse(name, value); err != nil {
			return Shape{}, err
		}
	}
	shapes, err := Shapes(s, ranks)
	if err != nil {
		return Shape{}, err
	}
	return shapes[0], nil
}

func sentBy(s Shape, rank int) (bytes uint64) {
	for _, step := range s.Steps(rank) {
		for _, send := range step.Sends {
			bytes += send.Bytes
		}
	}
	return bytes
}

func TestByteCounts(t *testing.T) {
	for _, c := range []struct {
		options     string
		ranks, rank int
		sent, total uint64
	}{
		{"all-to-all pattern-size=1G", 8, 3, 7 << 27, 7 << 30},
		{"all-to-all pattern-size=1000", 3, 0, 2 * 320, 6 * 320}, // 333 rounds down to 320
		{"all-reduce pattern-size=1G", 8, 5, 14 << 27, 14 << 30},
		{"all-reduce pattern-size=10", 3, 0, 4 + 3 + 3 + 4, 4 * 10},
		{"incast pattern-size=8K", 5, 0, 0, 4 * 8192},
		{"one-to-many pattern-size=8K", 5, 0, 4 * 8192, 4 * 8192},
		{"bisection pattern-size=100", 5, 4, 0, 400},
		// An inner rank has 6 faces of 640,000 bytes and 12 edges of 6,400. The grid has
		// 36+36+32 faces and 54+48+48 edges, each crossed both ways.
		{"halo3d grid=4x4x3", 48, 21, 3_916_800, 2 * (104*640_000 + 150*6_400)},
		{"halo3d grid=2x2 cells=2x3x5 vars=1", 4, 0, 8 * (15 + 10 + 5), 4 * 240},
		{"fft3d grid=4x4x3 pattern-size=10000", 48, 7, 80_000, 48 * 80_000},
		// Strips of 8x2x4 = 64 and 8x2x2 = 32 bytes. Rank 0 sends the first panel's half (32), spreads
		// and rolls its quarter (16+16), and rolls the second's (8). Each panel moves 2.5 strips.
		{"hpl grid=2x2 order=4 block=2", 4, 0, 72, 240},
	} {
		shape, err := shapeOf(c.ranks, c.options)
		if err != nil {
			t.Fatal(err)
		}
		var total uint64
		for rank := range c.ranks {
			total += sentBy(shape, rank)
		}
		if sent := sentBy(shape, c.rank); sent != c.sent || total != c.total {
			t.Errorf("%s: rank %d sends %d of %d, want %d of %d", c.options, c.rank, sent, total, c.sent, c.total)
		}
	}
}

// replay runs every rank as far as what has arrived allows, and reports what was left undone.
func replay(s Shape) (stuck, unclaimed int) {
	steps := make([][]Step, s.Ranks)
	posted := make([]bool, s.Ranks)
	for rank := range steps {
		steps[rank] = s.Steps(rank)
	}
	waiting := map[Flow]int{}
	for moved := true; moved; {
		moved = false
		for rank := range steps {
			if len(steps[rank]) == 0 {
				continue
			}
			step := &steps[rank][0]
			if !posted[rank] {
				for _, send := range step.Sends {
					waiting[Flow{rank, send.To}]++
				}
				posted[rank] = true
				moved = true
			}
			for len(step.From) > 0 && waiting[Flow{step.From[0], rank}] > 0 {
				waiting[Flow{step.From[0], rank}]--
				step.From = step.From[1:]
			}
			if len(step.From) == 0 {
				steps[rank] = steps[rank][1:]
				posted[rank] = false
				moved = true
			}
		}
	}
	for _, left := range steps {
		stuck += len(left)
	}
	for _, count := range waiting {
		unclaimed += count
	}
	return stuck, unclaimed
}

func TestEverySendIsAwaitedAndNothingDeadlocks(t *testing.T) {
	for _, name := range spec.Pattern.Choices {
		for ranks := 2; ranks <= 30; ranks++ {
			shape, err := shapeOf(ranks, name)
			if err != nil {
				t.Fatal(err)
			}
			if stuck, unclaimed := replay(shape); stuck+unclaimed > 0 {
				t.Errorf(
					"%s on %d ranks: %d steps never end, %d transfers are not awaited",
					name,
					ranks,
					stuck,
					unclaimed,
				)
			}
		}
	}
}

func TestDefaultGridIsTheSquarest(t *testing.T) {
	for _, c := range []struct {
		name, want string
		ranks      int
	}{{"halo3d", "4x4x3", 48}, {"fft3d", "4x4x4", 64}, {"fft3d", "7x1x1", 7}, {"hpl", "6x8", 48}} {
		if shape, _ := shapeOf(c.ranks, c.name); shape.GridText() != c.want {
			t.Errorf("%s on %d ranks: %s, want %s", c.name, c.ranks, shape.GridText(), c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for options, want := range map[string]string{
		"halo3d grid=2x2x3":              "2x2x3 holds 12 ranks, and the job has 8",
		"hpl grid=2x2x2":                 "rows and columns only",
		"hpl order=30000000 block=1":     "the limit is 1048576",
		"all-to-all pattern-size=100":    "use at least 128",
		"all-to-all grid=8":              "applies only to halo3d, fft3d, hpl",
		"incast pattern-size=1G":         "at most 128M",
		"halo3d cells=3x3":               "needs three lengths",
		"fft3d grid=2x2x2x1":             "up to three whole numbers",
		"all-reduce pattern-size=1:100T": "a size from 1 to 16T",
	} {
		if _, err := shapeOf(8, options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", options, err, want)
		}
	}
}
