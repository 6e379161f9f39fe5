package pattern

import (
	"testing"

	"stride/internal/spec"
)

func TestAShapeFromAClientIsChecked(t *testing.T) {
	hpl := func(order int) Shape {
		return Shape{Name: spec.HPL, Ranks: 4, Grid: [3]int{2, 2, 1}, Order: order, Block: 1}
	}
	for name, c := range map[string]struct {
		shape Shape
		rank  int
		holds bool
	}{
		"the last rank":         {Shape{Name: spec.AllToAll, Ranks: 4}, 3, true},
		"one past it":           {Shape{Name: spec.AllToAll, Ranks: 4}, 4, false},
		"a negative rank":       {Shape{Name: spec.AllToAll, Ranks: 4}, -1, false},
		"the most ranks":        {Shape{Name: spec.AllReduce, Ranks: spec.MaxRanks}, 0, true},
		"more":                  {Shape{Name: spec.AllReduce, Ranks: spec.MaxRanks + 1}, 0, false},
		"no grid":               {Shape{Name: spec.FFT3D, Ranks: 4}, 0, false},
		"a grid of other ranks": {Shape{Name: spec.Halo3D, Ranks: 4, Grid: [3]int{2, 2, 2}}, 0, false},
		"2^18 panels, 4 steps":  {hpl(1 << 18), 0, true},
		"a panel more":          {hpl(1<<18 + 1), 0, false},
		"steps that overflow":   {hpl(1 << 62), 0, false},
	} {
		if c.shape.Holds(c.rank) != c.holds {
			t.Errorf("%s: want %t", name, c.holds)
		}
	}
}
